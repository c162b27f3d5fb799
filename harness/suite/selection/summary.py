"""From a selection suite on one benchmark to its table."""

from collections.abc import Iterator

import numpy as np

from harness.execution.executor import Executor
from harness.hashing import digest
from harness.rankers import Sequential
from harness.results import Pick, SelectionTable
from harness.stats.bootstrap import held_out_runs
from harness.stats.regret import best_of_top
from harness.stats.table import mean_over
from harness.suite.ranking.experiment import Experiment
from harness.suite.ranking.measuring import Measurements, Rankings
from harness.suite.ranking.methods import BASELINES, Method
from harness.suite.ranking.summary import describe_sample
from harness.suite.selection.resolving import SelectionSettings, labels_for
from harness.suite.selection.tasks import Querying

Found = tuple[str, int, list[float]]
"""A method, a budget, and the best accuracy under each seed: NaN if that run broke down."""


def tabulate_selection(experiment: Experiment, executor: Executor) -> SelectionTable:
    settings, best = experiment.suite.settings, float(experiment.accuracies.max())
    assert isinstance(settings, SelectionSettings)
    measurements, budgets = Measurements(experiment, executor), sorted(settings.budgets)
    rankings = measurements.rankings()
    found = [its for ranking in rankings for its in _by_ranking(ranking, experiment.accuracies, budgets)]
    outcomes = measurements.outcomes(rankings)
    for method in experiment.suite.methods:
        if isinstance(method.ranker, Sequential):
            tasks = _courses(method, method.ranker, measurements, experiment, budgets[-1])
            results = [result for (result,) in executor.complete(tasks, measurements.describe(method.label))]
            outcomes += [
                (method.label, f"seed {t.seed}", result) for t, result in zip(tasks, results, strict=True)
            ]
            courses = [
                experiment.accuracies[r.values.astype(int)] if r.values is not None else np.array([np.nan])
                for r in results
            ]
            found += [(method.label, b, [course[:b].max() for course in courses]) for b in budgets]
    sample = describe_sample(experiment, outcomes)
    if not any(its.ranker.inputs() for its in experiment.suite.methods if its.ranker not in BASELINES):
        sample |= {"images": "", "images_digest": ""}  # No proxy saw them.
    return SelectionTable(
        **sample,
        budgets=budgets,
        best=best,
        rows=[_pick(*its, best) for its in found],
    )


def _by_ranking(rankings: Rankings, accuracies: np.ndarray, budgets: list[int]) -> Iterator[Found]:
    """It trains its favourites with what its labels leave of the budget, and picks the best of all it saw."""
    for budget in budgets:
        if rankings.labels in (0, labels_for(budget)):
            picks = [
                max(
                    best_of_top(run, accuracies[mask], budget - rankings.labels),
                    accuracies[~mask].max(initial=0),
                )
                if np.isfinite(run).any()
                else np.nan
                for run, mask in held_out_runs(rankings.scores, rankings.held_out)
            ]
            yield rankings.method.label, budget, picks


def _courses(
    method: Method, search: Sequential, measurements: Measurements, experiment: Experiment, budget: int
) -> list[Querying]:
    tasks, accuracies = [], experiment.accuracies
    for features in map(search.encode, measurements.evidence(method)):
        data = digest(features, accuracies)
        tasks += [
            Querying(search, features, accuracies, data, budget, seed)
            for seed in experiment.suite.settings.seeds
        ]
    return tasks


def _pick(method: str, budget: int, by_seed: list[float], best: float) -> Pick:
    known = np.array(by_seed)[~np.isnan(by_seed)]
    if (accuracy := mean_over(known)) and accuracy.high:
        accuracy.high = max(accuracy.value, min(accuracy.high, best))
    return Pick(
        method=method, budget=budget, seeds=len(by_seed), failed=len(by_seed) - len(known), accuracy=accuracy
    )
