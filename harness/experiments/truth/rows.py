"""The parts of a truth table."""

from pydantic import BaseModel

from harness.core.status import Status
from harness.stats.interval import Interval

LONGER = 5
"""How many times as many epochs the check of the budget takes."""


class TruthRun(BaseModel):
    """One training. One that failed has no figures."""

    seed: int
    status: Status = Status.OK
    reason: str = ""
    accuracy: float | None = None
    loss: float | None = None
    auc: float | None = None
    val_accuracy: float | None = None
    seconds: float | None = None
    curve: list[float] = []
    """The validation accuracy of each epoch."""


class Agreement(BaseModel):
    """Kendall's τ between two trainings of the same architectures, by three measures on the test split."""

    architectures: int = 0
    accuracy: Interval | None = None
    auc: Interval | None = None
    loss: Interval | None = None


class TruthRow(BaseModel):
    arch: str
    params: int | None = None
    runs: list[TruthRun] = []
    """One a seed."""
    longer: TruthRun | None = None

    @property
    def accuracies(self) -> list[float]:
        """The test accuracies of the seeds whose training did not fail."""
        return [run.accuracy for run in self.runs if run.accuracy is not None]

    @property
    def all_runs(self) -> list[TruthRun]:
        return [*self.runs, self.longer] if self.longer else self.runs
