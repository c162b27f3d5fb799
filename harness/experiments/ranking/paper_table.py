"""The table for a paper: every method on every benchmark."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from harness.experiments.ranking.content import is_best, is_tied, plain_name, tau
from harness.experiments.ranking.rows import Row
from harness.experiments.sample.table import SHIPPED, starred
from harness.report.layout import Grid, Section, listed

if TYPE_CHECKING:
    from harness.experiments.ranking.table import RankingTable

MAX_COLUMNS = 6
CAPTION = "Kendall τ with trained accuracy, with 95% bootstrap intervals"
GUIDE = (
    "A method cannot be told from the best if their paired test has Holm's p above 0.05. A failed score "
    "ranks last. A method with labels is scored on the other architectures. A blank was not run."
)


def titles(tables: Sequence[RankingTable]) -> list[str]:
    uses = Counter(table.benchmark for table in tables)
    return [table.benchmark + f" ({table.suite})" * (uses[table.benchmark] > 1) for table in tables]


def sections(tables: Sequence[RankingTable]) -> list[Section]:
    """One, if it fits a page. Otherwise each suite has its own."""
    groups = defaultdict(list)
    for table in tables:
        groups[table.suite if len(tables) > MAX_COLUMNS else ""].append(table)
    pages = [
        its[start : start + MAX_COLUMNS]
        for its in groups.values()
        for start in range(0, len(its), MAX_COLUMNS)
    ]
    return [
        _section(its, "ranking" + f"-{number}" * (number > 1)) for number, its in enumerate(pages, start=1)
    ]


def place(rows: Sequence[Row]) -> tuple[int, float]:
    """Of one method, from its rows: those with fewer labels come first, and then the better."""
    return min(row.labels for row in rows), -fmean([row.kendall.value for row in rows if row.kendall] or [-2])


def _section(tables: Sequence[RankingTable], label: str) -> Section:
    columns, headers = [{plain_name(row): row for row in table.rows} for table in tables], titles(tables)

    names = sorted(
        dict.fromkeys(name for column in columns for name in column),
        key=lambda name: place([column[name] for column in columns if name in column]),
    )
    cells = [[name, *(_cell(column[name]) if name in column else "" for column in columns)] for name in names]
    marks = {
        (names.index(name), x): "best" if is_best(row, table) else "tie"
        for x, (table, column) in enumerate(zip(tables, columns, strict=True), start=1)
        for name, row in column.items()
        if is_best(row, table) or is_tied(row)
    }
    protocols = [f"{header}: {_protocol(table)}." for header, table in zip(headers, tables, strict=True)]
    protocols += [SHIPPED] * any(table.shipped for table in tables)
    grid = Grid(CAPTION, ["Method", *headers], cells, marks, label=label)
    return Section(
        f"Comparison ({listed(dict.fromkeys(table.suite for table in tables))})", {}, [grid], protocols, GUIDE
    )


def _cell(row: Row) -> str:
    return starred(tau(row), row.shipped)


def _protocol(table: RankingTable) -> str:
    sample = f"{table.architectures:,} {'development ' * table.development}architectures"
    if table.batch_size is None:
        return sample
    draws = f"draws of weights and batch: {len(table.draws)}; of labels: {len(table.seeds)}"
    return f"{sample}, tier {table.tier}; proxies on {table.images}; {draws}"
