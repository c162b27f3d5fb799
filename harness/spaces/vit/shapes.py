"""The architectures of ViT-Bench-101's two spaces, under its own keys."""

from abc import abstractmethod
from itertools import pairwise
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from harness.core.errors import HarnessError
from harness.core.options import Strict

MOST_BLOCKS, MOST_WIDTH = 36, 768
Heads = Annotated[int, Field(ge=1, le=16)]
Ratio = Annotated[float, Field(ge=0.5, le=8)]


class BlockPlan(NamedTuple):
    width: int
    heads: int
    mlp_ratio: float


class Shape(Strict):
    @abstractmethod
    def stages(self) -> list[list[BlockPlan]]: ...


class AutoFormerShape(Shape):
    hidden_dim: int = Field(ge=2, le=MOST_WIDTH)
    depth: int = Field(ge=1, le=MOST_BLOCKS)
    num_heads: list[Heads]
    mlp_ratio: list[Ratio]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if {len(self.num_heads), len(self.mlp_ratio)} != {self.depth}:
            raise HarnessError(
                f"depth is {self.depth}, so num_heads and mlp_ratio need as many entries. "
                f"They have {len(self.num_heads)} and {len(self.mlp_ratio)}."
            )
        for heads in self.num_heads:
            if self.hidden_dim % heads:
                raise HarnessError(f"{heads} heads do not divide the hidden_dim of {self.hidden_dim}.")
        return self

    def stages(self) -> list[list[BlockPlan]]:
        blocks = zip(self.num_heads, self.mlp_ratio, strict=True)
        return [[BlockPlan(self.hidden_dim, heads, ratio) for heads, ratio in blocks]]


class PitShape(Shape):
    base_dim: int = Field(ge=2)
    depth: list[Annotated[int, Field(ge=1)]]
    num_heads: list[Heads]
    mlp_ratio: Ratio

    @model_validator(mode="after")
    def _check(self) -> Self:
        if {len(self.depth), len(self.num_heads)} != {3}:
            raise HarnessError("depth and num_heads need one entry for each of the 3 stages.")
        if sum(self.depth) > MOST_BLOCKS or self.base_dim * max(self.num_heads) > MOST_WIDTH:
            raise HarnessError(
                f"the limits are {MOST_BLOCKS} blocks, and {MOST_WIDTH} for base_dim × num_heads."
            )
        if any(later % earlier for earlier, later in pairwise(self.num_heads)):
            raise HarnessError("each stage's num_heads must divide the next one's, as pooling is depthwise.")
        return self

    def stages(self) -> list[list[BlockPlan]]:
        stages = zip(self.num_heads, self.depth, strict=True)
        return [[BlockPlan(self.base_dim * heads, heads, self.mlp_ratio)] * depth for heads, depth in stages]
