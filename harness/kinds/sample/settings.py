"""The keys that ranking and selection suites share, and the values that each takes."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, PlainValidator

from harness.core.errors import HarnessError
from harness.core.options import Distinct, Seed, Strict
from harness.data.pool import POOL_SIZE
from harness.proxies.base import Precision
from harness.spaces.base import Init, Skeleton

FEWEST_SCORED = 3
"""Architectures that a correlation needs."""


def _count_or_all(value: Any) -> int | str:
    if value == "all" or (isinstance(value, int) and value >= FEWEST_SCORED):
        return value
    raise HarnessError(f"must be 'all' or a count of at least {FEWEST_SCORED}, not {value!r:.80}.")


BatchSize = Annotated[int, Field(ge=2, le=POOL_SIZE)]
Labels = Distinct[Annotated[int, Field(ge=2)]]
Split = Literal["architecture", "function"]
"""What may not be both labelled and held out."""
Draw = tuple[int, int]
"""The seed of the weights, and that of the batch."""


class Shortcuts(NamedTuple):
    """Ways to cheaper scores, which are no longer the proxies' exact values."""

    precision: Precision = "float32"
    skeleton: Skeleton = "paper"

    @property
    def taken(self) -> dict[str, str]:
        return {key: value for key, value in self._asdict().items() if value != self._field_defaults[key]}

    @property
    def label(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.taken.items())


EXACT = Shortcuts()


def list_draws(proxy_seeds: list[int], batch_seeds: list[int] | None) -> list[Draw]:
    return [(seed, batch_seed) for seed in proxy_seeds for batch_seed in batch_seeds or [seed]]


class SampleSettings(Strict):
    """docs/suites.md explains each."""

    benchmarks: list[Any] = []
    methods: list[Any] = []
    architectures: Annotated[int | Literal["all"], PlainValidator(_count_or_all)] = "all"
    sample_seed: Seed = 0
    development: bool = False
    images: str | None = None
    batch_size: BatchSize = 16
    proxy_seeds: Distinct[Seed] = [0]
    batch_seeds: Distinct[Seed] | None = None
    init: Init = "default"
    precision: Precision = "float32"
    skeleton: Skeleton = "paper"
    seeds: Distinct[Seed] = [0, 1, 2, 3, 4]
    timeout_seconds: float = Field(default=300, gt=0, le=1e6)

    @property
    def draws(self) -> list[Draw]:
        return list_draws(self.proxy_seeds, self.batch_seeds)


class MethodSettings(Strict):
    """The keys that every method takes, beside its own options."""

    name: str
    batch_size: BatchSize | None = None
    precision: Precision | None = None
    skeleton: Skeleton | None = None
    labels: Labels | None = None
    split: Split | None = None
