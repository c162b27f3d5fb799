"""ViT-Bench-101's networks, for images of 224 pixels. Tokens are (B, T, width), the class token first."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.spaces.vit.shapes import BlockPlan

IMAGE_SIZE, PATCH = 224, 16
WEIGHT_STD = 0.02

layer_norm = partial(nn.LayerNorm, eps=1e-6)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, inner: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm, self.qkv = layer_norm(width), nn.Linear(width, 3 * inner)
        self.projection = nn.Linear(inner, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return x + self.projection(
            functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        )


class Mlp(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm, self.up, self.gelu = layer_norm(width), nn.Linear(width, hidden), nn.GELU()
        self.down = nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.down(self.gelu(self.up(self.norm(x))))


class Pooling(nn.Module):
    """Halves the grid of patch tokens, and widens all tokens."""

    def __init__(self, width_in: int, width: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(width_in, width, 3, stride=2, padding=1, groups=width_in)
        self.token = nn.Linear(width_in, width)

    def forward(self, x: Tensor) -> Tensor:
        grid = x[:, 1:].mT.unflatten(2, (math.isqrt(x.shape[1] - 1), -1))
        return torch.cat([self.token(x[:, 0])[:, None], self.patches(grid).flatten(2).mT], 1)


class Embedding(nn.Module):
    def __init__(self, width: int, stride: int, token_has_position: bool) -> None:
        super().__init__()
        count = ((IMAGE_SIZE - PATCH) // stride + 1) ** 2
        self.token = nn.Parameter(WEIGHT_STD * torch.randn(1, 1, width))
        self.positions = nn.Parameter(WEIGHT_STD * torch.randn(count + token_has_position, width))
        self.patches = nn.Conv2d(3, width, PATCH, stride)

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] != (IMAGE_SIZE, IMAGE_SIZE):
            raise ValueError(
                f"the network takes images of {IMAGE_SIZE} pixels, not {tuple(images.shape[2:])}"
            )
        x = torch.cat([self.token.expand(len(images), 1, -1), self.patches(images).flatten(2).mT], 1)
        return x + functional.pad(self.positions, (0, 0, x.shape[1] - len(self.positions), 0))


def half_blocks(plans: Sequence[BlockPlan]) -> list[nn.Module]:
    return [
        half
        for plan in plans
        for half in (
            Attention(plan.width, plan.heads, plan.attention_width),
            Mlp(plan.width, plan.hidden_width),
        )
    ]


class AutoFormerNetwork(nn.Module):
    def __init__(self, plans: Sequence[BlockPlan], classes: int) -> None:
        super().__init__()
        width = plans[0].width
        self.stem = Embedding(width, PATCH, token_has_position=True)
        self.blocks = nn.Sequential(*half_blocks(plans))
        self.norm, self.head = layer_norm(width), nn.Linear(width, classes)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=WEIGHT_STD)  # The authors truncate at ±2, which is 100 σ.
                nn.init.zeros_(layer.bias)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(self.stem(images)))[:, 1:].mean(1))


class PitNetwork(nn.Module):
    def __init__(self, stages: Sequence[Sequence[BlockPlan]], classes: int) -> None:
        super().__init__()
        widths = [plans[0].width for plans in stages]
        self.stem = Embedding(widths[0], PATCH // 2, token_has_position=False)
        self.blocks = nn.Sequential(*half_blocks(stages[0]))
        for before, plans in zip(widths, stages[1:], strict=False):
            self.blocks.extend([Pooling(before, plans[0].width), *half_blocks(plans)])
        self.norm, self.head = layer_norm(widths[-1]), nn.Linear(widths[-1], classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(self.stem(images))[:, 0]))
