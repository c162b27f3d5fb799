"""This module chooses a search table's figures, and draws those that compare the methods' results."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.experiments.images.table import MAJORITY_ROW
from harness.experiments.search.data import SearchData
from harness.experiments.search.drawing import SHADE, cell_figure, probability_figure
from harness.experiments.search.percentiles import CHANCE, rows_by_percentile
from harness.optimizers.base import Found
from harness.report.pictures import (
    MARKERS,
    PALETTE,
    Picture,
    figure_style,
    figure_with_axes,
    label_rows,
    short_label,
)
from harness.spaces.nb201.cell import is_cell
from harness.stats.interval import Interval, interval_ends

MAX_CELLS_DRAWN = 18
"""A table with more runs than this draws only the cells of its first seed."""
GREY = "#8a93a0"


def draw(table: SearchData, stem: str) -> list[Picture]:
    """Return every figure that the table has data for, with file names that begin with `stem`."""
    pictures = []
    baseline = f"The majority baseline is {table.baseline_text}."
    if table.random_cells:
        caption = (
            "The histogram shows the test accuracies of random cells, and each dot below it is one run. "
            f"{baseline} A dashed line marks it if some method is not shown to beat it."
        )
        pictures.append(Picture.of(_accuracy_distribution(table), f"{stem}-distribution", caption))
    if table.has_percentiles:
        caption = (
            "Each point is a method's percentile, with its 95% interval, against its search time. "
            "The band shows a random search that gets the same time."
        )
        pictures.append(Picture.of(_percentile_against_time(table), f"{stem}-percentile", caption))
    supernet_searches = _first_supernet_searches(table)
    if supernet_searches:
        caption = (
            "Each panel follows the operation probabilities of one edge over the epochs, under seed "
            f"{table.seeds[0]}. Each method has its own scale."
        )
        pictures.append(Picture.of(probability_figure(supernet_searches), f"{stem}-probabilities", caption))
    cells = _cells_to_draw(table)
    if cells:
        caption = (
            "These are the cells that the methods found. Data flows from vertex 0 to vertex 3, and a dotted "
            "edge has no operation."
        )
        pictures.append(Picture.of(cell_figure(cells, columns=3), f"{stem}-cells", caption))
    if any(row.accuracy for row in table.rows):
        caption = (
            "Each point is a method's test accuracy, with its 95% interval, against its search time. "
            f"{baseline}"
        )
        pictures.append(Picture.of(_accuracy_against_time(table), f"{stem}-time", caption))
    return pictures


def draw_single_search(method: str, found: Found) -> dict[str, bytes]:
    """Draw a single search's cell and operation probabilities, if it has them. Return the files by name."""
    files: dict[str, bytes] = {}
    with figure_style():
        if is_cell(found.architecture):
            figure = cell_figure({method: found.architecture}, columns=1)
            files |= Picture.of(figure, "cell", "").by_file_name
        if found.probabilities:
            files |= Picture.of(probability_figure({method: found}), "probabilities", "").by_file_name
    return files


def _first_supernet_searches(table: SearchData) -> dict[str, Found]:
    """Return the first seed's search of each method that trained a supernet, by method."""
    searches = {row.method: row.runs[0].found for row in table.rows}
    return {
        method: found for method, found in searches.items() if found and found.passes and found.probabilities
    }


def _cells_to_draw(table: SearchData) -> dict[str, str]:
    """Return the found cells by title. They are those of every run if they fit, or else of the first seed."""
    all_runs_fit = len(table.rows) * len(table.seeds) <= MAX_CELLS_DRAWN
    cells = {}
    for row in table.rows:
        runs = row.runs if all_runs_fit else row.runs[:1]
        for run in runs:
            if run.found and is_cell(run.found.architecture):
                cells[f"{row.method}, seed {run.seed}"] = run.found.architecture
    return cells


