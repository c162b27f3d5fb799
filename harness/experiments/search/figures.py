"""The figures of one search table. Panels share one set of axes, which is much quicker to draw."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from harness.experiments.search import percentiles
from harness.experiments.search.drawing import COLOURS, draw_cells
from harness.optimizers.base import Found
from harness.report.pictures import MARKERS, PALETTE, Picture, canvas, joined, sheet, short_label, style
from harness.spaces.nb201.cell import CANDIDATES, EDGES, SHORT_NAMES, is_cell
from harness.stats.interval import ends

if TYPE_CHECKING:
    from harness.experiments.search.table import SearchTable

MAX_CELLS_DRAWN = 18
"""Of more runs, only the first seed's cells are drawn."""


def draw(table: SearchTable, stem: str) -> list[Picture]:
    courses = {row.method: found for row in table.rows if (found := row.runs[0].found) and found.passes}
    draws_every_seed = len(table.rows) * len(table.seeds) <= MAX_CELLS_DRAWN
    cells = {
        f"{row.method}, seed {run.seed}": run.found.architecture
        for row in table.rows
        for run in row.runs[: None if draws_every_seed else 1]
        if run.found and is_cell(run.found.architecture)
    }
    pictures = percentiles.pictures(table, stem) if table.random_cells else []
    if courses:
        caption = f"Each edge's operation probabilities over the epochs, under seed {table.seeds[0]}."
        caption += " Each method has its own scale."
        pictures.append(Picture.of(_probabilities(courses), f"{stem}-probabilities", caption))
    if cells:
        caption = "The cells found. Data flows from vertex 0 to vertex 3, and a dotted edge is none."
        pictures.append(Picture.of(_cells(cells, 3), f"{stem}-cells", caption))
    if any(row.accuracy for row in table.rows):
        caption = "Test accuracy with its 95% interval, against search time."
        caption += f" The majority baseline is {table.baseline_text}."
        pictures.append(Picture.of(_accuracy_against_time(table), f"{stem}-time", caption))
    return pictures


def draw_one(method: str, found: Found) -> dict[str, bytes]:
    """The files of a search on its own, by name."""
    files: dict[str, bytes] = {}
    with style():
        if is_cell(found.architecture):
            files |= Picture.of(_cells({method: found.architecture}, 1), "cell", "").by_file_name
        if found.probabilities:
            files |= Picture.of(_probabilities({method: found}), "probabilities", "").by_file_name
    return files


def _probabilities(courses: dict[str, Found]) -> Figure:
    """Each panel is the unit square: epochs across, probability up."""
    across, down = 1.14, 1.55
    axes = sheet((-0.3, len(EDGES) * across), (-down * (len(courses) - 1) - 0.95, 1.6), inches=(1.2, 0.75))
    longest = max(found.epochs for found in courses.values())
    small = {"size": 7, "color": "#566170"}
    lines = defaultdict(list)
    for row, (method, found) in enumerate(courses.items()):
        y, course = -row * down, np.array(found.probabilities)
        course = np.concatenate([np.full_like(course[:1], 1 / len(CANDIDATES)), course])
        axes.text(0, y + 1.06, short_label(method), va="bottom", weight="bold", size=8)
        low, high = (
            max(0, math.ceil(20 * course.min()) - 1) / 20,
            min(20, math.floor(20 * course.max()) + 1) / 20,
        )
        course = (course - low) / (high - low)
        for level, value in enumerate((low, high)):
            axes.text(-0.04, y + level, f"{value:g}", small, ha="right", va="center")
        for edge in range(len(EDGES)):
            axes.add_patch(Rectangle((edge * across, y), 1, 1, facecolor="#f3f5f8", zorder=0))
            x = edge * across + np.arange(len(course)) / longest
            for name, line in zip(CANDIDATES, course[:, edge].T, strict=True):
                lines[name].append(np.column_stack([x, y + line]))
    for name, colour in COLOURS.items():
        axes.plot(*joined(lines[name]), color=colour, linewidth=1.2, label=SHORT_NAMES[name])
    for edge, (source, target) in enumerate(EDGES):
        axes.text(edge * across + 0.5, 1.36, f"edge {source}→{target}", ha="center")
        for offset, label, side in ((0, "0", "left"), (0.5, "epoch", "center"), (1, str(longest), "right")):
            axes.text(edge * across + offset, y - 0.08, label, small, ha=side, va="top")
    axes.legend(loc="lower center", ncols=len(COLOURS))
    return axes.figure  # type: ignore[return-value]


def _cells(cells: dict[str, str], columns: int) -> Figure:
    across, down = 3.9, 2.75
    rows = math.ceil(len(cells) / columns)
    axes = sheet((-0.45, columns * across - 0.45), (-down * (rows - 1) - 0.9, 1.9), inches=(0.72, 0.42))
    places = {}
    for position, (title, cell) in enumerate(cells.items()):
        x, y = position % columns * across, -(position // columns) * down
        axes.text(x + 1.5, y + 1.45, short_label(title, 42), ha="center", weight="bold", size=8)
        places[x, y] = cell
    draw_cells(axes, places)
    return axes.figure  # type: ignore[return-value]


def _accuracy_against_time(table: SearchTable) -> Figure:
    figure, axes = canvas(f"{table.dataset}, {table.images['test']:,} test images", height=4.4)
    longest = max((row.seconds.mean for row in table.rows if row.seconds), default=0) or 1
    untimed = 0
    for number, row in enumerate(table.rows):
        if row.accuracy_interval and row.seconds:
            # Methods that do not search would all stand at zero, so they stand side by side before it.
            untimed += not row.searches
            x = row.seconds.mean if row.searches else -0.03 * longest * untimed
            colour, marker = PALETTE[number % len(PALETTE)], MARKERS[number % len(MARKERS)]
            axes.vlines(x, *ends(row.accuracy_interval), color=colour, linewidth=1)
            axes.plot(x, row.accuracy_interval.value, marker, color=colour, markersize=5, label=row.method)
    percentiles.mark_baseline(axes, table, across=True)
    if untimed:
        axes.axvspan(-0.03 * longest * (untimed + 1), 0, color="#f3f5f8", zorder=0)
    axes.set_xticks([tick for tick in axes.get_xticks() if 0 <= tick <= 1.05 * longest])
    axes.set(xlabel="Search seconds" + " (shaded: no search)" * bool(untimed), ylabel="Test accuracy")
    figure.legend(loc="outside lower center", ncols=3, handletextpad=0, columnspacing=0.8, fontsize=8)
    return figure
