"""This module reads NAS-Bench-201's validation accuracies and training times from an export of its runs."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from harness.data.benchmarks.pickles import load_numbers
from harness.spaces import SPACES

HALVES_MEAN = "mean_of_halves"
"""For CIFAR-100 and ImageNet16-120, the export has only the mean of validation and test accuracy.

A method must never query this figure, since half of it is the accuracy that judges the method.
"""


class ExportedTask(NamedTuple):
    key: str
    """The export lists the task's runs under this key."""
    accuracy_name: str
    """This says which accuracy the export has for the task."""


EXPORTED_TASKS = {
    "cifar10": ExportedTask("cifar10", "validation"),
    "cifar100": ExportedTask("cifar100", HALVES_MEAN),
    "imagenet16": ExportedTask("imagenet", HALVES_MEAN),
}


def read_nb201_validation(path: Path) -> pd.DataFrame:
    """Return each cell's mean accuracy and seconds, in columns such as `cifar10/validation`.

    The file lists runs, cell after cell in the official order, and does not name the cells. The runs of one
    cell share their size and time, so a new cell starts wherever either changes.
    """
    export = load_numbers(path.read_bytes())
    columns = {}
    for task_name, task in EXPORTED_TASKS.items():
        runs = pd.DataFrame(export[task.key])
        starts_a_cell = runs[["runtime", "size_in_mb"]].diff().ne(0).any(axis=1)
        means = runs.groupby(starts_a_cell.cumsum()).mean()
        columns[f"{task_name}/{task.accuracy_name}"] = 100 - means["loss"]  # The loss is an error in percent.
        columns[f"{task_name}/seconds"] = means["runtime"]
    table = pd.DataFrame(columns)
    return table.assign(arch=[SPACES["nb201"].canonical(str(index)) for index in range(len(table))])


def validation_half(read_halves_mean: Callable[[], pd.Series], test_accuracies: pd.Series) -> pd.Series:
    """Return the validation accuracy, given the test accuracy and the mean of the two."""
    # Rounding removes the last bits of the subtraction, in which the test accuracy would break ties.
    return (2 * read_halves_mean() - test_accuracies).round(4)
