"""A sample within its limits, with what a search may read of it and what that costs."""

import re
from typing import Any

import numpy as np
import pandas as pd

from harness.core.errors import HarnessError, unknown
from harness.data.images.image_sets import load_pool
from harness.data.tables.columns import is_accuracy
from harness.data.truth import Truth
from harness.experiments.sample.experiment import SampleExperiment
from harness.experiments.sample.methods import Method
from harness.experiments.suite.kind import Suite
from harness.optimizers.sequential import Halving

VALIDATION_COLUMN = re.compile(r"(?<![a-z])(val|valid|validation|dev)[\W_]*(acc|top|err)", re.IGNORECASE)


class SelectionExperiment(SampleExperiment):
    """`accuracies` are those that queries read, and `reported` those by which a pick is judged."""

    def __init__(self, suite: Suite[Any], methods: list[Method], truth: Truth, sample: list[str]) -> None:
        settings = suite.settings
        classes = truth.classes or load_pool(settings.images or truth.images).classes
        self.drawn = pd.DataFrame(
            {name: _limited(truth, name, sample, classes) for name in settings.limits}, sample
        )
        """The limited quantities of the whole sample."""
        super().__init__(suite, methods, truth, _within(self.drawn, settings.limits, max(settings.budgets)))
        self.reported = self.accuracies
        self.query = settings.query or _default_query(truth)
        if self.query == "validation":
            self.accuracies = self._measure("validation", "Write `query: test`")
            if np.array_equal(self.accuracies, self.reported):
                raise HarnessError(
                    f"{truth.name} would judge a pick by the validation accuracy that chose it. "
                    "Choose a column of test accuracies, or write `query: test`."
                )
        if any(isinstance(method.ranker, Halving) for method in methods):
            remedy = f"Leave out {Halving.name}"
            self.short_accuracies = self._measure("validation_12", remedy)
            self.short_seconds = self._measure("seconds_12", remedy)

    def _measure(self, name: str, remedy: str) -> np.ndarray:
        if name not in self.truth.measures:
            raise HarnessError(f"{self.truth.name} has no column {name}. {remedy}.")
        values = self.truth.measures[name]().reindex(self.architectures)
        if values.isna().any():
            raise HarnessError(
                f"{self.truth.name} lacks the {name} of {values.isna().idxmax():.200}. {remedy}."
            )
        return values.to_numpy()


def _default_query(truth: Truth) -> str:
    """Queries read validation accuracy, unless the table has no accuracy but the one that judges a pick."""
    if "validation" not in truth.measures:
        others = [name for name in truth.measures if name != truth.column.lstrip("+-")]
        if candidates := [name for name in others if VALIDATION_COLUMN.search(name)]:
            raise HarnessError(
                f"the column {candidates[0]} of {truth.name} may be a validation accuracy, which methods "
                "should query. Rename it to val_acc, or write `query: test`."
            )
        return "test"
    if np.array_equal(truth.measures["validation"]().reindex(truth.accuracies.index), truth.accuracies):
        return "test"
    is_other_figure = truth.column and not is_accuracy(truth.column) and "test" not in truth.column.lower()
    if is_other_figure or truth.column.startswith(("-", "+")):
        raise HarnessError(
            f"{truth.name} is judged by {truth.column}, which may be no accuracy. Write `query: validation` "
            "if methods should choose by the validation accuracy, or `query: test` if by that column itself."
        )
    return "validation"


def _limited(truth: Truth, name: str, sample: list[str], classes: int) -> np.ndarray:
    if name not in (
        valid := dict.fromkeys(its for its in [*truth.counted, *truth.measures] if its != "curve")
    ):
        raise unknown(f"limit on {truth.name}", name, valid)
    if name not in truth.counted:
        return truth.measures[name]().reindex(sample).to_numpy()
    assert truth.space is not None
    counts = np.array([getattr(truth.space.sizes(arch, classes), name) for arch in sample], float)
    if name in truth.measures and not np.allclose(truth.measures[name]().reindex(sample), counts, rtol=0.01):
        raise HarnessError(
            f"the column {name} of {truth.name} is not the count of {truth.space.name}'s own network, so the "
            "limit could mean either. Rename the column, and put the limit on the one that you mean."
        )
    return counts


def _within(drawn: pd.DataFrame, limits: dict[str, float], budget: int) -> list[str]:
    """An architecture that was not measured is not known to be within a limit."""
    inside = drawn.index[(drawn <= pd.Series(limits, dtype=float)).all(axis=1)]
    if len(inside) < budget:
        least = ", ".join(f"{name} {value:g}" for name, value in drawn.min().items())
        remedy = f"a budget of {budget} needs more. Lower `budgets`, or raise" if len(inside) else "raise"
        raise HarnessError(
            f"{len(inside):,} of the {len(drawn):,} architectures are within the limits, whose least values "
            f"are {least}; {remedy} `limits`."
        )
    return list(inside)
