"""ResNet-18 (He et al., 2016) as MedMNIST runs it on small images: a 3 × 3 stem, and no pooling after it."""

from torch import Tensor, nn

from harness.spaces.layers import pooled_head

STAGE_WIDTHS = (64, 128, 256, 512)


def resnet18(channels: int, classes: int, stride: int) -> nn.Module:
    """Return an untrained ResNet-18 for images of that many channels. `stride` is the stem's."""
    blocks = []
    in_channels = STAGE_WIDTHS[0]
    for width in STAGE_WIDTHS:
        blocks += [_BasicBlock(in_channels, width), _BasicBlock(width, width)]
        in_channels = width
    # The order in which layers are made decides the weights that a seed gives them.
    head = pooled_head(STAGE_WIDTHS[-1], classes)
    stem = _conv_bn(channels, STAGE_WIDTHS[0], 3, stride)
    return nn.Sequential(stem, nn.ReLU(), *blocks, *head)


class _BasicBlock(nn.Module):
    """This is ResNet's block of two 3 × 3 convolutions. One that adds channels also halves the resolution."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        """Build ResNet's block of two convolutions. One that adds channels also halves the resolution."""
        super().__init__()
        widens = in_channels != out_channels
        stride = 2 if widens else 1
        self.residual = nn.Sequential(
            _conv_bn(in_channels, out_channels, 3, stride), nn.ReLU(), _conv_bn(out_channels, out_channels, 3)
        )
        self.shortcut = _conv_bn(in_channels, out_channels, 1, stride) if widens else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.residual(x) + self.shortcut(x)).relu()


def _conv_bn(in_channels: int, out_channels: int, kernel_size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels))
