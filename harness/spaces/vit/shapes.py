"""These models describe the architectures of ViT-Bench-101's two spaces, under the benchmark's keys."""

import json
from abc import abstractmethod
from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from harness.core.errors import HarnessError
from harness.spaces.printed import AmbiguousSpelling
from harness.spaces.text import JsonArchitecture

IMAGE_SIZE = 224
PATCH_SIZE = 16
MAX_BLOCKS = 36
MAX_WIDTH = 768
AUTOFORMER_HEAD_SIZE = 64
"""AutoFormer's code gives each head this many channels. ViT-Bench-101 divides the width among the heads."""
AUTOFORMER_KEYS = {"embed_dim": "hidden_dim", "layer_num": "depth"}
"""Each of these keys of AutoFormer's code stands for a key of ViT-Bench-101."""
Heads = Annotated[int, Field(ge=1, le=16)]
Ratio = Annotated[float, Field(ge=0.5, le=8)]


class BlockPlan(NamedTuple):
    """A BlockPlan holds the sizes of one transformer block, which is an attention layer and an MLP."""

    width: int
    heads: int
    mlp_ratio: float
    head_size: int | None = None
    """Each head has this many channels. With None, the heads divide the width among them."""

    @property
    def attention_width(self) -> int:
        """Return the channels of all heads together."""
        return self.heads * self.head_size if self.head_size else self.width

    @property
    def hidden_width(self) -> int:
        """Return the channels of the MLP's hidden layer."""
        return int(self.width * self.mlp_ratio)


class Shape(JsonArchitecture):
    """A Shape is the architecture of a vision transformer."""

    @abstractmethod
    def stages(self) -> list[list[BlockPlan]]:
        """Return the blocks of each stage. The width and the number of tokens are constant within a stage."""

    def canonical_values(self) -> dict[str, Any]:
        """Return the keys and values that make up the canonical text."""
        return self.model_dump()


class AutoFormerShape(Shape):
    """An AutoFormer has one stage. Each of its blocks has an entry in `num_heads` and in `mlp_ratio`."""

    hidden_dim: int = Field(ge=2, le=MAX_WIDTH)
    depth: int = Field(ge=1, le=MAX_BLOCKS)
    num_heads: list[Heads]
    mlp_ratio: list[Ratio]
    head_dim: int | None = Field(default=None, ge=1, le=128)

    @classmethod
    def from_other_spellings(cls, values: Any) -> Any:
        """Accept the keys and the flat tuples of AutoFormer's code, which both imply its head size."""
        match values:
            case [int(depth), *choices, int(width)] if depth > 0 and len(choices) == 2 * depth:
                values = _from_flat_tuple(depth, choices, width)
        if not isinstance(values, dict):
            return values
        values = {key.lower(): value for key, value in values.items()}
        if "hidden_dim" in values:  # These are ViT-Bench-101's keys already.
            return values
        values = {AUTOFORMER_KEYS.get(key, key): value for key, value in values.items()}
        # AutoFormer's code may repeat the same width for each block.
        widths = values.get("hidden_dim")
        if isinstance(widths, list) and len(set(map(str, widths))) == 1:
            values["hidden_dim"] = widths[0]
        return {"head_dim": AUTOFORMER_HEAD_SIZE} | values

    @model_validator(mode="after")
    def _check_one_entry_per_block(self) -> Self:
        if len(self.num_heads) != self.depth or len(self.mlp_ratio) != self.depth:
            raise HarnessError(
                f"depth is {self.depth}, so num_heads and mlp_ratio need as many entries. "
                f"They have {len(self.num_heads)} and {len(self.mlp_ratio)}."
            )
        return self

    def stages(self) -> list[list[BlockPlan]]:
        """Return the one stage. Without `head_dim`, the heads divide the width if all blocks' heads can.

        `head_dim` is the channels of each head. If it is not given and some block's heads do not divide the
        width, every head gets the size that AutoFormer's code uses.
        """
        head_size = self.head_dim
        if head_size is None and any(self.hidden_dim % heads != 0 for heads in self.num_heads):
            head_size = AUTOFORMER_HEAD_SIZE
        blocks = zip(self.num_heads, self.mlp_ratio, strict=True)
        return [[BlockPlan(self.hidden_dim, heads, ratio, head_size) for heads, ratio in blocks]]

    def canonical_values(self) -> dict[str, Any]:
        """Return the values of the canonical text, leaving out a `head_dim` that changes nothing."""
        without_head_dim = self.model_copy(update={"head_dim": None})
        if self._attention_widths() == without_head_dim._attention_widths():
            return self.model_dump(exclude={"head_dim"})
        return self.model_dump()

    def _attention_widths(self) -> list[int]:
        """Return, for each transformer block, the channels of all its heads together."""
        (blocks,) = self.stages()
        return [block.attention_width for block in blocks]


def _from_flat_tuple(depth: int, choices: list[Any], width: int) -> dict[str, Any]:
    """Convert a candidate of AutoFormer's evolution, (depth, *MLP ratios, *heads, width), to a dictionary.

    AutoFormer writes the ratios as floats. If they are integers, the text may come from a program that puts
    the heads first, so it is refused as ambiguous.
    """
    ratios = choices[:depth]
    heads = choices[depth:]
    values = {"layer_num": depth, "mlp_ratio": ratios, "num_heads": heads, "embed_dim": width}
    if ratios != heads and all(isinstance(ratio, int) for ratio in ratios):
        swapped = values | {"mlp_ratio": heads, "num_heads": ratios}
        raise AmbiguousSpelling(
            "this list is ambiguous, because its MLP ratios may stand before or after its heads. "
            f"Write it with keys, as either {json.dumps(values)} or {json.dumps(swapped)}."
        )
    return values


class PitShape(Shape):
    """A PiT has a `depth` and `num_heads` for each of its three stages. A head has `base_dim` channels."""

    base_dim: int = Field(ge=2)
    depth: list[Annotated[int, Field(ge=1)]]
    num_heads: list[Heads]
    mlp_ratio: Ratio

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        """Refuse a PiT that lacks three stages, is too large, or has widths that pooling cannot join."""
        if len(self.depth) != 3 or len(self.num_heads) != 3:
            raise HarnessError("depth and num_heads need one entry for each of the 3 stages.")
        if sum(self.depth) > MAX_BLOCKS or self.base_dim * max(self.num_heads) > MAX_WIDTH:
            raise HarnessError(
                f"the network is too large. The limits are {MAX_BLOCKS} blocks in all, "
                f"and {MAX_WIDTH} for base_dim × num_heads."
            )
        if any(later % earlier != 0 for earlier, later in pairwise(self.num_heads)):
            raise HarnessError("each stage's num_heads must divide the next one's, as pooling is depthwise.")
        return self

    def stages(self) -> list[list[BlockPlan]]:
        """Return the three stages. A stage repeats one block, whose width is `base_dim` times its heads."""
        stages = []
        for heads, depth in zip(self.num_heads, self.depth, strict=True):
            block = BlockPlan(self.base_dim * heads, heads, self.mlp_ratio)
            stages.append([block] * depth)
        return stages
