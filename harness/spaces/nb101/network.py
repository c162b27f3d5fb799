"""The NAS-Bench-101 network, with the layer order and the initial weights of its PyTorch ports."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harness.spaces.layers import pooled_head
from harness.spaces.nb101.cell import KERNEL_SIZES, Graph


class _Convolution(nn.Conv2d):
    def reset_parameters(self) -> None:
        nn.init.kaiming_normal_(self.weight, mode="fan_out")


def conv_bn_relu(width_in: int, width_out: int, kernel: int) -> nn.Module:
    convolution = _Convolution(width_in, width_out, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width_out), nn.ReLU())


class Cell(nn.Module):
    """A vertex sums its inputs and applies its operation. The output joins its inputs side by side."""

    def __init__(self, graph: Graph, width_in: int, width: int) -> None:
        super().__init__()
        self.graph, self.widths = graph, graph.widths(width)
        self.pool = nn.MaxPool2d(2) if width > width_in else None
        self.operations = nn.ModuleList(
            conv_bn_relu(self.widths[vertex], self.widths[vertex], KERNEL_SIZES[name])
            if name in KERNEL_SIZES
            else nn.MaxPool2d(3, stride=1, padding=1)
            for vertex, name in enumerate(graph.operations, start=1)
        )
        self.projections = nn.ModuleDict(
            {str(vertex): conv_bn_relu(width_in, self.widths[vertex], 1) for vertex in graph.targets(0)}
        )

    def forward(self, x: Tensor) -> Tensor:
        vertices = [self.pool(x) if self.pool else x]
        for vertex, operation in enumerate(self.operations, start=1):
            inner = [_narrow(vertices[v], self.widths[vertex]) for v in self.graph.sources(vertex) if v]
            vertices.append(operation(self._with_projection(inner, vertex, vertices[0])))
        inner = [vertices[v] for v in self.graph.sources(self.graph.output) if v]
        joined = [torch.cat(inner, 1)] if len(inner) > 1 else inner
        return self._with_projection(joined, self.graph.output, vertices[0])

    def _with_projection(self, terms: list[Tensor], vertex: int, x: Tensor) -> Tensor:
        if str(vertex) in self.projections:
            terms = [*terms, self.projections[str(vertex)](x)]
        return sum(terms[1:], terms[0])


class Network(nn.Module):
    def __init__(self, graph: Graph, stage_widths: Sequence[int], cells_per_stage: int, classes: int) -> None:
        super().__init__()
        widths = [width for width in stage_widths for _ in range(cells_per_stage)]
        self.stem = conv_bn_relu(3, widths[0], 3)
        self.blocks = nn.Sequential(
            *(Cell(graph, before, width) for before, width in zip([widths[0], *widths], widths, strict=False))
        )
        self.head = pooled_head(widths[-1], classes)
        weight, bias = self.head.parameters()
        nn.init.normal_(weight, std=0.01)
        nn.init.zeros_(bias)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.blocks(self.stem(images)))


def _narrow(x: Tensor, width: int) -> Tensor:
    # Even a slice that keeps every channel costs a copy on the way back.
    return x if x.shape[1] == width else x[:, :width]
