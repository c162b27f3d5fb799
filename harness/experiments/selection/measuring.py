"""Runs every method of a selection suite under each seed and budget."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from harness.evaluators.base import Trial
from harness.execution.task import plugin_code_among
from harness.experiments.sample.experiment import NamedResult
from harness.experiments.sample.measuring import Measurements, Rankings
from harness.experiments.sample.methods import Method
from harness.experiments.selection.experiment import SelectionExperiment
from harness.experiments.selection.tasks import TableProblem, TableSearchTask
from harness.optimizers.base import Candidates, SearchSetup
from harness.optimizers.sequential.base import SequentialOptimizer
from harness.optimizers.sequential.favourites import FixedRanking, labels_for
from harness.stats.regret import chances_of_top


@dataclass(frozen=True, eq=False)
class Run:
    """A Run is one search under one seed, with one draw of the proxy scores."""

    seed: int
    draw: int
    trials: list[Trial]
    chances: np.ndarray | None
    """Each architecture has this chance of having been trained in full. It is None if the run failed.

    The chances are 0 or 1, except where the budget ends among architectures with equal scores. Sharing the
    rest of the budget among those averages over every way to break the tie.
    """


@dataclass(frozen=True, eq=False)
class Runs:
    """These are all the runs of one method at one budget."""

    method: Method
    budget: int
    runs: list[Run] = field(default_factory=list)
    is_cut_short: bool = False
    """It is true if the runs are the beginnings of those at the largest budget."""


def measure(
    experiment: SelectionExperiment, measurements: Measurements
) -> tuple[list[Runs], list[NamedResult]]:
    """Return the runs of each method at each budget, and every result that they rest on.

    A ranker's runs train the architectures that it ranks highest, and a sequential optimizer searches. A
    `given` method lists architectures that were found elsewhere. Each of those is one run with no trials, in
    which that architecture alone counts as trained, whatever the budget.
    """
    all_rankings = measurements.rankings()
    results = measurements.named_results(all_rankings)
    groups = [runs for rankings in all_rankings for runs in _follow_rankings(experiment, rankings)]
    for method in experiment.methods:
        if isinstance(method.optimizer, SequentialOptimizer):
            groups += _search(experiment, measurements, method, method.optimizer, results)
        elif method.label in experiment.given:
            runs = [
                Run(number, 0, [], experiment.index == arch)
                for number, arch in enumerate(experiment.given[method.label])
            ]
            groups += [Runs(method, budget, runs) for budget in experiment.budgets]
    return groups, results


def _follow_rankings(experiment: SelectionExperiment, rankings: Rankings) -> Iterator[Runs]:
    """Train a stored ranking's labelled architectures and then its favourites, at each suitable budget.

    A failed score becomes −∞, and a labelled architecture gets +∞, so that it is trained first. A learned
    ranking suits the budgets of which its labels are half, and a training-free one suits all. A run fails if
    it has no finite score. Any other records each architecture's chance of being trained, which is fractional
    where the budget ends in a tie. Runs are cut short if they are the start of a larger budget's.
    """
    scores = np.where(np.isfinite(rankings.scores), rankings.scores, -np.inf)
    scores = np.where(rankings.held_out, scores, np.inf)
    draws, seed_count, _ = scores.shape
    seeds = experiment.suite.settings.seeds[:seed_count]
    for budget in experiment.budgets:
        if rankings.labels not in (0, labels_for(budget)):
            continue
        runs = []
        for draw, (turn, seed) in product(range(draws), enumerate(seeds)):
            ranking = scores[draw, turn]
            if not np.isfinite(ranking).any():
                runs.append(Run(seed, draw, [], None))
                continue
            candidates = Candidates(experiment.space, experiment.index, ranking)
            found = FixedRanking().run(SearchSetup(seed, experiment.evaluator, budget, candidates))
            runs.append(Run(seed, draw, found.trials, chances_of_top(ranking, budget)))
        is_cut_short = rankings.labels == 0 and budget < experiment.budgets[-1]
        yield Runs(rankings.method, budget, runs, is_cut_short)


def _search(
    experiment: SelectionExperiment,
    measurements: Measurements,
    method: Method,
    optimizer: SequentialOptimizer,
    results: list[NamedResult],
) -> list[Runs]:
    """Run a sequential optimizer on the workers, and add the result of each of its tasks to `results`.

    An incremental optimizer never looks at its budget. So it runs only at the largest, and the runs of each
    smaller budget are cut short from those. A run records which architectures it trained in full, or None if
    it failed. The result has the runs of each budget.
    """
    largest = experiment.budgets[-1]
    budgets_run = [largest] if optimizer.is_incremental else experiment.budgets
    # A plug-in may loop without ever asking for a training, so only its runs have a time limit.
    timeout = experiment.suite.settings.timeout_seconds if plugin_code_among(optimizer) else None
    tasks = {}
    for draw, evidence in enumerate(measurements.evidence(method)):
        candidates = Candidates(experiment.space, experiment.index, optimizer.encode(evidence))
        problem = TableProblem(optimizer, candidates, experiment.evaluator)
        for budget, seed in product(budgets_run, experiment.suite.settings.seeds):
            tasks[budget, draw, seed] = TableSearchTask(problem, budget, seed, timeout)
    completed = measurements.executor.complete(
        list(tasks.values()), measurements.progress_title(method.label)
    )

    groups = {
        budget: Runs(method, budget, is_cut_short=budget not in budgets_run) for budget in experiment.budgets
    }
    for ((budget_run, draw, seed), task), (result,) in zip(tasks.items(), completed, strict=True):
        results.append((method.label, f"seed {seed}", result))
        all_trials = task.trials_of(result)
        for budget in experiment.budgets if optimizer.is_incremental else [budget_run]:
            trials = all_trials[:budget] if optimizer.is_incremental else all_trials
            trained = experiment.index.isin([trial.architecture for trial in trials if not trial.short])
            groups[budget].runs.append(Run(seed, draw, trials, trained if trials else None))
    return list(groups.values())
