"""Delimited text as rows of cells, by line number."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.core.errors import HarnessError
from harness.core.files import read_text

MOST_MEGABYTES = 500
MOST_ROWS = 1_000_000
LONGEST_LINE = 1_000_000
DELIMITERS = ",;\t"
NUMBER = re.compile(r"[-+\d., %]*\d[ %]*")
FORMATS = "A table is read from .csv, .tsv, .json, .jsonl, .parquet or .xlsx. Save it as one, as pandas can."
QUOTES = 'Close the quote, or remove it. A quote inside a quoted cell is written twice, as "".'


def read_lines(path: Path) -> list[str]:
    text = read_text(path, MOST_MEGABYTES, FORMATS).replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MOST_ROWS + 100:  # With room for a title.
        raise HarnessError(
            f"{path.name} is over the limit of {MOST_ROWS:,} rows. Split it, or take a sample."
        )
    lines = text.split("\n")
    for number, line in enumerate(lines, start=1):
        if len(line) > LONGEST_LINE:
            raise HarnessError(
                f"{path.name}, line {number}: over the limit of {LONGEST_LINE:,} characters a line."
            )
    return lines


def read_rows(path: Path) -> dict[int, list[str]]:
    """Those that are not empty. The delimiter is the commonest of the first such line."""
    lines = read_lines(path)
    delimiter = max(DELIMITERS, key=next(filter(str.strip, lines), "").count)
    rows = {number: row for number, row in records(path.name, lines, delimiter) if any(row)}
    width = len(next(iter(rows.values()), []))
    for number, row in rows.items():
        check_width(path.name, number, row, width, delimiter)
    return rows


def records(
    name: str, lines: Sequence[str], delimiter: str, skipped: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts. A quote that would swallow other rows is refused."""
    # The empty line after the end shows a quote that is still open.
    reader = csv.reader(
        (f"{line}\n" for line in [*lines[skipped:], ""]), delimiter=delimiter, skipinitialspace=True
    )
    number = skipped + 1
    try:
        for row in reader:
            last = skipped + reader.line_num
            spanned = list(filter(str.strip, lines[number - 1 : last]))
            if len(spanned) > 1 and (last > len(lines) or _are_rows(spanned, row, delimiter)):
                raise csv.Error("a quote opens here, and takes in the lines below")
            yield number, [cell.strip() for cell in row]
            number = last + 1
    except csv.Error as error:
        raise HarnessError(f"{name}, line {number}: {error}. {QUOTES}") from None


def _are_rows(lines: list[str], row: list[str], delimiter: str) -> bool:
    """Whether the lines of one row look like rows themselves, and not like a note or a printed structure."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:  # The quote is closed by one that was meant to open another.
        return True
    position, cell = next((position, cell) for position, cell in enumerate(row) if "\n" in cell)
    if position == 0 and cell.rstrip().endswith(tuple(")]}")):
        return False
    first, *others = (line.split(delimiter) for line in lines)
    numeric = [column for column in range(position) if NUMBER.fullmatch(row[column])]

    def is_row(cells: list[str]) -> bool:
        is_prose = any(its.startswith(" ") for its in cells[1:])
        has_number = any(NUMBER.fullmatch(cells[column]) for column in numeric if column < len(cells))
        is_ditto = not cell.partition("\n")[0].strip()
        return len(cells) > 1 and (
            has_number or is_ditto or (len(cells) >= max(2, position) and not is_prose)
        )

    return len(first) > 1 and any(map(is_row, others))


def check_width(name: str, number: int, row: list[str], width: int, delimiter: str) -> None:
    if any(row[width:]):
        raise HarnessError(
            f"{name}, line {number}: {len(row)} cells under {width} headers. "
            f"Put quotes around a text or number that holds a {delimiter!r}."
        )
