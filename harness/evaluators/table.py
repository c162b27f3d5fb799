"""The evaluator that looks architectures up in a benchmark."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.core.errors import HarnessError
from harness.evaluators.base import FULL_EPOCHS, SHORT_EPOCHS, Evaluator, Trial
from harness.spaces import Space


class Recorded(NamedTuple):
    """A benchmark's record of one length of training has an entry for each architecture."""

    val_accuracies: np.ndarray
    seconds: np.ndarray | None = None


class CostModel(NamedTuple):
    """The cost model compares an architecture's multiply-accumulates with those of the mean network."""

    space: Space
    classes: int
    mean_flops: float

    def relative_flops(self, arch: str) -> float:
        return self.space.sizes(arch, self.classes).flops / self.mean_flops


@dataclass(frozen=True, eq=False)
class TableEvaluator(Evaluator):
    """This evaluator answers from the trainings that a benchmark recorded.

    Example:
        >>> evaluator = TableEvaluator(pd.Index(["small", "large"]), Recorded(np.array([80.0, 91.5])))
        >>> evaluator.evaluate("large").val_accuracy
        91.5
    """

    architectures: pd.Index
    full: Recorded
    short: Recorded | None = None
    cost_model: CostModel | None = None
    """Without a cost model, every full training costs 1."""

    def evaluate(self, arch: str, short: bool = False) -> Trial:
        """Look up the validation accuracy and the seconds of a full or a short training.

        The trial's cost is in full trainings of the mean network. Without a cost model, all networks cost
        alike.
        """
        if arch not in self.architectures:
            raise HarnessError(
                f"{arch:.200} is not among the {len(self.architectures):,} architectures of this search. "
                "Keep to those in `search.architectures`, or set `architectures: all` with no `limits`."
            )
        recorded = self.short if short else self.full
        if recorded is None:
            raise HarnessError(
                "this benchmark has no short trainings. Train in full, or use one that has them, such as "
                "nb201/cifar10 or your own table with a column validation_12."
            )
        position = self.architectures.get_loc(arch)
        seconds = math.nan if recorded.seconds is None else float(recorded.seconds[position])
        cost = self.cost_model.relative_flops(arch) if self.cost_model else 1
        return Trial(
            architecture=arch,
            short=short,
            val_accuracy=float(recorded.val_accuracies[position]),
            seconds=None if math.isnan(seconds) else seconds,
            cost_trainings=cost * SHORT_EPOCHS / FULL_EPOCHS if short else cost,
        )
