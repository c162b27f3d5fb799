"""This module holds ParZC's network, an MLP-Mixer whose tokens are the depth segments of an architecture."""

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
    """A BayesianLinear is a linear layer with Gaussian weights and no bias.

    It computes y = x·Wᵀ with W = μ + softplus(ρ) ⊙ ε, where ε ~ N(0, I) is drawn once for each call.
    """

    def __init__(self, in_features: int, out_features: int) -> None:
        """Make Gaussian weights, each with a learned mean `mu` and standard deviation softplus(`rho`)."""
        super().__init__()
        bound = in_features**-0.5
        self.mu = nn.Parameter(torch.empty(out_features, in_features).uniform_(-bound, bound))
        self.rho = nn.Parameter(torch.full((out_features, in_features), INITIAL_RHO))

    def forward(self, x: Tensor) -> Tensor:
        """Apply freshly drawn weights in training, and the mean weights μ in evaluation."""
        noise = functional.softplus(self.rho) * torch.randn_like(self.mu) if self.training else 0
        return functional.linear(x, self.mu + noise)


def mlp(width: int, hidden_width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, hidden_width), nn.GELU(), nn.Linear(hidden_width, width))


class AcrossSegments(nn.Sequential):
    """AcrossSegments applies its layers along the segment axis of (B, segments, WIDTH)."""

    def forward(self, hidden: Tensor) -> Tensor:
        """Transpose (B, segments, WIDTH) so that the layers mix the segments, and transpose it back."""
        return super().forward(hidden.mT).mT


class DifferentialAttention(nn.Module):
    """DifferentialAttention subtracts one attention map from another (Ye et al., ICLR 2025).

    Each head computes (softmax(Q₁K₁ᵀ/√d) − λ·softmax(Q₂K₂ᵀ/√d))·V, with λ = exp(λq₁·λk₁) − exp(λq₂·λk₂) + λ₀.
    Its output is RMS-normalised and scaled by 1 − λ₀. The constant λ₀ grows with the block's depth.
    """

    def __init__(self, depth: int) -> None:
        """Make attention that subtracts λ times a second attention map from the first (Ye et al., 2025).

        λ is learned through `lambda_vectors`, around `lambda_init`. That constant follows the paper's
        schedule in `depth`, which is the index of the block that holds this layer.
        """
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.projection = nn.Linear(WIDTH, WIDTH, bias=False)
        # The four vectors are laid out as [[λq₁, λk₁], [λq₂, λk₂]].
        self.lambda_vectors = nn.Parameter(0.1 * torch.randn(2, 2, WIDTH // HEADS // 2))
        self.norm = nn.RMSNorm(WIDTH // HEADS, eps=1e-5)
        self.lambda_init = 0.8 - 0.6 * math.exp(-0.3 * depth)

    def forward(self, hidden: Tensor) -> Tensor:
        """Attend across the segments of (B, segments, WIDTH), and return the same shape."""
        # Each of these three has shape (B, HEADS, segments, WIDTH / HEADS).
        query, key, value = self.qkv(hidden).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        first_query, second_query = query.chunk(2, dim=-1)
        first_key, second_key = key.chunk(2, dim=-1)
        first_map = _attention_map(first_query, first_key)
        second_map = _attention_map(second_query, second_key)
        first_term, second_term = self.lambda_vectors.prod(1).sum(1).exp()
        lambda_full = first_term - second_term + self.lambda_init
        heads = self.norm((first_map - lambda_full * second_map) @ value) * (1 - self.lambda_init)
        return self.projection(heads.transpose(1, 2).flatten(2))


def _attention_map(query: Tensor, key: Tensor) -> Tensor:
    return (query @ key.mT / math.sqrt(query.shape[-1])).softmax(-1)


MIXERS: dict[str, Callable[[int, int], nn.Module | None]] = {
    "mlp": lambda segment_count, depth: AcrossSegments(*mlp(segment_count, 4 * segment_count)),
    "attention": lambda segment_count, depth: DifferentialAttention(depth),
    "none": lambda segment_count, depth: None,
}
"""Each value of ParZC's option `mixer` maps to a builder of the layer that mixes across the segments."""


class MixerBlock(nn.Module):
    """A MixerBlock mixes (B, segments, WIDTH) across the segments and then within each, with residuals."""

    def __init__(self, across_segments: nn.Module | None) -> None:
        """Make an MLP-Mixer block. `across_segments` mixes the segments, and None leaves that step out."""
        super().__init__()
        self.across_norm = nn.LayerNorm(WIDTH)
        self.across_segments = across_segments
        self.within_norm = nn.LayerNorm(WIDTH)
        self.within_segment = mlp(WIDTH, WIDTH)

    def forward(self, hidden: Tensor) -> Tensor:
        """Mix (B, segments, WIDTH) across the segments and then within each, both as residual steps."""
        if self.across_segments is not None:
            hidden = hidden + self.across_segments(self.across_norm(hidden))
        return hidden + self.within_segment(self.within_norm(hidden))


class Mixer(Scorer):
    """A Mixer maps features (B, segments, in_features) to scores (B,), or to (B, out_features)."""

    def __init__(
        self, segment_count: int, in_features: int, mixer: str, bayesian: bool, out_features: int = 1
    ) -> None:
        """Make ParZC's MLP-Mixer, whose tokens are an architecture's segments of `in_features` node values.

        `mixer` names the kind of layer that mixes across the segments. If `bayesian` is set, the embedding
        and the head's first layer draw their weights from learned Gaussians during training.
        """
        super().__init__()
        linear = BayesianLinear if bayesian else partial(nn.Linear, bias=False)
        self.embedding = linear(in_features, WIDTH)
        # The paper has no position embedding. Without it, layer norm would erase a segment's magnitude.
        self.positions = nn.Parameter(POSITION_STD * torch.randn(segment_count, WIDTH))
        blocks = [MixerBlock(MIXERS[mixer](segment_count, depth)) for depth in range(BLOCKS)]
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(WIDTH))
        self.head = nn.Sequential(linear(WIDTH, WIDTH), nn.Linear(WIDTH, out_features))

    def forward(self, features: Tensor) -> Tensor:
        """Embed each segment, mix the segments, and score their mean."""
        hidden = self.blocks(self.embedding(features) + self.positions)
        return self.head(hidden.mean(1)).squeeze(1)
