"""How a truth table's trainings agree with each other."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from harness.experiments.truth.rows import LONGER
from harness.report.pictures import PALETTE, Picture, canvas

if TYPE_CHECKING:
    from harness.experiments.truth.table import TruthTable

MAX_POINTS = 500


def draw(table: TruthTable, stem: str) -> list[Picture]:
    first, second = (f"seed {seed}" for seed in table.seeds[:2])
    scatters = {
        "seeds": (first, [(row.runs[1], row.runs[0]) for row in table.trained_rows]),
        "longer": (
            f"{LONGER} times as long",
            [(row.runs[1], row.longer) for row in table.trained_rows if row.longer],
        ),
    }
    pictures = []
    for name, (other, pairs) in scatters.items():
        if points := [(x.accuracy, y.accuracy) for x, y in pairs[:MAX_POINTS] if y.accuracy is not None]:
            figure, axes = canvas(f"{table.dataset}, {len(points):,} architectures", height=3.6)
            axes.plot(
                *np.array(points, float).T,
                ".",
                color=PALETTE[0],
                alpha=0.6,
                markeredgewidth=0,
                rasterized=True,
            )
            axes.set(xlabel=f"Test accuracy, {second}", ylabel=f"Test accuracy, {other}")
            caption = f"Each point is one architecture, trained twice: {second}, and {other}."
            caption += f" The majority baseline is {table.baseline_text}."
            pictures.append(Picture.of(figure, f"{stem}-{name}", caption))
    return pictures
