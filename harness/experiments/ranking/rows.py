"""This module defines the rows of a ranking table, and the other records that the table saves."""

from collections import defaultdict
from statistics import fmean, variance
from typing import Literal, NamedTuple

from pydantic import BaseModel

from harness.stats.interval import Interval

LOOKUP_PREFIX = "lookup:"
"""A saved row has only its method's name, so this prefix is how a lookup is recognised."""
RowKey = tuple[str, int, float | None]
"""A display name, a label count and τ identify a row. A user's scores may reuse another method's name."""


class Run(NamedTuple):
    """A Run holds one method's τ under one choice of seeds. A seed that the method does not use is None."""

    proxy_seed: int | None
    batch_seed: int | None
    """The batch seed is also None if the proxy seed fixes the batch."""
    seed: int | None
    """This seed draws a learned ranker's labels, or the random baseline's order."""
    kendall: float | None


class Row(BaseModel):
    """A Row holds the figures of one method at one label count. An undefined correlation is None."""

    method: str
    labels: int
    n: int
    """This counts the architectures that were scored, under the seed that leaves the fewest."""
    split: str | None = None
    """A learned ranker's split is "function" or "architecture". Release 0.1.0 did not record it."""
    seeds: int
    failed: int
    """This counts the architectures whose score failed under any seed. They rank last."""
    epochs: int = 0
    """The method saw this many epochs of each scored architecture's training."""
    train_seconds: float | None = None
    """The epochs that the method reads took this long for one architecture, according to the benchmark."""
    batch_size: int | None = None
    precision: str = "float32"
    skeleton: str = "paper"
    shipped: bool = False
    """This is true if the row rests on results that came with the package."""
    kendall: Interval | None
    spearman: Interval | None
    partial_spearman: Interval | None = None
    """This is Spearman's ρ with the parameter count held fixed."""
    top_kendall: Interval | None = None
    """This is Kendall's τ among the most accurate tenth of the architectures."""
    regret_top1: float | None = None
    """Regret is the sample's best accuracy minus the best among the method's top picks, in points."""
    regret_top10: float | None = None
    coverage: float | None = None
    """This share of the held-out accuracies lies in the ranker's 95% intervals, if it predicts any."""
    p_against_best: float | None = None
    """This p-value is Holm-corrected for all of the table's pairs. It is 1 for the best row itself."""
    seconds_per_arch: float | None = None
    not_applicable: str | None = None
    """This gives the reason, if the method has no meaning on any of the architectures."""
    fit_seconds: float | None = None
    control: str | None = None
    kendall_change: Interval | None = None
    """This is the paired difference in τ from the row of `control`."""
    spearman_change: Interval | None = None
    runs: list[Run] = []
    scores: list[float | None] = []
    """These are the first run's scores, in the sample's order. A failed or unscored architecture has None."""

    @property
    def key(self) -> RowKey:
        """Identify the row within its table. τ is included, as a user's scores may reuse a method's name."""
        return self.method, self.labels, self.kendall.value if self.kendall else None

    @property
    def looked_up_in(self) -> str:
        """Return the other benchmark whose accuracies are the row's scores, or no text if there is none."""
        return self.method.removeprefix(LOOKUP_PREFIX) if self.method.startswith(LOOKUP_PREFIX) else ""

    @property
    def training_free(self) -> bool:
        """Say whether the method saw no training: no labels, no first epochs, and no other benchmark."""
        return not (self.labels or self.epochs or self.looked_up_in)

    @property
    def competes(self) -> bool:
        """Say whether the row may be called the best.

        A row under the papers' split may not: it is scored on equivalents of its labels, which inflates τ.
        """
        return self.split != "architecture"

    def kendall_std(self, varied_seed: Literal["proxy_seed", "batch_seed"] | None = None) -> float | None:
        """Return the standard deviation of τ between runs, or None if there are too few.

        With `varied_seed`, it is pooled over the groups of runs that differ in that seed alone. That needs
        separate seeds for the weights and the batch.
        """
        if varied_seed and any(run.batch_seed is None for run in self.runs):
            return None
        fixed_seeds = []
        if varied_seed:
            fixed_seeds = [name for name in ("proxy_seed", "batch_seed", "seed") if name != varied_seed]
        taus_by_group = defaultdict(list)
        for run in self.runs:
            if run.kendall is not None:
                group = tuple(getattr(run, name) for name in fixed_seeds)
                taus_by_group[group].append(run.kendall)
        variances = [variance(taus) for taus in taus_by_group.values() if len(taus) > 1]
        return fmean(variances) ** 0.5 if variances else None


class Pair(BaseModel):
    """A Pair holds the paired test of two rows' Kendall τ."""

    rows: tuple[int, int]
    """These are the two rows' positions in the table. The row with the higher τ comes first."""
    difference: Interval
    p: float | None
    p_holm: float | None
    agreement: float | None = None
    """This is Kendall's τ between the scores of the two methods."""


class Importance(BaseModel):
    """An Importance says how much a ranker depends on each depth segment, from the stem to the head."""

    method: str
    labels: int
    shares: list[Interval]
    deep_less_shallow: Interval
    """This is the share of the deeper half of the segments, minus that of the shallower half."""


class NodeSpread(BaseModel):
    """A NodeSpread holds a node value's standard deviation over draws, as a share of its mean magnitude."""

    proxy: str
    by_depth: list[Interval | None]
    overall: Interval
