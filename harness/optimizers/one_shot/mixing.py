"""Mixing rules: from α, (edges, candidates), to each edge's probabilities."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Mixing(Protocol):
    def __call__(self, alpha: Tensor, step: int, steps: int) -> Tensor:
        """`step` counts from zero, out of the whole budget's `steps`."""


def softmax(alpha: Tensor, step: int, steps: int) -> Tensor:
    return alpha.softmax(-1)


def sparsemax(z: Tensor) -> Tensor:
    """The nearest point of the simplex (Martins and Astudillo, 2016): max(z − θ, 0) along the last axis.

    The threshold θ is the largest of (z₍₁₎ + … + z₍ₖ₎ − 1)/k, with z sorted downwards.
    """
    z = z - z.detach().amax(-1, keepdim=True)
    counts = torch.arange(1, z.shape[-1] + 1, device=z.device)
    thresholds = (z.sort(descending=True).values.cumsum(-1) - 1) / counts
    return (z - thresholds.max(-1, keepdim=True).values).relu()


@dataclass(frozen=True)
class AnnealedSparsemax:
    """sparsemax(α/τ), with τ multiplied by `factor` at each of `stages` equal parts of the search."""

    start: float = 1.5
    factor: float = 0.75
    stages: int = 10

    def temperature(self, step: int, steps: int) -> float:
        return self.start * self.factor ** (self.stages * step // steps)

    def __call__(self, alpha: Tensor, step: int, steps: int) -> Tensor:
        return sparsemax(alpha / self.temperature(step, steps))
