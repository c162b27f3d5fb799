"""A cell, drawn in text and on axes."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from harness.spaces.nb201.cell import CANDIDATES, EDGES, SHORT_NAMES, is_cell, parse

# From the Okabe-Ito palette, which holds up under colour blindness.
COLOURS = dict(zip(CANDIDATES, ("#999999", "#009e73", "#e69f00", "#d55e00", "#0072b2"), strict=True))
TEMPLATE = """\
       ┌────────────────{3}────────────────┐
       ├─────────{1}─────────┐             │
input (0)──{0}─>(1)──{2}─>(2)──{5}─>(3) output
                     └─────────{4}─────────┘"""
ARCHES = {(0, 2): 0.6, (0, 3): 1.15, (1, 3): -0.6}
"""How far the edges that pass a vertex bend."""
PARABOLA = [Path.MOVETO, Path.CURVE3, Path.CURVE3]
LABEL_BOX = [(-1, -0.4), (1, -0.4), (1, 0.4), (-1, 0.4), (-1, -0.4)]
MARKS: dict[str, Any] = {"linestyle": "none", "markeredgewidth": 0, "clip_on": False}


def draw_in_text(architecture: str) -> str:
    """Empty for a network that is not made of cells."""
    if not is_cell(architecture):
        return ""
    return TEMPLATE.format(*(f" {SHORT_NAMES[name]} ".center(8, "─") for name in parse(architecture)))


def draw_cells(axes: Axes, cells: dict[tuple[float, float], str]) -> None:
    """Draw each cell at its (x, y), with vertex k at (x + k, y). It reaches 1.3 above that and 0.75 below.

    Parts that look alike share one path or one marker, which keeps the files small.
    """
    arches, middles = defaultdict(list), defaultdict(list)
    for (x, y), cell in cells.items():
        for (source, target), name in zip(EDGES, parse(cell), strict=True):
            height, middle = ARCHES.get((source, target), 0), x + (source + target) / 2
            arches[name].append(Path([(x + source, y), (middle, y + 2 * height), (x + target, y)], PARABOLA))
            middles[name].append((middle, y + height))
    for name, paths in arches.items():
        width, dashes = (0.7, ":") if name == "none" else (1.5, "-")
        path = Path.make_compound_path(*paths)
        axes.add_artist(PathPatch(path, fill=False, color=COLOURS[name], linewidth=width, linestyle=dashes))
        if name != "none":
            axes.plot(*np.transpose(middles[name]), marker=LABEL_BOX, markersize=22, color="white", **MARKS)
            for x, y in middles[name]:
                axes.text(x, y, SHORT_NAMES[name], ha="center", va="center", size=7.5)
    xs, ys = np.transpose(list(cells))
    for vertex in range(4):
        axes.plot(xs + vertex, ys, marker="o", markersize=11, color="#1c2430", **MARKS)
        axes.plot(xs + vertex, ys, marker=_digit(vertex), markersize=5.5, color="white", **MARKS)


def _digit(number: int) -> Path:
    outline = TextPath((0, 0), str(number))
    return outline.transformed(Affine2D().translate(*-outline.get_extents().get_points().mean(0)))
