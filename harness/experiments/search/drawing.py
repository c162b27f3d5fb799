"""This module draws cells, as text or as graphs, and the course of a supernet's operation probabilities.

All the panels of a figure share one set of axes, which matplotlib draws much faster than many.
"""

import math
from collections import defaultdict
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from harness.optimizers.base import Found
from harness.report.pictures import diagram_axes, join_lines, short_label
from harness.spaces.nb201.cell import CANDIDATES, EDGES, SHORT_NAMES, is_cell, parse

OPERATION_COLOURS = dict(
    zip(CANDIDATES, ("#999999", "#009e73", "#e69f00", "#d55e00", "#0072b2"), strict=True)
)
"""The colours come from the Okabe-Ito palette, which holds up under colour blindness."""
SHADE = "#f3f5f8"
TEXT_DIAGRAM = """\
       ┌──────────────────{3}──────────────────┐
       ├──────────{1}───────────┐              │
input (0)──{0}─>(1)──{2}─>(2)──{5}─>(3) output
                      └──────────{4}───────────┘"""
ARC_HEIGHTS = {(0, 2): 0.6, (0, 3): 1.15, (1, 3): -0.6}
"""An edge that skips a vertex bends this far above the line of vertices, or below it if negative."""
QUADRATIC_CURVE = [Path.MOVETO, Path.CURVE3, Path.CURVE3]
LABEL_BOX = [(-1, -0.4), (1, -0.4), (1, 0.4), (-1, 0.4), (-1, -0.4)]
"""This rectangular marker hides an edge behind the name of its operation."""
MARKERS_ONLY: dict[str, Any] = {"linestyle": "none", "markeredgewidth": 0, "clip_on": False}
TICK_FONT = {"size": 7, "color": "#566170"}


def draw_in_text(architecture: str) -> str:
    """Return a cell as a diagram for the terminal, or an empty string if the architecture is not a cell."""
    if not is_cell(architecture):
        return ""
    edge_labels = [f" {SHORT_NAMES[operation]} ".center(8, "─") for operation in parse(architecture)]
    return TEXT_DIAGRAM.format(*edge_labels)


def cell_figure(cells_by_title: dict[str, str], columns: int) -> Figure:
    """Draw each cell as a graph under its title, in a grid with the given number of columns."""
    panel_width, panel_height = 3.9, 2.75
    rows = math.ceil(len(cells_by_title) / columns)
    x_range = (-0.45, columns * panel_width - 0.45)
    y_range = (-panel_height * (rows - 1) - 0.9, 1.9)
    axes = diagram_axes(x_range, y_range, inches=(0.72, 0.42))
    cells_by_origin = {}
    for position, (title, cell) in enumerate(cells_by_title.items()):
        row, column = divmod(position, columns)
        x, y = column * panel_width, -row * panel_height
        axes.text(x + 1.5, y + 1.45, short_label(title, 42), ha="center", weight="bold", size=8)
        cells_by_origin[x, y] = cell
    _draw_edges(axes, cells_by_origin)
    _draw_vertices(axes, list(cells_by_origin))
    return cast(Figure, axes.figure)


def _draw_edges(axes: Axes, cells_by_origin: dict[tuple[float, float], str]) -> None:
    """Draw and name the edges of each cell. The cell with origin (x, y) has its vertex k at (x + k, y).

    All the edges with one operation share one path, which keeps the files small.
    """
    arcs = defaultdict(list)
    midpoints = defaultdict(list)
    for (x, y), cell in cells_by_origin.items():
        for (source, target), operation in zip(EDGES, parse(cell), strict=True):
            height = ARC_HEIGHTS.get((source, target), 0)
            middle_x = x + (source + target) / 2
            # A quadratic curve rises half as high as its control point.
            points = [(x + source, y), (middle_x, y + 2 * height), (x + target, y)]
            arcs[operation].append(Path(points, QUADRATIC_CURVE))
            midpoints[operation].append((middle_x, y + height))
    for operation, paths in arcs.items():
        width, dashes = (0.7, ":") if operation == "none" else (1.5, "-")
        path = Path.make_compound_path(*paths)
        colour = OPERATION_COLOURS[operation]
        axes.add_artist(PathPatch(path, fill=False, color=colour, linewidth=width, linestyle=dashes))
        if operation != "none":
            xs, ys = np.transpose(midpoints[operation])
            axes.plot(xs, ys, marker=LABEL_BOX, markersize=22, color="white", **MARKERS_ONLY)
            for x, y in midpoints[operation]:
                axes.text(x, y, SHORT_NAMES[operation], ha="center", va="center", size=7.5)


