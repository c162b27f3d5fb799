"""This is the NAS-Bench-201 network. Layers are registered in the official order, which numbers the nodes."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from harness.spaces.layers import WindowMean, pooled_head, relu_conv_bn
from harness.spaces.nb201.cell import EDGES, KERNEL_SIZES, WIDTH


def edge_operation(name: str, width: int) -> nn.Module:
    """Build the module for an edge's operation, which is any but `none`. It keeps the width and the size."""
    if name in KERNEL_SIZES:
        return relu_conv_bn(width, width, KERNEL_SIZES[name])
    if name == "avg_pool_3x3":
        return WindowMean(3)
    return nn.Identity()


class Cell(nn.Module):
    """Each vertex sums its incoming edges. A `none` edge is left out, so it costs nothing."""

    def __init__(self, operations: Sequence[str], width: int) -> None:
        """Build a module for each edge's operation. An edge with `none` is left out, so it costs nothing."""
        super().__init__()
        present = {edge: name for edge, name in zip(EDGES, operations, strict=True) if name != "none"}
        self.edges = list(present)
        self.operations = nn.ModuleList(edge_operation(name, width) for name in present.values())

    def forward(self, x: Tensor) -> Tensor:
        """Compute vertices 1 to 3 in order, and return the last. A vertex that no edge enters is zero."""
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
    """This residual block halves the resolution and doubles the width."""

    def __init__(self, width: int) -> None:
        """Build the residual block between two stages, which halves the resolution and doubles the width."""
        super().__init__()
        self.residual = nn.Sequential(
            relu_conv_bn(width, 2 * width, 3, stride=2), relu_conv_bn(2 * width, 2 * width, 3)
        )
        # ceil_mode keeps the two paths the same size on an odd side. count_include_pad changes nothing in
        # torch, but without it onnxruntime 1.20 divides the last window of such a side by four.
        self.shortcut = nn.Sequential(
            nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False),
            nn.Conv2d(width, 2 * width, 1, bias=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x) + self.shortcut(x)


class Network(nn.Module):
    """The network has a stem, three stages of cells with a Reduction between them, and a head.

    Args:
        make_cell: Builds one cell of a given width.
        cells_per_stage: The number of cells in each stage.
        channels: The number of the images' channels.
        classes: The number of logits.
        stride: The stride of the stem.
        first_width: The first stage's width. Each later stage doubles it.
    """

    def __init__(
        self,
        make_cell: Callable[[int], nn.Module],
        cells_per_stage: int,
        channels: int,
        classes: int,
        stride: int = 1,
        first_width: int = WIDTH,
    ) -> None:
        """Build a stem, three stages of cells with a reduction between them, and a head.

        `make_cell` builds one cell of a given width. `channels` are the images', and `stride` is the stem's.
        """
        super().__init__()
        last_width = 4 * first_width
        self.stem = nn.Sequential(
            nn.Conv2d(channels, first_width, 3, stride, padding=1, bias=False), nn.BatchNorm2d(first_width)
        )
        self.blocks = nn.Sequential()
        for width in (first_width, 2 * first_width, last_width):
            self.blocks.extend([make_cell(width) for _ in range(cells_per_stage)])
            if width != last_width:
                self.blocks.append(Reduction(width))
        self.head = nn.Sequential(nn.BatchNorm2d(last_width), nn.ReLU(), *pooled_head(last_width, classes))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.blocks(self.stem(images)))
