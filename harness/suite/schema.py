"""The keys of a suite file, and the values that each takes."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator

from harness.data.benchmarks import BENCHMARKS
from harness.data.pool import POOL_SIZE
from harness.errors import HarnessError

FEWEST_SCORED = 3
"""Architectures that a correlation needs."""
Item = TypeVar("Item")


def _distinct(values: list[Item]) -> list[Item]:
    if not values:
        raise HarnessError("list at least one value.")
    if len(set(values)) < len(values):
        repeated = next(value for value in values if values.count(value) > 1)
        raise HarnessError(f"{repeated!r} is listed twice.")
    return values


def _count_or_all(value: Any) -> int | str:
    if value == "all" or (isinstance(value, int) and value >= FEWEST_SCORED):
        return value
    raise HarnessError(f"must be 'all' or a count of at least {FEWEST_SCORED}, not {value!r:.80}.")


Distinct = Annotated[list[Item], AfterValidator(_distinct)]
Seed = Annotated[int, Field(ge=0)]
BatchSize = Annotated[int, Field(ge=2, le=POOL_SIZE)]
Labels = Distinct[Annotated[int, Field(ge=2)]]
BenchmarkName = Annotated[str, AfterValidator(lambda name: BENCHMARKS[name].name)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Settings(Strict):
    """The keys that a tier may override. docs/suites.md explains each."""

    benchmarks: Distinct[BenchmarkName] = []
    methods: list[Any] = []
    architectures: Annotated[int | Literal["all"], PlainValidator(_count_or_all)] = "all"
    sample_seed: Seed = 0
    development: bool = False
    images: str | None = None
    batch_size: BatchSize = 16
    proxy_seeds: Distinct[Seed] = [0]
    seeds: Distinct[Seed] = [0, 1, 2, 3, 4]
    labels: Labels = [78]
    timeout_seconds: float = Field(default=300, gt=0, le=1e6)


class SuiteFile(Settings):
    name: str | None = Field(default=None, min_length=1, max_length=100)
    kind: Literal["ranking"] = "ranking"
    description: str = ""
    tiers: dict[str, Any] = {}


class MethodSettings(Strict):
    """The keys that every method takes, beside its own options."""

    name: str
    batch_size: BatchSize | None = None
    labels: Labels | None = None