def _draw_vertices(axes: Axes, origins: list[tuple[float, float]]) -> None:
    """Draw the four numbered vertices of each cell. All cells share the markers, which keeps files small."""
    xs, ys = np.transpose(origins)
    for vertex in range(4):
        axes.plot(xs + vertex, ys, marker="o", markersize=11, color="#1c2430", **MARKERS_ONLY)
        axes.plot(
            xs + vertex, ys, marker=_digit_marker(vertex), markersize=5.5, color="white", **MARKERS_ONLY
        )


def _digit_marker(digit: int) -> Path:
    """Return the outline of a digit, centred on the origin so that it can serve as a marker."""
    outline = TextPath((0, 0), str(digit))
    centre_x, centre_y = outline.get_extents().get_points().mean(0)
    return outline.transformed(Affine2D().translate(-centre_x, -centre_y))


def probability_figure(searches: dict[str, Found]) -> Figure:
    """Draw operation probabilities against epochs, with a row of panels per method and a column per edge.

    Each panel is a unit square. Its width stands for the epochs of the longest search, and its height for
    the range of the method's probabilities.
    """
    column_step, row_step = 1.14, 1.55
    x_range = (-0.3, len(EDGES) * column_step)
    y_range = (-row_step * (len(searches) - 1) - 0.95, 1.6)
    axes = diagram_axes(x_range, y_range, inches=(1.2, 0.75))
    max_epochs = max(found.epochs for found in searches.values())

    lines_by_operation = defaultdict(list)
    for row, (method, found) in enumerate(searches.items()):
        bottom = -row * row_step
        heights, low, high = _scaled_probabilities(found)
        axes.text(0, bottom + 1.06, short_label(method), va="bottom", weight="bold", size=8)
        axes.text(-0.04, bottom, f"{low:g}", TICK_FONT, ha="right", va="center")
        axes.text(-0.04, bottom + 1, f"{high:g}", TICK_FONT, ha="right", va="center")
        for edge in range(len(EDGES)):
            left = edge * column_step
            axes.add_patch(Rectangle((left, bottom), 1, 1, facecolor=SHADE, zorder=0))
            xs = left + np.arange(len(heights)) / max_epochs
            for operation, line in zip(CANDIDATES, heights[:, edge].T, strict=True):
                lines_by_operation[operation].append(np.column_stack([xs, bottom + line]))
    for operation, colour in OPERATION_COLOURS.items():
        lines = join_lines(lines_by_operation[operation])
        axes.plot(*lines, color=colour, linewidth=1.2, label=SHORT_NAMES[operation])

    below_last_row = -(len(searches) - 1) * row_step - 0.08
    epoch_labels = ((0, "0", "left"), (0.5, "epoch", "center"), (1, str(max_epochs), "right"))
    for edge, (source, target) in enumerate(EDGES):
        left = edge * column_step
        axes.text(left + 0.5, 1.36, f"edge {source}→{target}", ha="center")
        for offset, text, alignment in epoch_labels:
            axes.text(left + offset, below_last_row, text, TICK_FONT, ha=alignment, va="top")
    axes.legend(loc="lower center", ncols=len(OPERATION_COLOURS))
    return cast(Figure, axes.figure)


def _scaled_probabilities(found: Found) -> tuple[np.ndarray, float, float]:
    """Scale a search's operation probabilities to the height of a panel.

    Returns:
        The heights from 0 to 1, with shape (epochs + 1, edges, operations), whose first entry is the uniform
        start. Then the probabilities at heights 0 and 1, the next multiples of 0.05 beyond the data.
    """
    after_each_epoch = np.array(found.probabilities)
    start = np.full_like(after_each_epoch[:1], 1 / len(CANDIDATES))
    probabilities = np.concatenate([start, after_each_epoch])
    low = max(0, math.ceil(20 * probabilities.min()) - 1) / 20
    high = min(20, math.floor(20 * probabilities.max()) + 1) / 20
    return (probabilities - low) / (high - low), low, high
