"""This module defines the records that a truth table is made of."""

from pydantic import BaseModel

from harness.core.status import Status
from harness.stats.interval import Interval

LONGER_FACTOR = 5
"""A longer training has this many times the epochs. It shows if the order depends on the training budget."""


class TruthRun(BaseModel):
    """A TruthRun is one training of one architecture. If it failed, its numbers are None.

    `accuracy`, `loss` and `auc` are measured on the test images.
    """

    seed: int
    status: Status = Status.OK
    reason: str = ""
    accuracy: float | None = None
    loss: float | None = None
    auc: float | None = None
    val_accuracy: float | None = None
    seconds: float | None = None
    curve: list[float] = []
    """The curve has the validation accuracy after each epoch."""


class Agreement(BaseModel):
    """An Agreement holds Kendall's τ between two trainings of the same architectures, by three test metrics.

    `architectures` is the number of architectures that it was measured on. A τ is None if it is undefined.
    """

    architectures: int = 0
    accuracy: Interval | None = None
    auc: Interval | None = None
    loss: Interval | None = None


class TruthRow(BaseModel):
    """A TruthRow holds one architecture's `runs`, one for each seed, and any `longer` training."""

    arch: str
    params: int | None = None
    runs: list[TruthRun] = []
    longer: TruthRun | None = None

    @property
    def accuracies(self) -> list[float]:
        """Return the test accuracy under each seed whose training did not fail."""
        return [run.accuracy for run in self.runs if run.accuracy is not None]

    @property
    def all_runs(self) -> list[TruthRun]:
        """Return the training under each seed, followed by the longer training if there is one."""
        return [*self.runs, self.longer] if self.longer else self.runs
