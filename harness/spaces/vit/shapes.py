"""The architectures of ViT-Bench-101's two spaces, under its own keys."""

import json
from abc import abstractmethod
from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from harness.core.errors import HarnessError
from harness.spaces.printed import AmbiguousSpelling
from harness.spaces.text import Form

MAX_BLOCKS, MAX_WIDTH = 36, 768
HEAD_SIZE = 64
"""AutoFormer's own. ViT-Bench-101 divides the width among the heads."""
AUTOFORMER_KEYS = {"embed_dim": "hidden_dim", "layer_num": "depth"}
Heads = Annotated[int, Field(ge=1, le=16)]
Ratio = Annotated[float, Field(ge=0.5, le=8)]


class BlockPlan(NamedTuple):
    width: int
    heads: int
    mlp_ratio: float
    head_size: int | None = None

    @property
    def attention_width(self) -> int:
        return self.heads * self.head_size if self.head_size else self.width

    @property
    def hidden_width(self) -> int:
        return int(self.width * self.mlp_ratio)


class Shape(Form):
    @abstractmethod
    def stages(self) -> list[list[BlockPlan]]: ...

    def essentials(self) -> dict[str, Any]:
        return self.model_dump()


class AutoFormerShape(Shape):
    hidden_dim: int = Field(ge=2, le=MAX_WIDTH)
    depth: int = Field(ge=1, le=MAX_BLOCKS)
    num_heads: list[Heads]
    mlp_ratio: list[Ratio]
    head_dim: int | None = Field(default=None, ge=1, le=128)

    @classmethod
    def tidied(cls, values: Any) -> Any:
        """Under AutoFormer's own keys, the head size is its own."""
        match values:
            case [int(depth), *choices, int(width)] if len(choices) == 2 * depth > 0:
                values = _from_candidate(depth, choices, width)
        if not isinstance(values, dict):
            return values
        values = {key.lower(): value for key, value in values.items()}
        if "hidden_dim" in values:
            return values
        values = {AUTOFORMER_KEYS.get(key, key): value for key, value in values.items()}
        if isinstance(widths := values.get("hidden_dim"), list) and len(set(map(str, widths))) == 1:
            values["hidden_dim"] = widths[0]
        return {"head_dim": HEAD_SIZE} | values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if {len(self.num_heads), len(self.mlp_ratio)} != {self.depth}:
            raise HarnessError(
                f"depth is {self.depth}, so num_heads and mlp_ratio need as many entries. "
                f"They have {len(self.num_heads)} and {len(self.mlp_ratio)}."
            )
        return self

    def stages(self) -> list[list[BlockPlan]]:
        size = self.head_dim or (HEAD_SIZE if any(self.hidden_dim % n for n in self.num_heads) else None)
        blocks = zip(self.num_heads, self.mlp_ratio, strict=True)
        return [[BlockPlan(self.hidden_dim, heads, ratio, size) for heads, ratio in blocks]]

    def essentials(self) -> dict[str, Any]:
        """Without a head size that changes nothing."""
        own, usual = (
            [block.attention_width for block in shape.stages()[0]]
            for shape in (self, self.model_copy(update={"head_dim": None}))
        )
        return self.model_dump(exclude={"head_dim"} if own == usual else None)


def _from_candidate(depth: int, choices: list[Any], width: int) -> dict[str, Any]:
    """Read a candidate of AutoFormer's evolution, which lists the MLP ratios, as floats, before the heads."""
    first, second = choices[:depth], choices[depth:]
    own = {"layer_num": depth, "mlp_ratio": first, "num_heads": second, "embed_dim": width}
    if first != second and all(isinstance(choice, int) for choice in first):
        swapped = own | {"mlp_ratio": second, "num_heads": first}
        raise AmbiguousSpelling(
            f"this list is ambiguous, because its MLP ratios may stand before or after its heads. "
            f"Write it with keys, as either {json.dumps(own)} or {json.dumps(swapped)}."
        )
    return own


class PitShape(Shape):
    base_dim: int = Field(ge=2)
    depth: list[Annotated[int, Field(ge=1)]]
    num_heads: list[Heads]
    mlp_ratio: Ratio

    @model_validator(mode="after")
    def _check(self) -> Self:
        if {len(self.depth), len(self.num_heads)} != {3}:
            raise HarnessError("depth and num_heads need one entry for each of the 3 stages.")
        if sum(self.depth) > MAX_BLOCKS or self.base_dim * max(self.num_heads) > MAX_WIDTH:
            raise HarnessError(
                f"the limits are {MAX_BLOCKS} blocks, and {MAX_WIDTH} for base_dim × num_heads."
            )
        if any(later % earlier for earlier, later in pairwise(self.num_heads)):
            raise HarnessError("each stage's num_heads must divide the next one's, as pooling is depthwise.")
        return self

    def stages(self) -> list[list[BlockPlan]]:
        stages = zip(self.num_heads, self.depth, strict=True)
        return [[BlockPlan(self.base_dim * heads, heads, self.mlp_ratio)] * depth for heads, depth in stages]
