"""This module builds the table for a paper, which has every method on every benchmark."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from harness.experiments.ranking.content import format_tau, leader_marks, plain_name
from harness.experiments.ranking.data import RankingData
from harness.experiments.ranking.rows import Row
from harness.experiments.sample.table import SHIPPED_NOTE, starred
from harness.report.layout import Grid, Section, comma_list
from harness.stats.ties import SIGNIFICANCE_LEVEL

FILE_STEM = "paper"
MAX_COLUMNS = 6
"""One page has room for this many benchmarks."""
GUIDE = (
    "A method is statistically tied with the best if the Holm-corrected p-value of their paired test is "
    f"above {SIGNIFICANCE_LEVEL}. A failed score ranks last. A method with labels is scored only on "
    "architectures that it was not trained on. A blank entry was not run."
)


def column_headers(tables: Sequence[RankingData]) -> list[str]:
    """Return each table's benchmark, followed by its suite if several tables share the benchmark."""
    table_counts = Counter(table.benchmark for table in tables)
    return [
        f"{table.benchmark} ({table.suite})" if table_counts[table.benchmark] > 1 else table.benchmark
        for table in tables
    ]


def sections(tables: Sequence[RankingData]) -> list[Section]:
    """Return one section if all the tables fit a page, and otherwise one for each page of each suite."""
    tables_by_group = defaultdict(list)
    for table in tables:
        group = table.suite if len(tables) > MAX_COLUMNS else ""
        tables_by_group[group].append(table)
    pages = []
    for group_tables in tables_by_group.values():
        for start in range(0, len(group_tables), MAX_COLUMNS):
            pages.append(group_tables[start : start + MAX_COLUMNS])
    return [
        _page_section(page, latex_label="ranking" if number == 1 else f"ranking-{number}")
        for number, page in enumerate(pages, start=1)
    ]


def method_sort_key(rows: Sequence[Row]) -> tuple[int, float]:
    """Order methods, given each one's rows in several tables: by fewest labels, then by falling mean τ."""
    taus = [row.kendall.value for row in rows if row.kendall]
    return min(row.labels for row in rows), -fmean(taus) if taus else float("inf")


def _page_section(tables: Sequence[RankingData], latex_label: str) -> Section:
    """Return one page of the table for a paper: its grid of τ, and a note on each column's protocol."""
    headers = column_headers(tables)
    notes = [
        f"{header} ({table.metric.label}): {describe_protocol(table)}."
        for header, table in zip(headers, tables, strict=True)
    ]
    if any(table.shipped for table in tables):
        notes.append(SHIPPED_NOTE)
    suites = comma_list(dict.fromkeys(table.suite for table in tables))
    return Section(f"Comparison ({suites})", {}, [kendall_grid(tables, latex_label)], notes, [GUIDE])


def kendall_grid(tables: Sequence[RankingData], latex_label: str = "") -> Grid:
    """Return a grid of τ with a line for each method and a column for each table, its leaders marked."""
    rows_by_name: dict[str, dict[int, Row]] = defaultdict(dict)
    marks_by_column = {}
    for column, table in enumerate(tables, start=1):  # Column 0 holds the methods' names.
        marks_by_column[column] = leader_marks(table.leaders())
        for row in table.rows:
            rows_by_name[plain_name(row)][column] = row
    names = sorted(rows_by_name, key=lambda name: method_sort_key(list(rows_by_name[name].values())))

    lines = []
    marks = {}
    for line, name in enumerate(names):
        entries = [name] + [""] * len(tables)
        for column, row in rows_by_name[name].items():
            entries[column] = starred(format_tau(row), row.shipped)
            if mark := marks_by_column[column].get(row.key):
                marks[line, column] = mark
        lines.append(entries)
    metrics = " or ".join(dict.fromkeys(table.metric.name for table in tables))
    caption = f"Kendall τ with trained {metrics}, with 95% bootstrap intervals"
    return Grid(caption, ["Method", *column_headers(tables)], lines, marks, label=latex_label)


def describe_protocol(table: RankingData) -> str:
    """Describe a table's sample, images and numbers of seeds in one phrase, for a note below the grid."""
    noun = "development architectures" if table.development else "architectures"
    sample = f"{table.architectures:,} {noun}"
    if table.batch_size is None:  # The scores are a user's, so we know nothing of how they were made.
        return sample
    return (
        f"{sample}, tier {table.tier}; proxies computed on {table.images}; draws of weights and batch: "
        f"{len(table.draws)}; draws of labels: {len(table.seeds)}"
    )
