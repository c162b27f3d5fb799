"""This module is a whole kind of experiment, which measures the mean of seeded throws of dice."""

from dataclasses import dataclass

import numpy as np

from harness.core.options import StrictModel
from harness.core.status import Status
from harness.execution.task import Result, Task
from harness.experiments.suite.kind import Experiment, Suite
from harness.report.layout import Grid, Section, format_interval
from harness.report.pictures import Picture, figure_with_axes
from harness.report.table import ComparisonSpec, Table
from harness.stats.interval import Interval, interval_column_names, interval_ends, mean_with_interval


class DiceSettings(StrictModel):
    dice: list[str] = []
    throws: int = 100


@dataclass(frozen=True)
class ThrowTask(Task):
    """A ThrowTask throws one die many times, and returns every throw."""

    sides: int
    throws: int
    timeout_seconds = None

    def parameters(self):
        return [{"task": "throw", **vars(self)}]

    def run(self, device):
        throws = np.random.default_rng(0).integers(self.sides, size=self.throws) + 1.0
        return [Result(Status.OK, values=throws)]


class DiceTable(Table):
    json_key = "throws"
    columns = {
        "dice": dict.fromkeys(("suite", "die", "method"), object)
        | dict.fromkeys(interval_column_names("mean"), float)
    }
    comparison_spec = ComparisonSpec("die", ("mean",), protocol=("throws",), better="neither")

    die: str
    throws: int
    mean: Interval

    def section(self):
        grid = Grid("Mean of the throws", ["Die", "Mean"], [[self.die, format_interval(self.mean)]])
        return Section(f"{self.suite}: {self.die}", {}, [grid], [], ["A fair die gives the middle."])

    def records(self):
        return {"dice": [{"method": "fair", "mean": self.mean}]}

    def figures(self, stem):
        figure, axes = figure_with_axes(self.die, height=1)
        axes.plot(interval_ends(self.mean), [0, 0])
        return [Picture.of(figure, f"{stem}-mean", "The mean.")]


class DiceSuite(Suite[DiceSettings]):
    kind = "dice"
    settings_model = DiceSettings
    table_model = DiceTable

    def data_names(self):
        return self.settings.dice

    def prepare(self, die):
        """Return the experiment on one die, whose name gives its number of sides, as in "d6"."""
        task = ThrowTask(int(die.removeprefix("d")), self.settings.throws)

        def run(executor):
            ((result,),) = executor.complete([task], "throws")
            return DiceTable(
                suite=self.name, die=die, throws=task.throws, mean=mean_with_interval(result.values)
            )

        return Experiment(run)
