"""The parts of a ranking table."""

from pydantic import BaseModel

from harness.stats.interval import Interval


class Row(BaseModel):
    """One method at one label count. A correlation is None where it is undefined."""

    method: str
    labels: int
    n: int
    """Architectures scored. A learned ranker is not scored on those it was fitted to."""
    seeds: int
    failed: int
    """Architectures whose score failed under any seed, and so ranked last."""
    batch_size: int | None = None
    kendall: Interval | None
    spearman: Interval | None
    partial_spearman: Interval | None = None
    """With the parameter count held fixed."""
    top_kendall: Interval | None = None
    """Within the most accurate tenth."""
    regret_top1: float | None = None
    """In points of accuracy."""
    regret_top10: float | None = None
    coverage: float | None = None
    """Of its own 95% intervals, if it gives any."""
    p_against_best: float | None = None
    """Corrected for all the table's pairs. It is 1 for the best itself."""
    seconds_per_arch: float | None = None
    not_applicable: str | None = None
    """The reason, if the method has no meaning on any of the architectures."""
    fit_seconds: float | None = None
    control: str | None = None
    kendall_change: Interval | None = None
    """The paired difference from the row of `control`."""
    spearman_change: Interval | None = None


class Pair(BaseModel):
    """The paired test of two rows' Kendall. They are given by position, the higher first."""

    rows: tuple[int, int]
    difference: Interval
    p: float | None
    p_holm: float | None


class Importance(BaseModel):
    """How much a ranker leans on each depth segment, from the stem to the head."""

    method: str
    labels: int
    shares: list[Interval]
    deep_less_shallow: Interval
    """The share of the deeper half of the segments, less that of the shallower half."""


class NodeSpread(BaseModel):
    """A node value's standard deviation over the proxy seeds, as a share of its mean size."""

    proxy: str
    by_depth: list[Interval | None]
    overall: Interval
