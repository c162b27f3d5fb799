"""A supernet's cell runs here as a single step of autograd."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import Function

from harness.kernels.mixed_operations import OPERATIONS, Vertex

VERTEX_COUNT = 4


class EdgeGroup(NamedTuple):
    """This is a group of edges that leave the same vertex and apply the same operation."""

    operation: str
    source: int
    targets: tuple[int, ...]


class MixedCell(Function):
    """A MixedCell is a cell in which each vertex sums probability · operation(source) over its edges."""

    @staticmethod
    def forward(
        ctx: Any, images: Tensor, edge_groups: Sequence[EdgeGroup], probabilities: Tensor, *kernels: Any
    ) -> Tensor:
        """Run the cell, and return its last vertex.

        Args:
            ctx: Autograd's context.
            images: The cell's input, of the shape (B, C, H, W).
            edge_groups: The operations to run, ordered by their source vertex.
            probabilities: One weight for each edge of each group, in the same order.
            kernels: For each group, its edges' kernels stacked along the output channels, or None.

        Returns:
            The cell's output, in the shape of its input.

        Example:
            >>> skip_to_output = EdgeGroup("skip_connect", source=0, targets=(3,))
            >>> MixedCell.apply(torch.ones(1, 1, 1, 2), [skip_to_output], torch.tensor([0.5]), None).tolist()
            [[[[0.5, 0.5]]]]
        """
        features = images.movedim(1, -1).contiguous()
        vertices = [Vertex(features)]
        vertices += [Vertex(torch.zeros_like(features)) for _ in range(VERTEX_COUNT - 1)]
        group_sizes = [len(group.targets) for group in edge_groups]
        probabilities_by_group = probabilities.split(group_sizes) if edge_groups else ()

        operations = []
        for group, group_probabilities, kernel in zip(
            edge_groups, probabilities_by_group, kernels, strict=True
        ):
            targets = tuple(vertices[target] for target in group.targets)
            operation_type = OPERATIONS[group.operation]
            # Making an operation runs it, which adds to its targets.
            operations.append(operation_type(vertices[group.source], targets, group_probabilities, kernel))
        ctx.vertices = vertices
        ctx.operations = operations
        return vertices[-1].features.movedim(-1, 1)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        """Run the cell's operations in reverse, for the gradients of its input, probabilities and kernels.

        This overwrites the forward pass's tensors. So it works only once, and gives no second derivative.
        """
        # torch's guard would let autograd.grad return a second derivative that lacks this cell's share.
        if torch.is_grad_enabled() or not hasattr(ctx, "vertices"):
            raise RuntimeError(
                "the supernet gives one first derivative for each call of a loss. "
                "Call the loss again, and take second derivatives by finite differences"
            )
        vertices, operations = ctx.vertices, ctx.operations
        del ctx.vertices, ctx.operations  # They are used up, and their memory serves the next cell.
        vertices[-1].gradient = grad_output.movedim(1, -1).contiguous()
        _, _, for_probabilities, *for_kernels = ctx.needs_input_grad

        probability_gradients: list[Tensor] = []
        kernel_gradients: list[Tensor | None] = []
        while operations:
            operation = operations.pop()  # Popping frees each operation's tensors as soon as it is done.
            kernel_gradients.insert(0, operation.backward(for_kernels.pop()))
            if for_probabilities:
                probability_gradients.insert(0, operation.probability_gradients())
        grad_images = vertices[0].gradient.movedim(-1, 1)
        grad_probabilities = torch.cat(probability_gradients) if probability_gradients else None
        return grad_images, None, grad_probabilities, *kernel_gradients
