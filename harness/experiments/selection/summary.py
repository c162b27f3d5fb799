"""From a selection suite on one benchmark to its table."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harness.core.hashing import digest
from harness.execution.executor import Executor
from harness.experiments.sample.experiment import sample_fields
from harness.experiments.sample.measuring import Measurements, Rankings
from harness.experiments.sample.methods import BASELINES, Method
from harness.experiments.sample.table import CHEAPER
from harness.experiments.selection.experiment import SelectionExperiment
from harness.experiments.selection.rows import Pick
from harness.experiments.selection.table import SelectionTable
from harness.experiments.selection.tasks import Querying
from harness.optimizers.sequential import Halving, Sequential
from harness.stats.bootstrap import held_out_runs
from harness.stats.interval import defined, mean_over
from harness.stats.regret import chances_of_best, chances_of_top


class Spent(NamedTuple):
    """One method at one budget."""

    method: Method
    budget: int
    runs: list[np.ndarray | None]
    """Each architecture's chance to have been trained in full. None for a run that broke down."""
    other_seconds: float = 0


def labels_for(budget: int) -> int:
    """What a learned ranker spends on random architectures, before it trains its favourites."""
    return budget // 2


def tabulate_selection(experiment: SelectionExperiment, executor: Executor) -> SelectionTable:
    settings, positions = experiment.suite.settings, np.arange(len(experiment.architectures))
    measurements, budgets = Measurements(experiment, executor), sorted(settings.budgets)
    rankings = measurements.rankings()
    spent = [its for ranking in rankings for its in _by_ranking(ranking, budgets)]
    outcomes = measurements.outcomes(rankings)
    for method in experiment.methods:
        if isinstance(method.ranker, Halving):
            spent += [_by_halving(method, method.ranker, experiment, budget) for budget in budgets]
        elif isinstance(method.ranker, Sequential):
            tasks = _courses(method, method.ranker, measurements, experiment, budgets[-1])
            results = [result for (result,) in executor.complete(tasks, measurements.describe(method.label))]
            outcomes += [
                (method.label, f"seed {t.seed}", result) for t, result in zip(tasks, results, strict=True)
            ]
            spent += [
                Spent(
                    method,
                    b,
                    [None if r.values is None else np.isin(positions, r.values[:b]) for r in results],
                )
                for b in budgets
            ]
    sample = sample_fields(experiment, outcomes)
    if not any(its.ranker.inputs() for its in experiment.methods if its.ranker not in BASELINES):
        sample |= {"images": "", "images_digest": ""}  # No proxy saw them.
    if any(method.shortcuts.taken for method in experiment.methods):
        sample["notes"].append(CHEAPER)
    return SelectionTable(
        **sample,
        query=experiment.query,
        limits=settings.limits,
        drawn=len(experiment.drawn),
        unmeasured=int(experiment.drawn.isna().any(axis=1).sum()),
        fronts={name: _front(experiment, name) for name in settings.limits},
        budgets=budgets,
        best=float(experiment.reported.max()),
        best_by_query=float(experiment.reported[experiment.accuracies.argmax()]),
        rows=[_pick(its, experiment, measurements.is_shipped(its.method, ())) for its in spent],
    )


def _by_ranking(rankings: Rankings, budgets: list[int]) -> Iterator[Spent]:
    """It trains its favourites with what its labels leave of the budget."""
    for budget in budgets:
        if rankings.labels in (0, labels_for(budget)):
            runs: list[np.ndarray | None] = []
            for scores, held_out in held_out_runs(rankings.scores, rankings.held_out):
                trained = np.ones(len(held_out))
                trained[held_out] = chances_of_top(scores, budget - rankings.labels)
                runs.append(trained if np.isfinite(scores).any() else None)
            yield Spent(rankings.method, budget, runs)


def _by_halving(method: Method, halving: Halving, experiment: SelectionExperiment, budget: int) -> Spent:
    rungs = [
        halving.rungs(experiment.short_accuracies, budget, seed) for seed in experiment.suite.settings.seeds
    ]
    positions = np.arange(len(experiment.architectures))
    seconds = float(np.mean([experiment.short_seconds[tried].sum() for tried, _ in rungs]))
    return Spent(method, budget, [np.isin(positions, finalists) for _, finalists in rungs], seconds)


def _courses(
    method: Method,
    search: Sequential,
    measurements: Measurements,
    experiment: SelectionExperiment,
    budget: int,
) -> list[Querying]:
    tasks, accuracies, seeds = [], experiment.accuracies, experiment.suite.settings.seeds
    for features in map(search.encode, measurements.evidence(method)):
        data = digest(features, accuracies)
        tasks += [Querying(search, features, accuracies, data, budget, seed) for seed in seeds]
    return tasks


def _pick(spent: Spent, experiment: SelectionExperiment, shipped: bool) -> Pick:
    """Of all that a run has trained, it picks the best by the queries' accuracy."""
    runs = [run for run in spent.runs if run is not None]
    row = Pick(
        method=spent.method.label,
        budget=spent.budget,
        seeds=len(spent.runs),
        failed=len(spent.runs) - len(runs),
        accuracy=None,
        shipped=shipped,
    )
    if runs:
        picks, best = (
            np.array([chances_of_best(run, experiment.accuracies) for run in runs]),
            experiment.reported.max(),
        )
        row.accuracy = mean_over(picks @ experiment.reported)
        if row.accuracy and row.accuracy.high:
            row.accuracy.high = max(row.accuracy.value, min(row.accuracy.high, float(best)))
        row.quantities = dict(picks.mean(0) @ experiment.drawn.loc[experiment.architectures])
        if experiment.seconds is not None:
            row.train_seconds = defined(float(np.mean(runs, 0) @ experiment.seconds) + spent.other_seconds)
    return row


def _front(experiment: SelectionExperiment, name: str) -> list[tuple[float, float]]:
    """(quantity, accuracy) of each architecture that beats all with less of it, within the limits or not."""
    quantities = experiment.drawn[name].dropna().sort_values()
    best = experiment.truth.accuracies[quantities.index].cummax()
    rises = best.diff().ne(0)
    return list(zip(quantities[rises], best[rises], strict=True))
