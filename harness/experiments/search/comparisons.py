"""Which comparisons a search table can support.

A method that does not beat the majority baseline tells of a training that failed, and nothing of its search.
So it is compared with nothing, and nothing is compared with it.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from harness.core.status import Status
from harness.experiments.search.rows import MIN_SEEDS_TO_JUDGE, SearchRow, SearchRun
from harness.stats.interval import direction

if TYPE_CHECKING:
    from harness.experiments.search.table import SearchTable

PERCENTILES = ("percentile", "random_search", "over_random_search", "percentile_over_control")
UNEQUAL_LOAD = 1.25
"""The report warns if one search ran beside this many times as many busy cores as another."""


def supported_rows(table: SearchTable) -> list[SearchRow]:
    """Return copies of the table's rows, without the differences and percentiles that mean nothing."""
    rows = [row.model_copy(update={"beats_majority": _beats_majority(table, row)}) for row in table.rows]
    at_baseline = {row.method for row in rows if row.is_at_baseline}
    # A percentile counts a failed run as 0, which would turn a crash into a result.
    crashed = {row.method for row in rows if any(Status(run.status).is_transient for run in row.runs)}
    for row in rows:
        row.over = {
            other: change for other, change in row.over.items() if not {row.method, other} & at_baseline
        }
        if row.control in at_baseline | crashed:
            row.percentile_over_control = None
        if row.method in at_baseline | crashed or not table.has_percentiles:
            for name in PERCENTILES:
                setattr(row, name, None)
            row.runs = list(map(_without_percentile, row.runs))
    return rows


def _without_percentile(run: SearchRun) -> SearchRun:
    return run if run.percentile is None else run.model_copy(update={"percentile": None})


def _beats_majority(table: SearchTable, row: SearchRow) -> bool | None:
    """Either interval is enough: that over a few seeds can be very wide though every network learned."""
    if (accuracy := row.accuracy_interval) is None:
        return None
    return table.is_above_baseline(accuracy.value) or direction(accuracy - table.baseline) == "better"


def share_enough_seeds(*rows: SearchRow) -> bool:
    """Say whether enough seeds gave all of these methods a network for a verdict between them."""
    return len(set.intersection(*(row.tested_seeds for row in rows))) >= MIN_SEEDS_TO_JUDGE


def contenders(table: SearchTable) -> list[SearchRow]:
    """Return the rows that can be ranked by accuracy, best first."""
    return sorted(
        (row for row in table.rows if row.beats_majority and share_enough_seeds(row)),
        key=_accuracy,
        reverse=True,
    )


def leaders(table: SearchTable) -> tuple[list[SearchRow], list[SearchRow]]:
    """Return the most accurate rows, and those that they are not shown to beat.

    Both are empty unless a paired interval shows that the most accurate beat some other method.
    """
    rows = contenders(table)
    best = [row for row in rows if math.isclose(_accuracy(row), _accuracy(rows[0]))]
    others = rows[len(best) :]
    ties = [row for row in others if not all(_beats(leader, row) for leader in best)]
    return (best, ties) if len(ties) < len(others) else ([], [])


def _beats(row: SearchRow, other: SearchRow) -> bool:
    return share_enough_seeds(row, other) and direction(row.over.get(other.method)) == "better"


def _accuracy(row: SearchRow) -> float:
    assert row.accuracy
    return row.accuracy.mean


def unequal_load(rows: list[SearchRow]) -> list[float]:
    """Return the busy cores during each row's search if they differ enough to bias a time ratio, or []."""
    loads = [row.busy_cores for row in rows if row.time_ratio and row.busy_cores]
    if loads and max(loads) >= UNEQUAL_LOAD * min(loads):
        return loads
    return []
