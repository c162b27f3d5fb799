"""The figures' common style, and their files."""

import io
import re
from contextlib import AbstractContextManager
from dataclasses import dataclass

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.report.svg import compact

STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e3e6ea",
    "legend.frameon": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",  # Text stays text, at a third of the size.
    "font.sans-serif": ["DejaVu Sans", "Verdana", "sans-serif"],
    "svg.hashsalt": "nas-harness",  # With no date, the same table then gives the same bytes.
}
# Okabe and Ito's, which holds up under colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "osD^v"
UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    files: dict[str, bytes]
    """By file extension."""
    wide: bool = False

    @classmethod
    def of(cls, figure: Figure, name: str, caption: str) -> "Picture":
        files = {}
        for extension, metadata in UNDATED.items():
            buffer = io.BytesIO()
            figure.savefig(buffer, format=extension, metadata=metadata)
            files[extension] = buffer.getvalue()
        files["svg"] = compact(files["svg"])
        return cls(name, caption, files, wide=figure.get_figwidth() > 7)

    @property
    def by_file_name(self) -> dict[str, bytes]:
        return {f"{self.name}.{extension}": data for extension, data in self.files.items()}


def style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(STYLE)  # type: ignore[arg-type]


def canvas(title: str, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.6, height), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, loc="left", fontsize=10)
    axes.grid()
    return figure, axes


def sheet(x: tuple[float, float], y: tuple[float, float], inches: tuple[float, float]) -> Axes:
    """Bare axes that fill a figure, at so many `inches` a unit."""
    figure = Figure(figsize=(inches[0] * (x[1] - x[0]), inches[1] * (y[1] - y[0])))
    axes = figure.add_axes((0, 0, 1, 1), xlim=x, ylim=y)
    axes.set_axis_off()
    return axes


def heat_map(
    values: np.ndarray,
    texts: list[list[str]],
    rows: list[str],
    columns: list[str],
    quantity: str,
    inches_a_column: float,
) -> Figure:
    """Of (rows, columns) values from −1 to 1, with a text in each cell."""
    width = max(5.6, 1.6 + 0.07 * max(map(len, rows)) + inches_a_column * max(4, len(columns)))
    figure = Figure(figsize=(width, 1.7 + 0.21 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for (y, x), value in np.ndenumerate(values):
        if text := texts[y][x]:
            colour = "white" if abs(value) > 0.6 else "#1c2430"
            axes.text(x, y, text, ha="center", va="center", size=7.5, color=colour, in_layout=False)
    edges = (np.arange(count + 1) - 0.5 for count in values.shape[::-1])
    mesh = axes.pcolormesh(*edges, values, cmap="RdBu", vmin=-1, vmax=1)
    axes.set_xticks(range(len(columns)), columns, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(rows)), rows)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, label=quantity, shrink=0.6, aspect=30)
    return figure


def file_stems(subjects: list[tuple[str, str]]) -> list[str]:
    """For each suite and benchmark. Only a clash is numbered, so that links to a figure last."""
    plain = [
        re.sub(r"[^a-z0-9]+", "-", f"{suite[:40]} {name[:40]}".lower()).strip("-") for suite, name in subjects
    ]
    return [stem + f"_{plain[:n].count(stem) + 1}" * (stem in plain[:n]) for n, stem in enumerate(plain)]
