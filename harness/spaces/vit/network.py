"""These are ViT-Bench-101's networks. Tokens have the shape (B, T, width), with the class token first."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.spaces.vit.shapes import IMAGE_SIZE, PATCH_SIZE, BlockPlan

WEIGHT_STD = 0.02

layer_norm = partial(nn.LayerNorm, eps=1e-6)


class Attention(nn.Module):
    """This is the first half of a transformer block: a layer norm, self-attention and a residual sum."""

    def __init__(self, width: int, heads: int, attention_width: int) -> None:
        """Build a transformer block's attention half. `attention_width` is the channels of all heads."""
        super().__init__()
        self.heads = heads
        self.norm = layer_norm(width)
        self.qkv = nn.Linear(width, 3 * attention_width)
        self.projection = nn.Linear(attention_width, width)

    def forward(self, x: Tensor) -> Tensor:
        """Add multi-head self-attention over the normalised tokens (B, T, width) to those tokens."""
        qkv = self.qkv(self.norm(x)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = qkv.permute(2, 0, 3, 1, 4)  # Each is (B, heads, T, head size).
        attended = functional.scaled_dot_product_attention(queries, keys, values)
        return x + self.projection(attended.transpose(1, 2).flatten(2))


class Mlp(nn.Module):
    """This is the second half of a transformer block: a layer norm, two linear layers and a residual sum."""

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        self.norm = layer_norm(width)
        self.up = nn.Linear(width, hidden_width)
        self.gelu = nn.GELU()
        self.down = nn.Linear(hidden_width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.down(self.gelu(self.up(self.norm(x))))


class Pooling(nn.Module):
    """PiT's pooling halves each side of the grid of patch tokens, and widens all tokens."""

    def __init__(self, width_in: int, width: int) -> None:
        """Build PiT's pooling: a strided convolution for patches, and a linear layer for the class token."""
        super().__init__()
        self.patches = nn.Conv2d(width_in, width, 3, stride=2, padding=1, groups=width_in)
        self.token = nn.Linear(width_in, width)

    def forward(self, x: Tensor) -> Tensor:
        """Pass the class token through a linear layer, and the patch grid through a strided convolution."""
        grid_side = math.isqrt(x.shape[1] - 1)
        grid = x[:, 1:].mT.unflatten(2, (grid_side, -1))  # The shape is (B, width, side, side).
        class_token = self.token(x[:, 0])[:, None]
        patch_tokens = self.patches(grid).flatten(2).mT
        return torch.cat([class_token, patch_tokens], 1)


class Embedding(nn.Module):
    """The embedding turns images into a class token and a token for each patch, with learned positions."""

    def __init__(self, width: int, stride: int, class_token_has_position: bool) -> None:
        """Make the class token, the position embeddings, and the convolution that embeds the patches.

        The patches lie `stride` pixels apart. The class token has a position in AutoFormer, but not in PiT.
        """
        super().__init__()
        patches = ((IMAGE_SIZE - PATCH_SIZE) // stride + 1) ** 2
        positions = patches + 1 if class_token_has_position else patches
        self.token = nn.Parameter(WEIGHT_STD * torch.randn(1, 1, width))
        self.positions = nn.Parameter(WEIGHT_STD * torch.randn(positions, width))
        self.patches = nn.Conv2d(3, width, PATCH_SIZE, stride)

    def forward(self, images: Tensor) -> Tensor:
        """Return the class token and the patch tokens, with their position embeddings added."""
        if images.shape[2:] != (IMAGE_SIZE, IMAGE_SIZE):
            raise ValueError(
                f"the network takes images of {IMAGE_SIZE} pixels, not {tuple(images.shape[2:])}"
            )
        class_token = self.token.expand(len(images), 1, -1)
        tokens = torch.cat([class_token, self.patches(images).flatten(2).mT], 1)
        # A class token that has no position gets a row of zeros.
        missing_rows = tokens.shape[1] - len(self.positions)
        return tokens + functional.pad(self.positions, (0, 0, missing_rows, 0))


def half_blocks(plans: Sequence[BlockPlan]) -> list[nn.Module]:
    """Build the Attention and then the Mlp of each transformer block, as one flat list."""
    halves: list[nn.Module] = []
    for plan in plans:
        halves.append(Attention(plan.width, plan.heads, plan.attention_width))
        halves.append(Mlp(plan.width, plan.hidden_width))
    return halves


class AutoFormerNetwork(nn.Module):
    """This vision transformer has one stage, and classifies the mean of its patch tokens."""

    def __init__(self, plans: Sequence[BlockPlan], classes: int) -> None:
        """Build a one-stage vision transformer with a block for each plan, initialised as AutoFormer is."""
        super().__init__()
        width = plans[0].width
        self.stem = Embedding(width, stride=PATCH_SIZE, class_token_has_position=True)
        self.blocks = nn.Sequential(*half_blocks(plans))
        self.norm = layer_norm(width)
        self.head = nn.Linear(width, classes)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=WEIGHT_STD)  # The authors truncate at ±2, which is 100 σ.
                nn.init.zeros_(layer.bias)

    def forward(self, images: Tensor) -> Tensor:
        """Classify the mean of the patch tokens. The class token, which comes first, is left out."""
        tokens = self.norm(self.blocks(self.stem(images)))
        patch_tokens = tokens[:, 1:]
        return self.head(patch_tokens.mean(1))


class PitNetwork(nn.Module):
    """This transformer has overlapping patches, pools between stages, and classifies its class token."""

    def __init__(self, stages: Sequence[Sequence[BlockPlan]], classes: int) -> None:
        """Build a PiT from the plans of each stage's blocks, with overlapping patches and pooling layers."""
        super().__init__()
        widths = [plans[0].width for plans in stages]
        self.stem = Embedding(widths[0], stride=PATCH_SIZE // 2, class_token_has_position=False)
        self.blocks = nn.Sequential()
        for stage, plans in enumerate(stages):
            if stage > 0:
                self.blocks.append(Pooling(widths[stage - 1], widths[stage]))
            self.blocks.extend(half_blocks(plans))
        self.norm = layer_norm(widths[-1])
        self.head = nn.Linear(widths[-1], classes)

    def forward(self, images: Tensor) -> Tensor:
        class_token = self.blocks(self.stem(images))[:, 0]
        return self.head(self.norm(class_token))
