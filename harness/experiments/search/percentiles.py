"""The percentiles of a search table, in words and in pictures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.experiments.images.table import MAJORITY_ROW
from harness.experiments.search.rows import SearchRow
from harness.report.layout import NO_ENDS, Grid, format_interval, format_number, listed
from harness.report.pictures import MARKERS, PALETTE, Picture, canvas, label_rows, short_label
from harness.stats.interval import Interval, direction, ends

if TYPE_CHECKING:
    from harness.experiments.search.table import SearchTable

CHANCE = 50
GREY = "#8a93a0"


def against_chance(row: SearchRow) -> str:
    return direction(row.percentile and row.percentile - CHANCE)


def finding(table: SearchTable) -> str:
    def cost(row: SearchRow) -> str:
        assert row.percentile and row.seconds
        return f"{row.method} (percentile {row.percentile.value:.0f}, in {row.seconds.mean:.0f} s)"

    rows = [row for row in _best_first(table) if row.searches]
    better, worse = ([row for row in rows if against_chance(row) == its] for its in ("better", "worse"))
    winners, losers = (
        listed(row.method for row in rows if direction(row.over_random_search) == verdict)
        for verdict in ("better", "worse")
    )
    seconds, rival = table.random_search[-1]
    sentences = [
        f"Of {len(rows)} searches, {listed(map(cost, better)) or 'none'} can be shown to beat a random cell."
    ]
    if worse:
        sentences.append(f"Worse than one: {listed(row.method for row in worse)}.")
    sentences.append(
        f"Training random cells for {seconds:.0f} s reaches percentile {format_interval(rival, decimals=0)}."
    )
    if winners:
        sentences.append(f"When both get the same time, random search is beaten by {winners}.")
    else:
        sentences.append("No method is shown to beat random search when both get the same time.")
    if losers:
        sentences.append(f"Random search beats {losers}.")
    return " ".join(sentences)


def grid(table: SearchTable) -> Grid:
    def points(interval: Interval | None) -> str:
        return format_interval(interval, decimals=0).removesuffix(NO_ENDS) if interval else ""

    def change(interval: Interval | None) -> str:
        return (
            f"{format_interval(interval, '+', 0)} {direction(interval)}".replace(NO_ENDS, "")
            if interval
            else ""
        )

    rows = _best_first(table)
    columns = {
        "Method": [row.method for row in rows],
        "Seconds": [
            format_number(row.seconds.mean, 1) if row.seconds and row.searches else "" for row in rows
        ],
        "Percentile": [f"{points(row.percentile)} {against_chance(row)}" for row in rows],
        "Random search": [points(row.random_search) for row in rows],
        "Change from it": [change(row.over_random_search) for row in rows],
        "From its random-sign control": [change(row.percentile_over_control) for row in rows],
    }
    return Grid.of(f"Percentile among {len(table.random_cells):,} random cells", columns)


def pictures(table: SearchTable, stem: str) -> list[Picture]:
    among = "Above, the test accuracies of random cells. Below, the cell of each run."
    among += f" The majority baseline is {table.baseline_text}, and is dashed if a method is at its level."
    cost = (
        "Percentile with its 95% interval, against search time. The band is a random search of that length."
    )
    drawn = [Picture.of(_distribution(table), f"{stem}-distribution", among)]
    if table.has_percentiles:
        drawn.append(Picture.of(_percentile_against_time(table), f"{stem}-percentile", cost))
    return drawn


def mark_baseline(axes: Axes, table: SearchTable, across: bool) -> None:
    """Draw the majority baseline if a method is at its level. A distant line would squeeze the rest."""
    if any(row.is_at_baseline for row in table.rows):
        draw = axes.axhline if across else axes.axvline
        draw(table.baseline, color="black", linewidth=0.8, linestyle="--", label=MAJORITY_ROW)


def _best_first(table: SearchTable) -> list[SearchRow]:
    placed = [(row.percentile.value, row) for row in table.rows if row.percentile]
    return [row for _, row in sorted(placed, key=lambda pair: -pair[0])]


def _distribution(table: SearchTable) -> Figure:
    rows = [*_best_first(table), *(row for row in table.rows if not row.percentile)]
    figure = Figure(figsize=(7.2, 1.8 + 0.24 * len(rows)), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(1.1, 0.24 * len(rows)))
    title = short_label(f"{table.dataset}, {len(table.random_cells):,} random cells")
    above.set_title(title, loc="left", fontsize=10)
    above.hist(table.random_cells, bins=24, color=GREY, histtype="stepfilled")
    above.set_ylabel("Random cells")
    for position, row in enumerate(rows):
        accuracies = [run.accuracy for run in row.runs if run.accuracy is not None]
        colour = PALETTE[0] if row.searches else GREY
        below.plot(accuracies, [position] * len(accuracies), "o", color=colour, alpha=0.55, markersize=4)
    for axes in (above, below):
        axes.axvline(np.median(table.random_cells), color="black", linewidth=0.8, linestyle=":")
    mark_baseline(below, table, across=False)
    names = [f"{row.method} ({row.failed} failed)" if row.failed else row.method for row in rows]
    label_rows(below, list(map(short_label, names)))
    below.set_xlabel("Test accuracy (dotted: the median random cell)")
    below.grid(axis="x")
    return figure


def _percentile_against_time(table: SearchTable) -> Figure:
    figure, axes = canvas(f"{table.dataset}, {len(table.seeds)} seeds", height=4.4)
    seconds, curve = zip(*table.random_search, strict=True)
    low, high = np.array(list(map(ends, curve))).T
    axes.fill_between(seconds, low, high, color=GREY, alpha=0.2, linewidth=0)
    axes.plot(seconds, [point.value for point in curve], color=GREY, label="random search")
    axes.axhline(CHANCE, color="black", linewidth=0.8, linestyle=":", label="a random cell")
    for number, row in enumerate(row for row in table.rows if row.searches and row.percentile):
        assert row.percentile and row.seconds
        colour, marker = PALETTE[number % len(PALETTE)], MARKERS[number % len(MARKERS)]
        axes.vlines(row.seconds.mean, *ends(row.percentile), color=colour, linewidth=1)
        axes.plot(
            row.seconds.mean, row.percentile.value, marker, color=colour, markersize=5, label=row.method
        )
    axes.set(xlabel="Search seconds", ylabel="Percentile among random cells", xlim=0, ylim=(0, 100))
    figure.legend(loc="outside lower center", ncols=3, columnspacing=0.8, fontsize=8)
    return figure
