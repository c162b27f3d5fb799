"""A cell, drawn in text and on axes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path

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


def draw_in_text(architecture: str) -> str:
    """Empty for a network that is not made of cells."""
    if not is_cell(architecture):
        return ""
    return TEMPLATE.format(*(f" {SHORT_NAMES[name]} ".center(8, "─") for name in parse(architecture)))


def draw_cell(axes: Axes, cell: str, x: float = 0, y: float = 0) -> None:
    """Vertex k goes at (x + k, y). The drawing reaches 1.3 above that and 0.75 below."""
    for (source, target), name in zip(EDGES, parse(cell), strict=True):
        height, colour = ARCHES.get((source, target), 0), COLOURS[name]
        middle = x + (source + target) / 2
        arch = Path([(x + source, y), (middle, y + 2 * height), (x + target, y)], PARABOLA)
        width, dashes = (0.7, ":") if name == "none" else (1.5, "-")
        axes.add_artist(PathPatch(arch, fill=False, color=colour, linewidth=width, linestyle=dashes))
        if name != "none":
            box = {"facecolor": "white", "edgecolor": "none", "pad": 0.8}
            axes.text(middle, y + height, SHORT_NAMES[name], ha="center", va="center", size=7.5, bbox=box)
    axes.plot(x + np.arange(4), [y] * 4, "o", markersize=11, color="#1c2430")
    for vertex in range(4):
        axes.text(x + vertex, y, str(vertex), ha="center", va="center_baseline", color="white", size=7)
