"""The contract of an evaluator, and the record of one trial."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from pydantic import BaseModel

SHORT_EPOCHS, FULL_EPOCHS = 12, 200
"""A short training counts as 12/200 of a full one, after NAS-Bench-201's two schedules."""


class Trial(BaseModel):
    """A trial is one training that a search asked for."""

    architecture: str
    short: bool = False
    val_accuracy: float
    """The validation accuracy is in percent."""
    seconds: float | None = None
    """The training took this long, here or on the benchmark's machine. It is None if nobody recorded it."""
    cost_trainings: float = 0
    """The cost is the training's multiply-accumulates, over those of a full training of the mean network."""


def budget_spent(trials: Iterable[Trial]) -> float:
    """Return how much of a budget these trials use, in full trainings."""
    return sum(SHORT_EPOCHS if trial.short else FULL_EPOCHS for trial in trials) / FULL_EPOCHS


class Evaluator(ABC):
    """An evaluator says what an architecture is worth on validation data, and what it cost to find out.

    It holds no test accuracy and no test image, so an optimizer cannot reach one through it. The experiment
    keeps those, and judges the search once it has ended.
    """

    @abstractmethod
    def evaluate(self, arch: str, short: bool = False) -> Trial:
        """Train an architecture, or look its training up.

        Args:
            arch: The architecture's canonical text.
            short: If true, the training is a short one.

        Returns:
            The trial, which is the same whenever the same question is asked.

        Raises:
            HarnessError: The evaluator cannot answer for this architecture or this length of training.
        """
