"""All ranking tables at a glance: methods by benchmarks, and each one's leaders."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from harness.experiments.ranking import main_tables, paper_table
from harness.experiments.ranking.content import READING_GUIDE, plain_name
from harness.experiments.ranking.rows import Row
from harness.experiments.sample.table import SHIPPED, starred
from harness.report.layout import MAX_NAMED, Grid, Section, format_interval, format_number
from harness.report.pictures import Picture, heat_map
from harness.stats.interval import direction

if TYPE_CHECKING:
    from harness.experiments.ranking.table import RankingTable

TITLE = "Across benchmarks"
CAPTION = "Kendall τ by method and benchmark. A blank was not run, n/a is not applicable, ? undefined."
OPTIMISTIC = (
    "The highest of many is optimistic, and may not differ from the next. Samples, batches and label "
    "counts differ between benchmarks: each table below gives its own."
)


def section(tables: Sequence[RankingTable]) -> Section:
    notes = [OPTIMISTIC, *[SHIPPED] * any(table.shipped for table in tables)]
    if len(tables) <= paper_table.MAX_COLUMNS:
        grids = [*paper_table.sections(tables)[0].grids, _highest(tables)]
    else:
        grids = [_main_methods(main_tables.by_space(tables)), _highest(main_tables.by_benchmark(tables))]
        notes.append("tables/paper_table.md has every method on every benchmark.")
    return Section(TITLE, {}, [grid for grid in grids if grid.rows], notes, READING_GUIDE, leads=True)


def draw(tables: Sequence[RankingTable]) -> list[Picture]:
    if len(tables) > paper_table.MAX_COLUMNS:
        tables = main_tables.by_benchmark(tables)
        tables = list(filter(main_tables.has_proxies, tables)) or tables
    return [Picture.of(taus_by_benchmark(tables), "overview", CAPTION)] if _lines(tables) else []


def taus_by_benchmark(tables: Sequence[RankingTable]) -> Figure:
    lines = _lines(tables)
    taus = [[row.kendall.value if row and row.kendall else np.nan for row in its] for its in lines.values()]
    texts = [
        [starred(_cell(row).partition(" ")[0], row.shipped) if row else "" for row in its]
        for its in lines.values()
    ]
    return heat_map(
        np.array(taus), texts, list(lines), paper_table.titles(tables), "Kendall τ", inches_a_column=0.45
    )


def _lines(tables: Sequence[RankingTable]) -> dict[str, list[Row | None]]:
    """The main methods, by their names with their labels: the training-free first, and the best first."""
    lines = {}
    for method, rows in main_tables.main_rows(tables).items():
        counts = sorted({row.labels for row in rows if row})
        span = " to ".join(map(str, dict.fromkeys((counts[0], counts[-1]))))
        lines[method + f", {span} labels" * bool(counts[0])] = rows
    return dict(sorted(lines.items(), key=lambda line: paper_table.place([row for row in line[1] if row])))


def _main_methods(tables: Sequence[RankingTable]) -> Grid:
    lines, marks = _lines(tables), {}
    rows = [
        [name, *(starred(_cell(row), row.shipped) if row else "" for row in its)]
        for name, its in lines.items()
    ]
    for y, its in enumerate(lines.values()):
        for x, (table, row) in enumerate(zip(tables, its, strict=True), start=1):
            if row and (mark := _mark(table, row)):
                marks[y, x] = mark
    caption = "Kendall τ of the main methods. Only those with no labels are marked"
    return Grid(caption, ["Method", *paper_table.titles(tables)], rows, marks)


def _mark(table: RankingTable, row: Row) -> str:
    """Mark a training-free row, if the best of them is shown to beat both zero and some other."""
    free = main_tables.training_free(table)
    if row not in free or direction(free[0].kendall) != "better":
        return ""
    if not any(main_tables.beats(table, free[0], other) for other in reversed(free)):
        return ""
    if row.kendall == free[0].kendall:
        return "best"
    return "" if main_tables.beats(table, free[0], row) else "tie"


def _leader_name(rows: list[Row], name: Callable[[Row], str]) -> str:
    """Name the first of some rows, which are sorted, unless it is not above zero or has exact equals."""
    if not rows:
        return ""
    if direction(rows[0].kendall) != "better":
        return "none shown above zero"
    equals = [row for row in rows if row.kendall == rows[0].kendall]
    return " = ".join(map(name, equals)) if len(equals) <= MAX_NAMED else f"{len(equals)} equals"


def _highest(tables: Sequence[RankingTable]) -> Grid:
    def taus(rows: list[Row | None]) -> list[str]:
        return [starred(format_interval(row.kendall), row.shipped) if row else "" for row in rows]

    free, learned = (
        [next(iter(rows(table)), None) for table in tables]
        for rows in (main_tables.training_free, main_tables.with_fewest_labels)
    )
    columns = {
        "Benchmark": paper_table.titles(tables),
        "n": [str(table.architectures) for table in tables],
        "τ of params": taus(
            [next((r for r in table.rows if r.method == "params"), None) for table in tables]
        ),
        "Training-free": [
            _leader_name(main_tables.training_free(table), attrgetter("method")) for table in tables
        ],
        "Its τ": taus(free),
        "Its s/arch": [format_number(row.seconds_per_arch, 3) if row else "" for row in free],
        "With the fewest labels": [
            _leader_name(main_tables.with_fewest_labels(table), plain_name) for table in tables
        ],
        "Its held-out τ": taus(learned),
    }
    return Grid.of("The highest Kendall τ on each benchmark", columns)


def _cell(row: Row) -> str:
    return format_interval(row.kendall, decimals=2) if row.kendall else "n/a" if row.not_applicable else "?"
