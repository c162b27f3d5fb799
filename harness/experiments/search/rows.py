"""The rows of a search table, and the runs behind each row."""

from collections.abc import Iterable
from statistics import fmean, stdev
from typing import Annotated

from pydantic import AfterValidator, BaseModel

from harness.optimizers.base import Found
from harness.spaces.nb201.cell import KERNEL_SIZES, live_operations, parse
from harness.stats.interval import Interval
from harness.training.jobs import Trained

MIN_SEEDS_TO_JUDGE = 2
"""With fewer seeds, an interval misses the variation between runs, so no method is called better."""


class Spread(BaseModel):
    """A Spread is a figure's mean and standard deviation over seeds. One seed gives no deviation."""

    mean: float
    std: float | None

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Spread | None":
        """Return the spread of the values that are known, or None if there are none."""
        known = [value for value in values if value is not None]
        if not known:
            return None
        return cls(mean=fmean(known), std=stdev(known) if len(known) > 1 else None)


def convolutions(cell: str) -> int:
    """Count the convolutions that lie on a path from a cell's input to its output."""
    return sum(operation in KERNEL_SIZES for operation in live_operations(parse(cell)))


class SearchRun(BaseModel):
    """A SearchRun is one method under one seed: a search, and then the retraining of what it found.

    A run that failed has None for every stage that it did not finish.
    """

    seed: int
    status: str
    reason: str = ""
    found: Found | None = None
    trained: Trained | None = None
    accuracy: float | None = None
    """The test accuracy is a fraction, as is the test `auc`."""
    auc: float | None = None
    percentile: float | None = None
    cost_trainings: float | None = None
    """The search's multiply-accumulates are divided by those of training the space's mean network in full."""


class SearchRow(BaseModel):
    """A SearchRow sums up one method over its seeds.

    Its metrics cover the runs that did not fail. Its costs cover every search that finished, even if the
    retraining then failed.
    """

    method: str
    runs: list[SearchRun]
    accuracy: Spread | None
    accuracy_interval: Interval | None
    auc: Spread | None
    val_auc: Spread | None
    seconds: Spread | None
    passes: int | None
    own_epochs: int | None = None
    """If given, the method's options replaced the table's number of search epochs."""
    time_ratio: float | None = None
    """This ratio and `pass_ratio` divide by the cost of the table's reference method."""
    pass_ratio: float | None = None
    zeros: Annotated[Interval, AfterValidator(lambda share: share.clipped(0, 1))] | None = None
    """This share of the operation probabilities is zero at the end of the search."""
    over: dict[str, Interval] = {}
    """Each other method maps to this method's test accuracy minus that method's, paired by seed and image."""
    control: str | None = None
    """The control is the same method with its signal removed, if the table has one."""
    percentile: Interval | None = None
    """The found cells' percentile among the random cells runs from 0 to 100. A failed run counts as 0."""
    random_search: Interval | None = None
    """A random search reaches this percentile when it is given this method's seconds."""
    over_random_search: Interval | None = None
    """This is the paired difference of `percentile` minus `random_search`."""
    percentile_over_control: Interval | None = None
    shipped: bool = False
    """It is true if the method picks by scores that came with the package."""
    beats_majority: bool | None = None
    """This is true if the accuracy is shown to beat the majority baseline, and None if every run failed."""

    @property
    def is_at_baseline(self) -> bool:
        """Say whether the method has an accuracy that is not shown to beat the majority baseline."""
        return self.beats_majority is False

    @property
    def tested_seeds(self) -> set[int]:
        """Return the seeds whose run ended with a test accuracy."""
        return {run.seed for run in self.runs if run.accuracy is not None}

    @property
    def over_random(self) -> Interval | None:
        """Return the paired gain in test accuracy over a random cell."""
        return self.over.get("random")

    @property
    def over_control(self) -> Interval | None:
        """Return the paired gain in test accuracy over the method's control."""
        return self.over.get(self.control) if self.control else None

    @property
    def searches(self) -> list[Found]:
        """Return the finished searches. A method that does not search, such as a random cell, has none."""
        return [run.found for run in self.runs if run.found and run.found.searched]

    @property
    def busy_cores(self) -> float | None:
        """Return the mean number of the machine's cores that any process kept busy during the searches."""
        seconds = sum(found.seconds for found in self.searches)
        if not seconds:
            return None
        return sum(found.busy_core_seconds for found in self.searches) / seconds

    @property
    def cost_trainings(self) -> float | None:
        """Return a search's mean cost in full trainings, over the runs that record one."""
        costs = [run.cost_trainings for run in self.runs if run.cost_trainings is not None]
        return fmean(costs) if costs else None

    @property
    def failed(self) -> int:
        """Return the number of runs that ended without a test accuracy."""
        return sum(run.accuracy is None for run in self.runs)
