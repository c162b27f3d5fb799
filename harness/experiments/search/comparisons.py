"""This module decides which comparisons a search table can support, and which methods lead it.

If a method does not beat the majority baseline, its training failed, and its accuracy says nothing about its
search. So it is compared with no other method, and no other method is compared with it.
"""

import math

from harness.core.status import Status
from harness.experiments.search.data import SearchData
from harness.experiments.search.rows import MIN_SEEDS_TO_JUDGE, SearchRow, SearchRun
from harness.stats.interval import interval_ends, significant_direction
from harness.stats.ties import Leaders, leaders_by_pairs, student_p_value

UNEQUAL_LOAD = 1.25
"""The report warns if one search ran beside this many times as many busy cores as another."""


def supported_rows(table: SearchData) -> list[SearchRow]:
    """Return copies of the table's rows, without the differences and percentiles that mean nothing.

    A method that is not shown to beat the majority baseline failed to train. So it loses its percentile among
    the random cells, and every paired difference in accuracy (`over`) from or to it. A method with a
    transient fault loses only its percentiles, as all do if the random cells are missing or failed to learn.
    """
    rows = [row.model_copy(update={"beats_majority": _beats_majority(table, row)}) for row in table.rows]
    at_baseline = {row.method for row in rows if row.is_at_baseline}
    # A percentile counts a failed run as 0, which would turn a crash into a result.
    crashed = {row.method for row in rows if any(Status(run.status).is_transient for run in row.runs)}
    without_percentile = at_baseline | crashed
    for row in rows:
        if row.is_at_baseline:
            row.over = {}
        else:
            row.over = {other: gain for other, gain in row.over.items() if other not in at_baseline}
        if row.control in without_percentile:
            row.percentile_over_control = None
        if row.method in without_percentile or not table.has_percentiles:
            row.percentile = row.percentile_over_control = None
            row.random_search = row.over_random_search = None
            row.runs = [_without_percentile(run) for run in row.runs]
    return rows


def _without_percentile(run: SearchRun) -> SearchRun:
    return run if run.percentile is None else run.model_copy(update={"percentile": None})


def _beats_majority(table: SearchData, row: SearchRow) -> bool | None:
    """Say whether a method is shown to beat the majority baseline, or return None if all its runs failed.

    Either of two intervals may show it: the one over test images alone, or the one over images and seeds.
    The second can be very wide over a few seeds, even though every network learned.
    """
    accuracy = row.accuracy_interval
    if accuracy is None:
        return None
    return (
        table.is_above_baseline(accuracy.value)
        or significant_direction(accuracy - table.baseline) == "better"
    )


def _count_shared_seeds(*rows: SearchRow) -> int:
    """Count the seeds under which every one of these methods has a test accuracy."""
    return len(set.intersection(*(row.tested_seeds for row in rows)))


def share_enough_seeds(*rows: SearchRow) -> bool:
    """Say whether these methods have test accuracies under enough common seeds for a verdict between them."""
    return _count_shared_seeds(*rows) >= MIN_SEEDS_TO_JUDGE


def rests_on_one_run(table: SearchData, *rows: SearchRow) -> bool:
    """Say whether failures left these methods only one of the table's several seeds in common.

    Their interval then covers the test images alone, and would look far more precise than its neighbours.
    """
    return len(table.seeds) > 1 and _count_shared_seeds(*rows) == 1


def rankable_rows(table: SearchData) -> list[SearchRow]:
    """Return the rows that beat the majority baseline and have enough seeds to be ranked by accuracy."""
    return [row for row in table.rows if row.beats_majority and share_enough_seeds(row)]


def leaders(table: SearchData) -> Leaders[str]:
    """Return the methods with the highest mean accuracy, and the methods that they are not shown to beat.

    Both lists are empty unless the most accurate method is shown to beat some other.
    """
    rows = {row.method: row for row in rankable_rows(table)}
    accuracies = {method: row.accuracy.mean for method, row in rows.items() if row.accuracy}
    return leaders_by_pairs(accuracies, lambda first, second: _p_value(rows[first], rows[second]))


def _p_value(first: SearchRow, second: SearchRow) -> float:
    """Return the p-value of two methods' paired difference in test accuracy, or NaN if there is no test.

    A row's `over` holds its difference from each other method as a Student interval, from whose margin the
    p-value is recovered.
    """
    assert first.accuracy and second.accuracy
    paired = first.over.get(second.method)
    if paired is None or paired.low is None:
        return math.nan
    # Failed runs can make the shared seeds favour the method whose mean is lower. That shows no win.
    if paired.value * (first.accuracy.mean - second.accuracy.mean) < 0:
        return math.nan
    # One end may have been clipped to ±1, so the margin is the distance to the farther end.
    low, high = interval_ends(paired)
    margin = max(paired.value - low, high - paired.value)
    return student_p_value(paired.value, margin, _count_shared_seeds(first, second))


def unequal_load(rows: list[SearchRow]) -> list[float]:
    """Return the busy cores during each row's search if they differ enough to bias a time ratio, or [].

    A row's `busy_cores` is the mean number of cores that any process on the machine kept busy. Its
    `time_ratio` is its search time divided by that of the table's reference method.
    """
    loads = [row.busy_cores for row in rows if row.time_ratio and row.busy_cores]
    if loads and max(loads) >= UNEQUAL_LOAD * min(loads):
        return loads
    return []
