"""This is the NAS-Bench-Macro network."""

from collections.abc import Sequence

from torch import Tensor, nn

from harness.spaces.layers import pooled_head
from harness.spaces.macro.blocks import HEAD_WIDTH, STEM_WIDTH, Convolution


def conv_bn_relu(layer: Convolution) -> list[nn.Module]:
    width_in, width, kernel, stride, groups = layer
    convolution = nn.Conv2d(width_in, width, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(width), nn.ReLU()]


class Block(nn.Sequential):
    """A block is a chain of convolutions. If it keeps the width, it adds its input to its output."""

    def __init__(self, layers: Sequence[Convolution]) -> None:
        """Chain the convolutions, each with a batch norm. A block that keeps its width is residual."""
        modules = [module for layer in layers for module in conv_bn_relu(layer)]
        super().__init__(*modules[:-1])  # The last convolution has no ReLU.
        self.adds_input = layers[0].width_in == layers[-1].width

    def forward(self, x: Tensor) -> Tensor:
        output = super().forward(x)
        return output + x if self.adds_input else output


class Network(nn.Module):
    """The network has a stem, the given blocks, and a head that widens, pools and classifies."""

    def __init__(self, blocks: Sequence[Sequence[Convolution]], classes: int) -> None:
        """Build a stem, a block from each list of convolutions, and a head that widens and classifies."""
        super().__init__()
        self.stem = nn.Sequential(*conv_bn_relu(Convolution(3, STEM_WIDTH, kernel=3)))
        self.blocks = nn.Sequential(*map(Block, blocks))
        widening = conv_bn_relu(Convolution(blocks[-1][-1].width, HEAD_WIDTH))
        self.head = nn.Sequential(*widening, *pooled_head(HEAD_WIDTH, classes))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.blocks(self.stem(images)))
