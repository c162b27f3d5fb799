"""A selection experiment: a sample within its limits, and the evaluator that searches may ask about it."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd

from harness.core.errors import HarnessError, unknown_name_error
from harness.data.images.image_sets import load_pool
from harness.data.tables.columns import is_accuracy
from harness.data.truth import Truth
from harness.evaluators.table import CostModel, Recorded, TableEvaluator
from harness.experiments.sample.experiment import SampleExperiment
from harness.experiments.sample.methods import Method
from harness.experiments.suite.kind import Suite
from harness.optimizers import Given
from harness.optimizers.sequential.base import SequentialOptimizer
from harness.spaces.sizes import Sizes

VALIDATION_COLUMN = re.compile(r"(?<![a-z])(val|valid|validation|dev)[\W_]*(acc|top|err)", re.IGNORECASE)
MAX_COUNTED = 20_000
"""The mean network of a larger benchmark is estimated from about this many evenly spaced architectures."""


class SelectionExperiment(SampleExperiment):
    """Here `accuracies` are those that queries read, and `test_accuracies` those that judge a pick."""

    def __init__(self, suite: Suite[Any], methods: list[Method], truth: Truth, sample: list[str]) -> None:
        """Cut the sample down to the suite's limits, and build the evaluator that looks its trainings up.

        A limit bounds a quantity such as the parameter count, and must leave enough architectures for the
        largest budget. `query` says whether methods choose by validation or by test accuracy. `accuracies`
        then holds that one, while `test_accuracies` always judges the picks. A `Given` method does not
        search, but reads architectures that were found elsewhere.
        """
        settings = suite.settings
        classes = truth.classes or load_pool(settings.images or truth.images).classes
        self.budgets: list[int] = sorted(settings.budgets)
        quantities = {name: _limited_quantity(truth, name, sample, classes) for name in settings.limits}
        self.drawn = pd.DataFrame(quantities, sample)
        """This table holds the limited quantities of the whole sample, before the limits apply."""
        super().__init__(suite, methods, truth, _within_limits(self.drawn, settings.limits, self.budgets[-1]))
        self.index = pd.Index(self.architectures, dtype=object)
        self.test_accuracies = self.accuracies
        self.query = settings.query or _default_query(truth)
        if self.query == "validation":
            self.accuracies = self._measure("validation", "Write `query: test`")
            if np.array_equal(self.accuracies, self.test_accuracies):
                raise HarnessError(
                    f"{truth.name} would judge a pick by the validation accuracy that chose it. "
                    "Choose a column of test accuracies, or write `query: test`."
                )
        full_trainings = Recorded(self.accuracies, self.seconds)
        self.evaluator = TableEvaluator(
            self.index, full_trainings, self._short_trainings(), _cost_model(truth, classes)
        )
        self.given = {
            method.label: self._read_given(method.optimizer)
            for method in methods
            if isinstance(method.optimizer, Given)
        }
        """This maps the display name of each `given` method to its architectures."""

    def scoring_cost(self, method: Method) -> float:
        """Return what a method spends on proxies, in full trainings, or NaN if that is not known.

        Scoring an architecture counts as one forward and backward pass of the batch, which proxies share.
        Sizes such as params and flops are free, and the cost of scores that were made elsewhere is unknown. A
        full training passes `training_images` images in all, so a batch costs its share of that.
        """
        if method.ranker.made_elsewhere:
            return math.nan
        if all(proxy.name in Sizes._fields for proxy in method.ranker.inputs()):
            return 0
        if self.truth.training_images is None:
            return math.nan
        training_all = sum(self.evaluator.evaluate(arch).cost_trainings for arch in self.architectures)
        return training_all * method.batch_size / self.truth.training_images

    def _short_trainings(self) -> Recorded | None:
        """Load the benchmark's short trainings, if it has them and some optimizer may ask for them.

        An optimizer's `short_trainings` is "never", "optional" or "required". Only in the last case is it an
        error that the benchmark lacks them. They are the measures that end in _12, after their 12 epochs.
        """
        optimizers = [method.optimizer for method in self.methods]
        uses = {o.short_trainings: o.label for o in optimizers if isinstance(o, SequentialOptimizer)}
        if uses.keys() <= {"never"}:
            return None
        try:
            accuracies = self._measure("validation_12", f"Leave out {uses.get('required')}")
        except HarnessError:
            if "required" in uses:
                raise
            return None  # The evaluator will say so, if it is asked for one.
        if "seconds_12" not in self.truth.measures:
            return Recorded(accuracies)
        return Recorded(
            accuracies, self.truth.measures["seconds_12"]().reindex(self.architectures).to_numpy()
        )

    def _read_given(self, given: Given) -> list[str]:
        """Read the architectures that another program found, and refuse any that is not in the sample."""
        architectures = given.read(self.space, self.architectures)
        if absent := [arch for arch in architectures if arch not in self.index]:
            raise HarnessError(
                f"{given.file} lists {absent[0]:.200}, which is not among the {len(self.index):,} "
                f"architectures searched in {self.truth.name}. Set `architectures: all`, with no `limits`."
            )
        return architectures

    def _measure(self, name: str, remedy: str) -> np.ndarray:
        """Return the benchmark's column `name` for the sample, or raise an error that ends with `remedy`."""
        if name not in self.truth.measures:
            raise HarnessError(f"{self.truth.name} has no column {name}. {remedy}.")
        values = self.truth.measures[name]().reindex(self.architectures)
        if values.isna().any():
            raise HarnessError(
                f"{self.truth.name} lacks the {name} of {values.isna().idxmax():.200}. {remedy}."
            )
        return values.to_numpy()


