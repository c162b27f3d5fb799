"""The keys that ranking and selection suites share, and the values that each takes."""

from numbers import Integral
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, PlainValidator

from harness.core.errors import HarnessError
from harness.core.options import Distinct, Seed, Seeds, Strict
from harness.data.images.pool import POOL_SIZE
from harness.proxies.base import Precision
from harness.spaces.base import Init, Skeleton

MIN_SCORED = 3
"""Architectures that a correlation needs."""
MAX_DRAWS = 1000
"""The most draws of weights and batch. Each one scores every architecture again."""


def _count_or_all(minimum: int) -> PlainValidator:
    def check(value: Any) -> int | str:
        if isinstance(value, str) and value == "all":
            return value
        if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum:
            return int(value)
        raise HarnessError(f"must be 'all' or a count of at least {minimum}, not {value!r:.80}.")

    return PlainValidator(check)


BatchSize = Annotated[int, Field(ge=2, le=POOL_SIZE)]
Labels = Distinct[Annotated[int, Field(ge=2)]]
Split = Literal["architecture", "function"]
"""Which unlabelled architectures a learned ranker is scored on.

Under `function`, those that differ as functions from every labelled one. Under `architecture`, all of them,
as in most papers, although the ranker has then seen the accuracy of some under another spelling.
"""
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


class SampleRequest(Strict):
    """The arguments of `harness.sample`. Unlike a suite, it computes no correlation, so one is enough."""

    architectures: Annotated[int | Literal["all"], _count_or_all(1)]
    sample_seed: Seed


class SampleSettings(Strict):
    """docs/suites.md explains each."""

    benchmarks: list[Any] = []
    methods: list[Any] = []
    architectures: Annotated[int | Literal["all"], _count_or_all(MIN_SCORED)] = "all"
    sample_seed: Seed = 0
    development: bool = False
    exclude: str | None = None
    images: str | None = None
    batch_size: BatchSize = 16
    proxy_seeds: Seeds = [0]
    batch_seeds: Seeds | None = None
    init: Init = "default"
    precision: Precision = "float32"
    skeleton: Skeleton = "paper"
    seeds: Seeds = [0, 1, 2, 3, 4]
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
