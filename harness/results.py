"""What a run found: all that a report is made from. It is saved as results.json."""

from typing import Literal

from pydantic import BaseModel


class Interval(BaseModel):
    """A value and its 95% interval."""

    value: float
    low: float | None
    high: float | None


class Row(BaseModel):
    """One method at one label count. A correlation is None where it is undefined."""

    method: str
    labels: int
    n: int
    """Architectures scored. A learned ranker is not scored on those it was fitted to."""
    seeds: int
    failed: int
    """Architectures whose score failed under any seed, and so ranked last."""
    batch_size: int
    kendall: Interval | None
    spearman: Interval | None
    seconds_per_arch: float | None
    fit_seconds: float | None = None
    control: str | None = None
    kendall_change: Interval | None = None
    """The paired difference from the row of `control`."""
    spearman_change: Interval | None = None


class Failure(BaseModel):
    """Scores of one proxy, or fits of one ranker, that failed in the same way."""

    method: str
    status: str
    count: int
    reason: str
    example: str
    """One architecture, or seed, on which it happened."""


class Table(BaseModel):
    """One suite on one benchmark, and the protocol behind it."""

    suite: str
    benchmark: str
    tier: str
    architectures: int
    population: int
    development: bool
    sample_seed: int
    proxy_seeds: list[int]
    seeds: list[int]
    batch_size: int
    truth: str
    truth_checksum: str
    images: str
    images_digest: str
    classes: int
    scored_on: list[str]
    """Each device and torch version that computed a stored result."""
    timed_on: str
    timed_architectures: int
    notes: list[str]
    failures: list[Failure]
    rows: list[Row]


class NotRun(BaseModel):
    suite: str
    benchmark: str
    reason: str


class Results(BaseModel):
    format: Literal[1] = 1
    created: str
    versions: dict[str, str]
    tables: list[Table]
    not_run: list[NotRun]
