"""Discretisations, which choose one cell once the supernet is trained."""

from collections.abc import Callable
from typing import Protocol

from torch import Tensor

from harness.spaces.nb201.cell import CANDIDATES, to_text

Evaluate = Callable[[Tensor], float]
"""An Evaluate maps operation weights, (edges, candidates), to the supernet's held-out accuracy in percent."""


class Discretisation(Protocol):
    """A Discretisation chooses the cell that a one-shot search returns. Without one, `leading_cell` does.

    Example:
        >>> import torch
        >>> def best_uniform_cell(alpha, evaluate):
        ...     mixtures = [row.expand_as(alpha) for row in torch.eye(len(CANDIDATES))]
        ...     return leading_cell(max(mixtures, key=evaluate))
        >>> best_uniform_cell(torch.zeros(6, 5), evaluate=lambda mixture: 100 * float(mixture[0, 1]))
        '|skip_connect~0|+|skip_connect~0|skip_connect~1|+|skip_connect~0|skip_connect~1|skip_connect~2|'
    """

    def __call__(self, alpha: Tensor, evaluate: Evaluate) -> str:
        """Choose the cell. The search counts the seconds and the passes that this takes.

        Args:
            alpha: A copy of the final architecture parameters, of shape (edges, candidates).
            evaluate: It runs the trained supernet on all held-out images under any operation weights.

        Returns:
            The cell's canonical text.
        """


def leading_cell(alpha: Tensor) -> str:
    """Return the cell that has the largest α on each edge. The first of equals wins, and `none` may win."""
    return to_text([CANDIDATES[column] for column in alpha.argmax(1).tolist()])
