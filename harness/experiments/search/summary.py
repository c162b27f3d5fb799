"""Runs a search experiment, and summarises its runs as a table."""

import math
from typing import Any

import numpy as np

from harness.evaluators.tasks import stopping_at_faults, trained_on
from harness.execution.executor import Executor
from harness.experiments.search.experiment import SearchExperiment
from harness.experiments.search.measuring import TestedRun, measure
from harness.experiments.search.methods import picks_by_shipped_scores
from harness.experiments.search.random_cells import (
    TrainedCell,
    accuracy_of_pick,
    begun_within,
    cells_per_seed,
    train_random_cells,
)
from harness.experiments.search.rows import SearchRow, SearchRun, Spread
from harness.experiments.search.table import SearchTable
from harness.optimizers import Optimizer, ZoDartsPlus
from harness.optimizers.base import Found
from harness.optimizers.one_shot.methods import OneShot
from harness.stats.interval import Interval, mean_with_interval
from harness.stats.paired import accuracy_interval
from harness.stats.percentiles import percentile, wins

HISTORY_FIELDS = {"probabilities", "rounds", "parameter_free_edges"}
REFERENCE = ZoDartsPlus()
"""Search times are given as multiples of this method's, as in its paper."""


def tabulate_search(experiment: SearchExperiment, executor: Executor) -> SearchTable:
    """Run every method's searches and retrainings on one image set, and return their table.

    Costs are given as ratios to those of REFERENCE, which is ZO-DARTS+, if it was run. If the suite asks for
    random cells, each seed trains its share of them, and the found cells get percentiles in that population.
    A seed trains further cells until they have taken as long as its slowest search, so that each method can
    be compared with a random search of the same duration.
    """
    complete = stopping_at_faults(experiment.on_workers(executor))
    runs = measure(experiment, complete, executor.checkpoints)
    rows = {optimizer.label: _row(optimizer, runs) for optimizer in runs}
    if REFERENCE.label in rows:
        for row in rows.values():
            _compare_cost(row, rows[REFERENCE.label])
    tests = [tested.test for method_runs in runs.values() for tested in method_runs if tested.test]

    random_cell_fields: dict[str, Any] = {}
    if experiment.random_cells:
        longest = np.max([_seconds_by_seed(row) for row in rows.values()], axis=0)
        seconds = dict(zip(experiment.settings.seeds, longest, strict=True))
        cells_by_seed = train_random_cells(experiment, complete, executor.checkpoints, seconds)
        share = cells_per_seed(experiment)
        population = np.array([cell.accuracy for cells in cells_by_seed for cell in cells[:share]])
        _add_percentiles(rows, cells_by_seed, population)
        results = [cell.result for cells in cells_by_seed for cell in cells]
        tests += results
        random_cell_fields = {
            "random_cells": sorted(population),
            "random_search": _random_search_curve(cells_by_seed, population),
            "broken_cells": sum(result.status.breakdown for result in results),
        }
    caveats = dict.fromkeys(optimizer.caveat for optimizer in runs if optimizer.caveat)
    return SearchTable(
        **experiment.table_fields(),
        **experiment.schedule,
        **random_cell_fields,
        search_epoch_images=experiment.settings.search_epoch_images,
        budget=experiment.settings.budget if any(optimizer.is_sequential for optimizer in runs) else None,
        scored_cells=experiment.settings.scored_cells if any(method.inputs() for method in runs) else None,
        reference=REFERENCE.label,
        trained_on=trained_on(tests),
        timed_on=sorted(_timing_conditions(*rows.values())),
        notes=[*experiment.dataset.notes, *caveats],
        rows=list(rows.values()),
    )


def _row(optimizer: Optimizer, all_runs: dict[Optimizer, list[TestedRun]]) -> SearchRow:
    """Summarise one method over its seeds, with its paired difference from each other method.

    `zeros` is the share of a supernet's operation probabilities that end at exactly zero. Only the first seed
    keeps the history of its probabilities, because the report draws no other.
    """
    tested_runs = all_runs[optimizer]
    runs = [tested.run for tested in tested_runs]
    searches = [run.found for run in runs if run.found]
    zero_shares = [np.mean(np.equal(found.probabilities[-1], 0)) for found in searches if found.probabilities]
    differences = {}
    for other, other_runs in all_runs.items():
        if other != optimizer and (difference := _paired_difference(tested_runs, other_runs)):
            differences[other.label] = difference
    control = optimizer.control()
    return SearchRow(
        method=optimizer.label,
        runs=[_abridged(run, keep_probabilities=run is runs[0]) for run in runs],
        accuracy=Spread.of([run.accuracy for run in runs]),
        accuracy_interval=_interval([tested.correct for tested in tested_runs if tested.correct is not None]),
        auc=Spread.of([run.auc for run in runs]),
        val_auc=Spread.of([run.trained.val_auc for run in runs if run.trained]),
        seconds=Spread.of([found.seconds for found in searches]),
        passes=searches[0].passes if searches else None,
        own_epochs=optimizer.epochs if isinstance(optimizer, OneShot) else None,
        zeros=mean_with_interval(np.array(zero_shares)),
        over=differences,
        control=control.label if control and control in all_runs else None,
        shipped=picks_by_shipped_scores(optimizer),
    )


