"""This module reports where the found cells stand among random cells, as sentences and as a grid."""

from harness.experiments.search.data import SearchData
from harness.experiments.search.rows import SearchRow
from harness.report.layout import UNKNOWN_ENDS, Grid, format_interval, format_number, joined_with_and
from harness.stats.interval import Interval, significant_direction

CHANCE = 50
"""A random cell has this percentile on average."""


def rows_by_percentile(table: SearchData) -> list[SearchRow]:
    """Return the rows that have a percentile, with the highest first.

    A row's percentile is the share of trained random cells that its found cells beat in test accuracy.
    """
    percentiles = {row.method: row.percentile.value for row in table.rows if row.percentile}
    rows = [row for row in table.rows if row.method in percentiles]
    return sorted(rows, key=lambda row: -percentiles[row.method])


def finding(table: SearchData) -> str:
    """Say which search methods beat a random cell, and which beat a random search of the same duration."""
    rows = [row for row in rows_by_percentile(table) if row.searches]
    return " ".join([*_against_a_random_cell(rows), *_against_random_search(table, rows)])


def _against_a_random_cell(rows: list[SearchRow]) -> list[str]:
    """Return sentences that name the methods whose percentile is clearly above or below chance.

    A percentile places a method's cells among trained random cells, so chance is 50.
    """
    better = [_with_percentile_and_time(row) for row in rows if _verdict_against_chance(row) == "better"]
    worse = [row.method for row in rows if _verdict_against_chance(row) == "worse"]
    methods = "1 search method" if len(rows) == 1 else f"{len(rows)} search methods"
    sentences = [f"Of {methods}, {joined_with_and(better) or 'none'} can be shown to beat a random cell."]
    if worse:
        sentences.append(f"A random cell beats the cells found by {joined_with_and(worse)}.")
    return sentences


def _against_random_search(table: SearchData, rows: list[SearchRow]) -> list[str]:
    """Return sentences that give the longest random search's result, and compare methods at equal time."""
    seconds, percentile = table.random_search[-1]
    better = [row.method for row in rows if significant_direction(row.over_random_search) == "better"]
    worse = [row.method for row in rows if significant_direction(row.over_random_search) == "worse"]
    sentences = [
        f"A random search that trains cells for {seconds:.0f} s reaches percentile "
        f"{format_interval(percentile, decimals=0)}."
    ]
    if better:
        sentences.append(
            f"When both get the same time, random search is beaten by {joined_with_and(better)}."
        )
    else:
        sentences.append("No method is shown to beat random search when both get the same time.")
    if worse:
        sentences.append(f"Given the same time, random search beats {joined_with_and(worse)}.")
    return sentences


def _verdict_against_chance(row: SearchRow) -> str:
    """Return "better" or "worse" if the percentile's interval excludes chance, and "unclear" otherwise.

    The percentile places the method's cells among trained random cells, so chance is 50.
    """
    assert row.percentile
    return significant_direction(row.percentile - CHANCE)


def _with_percentile_and_time(row: SearchRow) -> str:
    """Name a method with its percentile among the random cells, and the mean seconds of its search."""
    assert row.percentile and row.seconds
    return f"{row.method} (percentile {row.percentile.value:.0f}, in {row.seconds.mean:.0f} s)"


def grid(table: SearchData) -> Grid:
    """Return each method's percentile, beside that of a random search that gets the same time."""
    rows = rows_by_percentile(table)
    seconds = [row.seconds.mean if row.seconds and row.searches else None for row in rows]
    columns = {
        "Method": [row.method for row in rows],
        "Seconds": [format_number(mean, 1) for mean in seconds],
        "Percentile": [
            f"{_format_percentile(row.percentile)} {_verdict_against_chance(row)}" for row in rows
        ],
        "Random search": [_format_percentile(row.random_search) for row in rows],
        "Change from random search": [_format_change(row.over_random_search) for row in rows],
        "From its random-sign control": [_format_change(row.percentile_over_control) for row in rows],
    }
    return Grid.of(f"Percentile among {len(table.random_cells):,} random cells", columns)


def _format_percentile(percentile: Interval | None) -> str:
    """Write a percentile in whole numbers, with its interval only if the ends of that are known."""
    if percentile is None:
        return ""
    return format_interval(percentile, decimals=0).removesuffix(UNKNOWN_ENDS)


def _format_change(change: Interval | None) -> str:
    """Write a change in percentile with its sign and interval, and "better", "worse" or "unclear"."""
    if change is None:
        return ""
    return f"{format_interval(change, '+', 0).removesuffix(UNKNOWN_ENDS)} {significant_direction(change)}"
