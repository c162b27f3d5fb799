"""This module builds a table of methods by tasks, for a space whose tasks are judged by different metrics."""

from collections import defaultdict
from collections.abc import Sequence

from harness.experiments.ranking import paper_table
from harness.experiments.ranking.content import CORRELATION_GUIDE, plain_name
from harness.experiments.ranking.data import RankingData
from harness.experiments.ranking.main_tables import space_of
from harness.experiments.ranking.rows import Row
from harness.experiments.sample.table import SHIPPED_NOTE, starred
from harness.report.layout import Citations, Grid, Section, comma_list, format_interval
from harness.report.published import published


def sections(tables: Sequence[RankingData]) -> list[Section]:
    """Return a section for each space that one suite ranks under more than one metric."""
    groups = defaultdict(list)
    for table in tables:
        if not table.truth_column:  # A user's own table is not named SPACE/TASK.
            groups[table.suite, space_of(table)].append(table)
    return [
        _section(f"{suite}: {space}, methods by tasks", group)
        for (suite, space), group in groups.items()
        if len({table.metric for table in group}) > 1
    ]


def _section(title: str, tables: Sequence[RankingData]) -> Section:
    """Return the τ of every method on every task, and then its ρ beside any published one."""
    tasks_by_metric = defaultdict(list)
    for table in tables:
        tasks_by_metric[table.metric.label].append(_task_of(table))
    protocol = {
        "Sample": "; ".join(dict.fromkeys(map(paper_table.describe_protocol, tables))),
        "Metrics": "; ".join(f"{comma_list(tasks)}: {metric}" for metric, tasks in tasks_by_metric.items()),
    }
    headers = ["Method", *map(_task_of, tables)]
    kendall = paper_table.kendall_grid(tables)
    citations = Citations()
    grids = [
        Grid("Kendall τ with each task's metric", headers, kendall.rows, kendall.marks),
        _spearman_grid(tables, headers, citations),
    ]
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    if any(row.not_applicable for table in tables for row in table.rows):
        notes.append("Each task's own section says why a method is not applicable to it.")
    if any(table.shipped for table in tables):
        notes.append(SHIPPED_NOTE)
    return Section(title, protocol, grids, [*notes, *citations.notes()], [CORRELATION_GUIDE])


def _task_of(table: RankingData) -> str:
    """Return TASK of a benchmark named SPACE/TASK."""
    return table.benchmark.partition("/")[2]


def _spearman_grid(tables: Sequence[RankingData], headers: list[str], citations: Citations) -> Grid:
    """Return a grid of ρ, in which a line of published figures follows each method that has any."""
    rows_by_name: dict[str, dict[int, Row]] = defaultdict(dict)
    for column, table in enumerate(tables):
        for row in table.rows:
            rows_by_name[plain_name(row)][column] = row
    lines = []
    for name in sorted(
        rows_by_name, key=lambda name: paper_table.method_sort_key([*rows_by_name[name].values()])
    ):
        ours = [""] * len(tables)
        theirs = [""] * len(tables)
        sources = []
        for column, row in rows_by_name[name].items():
            table = tables[column]
            spearman = "not applicable" if row.not_applicable else format_interval(row.spearman, decimals=2)
            ours[column] = starred(spearman, row.shipped)
            if figure := published(table.benchmark, table.published_name(row) or "", "spearman", row.labels):
                theirs[column] = f"{figure.value:z.2f}"
                sources.append(citations.cite(figure.source))
        lines.append([name, *ours])
        if sources:
            lines.append([f"{name}, published {' '.join(dict.fromkeys(sources))}", *theirs])
    return Grid("Spearman ρ with each task's metric, beside the published figures", headers, lines)