def _add_percentiles(
    rows: dict[str, SearchRow], cells_by_seed: list[list[TrainedCell]], population: np.ndarray
) -> None:
    """Place each method among the random cells, and beside a random search that gets the same seconds.

    `population` holds the random cells' test accuracies, and `wins` compares each run with each of them. A
    difference between two percentiles can be negative, so its lowest value is -100.
    """
    outcomes = {name: wins([run.accuracy for run in row.runs], population) for name, row in rows.items()}
    for name, row in rows.items():
        row.percentile = percentile(outcomes[name])
        for run, run_outcomes in zip(row.runs, outcomes[name], strict=True):
            run.percentile = 100 * float(run_outcomes.mean())
        if row.searches:
            budgets = zip(_seconds_by_seed(row), cells_by_seed, strict=True)
            picks = [accuracy_of_pick(begun_within(seconds, cells)) for seconds, cells in budgets]
            random_search = wins(picks, population)
            row.random_search = percentile(random_search)
            row.over_random_search = percentile(outcomes[name] - random_search, lowest=-100)
        if row.control:
            row.percentile_over_control = percentile(outcomes[name] - outcomes[row.control], lowest=-100)


def _random_search_curve(
    cells_by_seed: list[list[TrainedCell]], population: np.ndarray
) -> list[tuple[float, Interval]]:
    """Return the mean seconds and the percentile of a random search of one cell, of two, and so on."""
    points = []
    for count in range(1, min(map(len, cells_by_seed)) + 1):
        searches = [cells[:count] for cells in cells_by_seed]
        seconds = [sum(cell.seconds for cell in cells if math.isfinite(cell.seconds)) for cells in searches]
        picks = [accuracy_of_pick(cells) for cells in searches]
        points.append((float(np.mean(seconds)), percentile(wins(picks, population))))
    return points


def _seconds_by_seed(row: SearchRow) -> list[float]:
    """Return the seconds of the method's search under each seed, with 0 for a search that failed."""
    return [run.found.seconds if run.found else 0 for run in row.runs]


def _compare_cost(row: SearchRow, reference: SearchRow) -> None:
    """Fill in the row's ratios. Seconds are compared only if all were measured under the same conditions."""
    if row.searches and row.seconds and reference.passes and reference.seconds:
        row.pass_ratio = row.passes / reference.passes if row.passes else None
        if len(_timing_conditions(row, reference)) == 1:
            row.time_ratio = row.seconds.mean / reference.seconds.mean


def _timing_conditions(*rows: SearchRow) -> set[str]:
    """Return each distinct description of the hardware, torch and workers that timed these searches."""
    searches = [found for row in rows for found in row.searches]
    return {conditions for found in searches for conditions in found.timed_on}


def _abridged(run: SearchRun, keep_probabilities: bool) -> SearchRun:
    """Return the run without its long histories, which stay in the store. A report draws only one seed's."""
    if run.found is None:
        return run
    probabilities = np.round(run.found.probabilities, 4).tolist() if keep_probabilities else []
    found = Found(**run.found.model_dump(exclude=HISTORY_FIELDS), probabilities=probabilities)
    trained = run.trained.model_copy(update={"curve": []}) if run.trained else None
    return run.model_copy(update={"found": found, "trained": trained})


def _paired_difference(runs: list[TestedRun], other_runs: list[TestedRun]) -> Interval | None:
    """Return the difference in test accuracy, over the seeds under which both methods gave a network."""
    differences = [
        run.correct.astype(int) - other.correct
        for run, other in zip(runs, other_runs, strict=True)
        if run.correct is not None and other.correct is not None
    ]
    return _interval(differences)


def _interval(by_seed: list[np.ndarray]) -> Interval | None:
    """Return the mean of each seed's outcomes on the test images, with its interval over both.

    An outcome is whether an image was classified correctly, or the difference of that between two methods.
    """
    if not by_seed:
        return None
    outcomes = np.array(by_seed)
    return Interval.from_ends(float(outcomes.mean()), accuracy_interval(outcomes))
