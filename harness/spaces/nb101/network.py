"""This is the NAS-Bench-101 network, with the layer order and the initial weights of its PyTorch ports."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harness.spaces.layers import pooled_head
from harness.spaces.nb101.cell import KERNEL_SIZES, Graph


class _Convolution(nn.Conv2d):
    """This convolution draws its initial weights as the PyTorch ports of NAS-Bench-101 do."""

    def reset_parameters(self) -> None:
        """Draw the initial weights as the PyTorch ports of NAS-Bench-101 do."""
        nn.init.kaiming_normal_(self.weight, mode="fan_out")


def conv_bn_relu(width_in: int, width_out: int, kernel: int) -> nn.Module:
    convolution = _Convolution(width_in, width_out, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width_out), nn.ReLU())


class Cell(nn.Module):
    """Each inner vertex sums its inputs and applies its operation. The output concatenates its inputs.

    An edge from the cell's input has a 1 × 1 projection, and is always added. A cell that widens its input is
    the first of a stage, and begins by halving the resolution.
    """

    def __init__(self, graph: Graph, width_in: int, width: int) -> None:
        """Build each inner vertex's operation, and a 1 × 1 projection for each edge from the cell's input.

        A cell that widens its input is the first of a stage, and so begins by halving the resolution.
        """
        super().__init__()
        self.graph = graph
        self.widths = graph.widths(width)
        self.pool = nn.MaxPool2d(2) if width > width_in else None
        self.operations = nn.ModuleList()
        for vertex, name in enumerate(graph.operations, start=1):
            if name in KERNEL_SIZES:
                operation = conv_bn_relu(self.widths[vertex], self.widths[vertex], KERNEL_SIZES[name])
            else:
                operation = nn.MaxPool2d(3, stride=1, padding=1)
            self.operations.append(operation)
        self.projections = nn.ModuleDict(
            {str(vertex): conv_bn_relu(width_in, self.widths[vertex], 1) for vertex in graph.targets(0)}
        )

    def forward(self, x: Tensor) -> Tensor:
        """Compute each inner vertex in order, and concatenate those that feed the output."""
        cell_input = self.pool(x) if self.pool else x
        vertices = [cell_input]
        for vertex, operation in enumerate(self.operations, start=1):
            sources = self.graph.inner_sources(vertex)
            terms = [_first_channels(vertices[source], self.widths[vertex]) for source in sources]
            vertices.append(operation(self._sum_with_projection(terms, vertex, cell_input)))
        terms = [vertices[source] for source in self.graph.inner_sources(self.graph.output)]
        if len(terms) > 1:
            terms = [torch.cat(terms, 1)]
        return self._sum_with_projection(terms, self.graph.output, cell_input)

    def _sum_with_projection(self, terms: list[Tensor], vertex: int, cell_input: Tensor) -> Tensor:
        """Add up the terms and, if the cell's input has an edge to `vertex`, the input's projection."""
        if str(vertex) in self.projections:
            terms = [*terms, self.projections[str(vertex)](cell_input)]
        return sum(terms[1:], terms[0])


class Network(nn.Module):
    """The network has a stem, `cells_per_stage` cells at each of the stages' widths, and a linear head."""

    def __init__(self, graph: Graph, stage_widths: Sequence[int], cells_per_stage: int, classes: int) -> None:
        """Build NAS-Bench-101's network for the cell `graph`, initialised as its PyTorch ports do it."""
        super().__init__()
        width_in = stage_widths[0]
        self.stem = conv_bn_relu(3, width_in, 3)
        self.blocks = nn.Sequential()
        for width in stage_widths:
            for _ in range(cells_per_stage):
                self.blocks.append(Cell(graph, width_in, width))
                width_in = width
        self.head = pooled_head(stage_widths[-1], classes)
        weight, bias = self.head.parameters()
        nn.init.normal_(weight, std=0.01)
        nn.init.zeros_(bias)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.blocks(self.stem(images)))


def _first_channels(x: Tensor, width: int) -> Tensor:
    """Cut a feature map down to its first `width` channels."""
    # Even a slice that keeps every channel would cost a copy in the backward pass.
    return x if x.shape[1] == width else x[:, :width]