def _cost_model(truth: Truth, classes: int) -> CostModel | None:
    """Return the cost model, if the networks that were trained are the space's own, as their parameters show.

    The model counts a training's cost relative to that of the benchmark's mean network. In a large benchmark,
    that mean is estimated from about MAX_COUNTED evenly spaced architectures. The images may be smaller than
    the space's, as ImageNet16-120's are, because that scales every network's cost alike.
    """
    space = truth.space
    if space is None or not space.is_builtin or "params" not in truth.countable_sizes:
        return None
    population = truth.accuracies.index
    counted = population[:: math.ceil(len(population) / MAX_COUNTED)]
    return CostModel(space, classes, float(np.mean([space.sizes(arch, classes).flops for arch in counted])))


def _default_query(truth: Truth) -> str:
    """Choose validation accuracy, unless the table has no accuracy but the one that judges a pick.

    This decides what methods choose by if the suite sets no `query`. `truth.column` is the column that judges
    a pick, and a sign before it marks one that is no accuracy, such as -loss. It is an error if the choice
    would be a guess: if another column looks like a validation accuracy, or the judging one like no accuracy.
    """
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


def _limited_quantity(truth: Truth, name: str, sample: list[str], classes: int) -> np.ndarray:
    """Return each architecture's value of the quantity `name`, on which the suite has a limit.

    A size in `countable_sizes`, such as params, is computed by the space. Any other quantity is read from the
    benchmark's measures. A name that is both is refused if the two disagree by more than 1%.
    """
    valid = [
        quantity
        for quantity in dict.fromkeys([*truth.countable_sizes, *truth.measures])
        if quantity != "curve"
    ]
    if name not in valid:
        raise unknown_name_error(f"limit on {truth.name}", name, valid)
    if name not in truth.countable_sizes:
        return truth.measures[name]().reindex(sample).to_numpy()
    assert truth.space is not None
    counts = np.array([getattr(truth.space.sizes(arch, classes), name) for arch in sample], float)
    if name in truth.measures and not np.allclose(truth.measures[name]().reindex(sample), counts, rtol=0.01):
        raise HarnessError(
            f"the column {name} of {truth.name} is not the count of {truth.space.name}'s own network, so the "
            "limit could mean either. Rename the column, and put the limit on the one that you mean."
        )
    return counts


def _within_limits(drawn: pd.DataFrame, limits: dict[str, float], budget: int) -> list[str]:
    """Return the architectures within all limits. One that was not measured is left out."""
    inside = drawn.index[(drawn <= pd.Series(limits, dtype=float)).all(axis=1)]
    if len(inside) < budget:
        least = ", ".join(f"{name} {value:g}" for name, value in drawn.min().items())
        remedy = f"a budget of {budget} needs more. Lower `budgets`, or raise" if len(inside) else "raise"
        raise HarnessError(
            f"{len(inside):,} of the {len(drawn):,} architectures are within the limits, whose least values "
            f"are {least}; {remedy} `limits`."
        )
    return list(inside)
