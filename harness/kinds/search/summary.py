"""From a search experiment's outcomes to its table."""

import statistics
from functools import partial

import numpy as np

from harness.execution.executor import Executor
from harness.kinds.search.experiment import SearchExperiment
from harness.kinds.search.measuring import Outcome, measure
from harness.kinds.search.rows import SearchRow, SearchRun, Spread
from harness.kinds.search.table import SearchTable
from harness.searchers import Searcher, ZoDartsPlus
from harness.searchers.base import Found
from harness.stats.classification import mean_interval
from harness.stats.interval import Interval, mean_over
from harness.training.resumable import complete_and_tidy

REFERENCE = ZoDartsPlus()
"""Search costs are given as multiples of its own, as in its paper."""


def tabulate_search(experiment: SearchExperiment, executor: Executor) -> SearchTable:
    suite, dataset = experiment.suite, experiment.dataset
    complete = partial(complete_and_tidy, executor, f"{suite.name} · {dataset.name}")
    outcomes = measure(experiment, complete, executor.checkpoints)
    rows = {searcher: _row(searcher, outcomes) for searcher in outcomes}
    for row in rows.values() if REFERENCE in rows else ():
        _compare_cost(row, rows[REFERENCE])
    return SearchTable(
        suite=suite.name,
        dataset=dataset.name,
        tier=suite.tier,
        origin=dataset.origin,
        shape=list(dataset.shape),
        classes=dataset.classes,
        images={name: len(split) for name, split in dataset.splits.items()},
        whole_splits=experiment.whole_splits,
        digests={name: split.digest for name, split in dataset.splits.items()},
        flip=dataset.habits.flip,
        **experiment.settings.model_dump(),
        reference=REFERENCE.label,
        trained_on=sorted({its.trained_on for group in outcomes.values() for its in group if its.trained_on}),
        timed_on=sorted(_conditions(*rows.values())),
        notes=[*dataset.notes, *filter(None, dict.fromkeys(searcher.caveat for searcher in outcomes))],
        rows=list(rows.values()),
    )


def _row(searcher: Searcher, outcomes: dict[Searcher, list[Outcome]]) -> SearchRow:
    own, control = outcomes[searcher], searcher.control()
    runs = [outcome.run for outcome in own]
    searches = [run.found for run in runs if run.found]
    courses = [found.probabilities for found in searches]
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
        zeros=mean_over(np.array([np.mean(np.equal(course[-1], 0)) for course in courses if course])),
        over={label: difference for label, difference in over.items() if difference},
        control=control.label if control else None,
    )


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
    found = Found(**run.found.model_dump(exclude={"probabilities", "rounds"}), probabilities=course)
    trained = run.trained and run.trained.model_copy(update={"curve": []})
    return run.model_copy(update={"found": found, "trained": trained})


def _spread(values: list[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    return Spread(mean=statistics.fmean(known), std=statistics.stdev(known) if len(known) > 1 else None)


def _paired(own: list[Outcome], others: list[Outcome]) -> Interval | None:
    """Over the seeds under which both gave a network."""
    pairs = [(a.correct, b.correct) for a, b in zip(own, others, strict=True)]
    return _interval([a.astype(int) - b for a, b in pairs if a is not None and b is not None])


def _interval(by_seed: list[np.ndarray]) -> Interval | None:
    if not by_seed:
        return None
    outcomes = np.array(by_seed)
    return Interval.of(float(outcomes.mean()), mean_interval(outcomes))
