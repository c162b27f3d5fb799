"""Delimited text as rows of cells, by line number."""

import csv
import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from pathlib import Path
from typing import IO

from harness.core.errors import HarnessError
from harness.core.files import read_text
from harness.data.tables.grid import MAX_MEGABYTES, MAX_TITLE_ROWS, Grid, check_size

MAX_LINE_LENGTH = 1_000_000
DELIMITERS = "\t;,|"
"""Where several fit a file equally well, the first is taken: the later ones also occur inside cells."""
SAMPLE_LINES = 200
NUMBER = re.compile(r"[-+\d., %]*\d[ %]*")
FORMATS = (
    "A table is read from .csv, .tsv, .json, .jsonl, .parquet or .xlsx. Save it as one, with text in UTF-8."
)
QUOTES = 'Close the quote, or remove it. A quote inside a quoted cell is written twice, as "".'
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_CODE_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)
_ONE_CELL = re.compile(
    r"""(?<![^\n\t;,|]) *"[^"]*+(?:""[^"]*+)*+"|[(\[{][^\n\t;()\[\]{}]*+[)\]}]|\|?\w{1,20}~\d\|\+?"""
)
"""Text whose marks are no delimiters: a quoted cell, a bracket, or an edge of a NAS-Bench-201 cell."""


def read_table_text(path: Path) -> str:
    """Read a text file, with newlines as its line ends. The lines of a Markdown code fence are emptied."""
    try:
        text = read_text(path, MAX_MEGABYTES, FORMATS, _open_unpacked)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise HarnessError(f"cannot unpack {path}: {error}.") from None
    # Files that were joined keep a byte-order mark at the start of each.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
    return _CODE_FENCE.sub("", text) if "```" in text else text


def read_lines(path: Path) -> list[str]:
    text = read_table_text(path)
    check_size(path.name, text.count("\n") - MAX_TITLE_ROWS, columns=1)
    lines = text.split("\n")
    for number, line in enumerate(lines, start=1):
        if len(line) > MAX_LINE_LENGTH:
            raise HarnessError(
                f"{path.name}, line {number}: over the limit of {MAX_LINE_LENGTH:,} characters a line."
            )
    return lines


@contextmanager
def _open_unpacked(path: Path, _mode: str) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """Open a file, or the table in it if it is compressed, as Syne Tune's results.csv.zip is."""
    if path.name.lower().endswith(".csv.zip"):
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
            if len(members) != 1:
                raise HarnessError(f"{path.name} holds {len(members)} files. Unpack it, and name one.")
            with archive.open(members[0]) as member:
                yield member
    else:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file


def read_delimited(path: Path) -> Grid:
    lines = read_lines(path)
    delimiter = _choose_delimiter(lines)
    rows = {number: row for number, row in _records(path.name, lines, delimiter) if any(row)}
    return Grid(rows, "line", delimiter)


def _choose_delimiter(lines: list[str]) -> str:
    """Take the one that Excel's first line names, or else the one that parts the most lines in succession."""
    if (hint := _EXCEL_HINT.fullmatch(lines[0])) and hint[1] in DELIMITERS:
        return hint[1]
    sample = _ONE_CELL.sub("x", "\n".join(islice(filter(str.strip, lines), SAMPLE_LINES))).split("\n")

    def longest_run(delimiter: str) -> int:
        runs = groupby(sample, lambda line: delimiter in line.strip(" \t".replace(delimiter, "")))
        return max((len(list(run)) for is_parted, run in runs if is_parted), default=0)

    best = max(DELIMITERS, key=longest_run)
    return best if longest_run(best) else ","


def _records(name: str, lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row, with the line on which it starts. A quote that would swallow other rows is refused."""
    # The empty line after the end shows a quote that is still open.
    reader = csv.reader((f"{line}\n" for line in [*lines, ""]), delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for row in reader:
            last = reader.line_num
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
        is_prose = any(cell.startswith(" ") for cell in cells[1:])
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
