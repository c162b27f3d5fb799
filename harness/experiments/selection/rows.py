"""The rows of a selection table, and the course of each run behind them."""

from pydantic import BaseModel

from harness.stats.interval import Interval


class Pick(BaseModel):
    """A Pick describes the architecture that one method picks within one budget, averaged over its runs.

    Failed runs are counted, and left out of every mean.
    """

    method: str
    budget: int
    seeds: int
    """This counts the runs, including those that failed."""
    failed: int
    accuracy: Interval | None
    """The pick's test result has a Student interval whose upper end stops at the table's best."""
    not_applicable: bool = False
    """It is true if the runs failed because a proxy that the method needs does not apply."""
    shipped: bool = False
    found_elsewhere: bool = False
    """It is true for `given`, whose runs are those of another program."""
    train_seconds: float | None = None
    """The benchmark's authors spent this long on the networks that a run trains."""
    quantities: dict[str, float] = {}
    """Each quantity that the suite limits, such as `params`, maps to its mean over the picks."""
    cost_trainings: float | None = None
    """A run's multiply-accumulates, divided by those of training the space's mean network in full."""
    percentile: float | None = None
    """The pick's percentile among the table's architectures runs from 0 to 100."""


class Trace(BaseModel):
    """A Trace is the course of one run. Each of its lists has one entry per query, in order."""

    method: str
    budget: int
    seed: int
    draw: int = 0
    """This numbers the draw of weights and batch behind the proxy scores that the method read."""
    architectures: list[str]
    short: list[bool]
    """An entry is true if the query was a short training."""
    val_accuracies: list[float]
    regrets: list[float | None]
    """Regret is the table's best test accuracy minus that of the run's current pick.

    It is None before the first full training, because the run has no pick yet.
    """
    cost_trainings: list[float | None]
    """The cost so far is counted in full trainings."""
    train_seconds: list[float | None]
    """The cost so far is counted in the seconds that the benchmark recorded."""
