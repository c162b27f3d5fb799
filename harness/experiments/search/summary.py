"""From a search experiment's outcomes to its table."""

import statistics
from typing import Any

import numpy as np

from harness.evaluators.tasks import stopping_at_faults, trained_on
from harness.execution.executor import Executor
from harness.experiments.search.experiment import SearchExperiment
from harness.experiments.search.measuring import TestedRun, measure
from harness.experiments.search.random_cells import RandomCells, percentile
from harness.experiments.search.rows import SearchRow, SearchRun, Spread
from harness.experiments.search.table import SearchTable
from harness.optimizers import Optimizer, ZoDartsPlus
from harness.optimizers.base import Found
from harness.stats.interval import Interval, mean_over
from harness.stats.paired import mean_interval

COURSES = {"probabilities", "rounds", "parameter_free_edges"}
REFERENCE = ZoDartsPlus()
"""Search costs are given as multiples of its own, as in its paper."""


def tabulate_search(experiment: SearchExperiment, executor: Executor) -> SearchTable:
    complete = stopping_at_faults(experiment.on_workers(executor))
    outcomes = measure(experiment, complete, executor.checkpoints)
    rows = {searcher: _row(searcher, outcomes) for searcher in outcomes}
    for row in rows.values() if REFERENCE in rows else ():
        _compare_cost(row, rows[REFERENCE])
    tests = [its.test for group in outcomes.values() for its in group if its.test]
    distribution: dict[str, Any] = {}
    if experiment.random_cells:
        seconds = np.max([_seconds(row) for row in rows.values()], axis=0)
        longest = dict(zip(experiment.settings.seeds, seconds, strict=True))
        cells = RandomCells(experiment, complete, executor.checkpoints, longest)
        _place({row.method: row for row in rows.values()}, cells)
        tests += cells.results
        distribution = {"random_cells": sorted(cells.accuracies), "random_search": cells.curve()}
        distribution["broken_cells"] = sum(result.status.breakdown for result in cells.results)
    return SearchTable(
        **experiment.table_fields(),
        **experiment.schedule,
        **distribution,
        reference=REFERENCE.label,
        trained_on=trained_on(tests),
        timed_on=sorted(_conditions(*rows.values())),
        notes=[
            *experiment.dataset.notes,
            *filter(None, dict.fromkeys(searcher.caveat for searcher in outcomes)),
        ],
        rows=list(rows.values()),
    )


def _row(searcher: Optimizer, outcomes: dict[Optimizer, list[TestedRun]]) -> SearchRow:
    own, control = outcomes[searcher], searcher.control()
    runs = [outcome.run for outcome in own]
    searches = [run.found for run in runs if run.found]
    courses = [found.probabilities for found in searches]
    zeros = mean_over(np.array([np.mean(np.equal(course[-1], 0)) for course in courses if course]))
    over = {other.label: _paired(own, theirs) for other, theirs in outcomes.items() if other != searcher}
    return SearchRow(
        method=searcher.label,
        runs=[_abridged(run, keep_course=run is runs[0]) for run in runs],
        accuracy=_spread([run.accuracy for run in runs]),
        accuracy_interval=_interval([outcome.correct for outcome in own if outcome.correct is not None]),
        auc=_spread([run.auc for run in runs]),
        val_auc=_spread([run.trained.val_auc for run in runs if run.trained]),
        seconds=_spread([found.seconds for found in searches]),
        passes=searches[0].passes if searches else None,
        zeros=zeros,
        over={label: difference for label, difference in over.items() if difference},
        control=control.label if control else None,
    )


def _place(rows: dict[str, SearchRow], cells: RandomCells) -> None:
    beaten = {name: cells.beaten([run.accuracy for run in row.runs]) for name, row in rows.items()}
    for name, row in rows.items():
        row.percentile = percentile(beaten[name])
        for run, its in zip(row.runs, beaten[name], strict=True):
            run.percentile = 100 * float(its.mean())
        if row.searches:
            rival = cells.beaten(cells.search_for(_seconds(row)))
            row.random_search, row.over_random_search = (
                percentile(rival),
                percentile(beaten[name] - rival, -100),
            )
        if row.control:
            row.percentile_over_control = percentile(beaten[name] - beaten[row.control], -100)


def _seconds(row: SearchRow) -> list[float]:
    return [run.found.seconds if run.found else 0 for run in row.runs]


def _compare_cost(row: SearchRow, reference: SearchRow) -> None:
    """Seconds are compared only if all were measured under the same conditions."""
    if row.searches and row.seconds and reference.passes and reference.seconds:
        row.pass_ratio = row.passes / reference.passes if row.passes else None
        if len(_conditions(row, reference)) == 1:
            row.time_ratio = row.seconds.mean / reference.seconds.mean


def _conditions(*rows: SearchRow) -> set[str]:
    return {conditions for row in rows for found in row.searches for conditions in found.timed_on}


def _abridged(run: SearchRun, keep_course: bool) -> SearchRun:
    """A report draws one seed's probabilities. The store has every whole course and curve."""
    if run.found is None:
        return run
    course = np.round(run.found.probabilities, 4).tolist() if keep_course else []
    found = Found(**run.found.model_dump(exclude=COURSES), probabilities=course)
    trained = run.trained and run.trained.model_copy(update={"curve": []})
    return run.model_copy(update={"found": found, "trained": trained})


def _spread(values: list[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    return Spread(mean=statistics.fmean(known), std=statistics.stdev(known) if len(known) > 1 else None)


def _paired(own: list[TestedRun], others: list[TestedRun]) -> Interval | None:
    """Over the seeds under which both gave a network."""
    pairs = [(a.correct, b.correct) for a, b in zip(own, others, strict=True)]
    return _interval([a.astype(int) - b for a, b in pairs if a is not None and b is not None])


def _interval(by_seed: list[np.ndarray]) -> Interval | None:
    if not by_seed:
        return None
    outcomes = np.array(by_seed)
    return Interval.of(float(outcomes.mean()), mean_interval(outcomes))
