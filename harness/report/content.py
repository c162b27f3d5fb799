"""What a report says, as plain text. Each format only lays it out and escapes it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from harness.report.published import published
from harness.results import Interval, Row, Table

READING_GUIDE = (
    "τ is Kendall's tau-b and ρ is Spearman's, both signed and averaged over seeds. Brackets hold 95% "
    "bootstrap intervals over architectures and seeds. A failed score ranks last. A learned ranker is "
    "scored only on architectures outside its labels."
)


@dataclass(frozen=True)
class Grid:
    """The first column is text, and the others are numbers."""

    caption: str
    headers: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Section:
    title: str
    protocol: dict[str, str]
    grids: list[Grid]
    notes: list[str]


def best_first(table: Table) -> list[Row]:
    return sorted(table.rows, key=lambda row: -row.kendall.value if row.kendall else 2)


def section(table: Table) -> Section:
    ranking, sources = _ranking(table)
    notes = [
        *table.notes,
        *_failure_notes(table),
        *(f"({number}) {source}" for number, source in enumerate(sources, start=1)),
    ]
    if sources:
        notes.append(
            "Published figures are context, not a verdict: their samples and protocols differ from ours."
        )
    grids = [grid for grid in (ranking, _changes(table)) if grid.rows]
    return Section(f"{table.suite}: {table.benchmark}", _protocol(table), grids, notes)


def _protocol(table: Table) -> dict[str, str]:
    kind = "development architectures" if table.development else "architectures"
    drawn = f", drawn uniformly with seed {table.sample_seed}" * (table.architectures < table.population)
    batches = defaultdict(list)
    for row in table.rows:
        batches[row.batch_size].append(row.method)
    exceptions = [
        f"{size} for {_listed(dict.fromkeys(names))}"
        for size, names in batches.items()
        if size != table.batch_size
    ]
    return {
        "Sample": f"tier {table.tier}; {table.architectures:,} of {table.population:,} {kind}{drawn}",
        "Truth": table.truth,
        "Proxy batch": "; ".join(
            [f"{table.images}; {table.classes} classes; size {table.batch_size}", *exceptions]
        ),
        "Seeds": f"{_listed(table.proxy_seeds)} for weights and batches; "
        f"{_listed(table.seeds)} for labels and fits",
        "Scored on": "; ".join(table.scored_on) or "nothing: every score was lost",
        "Timed on": f"{table.timed_on}; each method alone, on {table.timed_architectures} architectures",
    }


def _ranking(table: Table) -> tuple[Grid, list[str]]:
    """The main table, and the sources that it cites by number."""
    sources: dict[str, int] = {}

    def cite(row: Row, metric: str) -> str:
        figure = published(table.benchmark, row.method, metric)
        return f"{figure.value:g} ({sources.setdefault(figure.source, len(sources) + 1)})" if figure else ""

    rows = best_first(table)
    columns = {
        "Method": [row.method for row in rows],
        "Labels": [str(row.labels) for row in rows],
        "n": [str(row.n) for row in rows],
        "Failed": [str(row.failed) for row in rows],
        "Kendall τ": [_interval(row.kendall) for row in rows],
        "Spearman ρ": [_interval(row.spearman) for row in rows],
        "s/arch": [_seconds(row.seconds_per_arch, 3) for row in rows],
        "Fit s": [_seconds(row.fit_seconds, 1) for row in rows],
        "Published τ": [cite(row, "kendall") for row in rows],
        "Published ρ": [cite(row, "spearman") for row in rows],
    }
    filled = {header: cells for header, cells in columns.items() if any(cells)}
    cells = [list(row) for row in zip(*filled.values(), strict=True)]
    return Grid("Rank correlation with trained accuracy", list(filled), cells), list(sources)


def _changes(table: Table) -> Grid:
    rows = [
        [row.method, _interval(row.kendall_change, "+"), _interval(row.spearman_change, "+"), _direction(row)]
        for row in table.rows
        if row.control
    ]
    return Grid("Paired change from the raw proxy", ["Method", "Δτ", "Δρ", "By τ"], rows)


def _direction(row: Row) -> str:
    match row.kendall_change:
        case Interval(low=float(low)) if low > 0:
            return "better"
        case Interval(high=float(high)) if high < 0:
            return "worse"
    return "unclear"


def _failure_notes(table: Table) -> list[str]:
    """Methods that failed in the same way share a line."""
    groups = defaultdict(list)
    for failure in table.failures:
        groups[failure.count, failure.status, failure.reason, failure.example].append(failure.method)
    return [
        f"{_listed(methods)}: {count} failed ({status}: {reason}), such as {example}"
        for (count, status, reason, example), methods in groups.items()
    ]


def _interval(interval: Interval | None, sign: str = "") -> str:
    if interval is None:
        return "undefined"
    value, low, high = ("?" if number is None else f"{number:{sign}z.3f}" for _, number in interval)
    return f"{value} [{low}, {high}]"


def _seconds(seconds: float | None, decimals: int) -> str:
    return "" if seconds is None else f"{seconds:.{decimals}f}"


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
