"""This module plots the raw scores: each method's against accuracy, and the methods against each other."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.stats import rankdata

from harness.experiments.ranking.content import starred_name
from harness.experiments.ranking.data import RankingData
from harness.experiments.ranking.rows import Row
from harness.report.pictures import PALETTE, Picture, diagram_axes, heat_map, short_label

MAX_POINTS = 300
MAX_PANELS_PER_LINE = 5
MAX_METHODS = 100
"""These figures show only this many of the best methods. tables/scores.csv and pairs.csv have them all."""
MAX_METHODS_WITH_NUMBERS = 20
"""A larger heat map has colours alone. Its numbers would be slow to draw, and too small to read."""
PANEL_STEP_X = 1.15
PANEL_STEP_Y = 1.5
POINT_STYLE: dict[str, Any] = {"color": PALETTE[0], "alpha": 0.5, "markeredgewidth": 0, "zorder": 0.5}
TICK_FONT = {"size": 6.5, "color": "#566170"}


def draw(table: RankingData, stem: str) -> list[Picture]:
    """Draw the scatter plots and the agreement map, if at least two methods have scores."""
    rows = [
        row for row in table.best_first() if row.kendall and any(score is not None for score in row.scores)
    ]
    if len(rows) < 2:
        return []
    limit_note = ""
    if len(rows) > MAX_METHODS:
        limit_note = f" These are the best {MAX_METHODS} of {len(rows):,} methods."
        rows = rows[:MAX_METHODS]
    accuracies = np.array(list(table.accuracies.values()))
    shown = np.random.default_rng(0).permutation(len(accuracies))[:MAX_POINTS]
    # A user puts a sign before the name of a ground-truth column that is no accuracy, such as -loss.
    y_quantity = table.truth_column if table.truth_column.startswith(("-", "+")) else table.metric.title
    scatter_caption = (
        f"{y_quantity} (vertical) against each method's score (horizontal), for {len(shown):,} architectures "
        "under the first seeds. Failed scores and labelled architectures are left out."
    )
    agreement_caption = "Kendall τ between the scores of each two methods, under the first seeds."
    return [
        Picture.of(
            _plot_panels(rows, accuracies, shown, table.metric.decimals - 1),
            f"{stem}-scores",
            scatter_caption + limit_note,
        ),
        Picture.of(agreement_map(table, rows), f"{stem}-agreement", agreement_caption + limit_note),
    ]


def _plot_panels(rows: list[Row], accuracies: np.ndarray, shown: np.ndarray, decimals: int) -> Figure:
    """Draw a scatter panel for each row, of the architectures at the positions `shown`.

    All panels are unit squares on one set of axes, which is much quicker to draw than a set for each.
    """
    column_count = min(MAX_PANELS_PER_LINE, len(rows))
    line_count = math.ceil(len(rows) / column_count)
    x_limits = -0.3, column_count * PANEL_STEP_X
    y_limits = -PANEL_STEP_Y * (line_count - 1) - 0.25, 1.3
    axes = diagram_axes(x_limits, y_limits, inches=(1.25, 1))
    axes.set_rasterization_zorder(1)  # The panels and their thousands of points become one image.
    accuracies = accuracies[shown]
    heights = _scale_to_panel(accuracies)
    for position, row in enumerate(rows):
        line, column = divmod(position, column_count)
        left = column * PANEL_STEP_X
        bottom = -line * PANEL_STEP_Y
        axes.add_patch(Rectangle((left, bottom), 1, 1, facecolor="#f3f5f8", zorder=0))
        axes.text(left, bottom + 1.04, short_label(starred_name(row), 24), va="bottom", weight="bold", size=7)
        _plot_points(axes, left, bottom, np.array(row.scores, float)[shown], heights)
        if column == 0:
            axes.text(-0.04, bottom, f"{accuracies.min():.{decimals}f}", TICK_FONT, ha="right", va="bottom")
            axes.text(-0.04, bottom + 1, f"{accuracies.max():.{decimals}f}", TICK_FONT, ha="right", va="top")
    return axes.figure  # type: ignore[return-value]


def _plot_points(axes: Axes, left: float, bottom: float, scores: np.ndarray, heights: np.ndarray) -> None:
    """Fill one panel. If a few outliers would squeeze most scores into a corner, plot their ranks."""
    has_score = ~np.isnan(scores)
    if not has_score.any():
        return
    scores = scores[has_score]
    interquartile_range = np.ptp(np.quantile(scores, [0.25, 0.75]))
    by_rank = interquartile_range < 0.05 * np.ptp(scores)
    offsets = _scale_to_panel(rankdata(scores) if by_rank else scores)
    marker_size = 3.5 if len(scores) > 100 else 7
    axes.plot(left + offsets, bottom + heights[has_score], ".", markersize=marker_size, **POINT_STYLE)
    below = bottom - 0.04
    axes.text(left, below, f"{scores.min():.2g}", TICK_FONT, ha="left", va="top")
    axes.text(left + 0.5, below, "by rank" if by_rank else "", TICK_FONT, ha="center", va="top")
    axes.text(left + 1, below, f"{scores.max():.2g}", TICK_FONT, ha="right", va="top")


def _scale_to_panel(values: np.ndarray) -> np.ndarray:
    """Map the values linearly onto [0.03, 0.97], which keeps the points off a panel's edges."""
    return 0.03 + 0.94 * (values - values.min()) / (np.ptp(values) or 1)


def agreement_map(table: RankingData, rows: list[Row]) -> Figure:
    """Draw a triangular heat map of τ between the scores of each two of `rows`, which are best first.

    The values come from the table's paired tests, so a pair that was not tested stays blank.
    """
    names = [starred_name(row) for row in rows]
    index_of = {row.key: index for index, row in enumerate(rows)}
    taus = np.full((len(rows), len(rows)), np.nan)
    for pair in table.pairs:
        higher, lower = (table.rows[position].key for position in pair.rows)
        if higher in index_of and lower in index_of:
            taus[index_of[lower], index_of[higher]] = pair.agreement
    taus = taus[1:, :-1]  # The first line and the last column of a lower triangle are empty.
    has_numbers = len(rows) <= MAX_METHODS_WITH_NUMBERS
    texts = [[f"{tau:z.2f}" if has_numbers and not math.isnan(tau) else "" for tau in line] for line in taus]
    return heat_map(taus, texts, names[1:], names[:-1], "Kendall τ", 0.33 if has_numbers else 0.21)
