"""This is the CIFAR network of DARTS and NDS, less the auxiliary head and drop-path, which serve training."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.spaces.layers import WindowMean, pooled_head, relu_conv_bn
from harness.spaces.nds.genotype import STEM_MULTIPLIER, Architecture, CellPlan, Edge


class FactorizedReduce(nn.Module):
    """This layer halves the resolution. Half of its channels read the even pixels, and half the odd ones."""

    def __init__(self, width_in: int, width: int) -> None:
        """Build DARTS's layer that halves the resolution, with convolutions on even and on odd pixels."""
        super().__init__()
        self.relu = nn.ReLU()
        self.even = nn.Conv2d(width_in, width // 2, 1, stride=2, bias=False)
        self.odd = nn.Conv2d(width_in, width // 2, 1, stride=2, bias=False)
        self.norm = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        """Halve the resolution. Half of the output's channels read the even pixels, and half the odd ones."""
        x = self.relu(x)
        from_even_pixels = self.even(x)
        shifted_by_one_pixel = functional.pad(x, (-1, 1, -1, 1))
        from_odd_pixels = self.odd(shifted_by_one_pixel)
        return self.norm(torch.cat([from_even_pixels, from_odd_pixels], 1))


class Zero(nn.Module):
    """This is the operation `none`. It returns zeros of the size that an edge of its stride would give."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        """Apply the operation `none`: return zeros of the size that an edge of this stride would give."""
        return torch.zeros_like(x[..., :: self.stride, :: self.stride])


def edge_operation(edge: Edge, width: int) -> nn.Module:
    """Build the module that applies an edge's operation to `width` channels, at the edge's stride."""
    kernel = edge.operation.kernel
    stride = edge.stride
    padding = kernel // 2
    match edge.operation.kind:
        case "none":
            return Zero(stride)
        case "skip":
            return FactorizedReduce(width, width) if stride == 2 else nn.Identity()
        case "mean":
            return WindowMean(kernel, stride)
        case "max":
            return nn.MaxPool2d(kernel, stride, padding)
        case "dense":
            return relu_conv_bn(width, width, kernel, stride)
        case "row and column":
            row = nn.Conv2d(width, width, (1, kernel), (1, stride), (0, padding), bias=False)
            column = nn.Conv2d(width, width, (kernel, 1), (stride, 1), (padding, 0), bias=False)
            return nn.Sequential(nn.ReLU(), row, column, nn.BatchNorm2d(width))
        case _:
            return _separable_convolution(edge, width)


def _separable_convolution(edge: Edge, width: int) -> nn.Module:
    """Chain repeats of ReLU, depthwise and pointwise convolution, and batch norm. The first is strided."""
    _, kernel, dilation, repeats = edge.operation
    padding = dilation * (kernel // 2)
    layers = nn.Sequential()
    for repeat in range(repeats):
        stride = edge.stride if repeat == 0 else 1
        depthwise = nn.Conv2d(width, width, kernel, stride, padding, dilation, groups=width, bias=False)
        pointwise = nn.Conv2d(width, width, 1, bias=False)
        layers.extend([nn.ReLU(), depthwise, pointwise, nn.BatchNorm2d(width)])
    return layers


class Cell(nn.Module):
    """A cell reads the outputs of the two cells before it, which are called the older and the newer input."""

    def __init__(self, plan: CellPlan) -> None:
        """Build a DARTS cell's edges, and the layers that bring its two inputs to the cell's width.

        The newer input is the output of the cell before, and the older input that of the cell before that.
        """
        super().__init__()
        self.plan = plan
        older_width, newer_width = plan.input_widths
        self.older: nn.Module
        if plan.follows_reduction:  # The older input then has twice the resolution of the newer.
            self.older = FactorizedReduce(older_width, plan.width)
        else:
            self.older = relu_conv_bn(older_width, plan.width, 1)
        self.newer = relu_conv_bn(newer_width, plan.width, 1)
        self.operations = nn.ModuleList(edge_operation(edge, plan.width) for edge in plan.edges)

    def forward(self, older: Tensor, newer: Tensor) -> Tensor:
        """Project both inputs, add each two edges into a new state, and concatenate the output states."""
        states = [self.older(older), self.newer(newer)]
        terms = []
        for edge, operation in zip(self.plan.edges, self.operations, strict=True):
            terms.append(operation(states[edge.source]))
            if len(terms) == 2:
                states.append(terms[1] + terms[0])
                terms.clear()
        return torch.cat([states[state] for state in self.plan.concat], 1)


class LoneCell(Cell):
    """This cell is a network by itself, and takes the images as both of its inputs."""

    def forward(self, images: Tensor) -> Tensor:  # type: ignore[override]
        """Run the cell as a whole network, with the images as both of its inputs."""
        return super().forward(images, images)


class Network(nn.Module):
    """The network has a stem, the architecture's cells, and a linear head."""

    def __init__(self, architecture: Architecture, classes: int) -> None:
        """Build the stem, the cells and the head. The first reduction cell's plan is kept for `lone_cell`.

        That method builds the one-cell network which SWAP-NAS's script scores.
        """
        super().__init__()
        stem_width = STEM_MULTIPLIER * architecture.width
        plans = list(architecture.cells())
        self.stem = nn.Sequential(
            nn.Conv2d(3, stem_width, 3, padding=1, bias=False), nn.BatchNorm2d(stem_width)
        )
        self.blocks = nn.ModuleList(Cell(plan) for plan in plans)
        self.head = pooled_head(plans[-1].output_width, classes)
        self._reduction_plan = next(plan for plan in plans if plan.reduces)

    def lone_cell(self) -> nn.Module:
        """Build the network that SWAP-NAS's script scores: one reduction cell of 6 channels, with no stem."""
        plan = self._reduction_plan._replace(input_widths=(3, 3), width=6, follows_reduction=False)
        return LoneCell(plan)

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits. Each cell reads the two outputs before it, which at first are the stem's."""
        older = newer = self.stem(images)
        for cell in self.blocks:
            older, newer = newer, cell(older, newer)
        return self.head(newer)
