"""This module reads delimited text, such as CSV and TSV, as rows of fields by line number."""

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
from harness.data.tables.grid import MAX_MEGABYTES, MAX_TITLE_ROWS, TextGrid, check_size
from harness.data.tables.number_text import looks_numeric

MAX_LINE_LENGTH = 1_000_000
DELIMITERS = "\t;,|"
"""Where several fit a file equally well, the first is taken, because the later ones also occur in fields."""
SAMPLE_LINES = 200
"""The delimiter is chosen from this many lines."""
FORMAT_ADVICE = (
    "A table is read from .csv, .tsv, .json, .jsonl, .parquet or .xlsx. Save it as one, with text in UTF-8."
)
QUOTE_ADVICE = 'Close the quote, or remove it. A quote inside a quoted field is written twice, as "".'
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_CODE_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)
_TEXT_WITHIN_ONE_FIELD = re.compile(
    r"""(?<![^\n\t;,|]) *"[^"]*+(?:""[^"]*+)*+\""""  # A quoted field.
    r"|[(\[{][^\n\t;()\[\]{}]*+[)\]}]"  # Anything in brackets, such as a tuple.
    r"|\|?\w{1,20}~\d\|\+?"  # An edge of a NAS-Bench-201 cell, such as |none~0|.
)
"""A comma or a bar inside such text is not a delimiter."""


def read_table_text(path: Path) -> str:
    """Read a text file, with newlines as its line ends. The lines of a Markdown code fence are emptied."""
    try:
        text = read_text(path, MAX_MEGABYTES, FORMAT_ADVICE, _open_unpacked)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise HarnessError(f"cannot unpack {path}: {error}.") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined keep a byte-order mark at the start of each.
    text = text.replace("\n\ufeff", "\n")
    return _CODE_FENCE.sub("", text) if "```" in text else text


def read_lines(path: Path) -> list[str]:
    """Read the lines of a text file, and refuse it if they are too many or too long."""
    text = read_table_text(path)
    check_size(path.name, rows=text.count("\n") - MAX_TITLE_ROWS, columns=1)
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


def read_delimited(path: Path) -> TextGrid:
    """Read a text table whose delimiter is not known beforehand. Empty rows are dropped."""
    lines = read_lines(path)
    delimiter = _choose_delimiter(lines)
    rows = {number: row for number, row in _parse_rows(path.name, lines, delimiter) if any(row)}
    return TextGrid(rows, "line", delimiter)


def _choose_delimiter(lines: list[str]) -> str:
    """Return the delimiter that occurs in the most lines in succession, or a comma if none occurs.

    A first line such as `sep=;`, which Excel writes, settles the choice.
    """
    declared = _EXCEL_DELIMITER_LINE.fullmatch(lines[0])
    if declared and declared[1] in DELIMITERS:
        return declared[1]
    sample_text = "\n".join(islice(filter(str.strip, lines), SAMPLE_LINES))
    sample = _TEXT_WITHIN_ONE_FIELD.sub("x", sample_text).split("\n")

    def longest_run(delimiter: str) -> int:
        """Count the longest run of sample lines that each hold the delimiter."""
        padding = " \t".replace(delimiter, "")
        runs = groupby(sample, lambda line: delimiter in line.strip(padding))
        return max((len(list(run)) for has_delimiter, run in runs if has_delimiter), default=0)

    best = max(DELIMITERS, key=longest_run)
    return best if longest_run(best) else ","


def _parse_rows(table_name: str, lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of the line on which each row starts, and the row's fields.

    A quoted field may span lines. But a stray quote would swallow the rows below it, and that is refused.
    """
    # An empty line is added, so that a quote which is still open at the end reads past the last real line.
    reader = csv.reader((f"{line}\n" for line in [*lines, ""]), delimiter=delimiter, skipinitialspace=True)
    first_line = 1
    try:
        for row in reader:
            last_line = reader.line_num
            spanned_lines = list(filter(str.strip, lines[first_line - 1 : last_line]))
            if len(spanned_lines) > 1:
                is_unclosed = last_line > len(lines)
                if is_unclosed or _quote_swallows_rows(spanned_lines, row, delimiter):
                    raise csv.Error("a quote opens here, and takes in the lines below")
            yield first_line, [field.strip() for field in row]
            first_line = last_line + 1
    except csv.Error as error:
        raise HarnessError(f"{table_name}, line {first_line}: {error}. {QUOTE_ADVICE}") from None


def _quote_swallows_rows(lines: list[str], row: list[str], delimiter: str) -> bool:
    """Tell whether the lines that one quoted field spans were meant as separate rows.

    The alternative is a field that really has several lines, such as a note or a printed matrix.

    Args:
        lines: The lines that the CSV parser joined into one row.
        row: The fields that it made of them.
        delimiter: The table's delimiter.
    """
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:  # The quote is closed by one that was meant to open another.
        return True
    quoted_position = next(position for position, field in enumerate(row) if "\n" in field)
    quoted_text = row[quoted_position]
    is_printed_architecture = quoted_position == 0 and quoted_text.rstrip().endswith((")", "]", "}"))
    if is_printed_architecture or delimiter not in lines[0]:
        return False
    is_ditto_mark = not quoted_text.partition("\n")[0].strip()  # The quote stands alone in its field.
    numeric_positions = [position for position in range(quoted_position) if looks_numeric(row[position])]

    def looks_like_a_row(line: str) -> bool:
        """Tell whether a line inside a quoted field seems to be a row that a stray quote swallowed.

        It does if the quote stood alone as a ditto mark, if it has a number where the quote's own row has
        one, or if it has enough fields to reach the quoted column and is not prose.
        """
        fields = line.split(delimiter)
        if len(fields) < 2:
            return False
        has_number_in_place = any(
            looks_numeric(fields[position]) for position in numeric_positions if position < len(fields)
        )
        is_prose = any(field.startswith(" ") for field in fields[1:])  # Prose has a space after each comma.
        return is_ditto_mark or has_number_in_place or (len(fields) >= quoted_position and not is_prose)

    return any(map(looks_like_a_row, lines[1:]))


def check_width(table_name: str, line_number: int, row: list[str], width: int, delimiter: str) -> None:
    """Refuse a row that has text beyond the header's `width` columns, as an unquoted delimiter causes."""
    if any(row[width:]):
        raise HarnessError(
            f"{table_name}, line {line_number}: {len(row)} fields under {width} headers. "
            f"Put quotes around a text or number that holds a {delimiter!r}."
        )
