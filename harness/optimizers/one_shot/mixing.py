"""Mixings, which turn the architecture parameters α into the weight of each operation on each edge."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Mixing(Protocol):
    """A Mixing gives the operation weights under which the supernet runs.

    Example:
        >>> softmax(torch.zeros(1, 4), step=0, steps=100)
        tensor([[0.2500, 0.2500, 0.2500, 0.2500]])
    """

    def __call__(self, alpha: Tensor, step: int, steps: int) -> Tensor:
        """Return the operation weights at one step of the search.

        Args:
            alpha: The architecture parameters, of shape (edges, candidates).
            step: The number of steps before this one.
            steps: The number of steps in all of the job's epochs, even if the method stops early.

        Returns:
            A tensor of α's shape, differentiable with respect to α.
        """


def progress_at(step: int, steps: int) -> float:
    """Return how far a search has got: 0 at its first step, which is step 0, and 1 at its last."""
    return step / max(1, steps - 1)


def softmax(alpha: Tensor, step: int, steps: int) -> Tensor:
    """Return DARTS's mixing, a softmax over each edge's candidates, which is the same at every step."""
    return alpha.softmax(-1)


def sparsemax(logits: Tensor) -> Tensor:
    """Return the nearest point of the probability simplex, along the last axis (Martins and Astudillo, 2016).

    For logits z, that is max(z − θ, 0). The threshold θ is the largest of (z₍₁₎ + … + z₍ₖ₎ − 1)/k over k,
    with z sorted in descending order.
    """
    logits = logits - logits.detach().amax(-1, keepdim=True)
    counts = torch.arange(1, logits.shape[-1] + 1, device=logits.device)
    thresholds = (logits.sort(descending=True).values.cumsum(-1) - 1) / counts
    return (logits - thresholds.max(-1, keepdim=True).values).relu()


@dataclass(frozen=True)
class AnnealedSparsemax:
    """This is ZO-DARTS+'s mixing, sparsemax(α/τ), whose temperature τ falls as the search goes on.

    The search is cut into `stages` equal parts. τ is `start` in the first, and `factor` times the previous
    value in each later one.
    """

    start: float = 1.5
    factor: float = 0.75
    stages: int = 10

    def temperature(self, step: int, steps: int) -> float:
        """Return τ at `step` of `steps`. It shrinks by `factor` after each of `stages` equal parts."""
        stage = self.stages * step // steps
        return self.start * self.factor**stage

    def __call__(self, alpha: Tensor, step: int, steps: int) -> Tensor:
        """Return each edge's operation weights, sparsemax(α/τ). More become exactly zero as τ falls."""
        return sparsemax(alpha / self.temperature(step, steps))
