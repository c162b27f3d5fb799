"""This module holds a report's content as plain text. Each output format only lays it out and escapes it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from harness.stats.interval import Interval

MAX_NAMED = 3
"""A sentence names at most this many methods or benchmarks. It gives a count in place of a longer list."""
UNKNOWN_ENDS = " [?, ?]"
"""`format_interval` ends with this text if the ends of the interval are unknown."""


@dataclass(frozen=True)
class Grid:
    """A Grid is one printed table, whose entries are already formatted as text.

    Attributes:
        caption: The heading above the table.
        headers: The heading of each column.
        rows: The entries of each row. The first entry names the row.
        marks: The highlight, such as "best" or "tie", of the entry at (row, column). It is a CSS class.
        prose: True if the entries are sentences, which are aligned left. Otherwise they are numbers.
        label: The label by which LaTeX's \\ref finds the table, without the prefix "tab:".
    """

    caption: str
    headers: list[str]
    rows: list[list[str]]
    marks: dict[tuple[int, int], str] = field(default_factory=dict)
    prose: bool = False
    label: str = ""

    @classmethod
    def of(cls, caption: str, columns: dict[str, list[str]]) -> "Grid":
        """Build a grid from its columns, by header. A column whose entries are all empty is left out.

        Example:
            >>> Grid.of("Scores", {"Method": ["a", "b"], "Note": ["", ""], "τ": ["0.5", "0.4"]}).rows
            [['a', '0.5'], ['b', '0.4']]
        """
        filled_columns = {header: entries for header, entries in columns.items() if any(entries)}
        rows = [list(row) for row in zip(*filled_columns.values(), strict=True)]
        return cls(caption, list(filled_columns), rows)

    def marked(self, header: str, best: Iterable[int], ties: Iterable[int]) -> "Grid":
        """Return a copy in which the rows `best` and `ties` are highlighted in the column under `header`.

        `best` and `ties` are row numbers: of the best methods, and of those statistically tied with them.
        """
        mark_by_row = dict.fromkeys(ties, "tie") | dict.fromkeys(best, "best")
        new_marks = {(row, self.headers.index(header)): mark for row, mark in mark_by_row.items()}
        return replace(self, marks=self.marks | new_marks)


@dataclass(frozen=True)
class Section:
    """A Section is everything that a report says under one heading, apart from the figures.

    Attributes:
        title: The heading.
        protocol: Short facts on how the results were measured, by topic, such as {"Seeds": "1, 2"}.
        grids: The printed tables.
        notes: The remarks below the tables.
        guide: Paragraphs on how to read what the section shows. A report prints each distinct one once.
        finding: The main result, in a sentence or two.
        leads: True if the section comes first, and stays open when a long report collapses the others.
    """

    title: str
    protocol: dict[str, str]
    grids: list[Grid]
    notes: list[str]
    guide: list[str]
    finding: str = ""
    leads: bool = False


@dataclass(frozen=True)
class SummaryLine:
    """This class holds one line of the summary at the top of a report.

    Attributes:
        topic: The line's opening words, which are shown as a link.
        text: The result, in a sentence or two.
        section: The title of the section that has the evidence. The link leads there.
    """

    topic: str
    text: str
    section: str

    @classmethod
    def of(cls, section: Section) -> "SummaryLine":
        """Return the summary line that gives a section's title and its finding."""
        return cls(topic=f"{section.title}.", text=section.finding, section=section.title)


class Citations(dict[str, int]):
    """This dictionary numbers sources in the order in which they are first cited.

    Example:
        >>> citations = Citations()
        >>> [citations.cite(source) for source in ("Paper A", "Paper B", "Paper A")]
        ['(1)', '(2)', '(1)']
    """

    def cite(self, source: str) -> str:
        """Return the source's number in parentheses. A new source gets the next number."""
        number = self.setdefault(source, len(self) + 1)
        return f"({number})"

    def numbered(self) -> list[str]:
        """Return the list of references, with one line for each source."""
        return [f"({number}) {source}" for source, number in self.items()]

    def notes(self) -> list[str]:
        """Return the references and a caution about published figures, or nothing if none was cited."""
        if not self:
            return []
        caution = (
            "Published figures are shown only for context: their samples and protocols differ from ours."
        )
        return [*self.numbered(), caution]


def format_interval(interval: Interval | None, sign: str = "", decimals: int = 3) -> str:
    """Format a value and its interval as "value [low, high]", with "?" for an unknown end.

    With `sign="+"`, every number has a sign, even one that rounds to zero, since a verdict may depend on it.

    Example:
        >>> format_interval(Interval(value=0.5, low=-0.0001, high=None))
        '0.500 [0.000, ?]'
    """
    if interval is None:
        return "undefined"
    sign_option = sign or "z"  # "z" drops the minus of a number that rounds to zero.

    def format_one(number: float | None) -> str:
        if number is None:
            return "?"
        return format(number + 0.0, f"{sign_option}.{decimals}f")  # Adding 0.0 turns -0.0 into 0.0.

    return f"{format_one(interval.value)} [{format_one(interval.low)}, {format_one(interval.high)}]"


def format_difference(difference: Interval | None) -> str:
    """Format a difference and its interval, with a plus or minus sign on every number."""
    return format_interval(difference, "+")


def format_number(number: float | None, decimals: int) -> str:
    """Format a number for a table. A missing number gives an empty entry."""
    return "" if number is None else f"{number:.{decimals}f}"


def leader_sentence(best: list[str], ties: list[str], quality: str, figure: str) -> str:
    """Say which methods are the best by some measure, and which are statistically tied with them.

    Example:
        >>> leader_sentence(["snip"], ["zen"], "the highest τ", "0.60")
        'snip has the highest τ: 0.60. It is statistically tied with zen.'
    """
    verb = "has" if len(best) == 1 else "share"
    return f"{joined_with_and(best)} {verb} {quality}: {figure}.{tie_sentence(ties)}"


def tie_sentence(names: list[str]) -> str:
    """Say which methods are tied with the best one. The text begins with a space, or is empty if none is.

    A long list is only counted, but the random baseline is still named: a tie with it shows that the best
    method is not known to beat chance.
    """
    if not names:
        return ""
    if len(names) <= MAX_NAMED:
        return f" It is statistically tied with {joined_with_and(names)}."
    ending = ", including random" if "random" in names else ""
    return f" It is statistically tied with {len(names)} other methods{ending}."


def joined_with_and(items: Iterable[object]) -> str:
    """Join the items as a sentence would.

    Example:
        >>> joined_with_and(["a", "b", "c"])
        'a, b and c'
    """
    texts = [str(item) for item in items]
    if len(texts) <= 1:
        return "".join(texts)
    return f"{', '.join(texts[:-1])} and {texts[-1]}"


def comma_list(items: Iterable[object]) -> str:
    """Join the items into one text, separated by commas."""
    return ", ".join(map(str, items))
