"""Where found cells stand among random cells under the same training, and what random search would find.

A seed fixes the batches, which can lift or lower all its networks at once. So the random cells are dealt
out to the searches' own seeds, in turn.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.evaluators.tasks import AccuracyTask, draw_distinct, trained_of
from harness.execution.task import Result
from harness.experiments.search.experiment import SearchExperiment
from harness.spaces import SPACES
from harness.stats.interval import Interval
from harness.stats.paired import mean_interval
from harness.training.resumable import Complete


@dataclass(frozen=True)
class Graded:
    """A random cell. One whose training failed has accuracies of zero, and ends its random search."""

    accuracy: float
    val_accuracy: float
    seconds: float

    @classmethod
    def of(cls, result: Result) -> "Graded":
        if trained := trained_of(result):
            return cls(result.value, trained.val_accuracy, trained.seconds or math.inf)
        return cls(0, 0, math.inf)


class RandomCells:
    """Trains them when made: a share for each seed, and then enough to last as long as its longest search."""

    def __init__(
        self, experiment: SearchExperiment, complete: Complete, checkpoints: Path, longest: dict[int, float]
    ) -> None:
        share = math.ceil(experiment.random_cells / len(longest))
        self.by_seed: dict[int, list[Graded]] = {seed: [] for seed in longest}
        self.results: list[Result] = []
        wanted = dict.fromkeys(longest, share)
        while any(wanted.values()):
            most = max(len(self.by_seed[seed]) + count for seed, count in wanted.items())
            drawn = draw_distinct(SPACES["nb201"], most * len(wanted))
            tasks = [
                AccuracyTask(checkpoints, cell, experiment.job(seed), experiment.dataset.test)
                for turn, (seed, cells) in enumerate(self.by_seed.items())
                for cell in drawn[turn :: len(wanted)][len(cells) :][: wanted[seed]]
            ]
            for task, result in zip(tasks, complete(tasks, "random cells"), strict=True):
                self.by_seed[task.job.seed].append(Graded.of(result))
                self.results.append(result)
            wanted = {seed: _more(cells, longest[seed]) for seed, cells in self.by_seed.items()}
        self.accuracies = np.array([its.accuracy for cells in self.by_seed.values() for its in cells[:share]])

    def beaten(self, accuracies: Sequence[float | None]) -> np.ndarray:
        """(seeds, random cells): 1 for a win and ½ for a tie. A run that failed beats none."""
        own = np.array([-1 if accuracy is None else accuracy for accuracy in accuracies])
        return (1 + np.sign(own[:, None] - self.accuracies)) / 2

    def search_for(self, seconds: Sequence[float]) -> list[float]:
        """By seed: cells are begun until its seconds are spent, and the best on validation is tested."""
        begun = (np.cumsum([0, *(its.seconds for its in cells)]) for cells in self.by_seed.values())
        counts = [max(1, int((starts < limit).sum())) for starts, limit in zip(begun, seconds, strict=True)]
        return [_pick(cells[:count]) for cells, count in zip(self.by_seed.values(), counts, strict=True)]

    def curve(self) -> list[tuple[float, Interval]]:
        """The mean seconds and the percentile of a random search of one cell, of two, and so on."""
        points = []
        for count in range(1, min(map(len, self.by_seed.values())) + 1):
            searches = [cells[:count] for cells in self.by_seed.values()]
            seconds = [sum(its.seconds for its in cells if math.isfinite(its.seconds)) for cells in searches]
            points.append((float(np.mean(seconds)), percentile(self.beaten(list(map(_pick, searches))))))
        return points


def percentile(beaten: np.ndarray, lowest: float = 0) -> Interval:
    """The mean of `beaten`, or of a difference of two, with its interval over seeds and random cells."""
    low, high = mean_interval(beaten)
    ends = (max(lowest, 100 * low), 100 * high) if len(beaten) > 1 else (None, None)
    return Interval(value=100 * beaten.mean(), low=ends[0], high=ends[1])


def _pick(cells: list[Graded]) -> float:
    return max(cells, key=lambda its: its.val_accuracy).accuracy


def _more(cells: list[Graded], seconds: float) -> int:
    spent = sum(its.seconds for its in cells)
    return math.ceil((seconds - spent) / (spent / len(cells))) if spent < seconds else 0