def _accuracy_distribution(table: SearchData) -> Figure:
    """Draw a histogram of the random cells' test accuracies, above a line of dots for each method's runs.

    The methods are ordered by their percentile among the random cells. One that does not search is grey.
    """
    rows = rows_by_percentile(table) + [row for row in table.rows if not row.percentile]
    figure = Figure(figsize=(7.2, 1.8 + 0.24 * len(rows)), layout="constrained")
    histogram_axes, run_axes = figure.subplots(2, sharex=True, height_ratios=(1.1, 0.24 * len(rows)))

    title = short_label(f"{table.dataset}, {len(table.random_cells):,} random cells")
    histogram_axes.set_title(title, loc="left", fontsize=10)
    histogram_axes.hist(table.random_cells, bins=24, color=GREY, histtype="stepfilled")
    histogram_axes.set_ylabel("Random cells")

    for position, row in enumerate(rows):
        accuracies = [run.accuracy for run in row.runs if run.accuracy is not None]
        colour = PALETTE[0] if row.searches else GREY
        run_axes.plot(accuracies, [position] * len(accuracies), "o", color=colour, alpha=0.55, markersize=4)
    for axes in (histogram_axes, run_axes):
        axes.axvline(np.median(table.random_cells), color="black", linewidth=0.8, linestyle=":")
    _mark_baseline(run_axes, table, horizontal=False)
    names = [f"{row.method} ({row.failed} failed)" if row.failed else row.method for row in rows]
    label_rows(run_axes, [short_label(name) for name in names])
    run_axes.set_xlabel("Test accuracy (dotted: the median random cell)")
    run_axes.grid(axis="x")
    return figure


def _percentile_against_time(table: SearchData) -> Figure:
    """Draw each search method's percentile against its seconds, over the curve of a random search."""
    figure, axes = figure_with_axes(f"{table.dataset}, {len(table.seeds)} seeds", height=4.4)
    seconds, percentiles = zip(*table.random_search, strict=True)
    low, high = np.array([interval_ends(percentile) for percentile in percentiles]).T
    axes.fill_between(seconds, low, high, color=GREY, alpha=0.2, linewidth=0)
    axes.plot(seconds, [percentile.value for percentile in percentiles], color=GREY, label="random search")
    axes.axhline(CHANCE, color="black", linewidth=0.8, linestyle=":", label="a random cell")
    rows = [row for row in table.rows if row.searches and row.percentile]
    for index, row in enumerate(rows):
        assert row.percentile and row.seconds
        _plot_with_interval(axes, row.seconds.mean, row.percentile, row.method, index)
    axes.set(xlabel="Search seconds", ylabel="Percentile among random cells", xlim=0, ylim=(0, 100))
    figure.legend(loc="outside lower center", ncols=3, columnspacing=0.8, fontsize=8)
    return figure


def _accuracy_against_time(table: SearchData) -> Figure:
    """Draw each method's test accuracy against its seconds of search.

    Methods that do not search would all overlap at zero, so they stand side by side in a shaded strip to the
    left of it.
    """
    figure, axes = figure_with_axes(f"{table.dataset}, {table.images['test']:,} test images", height=4.4)
    max_seconds = max((row.seconds.mean for row in table.rows if row.seconds), default=0) or 1
    spacing = 0.03 * max_seconds
    methods_in_strip = 0
    for index, row in enumerate(table.rows):
        if row.accuracy_interval is None or row.seconds is None:
            continue
        if row.searches:
            x = row.seconds.mean
        else:
            methods_in_strip += 1
            x = -spacing * methods_in_strip
        _plot_with_interval(axes, x, row.accuracy_interval, row.method, index)
    _mark_baseline(axes, table, horizontal=True)
    x_label = "Search seconds"
    if methods_in_strip:
        axes.axvspan(-spacing * (methods_in_strip + 1), 0, color=SHADE, zorder=0)
        x_label += " (shaded: no search)"
    axes.set_xticks([tick for tick in axes.get_xticks() if 0 <= tick <= 1.05 * max_seconds])
    axes.set(xlabel=x_label, ylabel="Test accuracy")
    figure.legend(loc="outside lower center", ncols=3, handletextpad=0, columnspacing=0.8, fontsize=8)
    return figure


def _plot_with_interval(axes: Axes, x: float, y: Interval, label: str, style_index: int) -> None:
    """Draw one point with a vertical line for its interval. `style_index` selects its colour and marker."""
    colour = PALETTE[style_index % len(PALETTE)]
    marker = MARKERS[style_index % len(MARKERS)]
    axes.vlines(x, *interval_ends(y), color=colour, linewidth=1)
    axes.plot(x, y.value, marker, color=colour, markersize=5, label=label)


def _mark_baseline(axes: Axes, table: SearchData, horizontal: bool) -> None:
    """Draw the majority baseline if some method is at its level. A distant line would squeeze the rest."""
    if any(row.is_at_baseline for row in table.rows):
        draw_line = axes.axhline if horizontal else axes.axvline
        draw_line(table.baseline, color="black", linewidth=0.8, linestyle="--", label=MAJORITY_ROW)
