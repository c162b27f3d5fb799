"""Runs a suite's searches on one benchmark, and summarises them as a table."""

import numpy as np

from harness.execution.executor import Executor
from harness.experiments.search.benchmark import comparisons
from harness.experiments.search.benchmark.experiment import BenchmarkSearchExperiment
from harness.experiments.search.benchmark.measuring import TimedRun, measure
from harness.experiments.search.benchmark.rows import BenchmarkRow, BenchmarkRun, Family
from harness.experiments.search.benchmark.table import BenchmarkSearchTable
from harness.experiments.search.methods import picks_by_shipped_scores
from harness.experiments.search.rows import Spread
from harness.optimizers import Given, Optimizer, ZeroCost

CURVE_POINTS = 30
MIN_CURVE_COST = 100
"""Random search's curve reaches this many trainings, or twice the cost of the dearest method."""


def tabulate(experiment: BenchmarkSearchExperiment, executor: Executor) -> BenchmarkSearchTable:
    """Run every method's searches, judge their cells, and compare each method with its rivals."""
    judge, settings = experiment.judge, experiment.settings
    rows = [summarise(optimizer, runs) for optimizer, runs in measure(experiment, executor).items()]
    comparisons.compare_with_random_search(rows, judge)
    comparisons.compare_with_controls(rows)
    curve_end = max(MIN_CURVE_COST, *(2 * (row.cost_trainings or 0) for row in rows))
    curve_costs = np.unique(np.geomspace(1, curve_end, CURVE_POINTS).round())
    has_sequential = any(optimizer.is_sequential for optimizer in experiment.methods)
    return BenchmarkSearchTable(
        suite=experiment.suite.name,
        tier=experiment.suite.tier,
        dataset=judge.truth.name,
        description=judge.truth.description,
        truth_checksum=judge.truth.checksum,
        seeds=settings.seeds,
        search=experiment.protocol,
        budget=settings.budget if has_sequential else None,
        scored_cells=settings.scored_cells if any(method.inputs() for method in experiment.methods) else None,
        has_validation=judge.has_validation,
        best_accuracy=judge.accuracies.max(),
        median_accuracy=float(np.median(judge.accuracies)),
        timed_on=sorted({text for row in rows if row.family != "sequential" for text in row.timed_on}),
        notes=list(dict.fromkeys(experiment.notes)),
        rows=rows,
        random_search=[judge.random_search(cost) for cost in curve_costs],
    )


def summarise(optimizer: Optimizer, timed_runs: list[TimedRun]) -> BenchmarkRow:
    """Summarise one method over its runs, without its comparisons."""
    runs = [timed.run for timed in timed_runs]
    accuracies = [run.found.accuracy for run in runs if run.found]
    tasks = dict.fromkeys(task for run in runs for task in run.task_accuracies)
    task_spreads = {task: Spread.of(run.task_accuracies.get(task) for run in runs) for task in tasks}
    control = optimizer.control()
    return BenchmarkRow(
        method=optimizer.label,
        name=optimizer.name,
        options=optimizer.model_dump(mode="json"),
        family=_family(optimizer, runs),
        runs=runs,
        accuracy=Spread.of(accuracies),
        accuracy_interval=comparisons.mean_between(np.array(accuracies), 0, 100) if accuracies else None,
        val_accuracy=Spread.of(run.val_accuracy for run in runs),
        task_accuracies={task: spread for task, spread in task_spreads.items() if spread},
        percentile=comparisons.mean_between(np.array([run.percentile for run in runs]), 0, 100),
        seconds=Spread.of(run.seconds for run in runs),
        timed_on=sorted({text for timed in timed_runs for text in timed.timed_on}),
        control=control.label if control else None,
        shipped=picks_by_shipped_scores(optimizer),
    )


def _family(optimizer: Optimizer, runs: list[BenchmarkRun]) -> Family:
    """Return the method's family. A control, such as a random-sign search, is known by doing no work."""
    if optimizer.is_sequential:
        return "sequential"
    if isinstance(optimizer, Given):
        return "given"
    if isinstance(optimizer, ZeroCost):
        return "zero-cost"
    if all(run.found and not run.passes for run in runs):
        return "control"
    return "one-shot"
