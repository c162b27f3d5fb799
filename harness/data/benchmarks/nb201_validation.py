"""NAS-Bench-201's validation accuracies and training times, from an export of its single runs."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from harness.data.benchmarks.pickles import load_numbers
from harness.spaces import SPACES

HALVES_MEAN = "mean_of_halves"
"""The figure that the export has for CIFAR-100 and ImageNet16-120: the mean of validation and test accuracy.

A method must never query it, since half of it is the accuracy that judges the method.
"""
TASKS = {
    "cifar10": ("cifar10", "validation"),
    "cifar100": ("cifar100", HALVES_MEAN),
    "imagenet16": ("imagenet", HALVES_MEAN),
}
"""This maps each task to its key in the export, and to the accuracy that the export has for it."""


def read_nb201_validation(path: Path) -> pd.DataFrame:
    """Return each cell's mean accuracy and seconds, in columns such as `cifar10/validation`.

    The file lists runs, cell after cell in the official order. A cell's runs share their size and time.
    """
    export, columns = load_numbers(path.read_bytes()), {}
    for task, (key, figure) in TASKS.items():
        runs = pd.DataFrame(export[key])
        starts_a_cell = runs[["runtime", "size_in_mb"]].diff().ne(0).any(axis=1)
        means = runs.groupby(starts_a_cell.cumsum()).mean()
        columns[f"{task}/{figure}"] = 100 - means["loss"]
        columns[f"{task}/seconds"] = means["runtime"]
    table = pd.DataFrame(columns)
    return table.assign(arch=[SPACES["nb201"].canonical(str(index)) for index in range(len(table))])


def validation_half(halves_mean: Callable[[], pd.Series], test_accuracies: pd.Series) -> pd.Series:
    """Return the validation accuracy, given the test accuracy and the mean of the two."""
    # Rounding removes the last bits of the subtraction, in which the test accuracy would break ties.
    return (2 * halves_mean() - test_accuracies).round(4)
