"""The figures' common style, and their files."""

import io
import re
from contextlib import AbstractContextManager
from dataclasses import dataclass

import matplotlib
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


def file_stems(subjects: list[tuple[str, str]]) -> list[str]:
    """For each suite and benchmark. Only a clash is numbered, so that links to a figure last."""
    plain = [
        re.sub(r"[^a-z0-9]+", "-", f"{suite[:40]} {name[:40]}".lower()).strip("-") for suite, name in subjects
    ]
    return [stem + f"_{plain[:n].count(stem) + 1}" * (stem in plain[:n]) for n, stem in enumerate(plain)]
