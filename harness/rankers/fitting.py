"""Fitting a small network to rank: the losses, and the loop."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.core.randomness import seeded

BATCH_SIZE = 32
ROWS_AT_ONCE = 2048
TARGET_SPREAD = 4
"""DiffKendall smooths the targets too, so their scale matters."""


class Scorer(nn.Module):
    """Features (B, ...) to scores (B,)."""

    @torch.no_grad()
    def predict(self, features: np.ndarray) -> np.ndarray:
        rows = torch.tensor(features, dtype=torch.float32).split(ROWS_AT_ONCE)
        return torch.cat([self.eval()(part) for part in rows]).numpy()


def diff_kendall(scores: Tensor, targets: Tensor, alpha: float = 0.5) -> Tensor:
    """−Σ_{i≠j} s(xᵢ − xⱼ)·s(yᵢ − yⱼ) / (B(B − 1)/2) with s(Δ) = tanh(αΔ/2), for B ≥ 2.

    The sum runs over ordered pairs and the divisor counts unordered ones, as in the authors' code.
    """
    x, y = (torch.tanh(alpha / 2 * (values[:, None] - values)) for values in (scores, targets))
    return -(x * y).sum() / (len(scores) * (len(scores) - 1) / 2)


def pairwise(scores: Tensor, targets: Tensor) -> Tensor:
    """The mean over i ≠ j of ln(1 + exp(−(xᵢ − xⱼ)·sign(yᵢ − yⱼ)))."""
    margins = (scores[:, None] - scores) * (targets[:, None] - targets).sign()
    return functional.softplus(-margins)[~torch.eye(len(scores), dtype=torch.bool)].mean()


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "diffkendall": lambda scores, targets: diff_kendall(scores, TARGET_SPREAD * targets),
    "mse": functional.mse_loss,
    "pairwise": pairwise,
}


def fit_scorer(
    make: Callable[[], Scorer], features: np.ndarray, targets: np.ndarray, steps: int, seed: int, loss: str
) -> Scorer:
    """`targets` is (labels,), with unit variance."""
    x, y = (torch.tensor(array, dtype=torch.float32) for array in (features, targets))
    with seeded(seed):
        network = make()
        optimiser = torch.optim.AdamW(network.parameters(), lr=2e-3, weight_decay=1e-2, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for _ in range(steps):
            batch = torch.randperm(len(x))[:BATCH_SIZE]
            optimiser.zero_grad()
            LOSSES[loss](network(x[batch]), y[batch]).backward()
            optimiser.step()
            schedule.step()
    return network
