"""The tables and methods that stand for a report of many."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.data.images.medmnist import CLASS_NAMES
from harness.experiments.ranking.content import SIGNIFICANT, best_first
from harness.experiments.ranking.rows import Row
from harness.experiments.sample.methods import BASELINES

if TYPE_CHECKING:
    from harness.experiments.ranking.table import RankingTable

MAX_METHODS = 16


def training_free(table: RankingTable) -> list[Row]:
    """The rows that have a τ, best first."""
    return [row for row in best_first(table) if row.kendall and row.training_free]


def with_fewest_labels(table: RankingTable) -> list[Row]:
    """Return the competing learned rows that have a τ, saw no epochs and have the fewest labels."""
    rows = [
        row for row in best_first(table) if row.kendall and row.competes and row.labels and not row.epochs
    ]
    return [row for row in rows if row.labels == min(other.labels for other in rows)]


def beats(table: RankingTable, row: Row, other: Row) -> bool:
    """By their paired test."""
    positions = table.rows.index(row), table.rows.index(other)
    p = next((pair.p_holm for pair in table.pairs if pair.rows == positions), None)
    return p is not None and p <= SIGNIFICANT


def is_baseline(row: Row) -> bool:
    return row.method in {ranker.label for ranker in BASELINES}


def has_proxies(table: RankingTable) -> bool:
    return not all(map(is_baseline, training_free(table)))


def is_medical(table: RankingTable) -> bool:
    return table.benchmark.partition("/")[2] in CLASS_NAMES


def space_of(table: RankingTable) -> str:
    """A user's own table counts as a space of its own."""
    return table.benchmark.partition("/")[0]


def by_benchmark(tables: Sequence[RankingTable]) -> list[RankingTable]:
    """The fullest of each. The others are side studies."""
    return _fullest(tables, [table.benchmark for table in tables])


def by_space(tables: Sequence[RankingTable]) -> list[RankingTable]:
    """The fullest of each space, and of each medical benchmark."""
    tables = list(filter(has_proxies, tables))
    return _fullest(tables, [its.benchmark if is_medical(its) else space_of(its) for its in tables])


def main_rows(tables: Sequence[RankingTable]) -> dict[str, list[Row | None]]:
    """By method, its row of each table, with the fewest labels: the most used, and each table's leaders."""
    columns = [
        {row.method: row for row in best_first(table) if row.training_free}
        | {row.method: row for row in with_fewest_labels(table)}
        for table in tables
    ]
    most_used = Counter(method for column in columns for method in column).most_common(MAX_METHODS)
    leaders = [row.method for its in tables for row in training_free(its)[:1] + with_fewest_labels(its)[:1]]
    return {method: [its.get(method) for its in columns] for method in [*dict(most_used), *leaders]}


def _fullest(tables: Sequence[RankingTable], groups: list[str]) -> list[RankingTable]:
    """Of each group, the first with the most training-free scores."""
    return [
        max(
            (table for table, own in zip(tables, groups, strict=True) if own == group),
            key=lambda table: table.architectures * len(training_free(table)),
        )
        for group in dict.fromkeys(groups)
    ]
