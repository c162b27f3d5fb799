"""What a report says, as plain text. Each format only lays it out and escapes it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from harness.stats.interval import Interval

MAX_NAMED = 3
NO_ENDS = " [?, ?]"


@dataclass(frozen=True)
class Grid:
    """The first column is text, and the others are numbers unless it is `prose`."""

    caption: str
    headers: list[str]
    rows: list[list[str]]
    marks: dict[tuple[int, int], str] = field(default_factory=dict)
    """By row and column: a class of the HTML page's, such as "best" or "tie"."""
    prose: bool = False
    label: str = ""
    """For LaTeX's \\ref."""

    @classmethod
    def of(cls, caption: str, columns: dict[str, list[str]]) -> "Grid":
        """Without the columns that are empty."""
        filled = {header: cells for header, cells in columns.items() if any(cells)}
        return cls(caption, list(filled), [list(row) for row in zip(*filled.values(), strict=True)])

    def marked(self, header: str, best: Iterable[int], ties: Iterable[int]) -> "Grid":
        """With those rows of one column marked."""
        kinds = dict.fromkeys(ties, "tie") | dict.fromkeys(best, "best")
        marks = {(row, self.headers.index(header)): kind for row, kind in kinds.items()}
        return replace(self, marks=self.marks | marks)


@dataclass(frozen=True)
class Section:
    title: str
    protocol: dict[str, str]
    grids: list[Grid]
    notes: list[str]
    guide: str
    """How to read every section of its kind."""
    finding: str = ""
    """What it shows, in a sentence or two."""
    leads: bool = False
    """Whether it comes first, and stays open where a long report folds the others away."""


@dataclass(frozen=True)
class Answer:
    """A line of a report's opening."""

    topic: str
    text: str
    section: str
    """The title of the one that bears it out."""

    @classmethod
    def of(cls, section: Section) -> "Answer":
        return cls(f"{section.title}.", section.finding, section.title)


class Citations(dict[str, int]):
    """Numbers sources in the order of their first use."""

    def cite(self, source: str) -> str:
        return f"({self.setdefault(source, len(self) + 1)})"

    def numbered(self) -> list[str]:
        return [f"({number}) {source}" for source, number in self.items()]

    def notes(self) -> list[str]:
        caution = (
            "Published figures are context, not a verdict: their samples and protocols differ from ours."
        )
        return [*self.numbered(), caution] if self else []


def format_interval(interval: Interval | None, sign: str = "", decimals: int = 3) -> str:
    if interval is None:
        return "undefined"
    # A difference keeps its sign when it rounds to zero, since a verdict may turn on it.
    spec = f"{sign or 'z'}.{decimals}f"
    value, low, high = ("?" if number is None else format(number + 0.0, spec) for _, number in interval)
    return f"{value} [{low}, {high}]"


def signed(difference: Interval | None) -> str:
    return format_interval(difference, "+")


def format_number(number: float | None, decimals: int) -> str:
    return "" if number is None else f"{number:.{decimals}f}"


def leader_sentence(best: list[str], ties: list[str], quality: str, figure: str) -> str:
    """Say which methods have a `quality`, such as "the highest τ". Exact equals share it."""
    verb = "has" if len(best) == 1 else "share"
    return f"{' and '.join(best)} {verb} {quality}: {figure}.{tie_sentence(ties)}"


def tie_sentence(names: list[str]) -> str:
    if len(names) > MAX_NAMED:
        return f" {len(names)} others cannot be told from it{', random among them' * ('random' in names)}."
    return f" It cannot be told from {' or '.join(names)}." if names else ""


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
