"""Judges the runs of a selection suite by test accuracy, and makes the table."""

from collections.abc import Iterable

import numpy as np

from harness.evaluators.base import budget_spent
from harness.execution.executor import Executor
from harness.experiments.sample.experiment import sample_fields
from harness.experiments.sample.measuring import Measurements
from harness.experiments.sample.methods import BASELINES
from harness.experiments.sample.table import SHORTCUTS_NOTE
from harness.experiments.selection.experiment import SelectionExperiment
from harness.experiments.selection.measuring import Run, Runs, measure
from harness.experiments.selection.rows import Pick, Trace
from harness.experiments.selection.table import SelectionTable
from harness.stats.interval import mean_with_interval, nan_to_none
from harness.stats.percentiles import wins
from harness.stats.regret import chances_of_best


def tabulate_selection(experiment: SelectionExperiment, executor: Executor) -> SelectionTable:
    """Run every method at each budget on one benchmark, and return the table of their picks.

    Each group holds one method's runs at one budget, and gives one row. A trace follows one run query by
    query, and is left out if the run is cut short from a larger budget's. `drawn` is the sample before the
    suite's limits on quantities such as params, and `best_by_query` is the test accuracy of the pick that
    training every architecture would give.
    """
    measurements = Measurements(experiment, executor)
    groups, results = measure(experiment, measurements)
    sample = sample_fields(experiment, results)
    if not any(method.ranker.inputs() for method in experiment.methods if method.ranker not in BASELINES):
        sample |= {"images": "", "images_digest": ""}  # No proxy saw them.
    if any(method.shortcuts.taken for method in experiment.methods):
        sample["notes"].append(SHORTCUTS_NOTE)

    rows, traces = [], []
    for group in groups:
        scoring_cost = experiment.scoring_cost(group.method)
        pick = _pick(experiment, group, scoring_cost, measurements.is_shipped(group.method, ()))
        pick.not_applicable = bool(measurements.not_applicable(group.method))
        rows.append(pick)
        if not group.is_cut_short:
            traces += [_trace(experiment, group, run, scoring_cost) for run in group.runs if run.trials]
    sample["notes"] += _early_stop_notes(groups)
    limits = experiment.suite.settings.limits
    return SelectionTable(
        **sample,
        query=experiment.query,
        limits=limits,
        drawn=len(experiment.drawn),
        unmeasured=int(experiment.drawn.isna().any(axis=1).sum()),
        fronts={name: _pareto_front(experiment, name) for name in limits},
        budgets=experiment.budgets,
        best=float(experiment.test_accuracies.max()),
        best_by_query=float(experiment.test_accuracies[experiment.accuracies.argmax()]),
        rows=rows,
        traces=traces,
    )


def _early_stop_notes(groups: list[Runs]) -> list[str]:
    """Return a note for each method and budget at which runs left a whole training unspent."""
    notes = []
    for group in groups:
        spent = [budget_spent(run.trials) for run in group.runs if run.trials]
        early = [amount for amount in spent if amount <= group.budget - 1]
        if early:
            notes.append(
                f"With a budget of {group.budget}, {group.method.label} stopped early in {len(early)} of "
                f"{len(group.runs)} runs, after spending {np.mean(early):.1f} on average."
            )
    return notes


def _pick(experiment: SelectionExperiment, group: Runs, scoring_cost: float, shipped: bool) -> Pick:
    """Summarise a method at one budget. Each run picks the best of its trainings by the queried accuracy.

    A run's `chances` give each architecture's probability of having been trained in full, which is fractional
    where the budget ends among equal scores. They are None if the run failed. So the accuracy, the limited
    quantities, the percentile and the costs are all expectations. The costs include the short trials, and the
    cost in trainings also includes `scoring_cost`, which is what the method spent on proxies.
    """
    chances = [run.chances for run in group.runs if run.chances is not None]
    row = Pick(
        method=group.method.label,
        budget=group.budget,
        seeds=len(group.runs),
        failed=len(group.runs) - len(chances),
        accuracy=None,
        shipped=shipped,
        found_elsewhere=group.method.label in experiment.given,
    )
    if not chances:
        return row
    test_accuracies = experiment.test_accuracies
    picks = np.array([chances_of_best(trained, experiment.accuracies) for trained in chances])
    row.accuracy = mean_with_interval(picks @ test_accuracies)
    if row.accuracy and row.accuracy.high:
        row.accuracy.high = max(row.accuracy.value, min(row.accuracy.high, float(test_accuracies.max())))
    mean_pick = picks.mean(0)
    row.quantities = dict(mean_pick @ experiment.drawn.loc[experiment.architectures])
    row.percentile = 100 * sum(
        mean_pick[position] * wins([test_accuracies[position]], test_accuracies).mean()
        for position in np.flatnonzero(mean_pick)
    )
    if row.found_elsewhere:
        return row  # Nobody knows what its searches cost.

    mean_trained = np.mean(chances, 0)
    cost = scoring_cost + sum(
        mean_trained[position] * experiment.evaluator.evaluate(experiment.index[position]).cost_trainings
        for position in np.flatnonzero(mean_trained)
    )
    short_trials = [trial for run in group.runs for trial in run.trials if trial.short]
    row.cost_trainings = nan_to_none(
        cost + sum(trial.cost_trainings for trial in short_trials) / len(chances)
    )
    if experiment.seconds is not None:
        short_seconds = _as_numbers(trial.seconds for trial in short_trials).sum() / len(chances)
        row.train_seconds = nan_to_none(float(mean_trained @ experiment.seconds + short_seconds))
    return row


def _trace(experiment: SelectionExperiment, group: Runs, run: Run, scoring_cost: float) -> Trace:
    """Follow one run, with the regret of the architecture that it would pick after each query.

    `pick` holds the best validation accuracy so far, with minus that architecture's position. The costs are
    cumulative, and those in trainings start from `scoring_cost`, which the method spent on proxies.
    """
    best_possible = experiment.test_accuracies.max()
    regrets: list[float | None] = []
    pick = None
    for trial in run.trials:
        if not trial.short:
            # Of equal accuracies, the first in the table is picked, as in `_pick`.
            contender = trial.val_accuracy, -experiment.index.get_loc(trial.architecture)
            pick = contender if pick is None else max(pick, contender)
        regrets.append(None if pick is None else float(best_possible - experiment.test_accuracies[-pick[1]]))
    costs = scoring_cost + np.cumsum([trial.cost_trainings for trial in run.trials])
    seconds = np.cumsum(_as_numbers(trial.seconds for trial in run.trials))
    return Trace(
        method=group.method.label,
        budget=group.budget,
        seed=run.seed,
        draw=run.draw,
        architectures=[trial.architecture for trial in run.trials],
        short=[trial.short for trial in run.trials],
        val_accuracies=[trial.val_accuracy for trial in run.trials],
        regrets=regrets,
        cost_trainings=[nan_to_none(cost) for cost in costs.tolist()],
        train_seconds=[nan_to_none(total) for total in seconds.tolist()],
    )


def _as_numbers(values: Iterable[float | None]) -> np.ndarray:
    """Return an array with NaN for None, so that a sum over an unknown value is unknown too."""
    return np.array(list(values), float)


def _pareto_front(experiment: SelectionExperiment, name: str) -> list[tuple[float, float]]:
    """Return the quantity `name` and the accuracy of each architecture that beats all with less of it.

    The architectures outside the limits count too.
    """
    quantities = experiment.drawn[name].dropna().sort_values()
    best = experiment.truth.accuracies[quantities.index].cummax()
    rises = best.diff().ne(0)
    return list(zip(quantities[rises], best[rises], strict=True))
