"""The NAS-Bench-201 network. Layers are registered in the official order, which numbers the nodes."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from harness.spaces.layers import WindowMean, pooled_head, relu_conv_bn
from harness.spaces.nb201.cell import EDGES, KERNEL_SIZES, WIDTH


def edge_operation(name: str, width: int) -> nn.Module:
    if name in KERNEL_SIZES:
        return relu_conv_bn(width, width, KERNEL_SIZES[name])
    if name == "avg_pool_3x3":
        return WindowMean(3)
    return nn.Identity()


class Cell(nn.Module):
    """Each vertex sums its incoming edges. A `none` edge is left out, so it costs nothing."""

    def __init__(self, operations: Sequence[str], width: int) -> None:
        super().__init__()
        present = {edge: name for edge, name in zip(EDGES, operations, strict=True) if name != "none"}
        self.edges = list(present)
        self.operations = nn.ModuleList(edge_operation(name, width) for name in present.values())

    def forward(self, x: Tensor) -> Tensor:
        vertices = [x]
        for vertex in (1, 2, 3):
            terms = [
                operation(vertices[source])
                for (source, target), operation in zip(self.edges, self.operations, strict=True)
                if target == vertex
            ]
            vertices.append(sum(terms[1:], terms[0]) if terms else torch.zeros_like(x))
        return vertices[-1]


class Reduction(nn.Module):
    """The residual block that halves the resolution and doubles the width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            relu_conv_bn(width, 2 * width, 3, stride=2), relu_conv_bn(2 * width, 2 * width, 3)
        )
        # ceil_mode keeps the two paths the same size on an odd side. The other option changes nothing in
        # torch, but without it onnxruntime 1.20 divides the last window of such a side by four.
        self.shortcut = nn.Sequential(
            nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False),
            nn.Conv2d(width, 2 * width, 1, bias=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x) + self.shortcut(x)


class Network(nn.Module):
    """Images (B, channels, H, W) to logits (B, classes). `cell` makes a cell of a given width.

    `first` is the first stage's width, and each of the other two doubles it.
    """

    def __init__(
        self,
        cell: Callable[[int], nn.Module],
        cells_per_stage: int,
        channels: int,
        classes: int,
        stride: int = 1,
        first: int = WIDTH,
    ) -> None:
        super().__init__()
        last = 4 * first
        self.stem = nn.Sequential(nn.Conv2d(channels, first, 3, stride, 1, bias=False), nn.BatchNorm2d(first))
        self.blocks = nn.Sequential()
        for width in (first, 2 * first, last):
            self.blocks.extend([cell(width) for _ in range(cells_per_stage)])
            if width != last:
                self.blocks.append(Reduction(width))
        self.head = nn.Sequential(nn.BatchNorm2d(last), nn.ReLU(), *pooled_head(last, classes))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.blocks(self.stem(images)))
