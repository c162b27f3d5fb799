"""This is TransNAS-Bench-101's network for classification. Layers are registered in the official order."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harness.spaces.layers import pooled_head, relu_conv_bn
from harness.spaces.nb201.cell import EDGES, KERNEL_SIZES
from harness.spaces.transnas.backbone import BASIC_BLOCK, Backbone, BlockShape


class ReducingSkip(nn.Module):
    """This skip connection halves the resolution with two 1 × 1 convolutions, on pixels one step apart."""

    def __init__(self, shape: BlockShape) -> None:
        """Build the two convolutions, each of which gives half of the output's channels."""
        super().__init__()
        self.relu = nn.ReLU()
        self.even = nn.Conv2d(shape.width_in, shape.width // 2, 1, shape.stride, bias=False)
        self.odd = nn.Conv2d(shape.width_in, shape.width // 2, 1, shape.stride, bias=False)
        self.norm = nn.BatchNorm2d(shape.width)

    def forward(self, x: Tensor) -> Tensor:
        rectified = self.relu(x)
        shifted = nn.functional.pad(rectified, (0, 1, 0, 1))[:, :, 1:, 1:]
        return self.norm(torch.cat([self.even(rectified), self.odd(shifted)], dim=1))


def edge_operation(name: str, shape: BlockShape) -> nn.Module:
    """Build the module for an edge's operation, which is any but `none`."""
    if name in KERNEL_SIZES:
        return relu_conv_bn(shape.width_in, shape.width, KERNEL_SIZES[name], shape.stride)
    return nn.Identity() if shape.keeps_shape else ReducingSkip(shape)


class Cell(nn.Module):
    """Each vertex sums its incoming edges. The edges from the input make any change of shape."""

    def __init__(self, operations: Sequence[str], shape: BlockShape) -> None:
        """Build a module for each edge's operation. An edge with `none` is left out, so it costs nothing."""
        super().__init__()
        present = {edge: name for edge, name in zip(EDGES, operations, strict=True) if name != "none"}
        self.shape = shape
        self.edges = list(present)
        self.operations = nn.ModuleList(
            edge_operation(name, shape.of_edge(source)) for (source, _), name in present.items()
        )

    def forward(self, x: Tensor) -> Tensor:
        """Compute vertices 1 to 3 in order, and return the last. A vertex that no edge enters is zero."""
        vertices = [x]
        for vertex in (1, 2, 3):
            terms = [
                operation(vertices[source])
                for (source, target), operation in zip(self.edges, self.operations, strict=True)
                if target == vertex
            ]
            vertices.append(sum(terms[1:], terms[0]) if terms else self._zeros(x))
        return vertices[-1]

    def _zeros(self, x: Tensor) -> Tensor:
        """Return zeros in the shape of the cell's output for the input `x`."""
        images, _, height, width = x.shape
        stride = self.shape.stride
        return x.new_zeros(images, self.shape.width, -(-height // stride), -(-width // stride))


class BasicBlock(nn.Module):
    """This is ResNet's basic block, with each ReLU before its convolution."""

    def __init__(self, shape: BlockShape) -> None:
        """Build two 3 × 3 convolutions, and a projection of the input if the block changes its shape."""
        super().__init__()
        width_in, width, stride = shape
        self.residual = nn.Sequential(relu_conv_bn(width_in, width, 3, stride), relu_conv_bn(width, width, 3))
        self.shortcut: nn.Module = nn.Identity()
        if not shape.keeps_shape:
            # The official code passes two flags where torch takes eps and momentum, so both were 1.
            norm = nn.BatchNorm2d(width, eps=1.0, momentum=1.0)
            self.shortcut = nn.Sequential(nn.Conv2d(width_in, width, 1, stride, bias=False), norm)

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x) + self.shortcut(x)


class Network(nn.Module):
    """The network has a stem of stride 4, the blocks, and a head that pools and classifies."""

    def __init__(self, backbone: Backbone, classes: int) -> None:
        """Build the layers, and draw the convolutions' weights as the official code does."""
        super().__init__()
        half_width = backbone.width // 2
        self.stem = nn.Sequential(
            nn.Conv2d(3, half_width, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(half_width),
            relu_conv_bn(half_width, backbone.width, 3, stride=2),
        )
        self.blocks = nn.Sequential()
        for shape in backbone.blocks:
            is_basic = backbone.cell == BASIC_BLOCK
            self.blocks.append(BasicBlock(shape) if is_basic else Cell(backbone.operations, shape))
        self.head = pooled_head(backbone.output_width, classes)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.blocks(self.stem(images)))
