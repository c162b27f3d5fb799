"""The scores themselves: each method's against accuracy, and the methods against each other."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.stats import rankdata

from harness.experiments.ranking.content import best_first, row_name
from harness.experiments.ranking.rows import Row
from harness.report.pictures import PALETTE, Picture, heat_map, sheet, short_label

if TYPE_CHECKING:
    from harness.experiments.ranking.table import RankingTable

MAX_POINTS = 300
PANELS_ACROSS = 5
MAX_METHODS = 100
"""These figures show so many of the best. tables/scores.csv and pairs.csv have them all."""
MAX_METHODS_WITH_NUMBERS = 20
"""A larger heat map has colours alone. Its numbers would be slow to draw, and too small to read."""
POINTS: dict[str, Any] = {"color": PALETTE[0], "alpha": 0.5, "markeredgewidth": 0, "zorder": 0.5}
SMALL = {"size": 6.5, "color": "#566170"}


def draw(table: RankingTable, stem: str) -> list[Picture]:
    rows = [row for row in best_first(table) if row.kendall and any(its is not None for its in row.scores)]
    if len(rows) < 2:
        return []
    among = f" These are the best {MAX_METHODS} of {len(rows):,} methods." if len(rows) > MAX_METHODS else ""
    rows = rows[:MAX_METHODS]
    accuracies = np.array(list(table.accuracies.values()))
    shown = np.random.default_rng(0).permutation(len(accuracies))[:MAX_POINTS]
    upwards = table.truth_column if table.truth_column.startswith(("-", "+")) else "Accuracy in percent"
    scatters = (
        f"{upwards} (up) against each method's score (across), for {len(shown):,} "
        "architectures under the first seeds. Failures and labels are left out."
    )
    agreements = "Kendall τ between the methods' own scores, under the first seeds."
    return [
        Picture.of(_scatters(rows, accuracies, shown), f"{stem}-scores", scatters + among),
        Picture.of(agreement_map(table, rows), f"{stem}-agreement", agreements + among),
    ]


def _scatters(rows: list[Row], accuracies: np.ndarray, shown: np.ndarray) -> Figure:
    """Each panel is a unit square on one set of axes, which is much quicker to draw."""
    across, down, columns = 1.15, 1.5, min(PANELS_ACROSS, len(rows))
    lines = math.ceil(len(rows) / columns)
    axes = sheet((-0.3, columns * across), (-down * (lines - 1) - 0.25, 1.3), inches=(1.25, 1))
    axes.set_rasterization_zorder(1)  # The panels and their thousands of points become one image.
    accuracies = accuracies[shown]
    for position, row in enumerate(rows):
        x, y = position % columns * across, -(position // columns) * down
        axes.add_patch(Rectangle((x, y), 1, 1, facecolor="#f3f5f8", zorder=0))
        axes.text(x, y + 1.04, short_label(row_name(row), 24), va="bottom", weight="bold", size=7)
        _panel(axes, x, y, np.array(row.scores, float)[shown], _scaled(accuracies))
        for level, value in enumerate((accuracies.min(), accuracies.max())) if not x else ():
            axes.text(-0.04, y + level, f"{value:.1f}", SMALL, ha="right", va=("bottom", "top")[level])
    return axes.figure  # type: ignore[return-value]


def _panel(axes: Axes, x: float, y: float, scores: np.ndarray, heights: np.ndarray) -> None:
    """Scores that a few outliers would squeeze into a corner stand by their rank."""
    scores, heights = scores[~np.isnan(scores)], heights[~np.isnan(scores)]
    if not len(scores):
        return
    squeezed = np.ptp(np.quantile(scores, [0.25, 0.75])) < 0.05 * np.ptp(scores)
    widths = _scaled(rankdata(scores) if squeezed else scores)
    size = 3.5 if len(scores) > 100 else 7
    axes.plot(x + widths, y + heights, ".", markersize=size, **POINTS)
    labels = f"{scores.min():.2g}", "by rank" * bool(squeezed), f"{scores.max():.2g}"
    for offset, label, side in zip((0, 0.5, 1), labels, ("left", "center", "right"), strict=True):
        axes.text(x + offset, y - 0.04, label, SMALL, ha=side, va="top")


def _scaled(values: np.ndarray) -> np.ndarray:
    return 0.03 + 0.94 * (values - values.min()) / (np.ptp(values) or 1)


def agreement_map(table: RankingTable, rows: list[Row]) -> Figure:
    names = list(map(row_name, rows))
    taus = np.full((len(names), len(names)), np.nan)
    places = {id(row): place for place, row in enumerate(rows)}
    for pair in table.pairs:
        higher, lower = (places.get(id(table.rows[position])) for position in pair.rows)
        if higher is not None and lower is not None:
            taus[lower, higher] = pair.agreement
    taus, has_numbers = taus[1:, :-1], len(names) <= MAX_METHODS_WITH_NUMBERS
    texts = [[f"{tau:z.2f}" if has_numbers and not math.isnan(tau) else "" for tau in line] for line in taus]
    return heat_map(taus, texts, names[1:], names[:-1], "Kendall τ", 0.33 if has_numbers else 0.21)
