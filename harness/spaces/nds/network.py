"""The CIFAR network of DARTS and NDS, without the auxiliary head and drop-path, which only serve training."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.spaces.layers import WindowMean, pooled_head, relu_conv_bn
from harness.spaces.nds.genotype import STEM_MULTIPLIER, Architecture, CellPlan, Edge


class FactorizedReduce(nn.Module):
    """Halves the resolution. Half of the channels read the even pixels, and half the odd ones."""

    def __init__(self, width_in: int, width: int) -> None:
        super().__init__()
        self.relu = nn.ReLU()
        self.even, self.odd = (nn.Conv2d(width_in, width // 2, 1, stride=2, bias=False) for _ in range(2))
        self.norm = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.relu(x)
        return self.norm(torch.cat([self.even(x), self.odd(functional.pad(x, (-1, 1, -1, 1)))], 1))


class Zero(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        return torch.zeros_like(x[..., :: self.stride, :: self.stride])


def edge_operation(edge: Edge, width: int) -> nn.Module:
    (kind, size, dilation, repeats), stride = edge.operation, edge.stride
    padding = dilation * (size // 2)
    match kind:
        case "none":
            return Zero(stride)
        case "skip":
            return FactorizedReduce(width, width) if stride == 2 else nn.Identity()
        case "mean":
            return WindowMean(size, stride)
        case "max":
            return nn.MaxPool2d(size, stride, padding)
        case "dense":
            return relu_conv_bn(width, width, size, stride)
        case "row and column":
            row = nn.Conv2d(width, width, (1, size), (1, stride), (0, padding), bias=False)
            column = nn.Conv2d(width, width, (size, 1), (stride, 1), (padding, 0), bias=False)
            return nn.Sequential(nn.ReLU(), row, column, nn.BatchNorm2d(width))
    layers = nn.Sequential()
    for step in (stride, 1)[:repeats]:
        depthwise = nn.Conv2d(width, width, size, step, padding, dilation, groups=width, bias=False)
        layers.extend([nn.ReLU(), depthwise, nn.Conv2d(width, width, 1, bias=False), nn.BatchNorm2d(width)])
    return layers


class Cell(nn.Module):
    def __init__(self, plan: CellPlan) -> None:
        super().__init__()
        self.plan, (older, newer), width = plan, plan.input_widths, plan.width
        self.older = (
            FactorizedReduce(older, width) if plan.follows_reduction else relu_conv_bn(older, width, 1)
        )
        self.newer = relu_conv_bn(newer, width, 1)
        self.operations = nn.ModuleList(edge_operation(edge, width) for edge in plan.edges)

    def forward(self, older: Tensor, newer: Tensor) -> Tensor:
        states, terms = [self.older(older), self.newer(newer)], []
        for edge, operation in zip(self.plan.edges, self.operations, strict=True):
            terms.append(operation(states[edge.source]))
            if len(terms) == 2:
                states.append(terms.pop() + terms.pop())
        return torch.cat([states[state] for state in self.plan.concat], 1)


class LoneCell(Cell):
    """Both its inputs are the images."""

    def forward(self, images: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(images, images)


class Network(nn.Module):
    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        width, plans = STEM_MULTIPLIER * architecture.width, list(architecture.cells())
        self.stem = nn.Sequential(nn.Conv2d(3, width, 3, padding=1, bias=False), nn.BatchNorm2d(width))
        self.blocks = nn.ModuleList(map(Cell, plans))
        self.head = pooled_head(plans[-1].output_width, classes)
        self._reduction = next(plan for plan in plans if plan.reduces)

    def lone_cell(self) -> nn.Module:
        """The reduction cell with no stem, at twice the images' width: the network of SWAP-NAS's script."""
        return LoneCell(self._reduction._replace(input_widths=(3, 3), width=6, follows_reduction=False))

    def forward(self, images: Tensor) -> Tensor:
        older = newer = self.stem(images)
        for cell in self.blocks:
            older, newer = newer, cell(older, newer)
        return self.head(newer)
