"""This module builds the report's overview: the main methods by benchmark, and each benchmark's highest τ."""

from collections.abc import Callable, Sequence
from operator import attrgetter

import numpy as np
from matplotlib.figure import Figure

from harness.experiments.ranking import main_tables, paper_table
from harness.experiments.ranking.content import CORRELATION_GUIDE, leader_marks, plain_name
from harness.experiments.ranking.data import RankingData
from harness.experiments.ranking.rows import Row
from harness.experiments.sample.table import SHIPPED_NOTE, starred
from harness.report.layout import MAX_NAMED, Grid, Section, format_interval, format_number
from harness.report.pictures import Picture, heat_map
from harness.stats.interval import significant_direction

TITLE = "Across benchmarks"
CAPTION = (
    "Kendall τ by method and benchmark. A blank entry was not run, n/a means that the method is not "
    "applicable, and ? means that τ is undefined."
)
CAUTION = (
    "The highest of many estimates is biased upwards, and may not differ from the next highest. Samples, "
    "batches and label counts differ between benchmarks; the section of each table states them."
)


def section(tables: Sequence[RankingData]) -> Section:
    """Return the overview. It shows every method if the tables fit one page, and otherwise the main ones."""
    notes = [CAUTION]
    if any(table.shipped for table in tables):
        notes.append(SHIPPED_NOTE)
    if len(tables) <= paper_table.MAX_COLUMNS:
        grids = [*paper_table.sections(tables)[0].grids, _highest_tau_grid(tables)]
    else:
        grids = [
            _main_methods_grid(main_tables.one_per_space(tables)),
            _highest_tau_grid(main_tables.one_per_benchmark(tables)),
        ]
        notes.append(f"The file tables/{paper_table.FILE_STEM}.md has every method on every benchmark.")
    return Section(TITLE, {}, [grid for grid in grids if grid.rows], notes, [CORRELATION_GUIDE], leads=True)


def draw(tables: Sequence[RankingData]) -> list[Picture]:
    """Draw the overview's heat map. Of many tables it shows one per benchmark, preferably with proxies."""
    if len(tables) > paper_table.MAX_COLUMNS:
        tables = main_tables.one_per_benchmark(tables)
        tables = [table for table in tables if main_tables.has_proxies(table)] or tables
    if not main_tables.main_rows(tables):
        return []
    return [Picture.of(taus_by_benchmark(tables), "overview", CAPTION)]


def taus_by_benchmark(tables: Sequence[RankingData]) -> Figure:
    """Draw a heat map of τ, with a line for each main method and a column for each table."""
    rows_by_name = _main_rows_by_name(tables)
    taus = []
    texts = []
    for rows in rows_by_name.values():
        taus.append([row.kendall.value if row and row.kendall else np.nan for row in rows])
        texts.append([_format_entry(row, with_interval=False) for row in rows])
    names = list(rows_by_name)
    headers = paper_table.column_headers(tables)
    return heat_map(np.array(taus), texts, names, headers, "Kendall τ", inches_a_column=0.45)


def _main_rows_by_name(tables: Sequence[RankingData]) -> dict[str, list[Row | None]]:
    """Return the main methods' rows in display order, under names such as "gp, 78 to 100 labels".

    The main methods are those that appear in the most tables, and the highest of each table. Each has one
    entry for each table, which is None where it was not run.
    """
    lines = []
    for method, rows in main_tables.main_rows(tables).items():
        present = [row for row in rows if row]
        min_labels = min(row.labels for row in present)
        max_labels = max(row.labels for row in present)
        if min_labels == 0:
            name = method
        elif min_labels == max_labels:
            name = f"{method}, {min_labels} labels"
        else:
            name = f"{method}, {min_labels} to {max_labels} labels"
        lines.append((paper_table.method_sort_key(present), name, rows))
    lines.sort(key=lambda line: line[0])
    return {name: rows for _, name, rows in lines}


def _main_methods_grid(tables: Sequence[RankingData]) -> Grid:
    """Return the τ of each main method in each table, with the training-free leaders marked."""
    marks_by_table = [leader_marks(table.training_free_leaders()) for table in tables]
    lines = []
    marks = {}
    for line, (name, rows) in enumerate(_main_rows_by_name(tables).items()):
        lines.append([name, *(_format_entry(row, with_interval=True) for row in rows)])
        for column, (row, table_marks) in enumerate(zip(rows, marks_by_table, strict=True), start=1):
            if row and row.key in table_marks:
                marks[line, column] = table_marks[row.key]
    caption = "Kendall τ of the main methods. The best is marked among the training-free methods only"
    return Grid(caption, ["Method", *paper_table.column_headers(tables)], lines, marks)


def _highest_tau_grid(tables: Sequence[RankingData]) -> Grid:
    """Return a line for each table, with the τ of params, of the highest proxy and of the highest ranker."""

    def first_tau(rows: list[Row]) -> str:
        return starred(format_interval(rows[0].kendall), rows[0].shipped) if rows else ""

    params = [[row for row in table.rows if row.method == "params"] for table in tables]
    training_free = [table.training_free_rows() for table in tables]
    learned = [table.fewest_label_rows() for table in tables]
    columns = {
        "Benchmark": paper_table.column_headers(tables),
        "n": [str(table.architectures) for table in tables],
        "τ of params": [first_tau(rows) for rows in params],
        "Training-free": [_name_highest(rows, attrgetter("method")) for rows in training_free],
        "Its τ": [first_tau(rows) for rows in training_free],
        "Its s/arch": [format_number(rows[0].seconds_per_arch, 3) if rows else "" for rows in training_free],
        "Learned, with the fewest labels": [_name_highest(rows, plain_name) for rows in learned],
        "Its held-out τ": [first_tau(rows) for rows in learned],
    }
    return Grid.of("The highest Kendall τ on each benchmark", columns)


def _name_highest(best_first: list[Row], name_of: Callable[[Row], str]) -> str:
    """Name the row with the highest τ together with its exact equals, if that τ is shown to be above zero.

    "better" means that the whole interval of τ is above zero. More than MAX_NAMED equals are only counted.
    """
    if not best_first:
        return ""
    highest_tau = best_first[0].kendall
    if significant_direction(highest_tau) != "better":
        return "none shown above zero"
    names = [name_of(row) for row in best_first if row.kendall == highest_tau]
    return " = ".join(names) if len(names) <= MAX_NAMED else f"{len(names)} methods with equal τ"


def _format_entry(row: Row | None, with_interval: bool) -> str:
    """Format a row's τ to two decimals, with the signs that CAPTION explains where it has none.

    The entry is blank if the method was not run, "n/a" if it is not applicable, and "?" if τ is undefined. A
    star marks a row that rests on shipped results.
    """
    if row is None:
        return ""
    if row.kendall is None:
        text = "n/a" if row.not_applicable else "?"
    elif with_interval:
        text = format_interval(row.kendall, decimals=2)
    else:
        text = f"{row.kendall.value:z.2f}"
    return starred(text, row.shipped)
