"""All ranking tables at a glance: a heat map of methods by benchmarks, and each one's leaders."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from harness.kinds.ranking import paper
from harness.kinds.ranking.content import READING_GUIDE, best_first, is_tied, plain_name
from harness.kinds.ranking.rows import Row
from harness.kinds.sample.table import SHIPPED, starred
from harness.report.layout import Grid, Section, format_interval
from harness.report.pictures import Picture, heat_map

if TYPE_CHECKING:
    from harness.kinds.ranking.table import RankingTable

CAPTION = (
    "Kendall τ of each method on each benchmark. A blank was not run, n/a is not applicable, ? undefined."
)
MOST_FINDINGS = 4


def long_suites(tables: Sequence[RankingTable]) -> list[str]:
    """Those whose tables share one finding here, since one each would bury the other suites'."""
    counts = Counter(table.suite for table in tables if best_first(table)[0].kendall)
    return [suite for suite, count in counts.items() if count > MOST_FINDINGS]


def section(tables: Sequence[RankingTable]) -> Section:
    def highest(table: RankingTable, learned: bool) -> Row | None:
        rows = [row for row in best_first(table) if row.kendall and not row.epochs]
        return next((row for row in rows if bool(row.labels) == learned), None)

    def taus(rows: list[Row | None]) -> list[str]:
        return [starred(format_interval(row.kendall), row.shipped) if row else "" for row in rows]

    free, learned = ([highest(table, kind) for table in tables] for kind in (False, True))
    columns = {
        "Benchmark": paper.titles(tables),
        "n": [str(table.architectures) for table in tables],
        "τ of params": taus(
            [next((r for r in table.rows if r.method == "params"), None) for table in tables]
        ),
        "Training-free": [row.method if row else "" for row in free],
        "Its τ": taus(free),
        "Learned": [plain_name(row) if row else "" for row in learned],
        "Its held-out τ": taus(learned),
    }
    note = (
        "The highest of many is optimistic, and may not differ from the next. Samples, batches and label "
        "counts differ between benchmarks: each table below gives its own."
    )
    grid = Grid.of("The highest Kendall τ on each benchmark", columns)
    stars = [SHIPPED] * any(table.shipped for table in tables)
    findings = [_finding([table for table in tables if table.suite == name]) for name in long_suites(tables)]
    grids = [grid for its in paper.sections(tables) for grid in its.grids]
    return Section("Across benchmarks", {}, [*grids, grid], [note, *stars], READING_GUIDE, " ".join(findings))


def draw(tables: Sequence[RankingTable]) -> list[Picture]:
    if len(tables) > paper.MOST_COLUMNS:  # Side studies would leave it mostly blank.
        fullest = {table.benchmark: table for table in sorted(tables, key=lambda its: len(its.rows))}
        tables = [table for table in tables if fullest[table.benchmark] is table]
    return [Picture.of(taus_by_benchmark(tables), "overview", CAPTION)]


def taus_by_benchmark(tables: Sequence[RankingTable]) -> Figure:
    cells = [{plain_name(row): row for row in table.rows} for table in tables]
    rows = sorted(
        (row for table in tables for row in table.rows), key=lambda row: (row.labels, bool(row.control))
    )
    names = list(dict.fromkeys(map(plain_name, rows)))
    lines = [[column.get(name) for column in cells] for name in names]
    taus = np.array(
        [[row.kendall.value if row and row.kendall else np.nan for row in line] for line in lines]
    )
    texts = [[starred(_cell(row), row.shipped) if row else "" for row in line] for line in lines]
    return heat_map(taus, texts, names, paper.titles(tables), "Kendall τ", inches_a_column=0.45)


def _cell(row: Row) -> str:
    return f"{row.kendall.value:z.2f}" if row.kendall else "n/a" if row.not_applicable else "?"


def _finding(tables: Sequence[RankingTable]) -> str:
    """Of one suite's tables."""
    leaders = [best_first(table)[0] for table in tables]
    taus = [row.kendall.value for row in leaders if row.kendall]
    ((leader, leads),) = Counter(row.method for row in leaders if row.kendall).most_common(1)
    ties = Counter(row.method for table in tables for row in table.rows if is_tied(row))
    return (
        f"On the {len(tables)} benchmarks of {tables[0].suite}, the highest τ is from {min(taus):z.3f} to "
        f"{max(taus):z.3f}, and {leader} has it on {leads}. It cannot be told from that of params on "
        f"{ties['params']}, or of random on {ties['random']}."
    )
