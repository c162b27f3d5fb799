"""Trains the random cells among which found cells are placed, and reads a random search off them.

A seed fixes the batches, which can lift or lower all of its networks at once. So the random cells are dealt
out in turn to the seeds that the searches use.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from harness.evaluators.tasks import AccuracyTask, draw_distinct, trained_of
from harness.execution.task import Result
from harness.experiments.search.experiment import SearchExperiment
from harness.spaces import SPACES
from harness.training.resumable import Complete


class TrainedCell(NamedTuple):
    """A cell whose training failed has accuracies of zero and endless seconds, so it ends a random search."""

    result: Result
    accuracy: float = 0
    val_accuracy: float = 0
    seconds: float = math.inf


def cells_per_seed(experiment: SearchExperiment) -> int:
    """Return how many of each seed's random cells count towards a percentile."""
    return math.ceil(experiment.random_cells / len(experiment.settings.seeds))


def train_random_cells(
    experiment: SearchExperiment, complete: Complete, checkpoints: Path, seconds: Mapping[int, float]
) -> list[list[TrainedCell]]:
    """Train each seed's share of the random cells, and then more until they fill that seed's `seconds`.

    The shares make up the population among which found cells get their percentiles. The further cells let a
    random search run for as long as the seed's slowest method. Each round draws a longer prefix of one fixed
    sequence of cells, which is dealt out to the seeds in turn. The result has a list for each seed.
    """
    by_seed: dict[int, list[TrainedCell]] = {seed: [] for seed in seconds}
    wanted = dict.fromkeys(seconds, cells_per_seed(experiment))
    while any(wanted.values()):
        longest = max(len(by_seed[seed]) + count for seed, count in wanted.items())
        drawn = draw_distinct(SPACES["nb201"], longest * len(by_seed))
        tasks = []
        for turn, (seed, trained) in enumerate(by_seed.items()):
            dealt = drawn[turn :: len(by_seed)]
            for cell in dealt[len(trained) : len(trained) + wanted[seed]]:
                tasks.append(AccuracyTask(checkpoints, cell, experiment.job(seed), experiment.dataset.test))
        for task, result in zip(tasks, complete(tasks, "random cells"), strict=True):
            by_seed[task.job.seed].append(_trained_cell(result))
        wanted = {seed: _cells_to_fill(seconds[seed], trained) for seed, trained in by_seed.items()}
    return list(by_seed.values())


def begun_within(seconds: float, cells: list[TrainedCell]) -> list[TrainedCell]:
    """Return the cells that a random search begins within `seconds`, which are never fewer than one."""
    elapsed = 0.0
    for count, cell in enumerate(cells, start=1):
        elapsed += cell.seconds
        if elapsed >= seconds:
            return cells[:count]
    return cells


def accuracy_of_pick(cells: list[TrainedCell]) -> float:
    """Return the test accuracy of the cell that is best on validation."""
    return max(cells, key=lambda cell: cell.val_accuracy).accuracy


def _trained_cell(result: Result) -> TrainedCell:
    """Read a cell's test accuracy, validation accuracy and seconds from the result of its training.

    A failed training has accuracies of zero. Its seconds, like any that are unknown, count as endless, so
    that a timed random search stops at this cell.
    """
    if trained := trained_of(result):
        return TrainedCell(result, result.value, trained.val_accuracy, trained.seconds or math.inf)
    return TrainedCell(result)


def _cells_to_fill(seconds: float, cells: list[TrainedCell]) -> int:
    """Estimate how many more cells must be trained before their trainings add up to `seconds`."""
    spent = sum(cell.seconds for cell in cells)
    if spent >= seconds:
        return 0
    return math.ceil((seconds - spent) / (spent / len(cells)))
