"""ParZC's network."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.rankers.fitting import Scorer

WIDTH = 32
BLOCKS = 2
HEADS = 2
INITIAL_RHO = -3.0
POSITION_STD = 0.2


class BayesianLinear(nn.Module):
    """y = x·Wᵀ with W = μ + softplus(ρ) ⊙ ε, ε ~ N(0, I) drawn once a call. Out of training, W = μ."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.mu = nn.Parameter(torch.empty(outputs, inputs).uniform_(-(inputs**-0.5), inputs**-0.5))
        self.rho = nn.Parameter(torch.full((outputs, inputs), INITIAL_RHO))

    def forward(self, x: Tensor) -> Tensor:
        noise = functional.softplus(self.rho) * torch.randn_like(self.mu) if self.training else 0
        return functional.linear(x, self.mu + noise)


def mlp(width: int, hidden: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))


class AcrossSegments(nn.Sequential):
    """An MLP on the transposed tensor."""

    def forward(self, h: Tensor) -> Tensor:
        return super().forward(h.mT).mT


class DifferentialAttention(nn.Module):
    """(softmax(Q₁K₁ᵀ/√d) − λ·softmax(Q₂K₂ᵀ/√d))·V for each head (Ye et al., ICLR 2025).

    λ = exp(λq₁·λk₁) − exp(λq₂·λk₂) + λ₀. Each head's output is RMS-normalised, and scaled by 1 − λ₀.
    """

    def __init__(self, depth: int) -> None:
        super().__init__()
        self.qkv, self.projection = (
            nn.Linear(WIDTH, 3 * WIDTH, bias=False),
            nn.Linear(WIDTH, WIDTH, bias=False),
        )
        self.lambdas = nn.Parameter(0.1 * torch.randn(2, 2, WIDTH // HEADS // 2))
        self.norm, self.start = nn.RMSNorm(WIDTH // HEADS, eps=1e-5), 0.8 - 0.6 * math.exp(-0.3 * depth)

    def forward(self, h: Tensor) -> Tensor:
        q, k, v = self.qkv(h).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        first, second = (
            (a @ b.mT / math.sqrt(a.shape[-1])).softmax(-1)
            for a, b in zip(q.chunk(2, -1), k.chunk(2, -1), strict=True)
        )
        plus, minus = self.lambdas.prod(1).sum(1).exp()
        heads = self.norm((first - (plus - minus + self.start) * second) @ v) * (1 - self.start)
        return self.projection(heads.transpose(1, 2).flatten(2))


MIXERS: dict[str, Callable[[int, int], nn.Module | None]] = {
    "mlp": lambda segments, depth: AcrossSegments(*mlp(segments, 4 * segments)),
    "attention": lambda segments, depth: DifferentialAttention(depth),
    "none": lambda segments, depth: None,
}


class MixerBlock(nn.Module):
    """Mixes (B, segments, WIDTH) across the segments, and then within each."""

    def __init__(self, across: nn.Module | None) -> None:
        super().__init__()
        self.across_norm, self.across = nn.LayerNorm(WIDTH), across
        self.within_norm, self.within = nn.LayerNorm(WIDTH), mlp(WIDTH, WIDTH)

    def forward(self, h: Tensor) -> Tensor:
        if self.across is not None:
            h = h + self.across(self.across_norm(h))
        return h + self.within(self.within_norm(h))


class Mixer(Scorer):
    """Features (B, segments, inputs) to scores (B,), or to (B, outputs)."""

    def __init__(self, segments: int, inputs: int, mixer: str, bayesian: bool, outputs: int = 1) -> None:
        super().__init__()
        linear = BayesianLinear if bayesian else partial(nn.Linear, bias=False)
        self.embedding = linear(inputs, WIDTH)
        # The paper has none. Without it, layer norm would erase the size of a segment's values.
        self.positions = nn.Parameter(POSITION_STD * torch.randn(segments, WIDTH))
        blocks = (MixerBlock(MIXERS[mixer](segments, depth)) for depth in range(BLOCKS))
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(WIDTH))
        self.head = nn.Sequential(linear(WIDTH, WIDTH), nn.Linear(WIDTH, outputs))

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.blocks(self.embedding(features) + self.positions).mean(1)).squeeze(1)
