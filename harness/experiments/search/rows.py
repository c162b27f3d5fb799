"""The parts of a search table."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel

from harness.optimizers.base import Found
from harness.stats.interval import Interval
from harness.training.jobs import Trained

MAX_SEEDS_SHOWN = 3
"""With more, a report lists the first seed's cells alone."""
MIN_SEEDS_TO_JUDGE = 2


class Spread(BaseModel):
    """Over seeds. One seed has no standard deviation."""

    mean: float
    std: float | None


class SearchRun(BaseModel):
    """One method under one seed. A run that failed lacks the later parts."""

    seed: int
    status: str
    reason: str = ""
    found: Found | None = None
    trained: Trained | None = None
    accuracy: float | None = None
    auc: float | None = None
    percentile: float | None = None
    cost_trainings: float | None = None


class SearchRow(BaseModel):
    """One method. Its metrics cover the runs that did not fail, and its costs the searches that ended."""

    method: str
    runs: list[SearchRun]
    accuracy: Spread | None
    accuracy_interval: Interval | None
    auc: Spread | None
    val_auc: Spread | None
    seconds: Spread | None
    passes: int | None
    time_ratio: float | None = None
    pass_ratio: float | None = None
    zeros: Annotated[Interval, AfterValidator(lambda share: share.clipped(0, 1))] | None = None
    """The share of the operation probabilities that end at zero."""
    over: dict[str, Interval] = {}
    """The paired difference in test accuracy from each other method."""
    control: str | None = None
    percentile: Interval | None = None
    """Among the random cells, from 0 to 100. A failed run counts as 0."""
    random_search: Interval | None = None
    """The percentile of a random search that is given this method's seconds."""
    over_random_search: Interval | None = None
    """The paired difference in percentile from that."""
    percentile_over_control: Interval | None = None
    beats_majority: bool | None = None
    """Whether its accuracy is shown to beat the majority baseline. None if every run failed."""

    @property
    def is_at_baseline(self) -> bool:
        """Whether it has an accuracy that is not shown to beat the majority baseline."""
        return self.beats_majority is False

    @property
    def tested_seeds(self) -> set[int]:
        return {run.seed for run in self.runs if run.accuracy is not None}

    @property
    def over_random(self) -> Interval | None:
        return self.over.get("random")

    @property
    def over_control(self) -> Interval | None:
        return self.over.get(self.control or "")

    @property
    def searches(self) -> list[Found]:
        """None for a control, which does no work."""
        return [run.found for run in self.runs if run.found and run.found.searched]

    @property
    def busy_cores(self) -> float | None:
        """The machine's mean load while it searched."""
        seconds = sum(found.seconds for found in self.searches)
        return sum(found.busy_core_seconds for found in self.searches) / seconds if seconds else None

    @property
    def failed(self) -> int:
        return sum(run.accuracy is None for run in self.runs)
