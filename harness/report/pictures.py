"""The figures' common style, and their files."""

import io
import logging
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from urllib.parse import quote

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.typing import ArrayLike

from harness.core.csv_escaping import printable

GRID_COLOUR = "#e3e6ea"
STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "xtick.bottom": False,  # The grid marks the same places, and a report holds each mark twice.
    "ytick.left": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "grid.color": GRID_COLOUR,
    "legend.frameon": False,
    "text.parse_math": False,
    "savefig.dpi": 120,  # Of the dense parts of a figure, which are drawn as pixels.
    "path.simplify_threshold": 0.25,  # In points. Long curves then lose the vertices that cannot be seen.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",  # Text stays text, at a third of the size.
    "font.sans-serif": ["DejaVu Sans"],
    "svg.hashsalt": "nas-harness",  # With no date, the same table then gives the same bytes.
}
# Okabe and Ito's, which holds up under colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "osD^v"
NO_METADATA = {"svg": dict.fromkeys(("Creator", "Date", "Format", "Type")), "pdf": {"CreationDate": None}}
EAST_ASIAN_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei"),  # Linux
    *("Hiragino Sans", "Hiragino Sans GB", "Arial Unicode MS"),  # macOS
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),  # Windows
)
MAX_LABEL_WIDTH = 60
"""In Latin letters. A longer name is cut short in figures, where it would leave no room for the data."""
INCHES_PER_LETTER = 0.075


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    files: dict[str, bytes]
    """By file extension."""
    wide: bool = False

    @classmethod
    def of(cls, figure: Figure, name: str, caption: str) -> "Picture":
        _add_east_asian_fonts(figure)
        files = {}
        with _without_font_warnings():
            for extension, metadata in NO_METADATA.items():
                buffer = io.BytesIO()
                figure.savefig(buffer, format=extension, metadata=metadata)
                files[extension] = buffer.getvalue()
                figure.set_layout_engine(None)  # The first file's layout serves the second.
        return cls(name, caption, files, wide=figure.get_figwidth() > 7)

    @property
    def data_address(self) -> str:
        """The SVG as a URL that is safe between single quotes in HTML, and shorter than base64."""
        return "data:image/svg+xml," + quote(self.files["svg"], safe=' "<>=/:;,(){}*+')

    @property
    def by_file_name(self) -> dict[str, bytes]:
        return {f"{self.name}.{extension}": data for extension, data in self.files.items()}


def _add_east_asian_fonts(figure: Figure) -> None:
    """Let text with wide characters fall back on the installed fonts that have them, which a PDF needs.

    Other text keeps its font, so that its figure is the same on every machine.
    """
    for text in figure.findobj(Text):
        if text_width(text.get_text()) > len(text.get_text()):
            installed = sorted(set(EAST_ASIAN_FONTS).intersection(font_manager.get_font_names()))
            text.set_fontfamily(["sans-serif", *installed])


@contextmanager
def _without_font_warnings() -> Iterator[None]:
    """Hide what the fonts here lack, a glyph or a weight. The reader's own fonts draw an SVG's text."""
    logger = logging.getLogger(font_manager.__name__)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not supp")
            yield
    finally:
        logger.setLevel(level)


def text_width(text: str) -> int:
    """Return its width in Latin letters. A Chinese, Japanese or Korean character is as wide as two."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def short_label(name: str, width: int = MAX_LABEL_WIDTH) -> str:
    """Return a user's name for a figure. One that is too wide loses its middle, as variants differ late."""
    name = printable(name)
    if text_width(name) <= width:
        return name
    kept = width // 2
    while text_width(label := f"{name[:kept]}…{name[-kept:]}") > width:
        kept -= 1
    return label


def label_inches(labels: Iterable[str]) -> float:
    """Estimate the room that the widest of some labels takes."""
    return INCHES_PER_LETTER * max(map(text_width, labels), default=0)


def style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(STYLE)  # type: ignore[arg-type]


def canvas(title: str, height: float, width: float = 5.6) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    axes.set_title(short_label(title), loc="left", fontsize=10)
    axes.grid()
    axes.locator_params(nbins=6)
    return figure, axes


def joined(lines: Iterable[ArrayLike]) -> np.ndarray:
    """Return (x, y) of several lines, each (points, 2), with gaps between. One path makes a smaller file."""
    gap = np.full((1, 2), np.nan)
    return np.concatenate([gap, *(np.vstack([line, gap]) for line in lines)]).T


def label_rows(axes: Axes, names: list[str]) -> None:
    """Name the rows 0, 1, … from the top down, and rule them with one path in place of a line each."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.yaxis.grid(False)
    rules = joined([(0, y), (1, y)] for y in range(len(names)))
    axes.plot(*rules, transform=axes.get_yaxis_transform(), color=GRID_COLOUR, linewidth=0.8, zorder=0)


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
    """Draw (rows, columns) values from −1 to 1, with a text in each cell."""
    rows, columns = list(map(short_label, rows)), list(map(short_label, columns))
    width = max(5.6, 1.6 + label_inches(rows) + inches_a_column * max(4, len(columns)))
    height = max(1.7, 0.65 * label_inches(columns)) + 0.21 * len(rows)
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    for (y, x), value in np.ndenumerate(values):
        if texts[y][x]:
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(x, y, texts[y][x], ha="center", va="center", size=7.5, color=colour, in_layout=False)
    image = axes.imshow(values, cmap="RdBu", vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
    axes.set_xticks(range(len(columns)), columns, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(rows)), rows)
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label=quantity, shrink=0.6, aspect=30)
    return figure


def file_stems(subjects: list[tuple[str, str]]) -> list[str]:
    """For each suite and benchmark. Only a clash is numbered, so that links to a figure last."""
    plain = [
        re.sub(r"[^a-z0-9]+", "-", f"{suite[:40]} {name[:40]}".lower()).strip("-") for suite, name in subjects
    ]
    return [stem + f"_{plain[:n].count(stem) + 1}" * (stem in plain[:n]) for n, stem in enumerate(plain)]
