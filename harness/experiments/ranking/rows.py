"""The parts of a ranking table."""

from collections import defaultdict
from statistics import fmean, variance
from typing import NamedTuple

from pydantic import BaseModel

from harness.stats.interval import Interval


class Run(NamedTuple):
    """One method under one choice of seeds. A seed that it does not read is None."""

    proxy_seed: int | None
    batch_seed: int | None
    """None also where the proxy seed fixes the batch."""
    seed: int | None
    kendall: float | None


class Row(BaseModel):
    """One method at one label count. A correlation is None where it is undefined."""

    method: str
    labels: int
    n: int
    """The number of architectures scored, under the seed that leaves the fewest."""
    split: str | None = None
    """A learned ranker's split. Reports of release 0.1.0 do not record it."""
    seeds: int
    failed: int
    """Architectures whose score failed under any seed, and so ranked last."""
    epochs: int = 0
    """Of each scored architecture's training, that it saw."""
    train_seconds: float | None = None
    """What those took for one architecture, by the benchmark's record."""
    batch_size: int | None = None
    precision: str = "float32"
    skeleton: str = "paper"
    shipped: bool = False
    """Whether it rests on results that came with the package."""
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
    runs: list[Run] = []
    scores: list[float | None] = []
    """Under the first seeds, in the order of the table's sample. None for a failure, or for a label."""

    @property
    def training_free(self) -> bool:
        return not (self.labels or self.epochs)

    @property
    def competes(self) -> bool:
        """Whether it may be called the best. A row under the papers' split may be flattered by a leak."""
        return self.split != "architecture"

    def spread(self, source: str = "") -> float | None:
        """τ's standard deviation over all runs, or as one seed changes and the others stay."""
        if source and any(run.batch_seed is None for run in self.runs):
            return None
        groups = defaultdict(list)
        for run in self.runs:
            if run.kendall is not None:
                groups[run._replace(kendall=None, **{source: None}) if source else None].append(run.kendall)
        variances = [variance(its) for its in groups.values() if len(its) > 1]
        return fmean(variances) ** 0.5 if variances else None


class Pair(BaseModel):
    """The paired test of two rows' Kendall. They are given by position, the higher first."""

    rows: tuple[int, int]
    difference: Interval
    p: float | None
    p_holm: float | None
    agreement: float | None = None
    """Kendall between the two methods' own scores."""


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
