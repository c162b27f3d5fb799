"""This module plots how well the trainings of a truth table agree with each other."""

import numpy as np

from harness.experiments.truth.results import TruthResults
from harness.experiments.truth.rows import LONGER_FACTOR, TruthRun
from harness.report.pictures import PALETTE, Picture, figure_with_axes

MAX_POINTS = 500


def draw_scatter_plots(table: TruthResults, stem: str) -> list[Picture]:
    """Plot the second seed's accuracies against the first seed's, and against the longer trainings'."""
    rows = table.trained_rows
    seed_pairs = [(row.runs[1], row.runs[0]) for row in rows]
    longer_pairs = [(row.runs[1], row.longer) for row in rows if row.longer]
    pictures = [
        _scatter_plot(table, f"{stem}-seeds", seed_pairs, y_training=f"seed {table.seeds[0]}"),
        _scatter_plot(table, f"{stem}-longer", longer_pairs, y_training=f"{LONGER_FACTOR} times as long"),
    ]
    return [picture for picture in pictures if picture is not None]


def _scatter_plot(
    table: TruthResults, name: str, run_pairs: list[tuple[TruthRun, TruthRun]], y_training: str
) -> Picture | None:
    """Plot the test accuracies of pairs of runs, or return None if no pair has both.

    The first run of a pair is the second seed's, and goes on the x axis. `y_training` describes the other.
    """
    points = [(x.accuracy, y.accuracy) for x, y in run_pairs[:MAX_POINTS] if y.accuracy is not None]
    if not points:
        return None
    x_training = f"seed {table.seeds[1]}"
    x_values, y_values = np.array(points, float).T
    figure, axes = figure_with_axes(f"{table.dataset}, {len(points):,} architectures", height=3.6)
    axes.plot(x_values, y_values, ".", color=PALETTE[0], alpha=0.6, markeredgewidth=0, rasterized=True)
    axes.set(xlabel=f"Test accuracy, {x_training}", ylabel=f"Test accuracy, {y_training}")
    caption = (
        f"Each point is one architecture that was trained twice ({x_training}, and {y_training}). "
        f"The majority baseline is {table.baseline_text}."
    )
    return Picture.of(figure, name, caption)
