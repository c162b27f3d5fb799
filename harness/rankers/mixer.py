"""ParZC's network, its loss and its training."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.randomness import seeded

WIDTH = 32
BLOCKS = 2
BATCH_SIZE = 32
INITIAL_RHO = -3.0
POSITION_STD = 0.2
ROWS_AT_ONCE = 2048


class BayesianLinear(nn.Module):
    """y = x·Wᵀ with W = μ + softplus(ρ) ⊙ ε, ε ~ N(0, I) drawn once a call. Out of training, W = μ."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.mu = nn.Parameter(torch.empty(outputs, inputs).uniform_(-(inputs**-0.5), inputs**-0.5))
        self.rho = nn.Parameter(torch.full((outputs, inputs), INITIAL_RHO))

    def forward(self, x: Tensor) -> Tensor:
        noise = functional.softplus(self.rho) * torch.randn_like(self.mu) if self.training else 0
        return functional.linear(x, self.mu + noise)


def mlp(width: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))


class MixerBlock(nn.Module):
    """Mixes (B, segments, WIDTH) across the segments, on the transposed tensor, and then within each."""

    def __init__(self, segments: int) -> None:
        super().__init__()
        self.across_norm, self.across = nn.LayerNorm(WIDTH), mlp(segments, 4 * segments)
        self.within_norm, self.within = nn.LayerNorm(WIDTH), mlp(WIDTH, WIDTH)

    def forward(self, h: Tensor) -> Tensor:
        h = h + self.across(self.across_norm(h).mT).mT
        return h + self.within(self.within_norm(h))


class Mixer(nn.Module):
    """Features (B, segments, inputs) to scores (B,)."""

    def __init__(self, segments: int, inputs: int) -> None:
        super().__init__()
        self.embedding = BayesianLinear(inputs, WIDTH)
        # The paper has none. Without it, layer norm would erase the size of a segment's values.
        self.positions = nn.Parameter(POSITION_STD * torch.randn(segments, WIDTH))
        self.blocks = nn.Sequential(*(MixerBlock(segments) for _ in range(BLOCKS)), nn.LayerNorm(WIDTH))
        self.head = nn.Sequential(BayesianLinear(WIDTH, WIDTH), nn.Linear(WIDTH, 1))

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.blocks(self.embedding(features) + self.positions).mean(1)).squeeze(1)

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


def fit_mixer(features: np.ndarray, targets: np.ndarray, steps: int, seed: int) -> Mixer:
    """`features` is (labels, segments, inputs) and `targets` (labels,)."""
    x, y = (torch.tensor(array, dtype=torch.float32) for array in (features, targets))
    with seeded(seed):
        mixer = Mixer(*x.shape[1:])
        optimiser = torch.optim.AdamW(mixer.parameters(), lr=2e-3, weight_decay=1e-2, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for _ in range(steps):
            batch = torch.randperm(len(x))[:BATCH_SIZE]
            optimiser.zero_grad()
            diff_kendall(mixer(x[batch]), y[batch]).backward()
            optimiser.step()
            schedule.step()
    return mixer
