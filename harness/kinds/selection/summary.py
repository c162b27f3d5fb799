"""From a selection suite on one benchmark to its table."""

from collections.abc import Iterator

import numpy as np

from harness.core.hashing import digest
from harness.execution.executor import Executor
from harness.kinds.sample.experiment import SampleExperiment, sample_fields
from harness.kinds.sample.measuring import Measurements, Rankings
from harness.kinds.sample.methods import BASELINES, Method
from harness.kinds.sample.table import CHEAPER
from harness.kinds.selection.table import Pick, SelectionTable
from harness.kinds.selection.tasks import Querying
from harness.rankers import Sequential
from harness.stats.bootstrap import held_out_runs
from harness.stats.interval import mean_over
from harness.stats.regret import best_of_top

Picked = tuple[str, int, list[float]]
"""A method, a budget, and the best accuracy under each seed: NaN if that run broke down."""


def labels_for(budget: int) -> int:
    """What a learned ranker spends on random architectures, before it trains its favourites."""
    return budget // 2


def tabulate_selection(experiment: SampleExperiment, executor: Executor) -> SelectionTable:
    settings, best = experiment.suite.settings, float(experiment.accuracies.max())
    measurements, budgets = Measurements(experiment, executor), sorted(settings.budgets)
    rankings = measurements.rankings()
    found = [its for ranking in rankings for its in _by_ranking(ranking, experiment.accuracies, budgets)]
    outcomes = measurements.outcomes(rankings)
    for method in experiment.methods:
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
    sample = sample_fields(experiment, outcomes)
    if not any(its.ranker.inputs() for its in experiment.methods if its.ranker not in BASELINES):
        sample |= {"images": "", "images_digest": ""}  # No proxy saw them.
    if any(method.shortcuts.taken for method in experiment.methods):
        sample["notes"].append(CHEAPER)
    shipped = {its.label: measurements.is_shipped(its, ()) for its in experiment.methods}
    rows = [_pick(*its, best, shipped[its[0]]) for its in found]
    return SelectionTable(**sample, budgets=budgets, best=best, rows=rows)


def _by_ranking(rankings: Rankings, accuracies: np.ndarray, budgets: list[int]) -> Iterator[Picked]:
    """It trains its favourites with what its labels leave of the budget, and picks the best of all it saw."""
    for budget in budgets:
        if rankings.labels in (0, labels_for(budget)):
            left, picks = budget - rankings.labels, []
            for run, mask in held_out_runs(rankings.scores, rankings.held_out):
                pick = max(best_of_top(run, accuracies[mask], left), accuracies[~mask].max(initial=0))
                picks.append(pick if np.isfinite(run).any() else np.nan)
            yield rankings.method.label, budget, picks


def _courses(
    method: Method, search: Sequential, measurements: Measurements, experiment: SampleExperiment, budget: int
) -> list[Querying]:
    tasks, accuracies, seeds = [], experiment.accuracies, experiment.suite.settings.seeds
    for features in map(search.encode, measurements.evidence(method)):
        data = digest(features, accuracies)
        tasks += [Querying(search, features, accuracies, data, budget, seed) for seed in seeds]
    return tasks


def _pick(method: str, budget: int, by_seed: list[float], best: float, shipped: bool) -> Pick:
    known = np.array(by_seed)[~np.isnan(by_seed)]
    if (accuracy := mean_over(known)) and accuracy.high:
        accuracy.high = max(accuracy.value, min(accuracy.high, best))
    return Pick(
        method=method,
        budget=budget,
        seeds=len(by_seed),
        failed=len(by_seed) - len(known),
        accuracy=accuracy,
        shipped=shipped,
    )
