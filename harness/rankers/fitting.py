"""This module holds the losses and the training loop that fit a small network to rank architectures."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.core.randomness import seeded

BATCH_SIZE = 32
PREDICTION_BATCH_SIZE = 2048
DIFF_KENDALL_TARGET_SCALE = 4
"""DiffKendall smooths the differences between targets too, so their scale matters."""


class Scorer(nn.Module):
    """A Scorer is a network that maps a batch of features (B, ...) to scores (B,)."""

    @torch.no_grad()
    def predict(self, features: np.ndarray) -> np.ndarray:
        """Switch to evaluation mode, and score the features batch by batch."""
        self.eval()
        batches = torch.tensor(features, dtype=torch.float32).split(PREDICTION_BATCH_SIZE)
        return torch.cat([self(batch) for batch in batches]).numpy()


def diff_kendall(scores: Tensor, targets: Tensor, alpha: float = 0.5) -> Tensor:
    """Return ParZC's DiffKendall loss, a smooth and negated Kendall τ, for B ≥ 2 scores x and targets y.

    It is −Σ_{i≠j} s(xᵢ − xⱼ)·s(yᵢ − yⱼ) / (B(B − 1)/2), where s(Δ) = tanh(αΔ/2) is a smooth sign. The sum
    runs over ordered pairs and the divisor counts unordered ones, as in the authors' code.
    """
    score_signs = torch.tanh(alpha / 2 * (scores[:, None] - scores))
    target_signs = torch.tanh(alpha / 2 * (targets[:, None] - targets))
    pair_count = len(scores) * (len(scores) - 1) / 2
    return -(score_signs * target_signs).sum() / pair_count


def pairwise_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Return the mean over i ≠ j of ln(1 + exp(−(xᵢ − xⱼ)·sign(yᵢ − yⱼ))), for scores x and targets y."""
    margins = (scores[:, None] - scores) * (targets[:, None] - targets).sign()
    off_diagonal = ~torch.eye(len(scores), dtype=torch.bool)
    return functional.softplus(-margins)[off_diagonal].mean()


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "diffkendall": lambda scores, targets: diff_kendall(scores, DIFF_KENDALL_TARGET_SCALE * targets),
    "mse": functional.mse_loss,
    "pairwise": pairwise_loss,
}


def fit_scorer(
    build_network: Callable[[], Scorer],
    features: np.ndarray,
    targets: np.ndarray,
    steps: int,
    seed: int,
    loss: str,
) -> Scorer:
    """Build a network and train it with AdamW on random batches, under a cosine schedule.

    Args:
        build_network: Returns an untrained network. It is called under the seed.
        features: The (labels, ...) features of the labelled architectures.
        targets: The (labels,) values to rank by, scaled to unit variance.
        steps: The number of batches to train on.
        seed: Fixes the initial weights, the batches and any noise.
        loss: A key of LOSSES.
    """
    x = torch.tensor(features, dtype=torch.float32)
    y = torch.tensor(targets, dtype=torch.float32)
    with seeded(seed):
        network = build_network()
        weight_optimizer = torch.optim.AdamW(network.parameters(), lr=2e-3, weight_decay=1e-2, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(weight_optimizer, steps)
        for _ in range(steps):
            batch = torch.randperm(len(x))[:BATCH_SIZE]
            weight_optimizer.zero_grad()
            LOSSES[loss](network(x[batch]), y[batch]).backward()
            weight_optimizer.step()
            schedule.step()
    return network
