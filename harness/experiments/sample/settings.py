"""This module defines the keys that ranking and selection suites share, and the values that each takes."""

from itertools import product
from numbers import Integral
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, PlainValidator

from harness.core.errors import HarnessError
from harness.core.options import DistinctList, Seed, Seeds, StrictModel
from harness.data.images.pool import POOL_SIZE
from harness.proxies.base import Precision
from harness.spaces.base import Init, Skeleton

MIN_SCORED = 3
"""A correlation needs at least this many architectures."""
MAX_DRAWS = 1000
"""A suite may have this many draws of weights and batch. Each draw scores every architecture again."""


def _count_or_all(minimum: int) -> PlainValidator:
    """Return a validator that accepts the text "all", or a whole number of at least `minimum`."""

    def check(value: Any) -> int | str:
        if isinstance(value, str) and value == "all":
            return value
        if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum:
            return int(value)
        raise HarnessError(f"must be 'all' or a count of at least {minimum}, not {value!r:.80}.")

    return PlainValidator(check)


BatchSize = Annotated[int, Field(ge=2, le=POOL_SIZE)]
Labels = DistinctList[Annotated[int, Field(ge=2)]]
Split = Literal["architecture", "function"]
"""A split says which of the unlabelled architectures a learned ranker is scored on.

`function` leaves out every architecture that is equivalent to a labelled one. `architecture` keeps them all,
as most papers do, although the ranker has then in effect seen some of their accuracies.
"""
Draw = tuple[int, int]
"""A draw pairs the seed of a network's initial weights with the seed of its batch of images."""


class Shortcuts(NamedTuple):
    """Shortcuts make scores cheaper to compute, but the scores then differ from the proxies' exact values."""

    precision: Precision = "float32"
    skeleton: Skeleton = "paper"

    @property
    def taken(self) -> dict[str, str]:
        """Return the settings that differ from the exact defaults, by name."""
        return {key: value for key, value in self._asdict().items() if value != self._field_defaults[key]}

    @property
    def label(self) -> str:
        """Write the shortcuts that are taken as "precision=bf16, skeleton=compact", for a method's name."""
        return ", ".join(f"{key}={value}" for key, value in self.taken.items())


EXACT = Shortcuts()


def list_draws(proxy_seeds: list[int], batch_seeds: list[int] | None) -> list[Draw]:
    """Pair each seed of the weights with each batch seed or, if there are no batch seeds, with itself."""
    if not batch_seeds:
        return [(seed, seed) for seed in proxy_seeds]
    return list(product(proxy_seeds, batch_seeds))


class SampleRequest(StrictModel):
    """`harness.sample` takes these arguments. It computes no correlation, so one architecture is enough."""

    architectures: Annotated[int | Literal["all"], _count_or_all(1)]
    sample_seed: Seed


class SampleSettings(StrictModel):
    """Ranking and selection suites share these keys. docs/suites.md explains each."""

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
        """Return each draw as a pair: the seed of the weights, and the seed of the batch."""
        return list_draws(self.proxy_seeds, self.batch_seeds)


class MethodSettings(StrictModel):
    """Every entry of a suite's `methods` takes these keys, as well as the options of its method."""

    name: str
    batch_size: BatchSize | None = None
    precision: Precision | None = None
    skeleton: Skeleton | None = None
    labels: Labels | None = None
    split: Split | None = None
