"""This module computes the cheapest rows of a ranking table again."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace

from harness.commands.reference.findings import (
    EXACT,
    Finding,
    Outcome,
    compare,
    compare_protocol,
    missing_row,
)
from harness.core.defaults import TOLERANCE
from harness.execution.executor import Executor
from harness.execution.packing import SHIPPED_TIERS
from harness.execution.shipped import CHECKED_SHARE
from harness.experiments.ranking.rows import Row
from harness.experiments.ranking.suite import RankingSuite
from harness.experiments.ranking.summary import tabulate_ranking
from harness.experiments.ranking.table import METRICS, RankingTable
from harness.experiments.sample.methods import Method
from harness.rankers import Learned
from harness.spaces.sizes import Sizes

SECONDS_PER_TABLE = 10
SECONDS_PER_ROW = 0.5
"""A row's intervals and paired tests take about this long, even if its scores cost nothing."""


def check_ranking(record: RankingTable, suite: RankingSuite, executor: Executor) -> Iterator[Finding]:
    """Run the suite with only the record's cheapest rows, and compare the two tables."""
    methods = {(method.label, labels): method for method in suite.methods for labels in _label_counts(method)}
    rows = []
    for row in record.rows:
        if (row.method, row.labels) in methods:
            rows.append(row)
        else:
            yield missing_row(_name(row))
    chosen = cheapest_rows(record, rows)
    if chosen:
        narrowed = copy(suite)
        narrowed.methods = _with_labels_of(chosen, suite.methods)
        narrowed.settings = suite.settings.model_copy(
            update={"importance": False, "node_spread": False, "timed_architectures": 1}
        )
        computed = tabulate_ranking(narrowed.experiment(record.benchmark), executor)
        yield compare_protocol(record, computed.model_dump(exclude={"rows", "pairs"}))
        computed_rows = {(row.method, row.labels): row for row in computed.rows}
        for row in chosen:
            key = row.method, row.labels
            yield _compare_row(row, computed_rows[key], methods[key])
    if len(chosen) < len(rows):
        yield Finding(Outcome.NOT_CHECKED, f"{len(rows) - len(chosen)} of {len(rows)} rows", "they cost more")


def cheapest_rows(record: RankingTable, rows: list[Row]) -> list[Row]:
    """Return the cheapest of the rows, for as long as their recorded seconds fit into `SECONDS_PER_TABLE`."""
    chosen = []
    seconds = 0.0
    for row in sorted(rows, key=lambda row: _seconds(record, row)):
        seconds += _seconds(record, row)
        if seconds > SECONDS_PER_TABLE:
            break
        chosen.append(row)
    return chosen


def _seconds(record: RankingTable, row: Row) -> float:
    """Estimate what computing a row again costs, from the times that its record holds.

    If the suite's scores and fits are shipped, only the sample that checks them is computed.
    """
    if row.not_applicable:  # It has no timing, and yet every network would be built.
        return math.inf
    score_count = record.architectures * len(record.draws)
    fit_count = len(row.runs)
    if SHIPPED_TIERS.get(record.suite) == record.tier:
        score_count = math.ceil(CHECKED_SHARE * score_count)
        fit_count = math.ceil(CHECKED_SHARE * fit_count)
    return SECONDS_PER_ROW + score_count * (row.seconds_per_arch or 0) + fit_count * (row.fit_seconds or 0)


def _label_counts(method: Method) -> tuple[int, ...]:
    """Return the label count of each of a method's rows. A training-free control inherits some, unused."""
    return method.labels if isinstance(method.ranker, Learned) else (0,)


def _with_labels_of(rows: list[Row], methods: list[Method]) -> list[Method]:
    """Return the methods of these rows, each with only the label counts that the rows have."""
    narrowed = []
    for method in methods:
        if labels := tuple(row.labels for row in rows if row.method == method.label):
            narrowed.append(replace(method, labels=labels))
    return narrowed


def _compare_row(recorded: Row, computed: Row, method: Method) -> Finding:
    """Compare a row's correlations, their intervals and its counts.

    Rounding can move a score or a fit, and make a few more scores fail. It cannot move a network's size.
    """
    reads_only_sizes = all(proxy.name in Sizes._fields for proxy in method.ranker.inputs())
    tolerance = EXACT if reads_only_sizes and not recorded.labels else TOLERANCE

    def figures(row: Row) -> dict[str, object]:
        return row.model_dump(include={*METRICS, "n", "seeds"}) | {"failed share": row.failed / max(row.n, 1)}

    return compare(_name(recorded), figures(recorded), figures(computed), tolerance)


def _name(row: Row) -> str:
    return f"{row.method} with {row.labels} labels" if row.labels else row.method
