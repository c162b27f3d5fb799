"""This module separates a grid's header from its data, among titles, rows of units, comments and totals."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from harness.data.tables.delimited import check_width
from harness.data.tables.grid import MAX_TITLE_ROWS, TextGrid, check_size
from harness.data.tables.headers import (
    DICTIONARY_HEADERS,
    FALLBACK_ARCH_HEADERS,
    arch_positions,
    header_key,
    holds_architectures,
)
from harness.data.tables.number_text import MISSING_WORDS, is_number, looks_numeric

MAX_HEADER_ROWS = 3
SAMPLE_ROWS = 200
"""This many rows are looked at to tell what a column holds."""
MIN_ARCH_LENGTH = 12
"""In the search for the header, a shorter field is not tried as an architecture."""
SUMMARY_WORDS = {"total", "totals", "grandtotal", "sum", "mean", "average", "median", "std"}
_PLACEHOLDER = re.compile(
    r"[-–—]*|str|string|text|object|(float|int)\d*|double|number|numeric", re.IGNORECASE
)
"""A row of units or of types has such a field where it adds nothing to the column's name."""
Rows = dict[int, list[str]]
"""Rows are lists of fields, by their number in the file."""


class HeaderAndData(NamedTuple):
    headers: list[str]
    rows: Rows
    """Each row of data has as many fields as there are headers."""
    notes: list[str]
    """Each note names a row that was left out."""


class _HeaderEvidence(NamedTuple):
    """This describes how much a row looks like the header. Rows are compared by these fields, in order."""

    has_any_sign: bool
    has_several_columns: bool
    """A title has only one."""
    has_no_numbers: bool
    """A row of data has numbers."""
    strength_of_sign: int
    filled_fields: int


def find_header(grid: TextGrid) -> int | None:
    """Return the number of the row that best names a column of architectures, or None if no row does."""
    top_rows = dict(islice(grid.rows.items(), MAX_TITLE_ROWS))
    row_above_architectures = _row_above_architectures(top_rows)

    def evidence_for(number: int) -> _HeaderEvidence:
        """Rate how much the row of this number looks like the header. The highest tuple wins.

        The strongest sign is a name such as `arch`. Next is standing above the first architecture or heading
        a DataFrame's index, and the weakest is a vague name such as `model` or `config`.
        """
        row = top_rows[number]
        holds_column_names = number == 0  # Only Parquet, JSON and DataFrames have a row 0.
        # pandas leaves the header of an index empty.
        starts_with_a_gap = len(row) > 1 and not row[0] and all(row[1:])
        heads_an_index = starts_with_a_gap or (grid.has_index and holds_column_names)
        if arch_positions(row):
            strength = 3
        elif number == row_above_architectures or heads_an_index:
            strength = 2
        elif arch_positions(row, FALLBACK_ARCH_HEADERS + DICTIONARY_HEADERS):
            strength = 1
        else:
            strength = 0
        filled_fields = sum(1 for field in row if field)
        column_count = filled_fields + 1 if heads_an_index else filled_fields
        return _HeaderEvidence(
            has_any_sign=strength > 0,
            has_several_columns=column_count > 1,
            has_no_numbers=holds_column_names or not has_number(row),
            strength_of_sign=strength,
            filled_fields=filled_fields,
        )

    best = max(top_rows, key=evidence_for, default=None)
    return best if best is not None and evidence_for(best).has_any_sign else None


def _row_above_architectures(rows: Rows) -> int | None:
    """Return the last row that could be a header, of those above the first field that a space recognises.

    A header names every column but perhaps the first, and holds no numbers. Row 0 may hold some, as it exists
    only where the format itself gives the column names. The result is None if no architecture is found.
    """
    candidate = None
    for number, row in rows.items():
        if any(holds_architectures([field]) for field in row if len(field) >= MIN_ARCH_LENGTH):
            return candidate
        names_every_column = len(row) > 1 and all(row[1:])
        if names_every_column and (number == 0 or not has_number(row)):
            candidate = number
    return None


def has_number(row: Sequence[str]) -> bool:
    return any(map(looks_numeric, row))


def split_header_and_data(table_name: str, grid: TextGrid, header_number: int) -> HeaderAndData:
    """Name each column, and collect the rows of data.

    The header is the row `header_number`, with any rows of group names above it and of units below it.
    A last row such as `Mean` is left out of the data.
    """
    header = grid.rows[header_number]
    rows = _rows_below_header(table_name, grid, header_number)
    header_rows = [*_group_rows_above(grid, header_number, rows), header]
    while len(header_rows) < MAX_HEADER_ROWS and _first_row_continues_header(header_rows[-1], rows):
        header_rows.append(rows.pop(min(rows)))
    notes = []
    for number in reversed(list(rows)):
        word = _summary_word(rows[number], header)
        if not word:
            break
        place = f"{table_name}, {grid.row_word} {number}"
        notes.append(f"{place}: the row {word!r} is not an architecture, and is left out.")
        del rows[number]
    return HeaderAndData(_join_header_rows(header_rows), rows, notes)


def _rows_below_header(table_name: str, grid: TextGrid, header_number: int) -> Rows:
    """Return the rows below the header at the header's width, without comments and rules."""
    header = grid.rows[header_number]
    width = len(header)
    rows = {}
    for number, row in grid.rows.items():
        if number <= header_number or _is_comment_or_rule(row):
            continue
        check_width(table_name, number, row, width, grid.delimiter)
        if len(row) != width:
            row = _resize(row, width)
        if row != header:  # Files that were joined repeat the header.
            rows[number] = row
    check_size(table_name, len(rows), width)
    return rows


def _resize(row: list[str], width: int) -> list[str]:
    """Cut the row to `width` fields, or pad it with empty ones."""
    return (row + [""] * width)[:width]


def _is_comment_or_rule(row: list[str]) -> bool:
    """Tell whether the row is a comment that starts with "# ", or holds nothing but dashes."""
    is_comment = row[0].startswith("# ") and not any(map(is_number, row[1:]))
    return is_comment or not "".join(row).strip("-–—")


def _group_rows_above(grid: TextGrid, header_number: int, data: Rows) -> list[list[str]]:
    """Return the rows just above the header that name groups of columns, such as "test" over "mean, std".

    A row above counts only if the header alone cannot tell the columns apart, or if pandas wrote it as a
    level of the header. Otherwise it is a title.
    """
    header = grid.rows[header_number]
    sample = list(islice(data.values(), SAMPLE_ROWS))
    used_positions = [position for position in range(1, len(header)) if any(row[position] for row in sample)]
    names = [header[position] for position in used_positions]
    has_repeated_name = any(name and names.count(name) > 1 for name in names)
    unnamed_positions = [position for position in used_positions if not header[position]]
    group_rows: list[list[str]] = []
    for number in range(header_number - 1, header_number - MAX_HEADER_ROWS, -1):
        row = _resize(grid.rows.get(number, []), len(header))
        # pandas leaves the first field empty in each level of a header.
        is_pandas_level = not row[0] and not header[0] and not arch_positions(header)
        names_an_unnamed_column = any(row[position] for position in unnamed_positions)
        is_needed = is_pandas_level or has_repeated_name or names_an_unnamed_column
        if not is_needed or has_number(row) or not any(row[1:]):
            break
        group_rows.insert(0, row)
    return group_rows


def _first_row_continues_header(header: list[str], rows: Rows) -> bool:
    """Tell whether the first of `rows` belongs to the header, as a row of units, types or names in a group.

    Such a row has no architecture, and has text above a column of numbers.
    """
    if len(rows) < 2:
        return False
    first_row, *rows_below = islice(rows.values(), SAMPLE_ROWS)
    if any(map(is_number, first_row)):
        return False
    columns_below = list(zip(*rows_below, strict=True))
    recognised = [position for position, fields in enumerate(columns_below) if holds_architectures(fields)]
    arch_field = first_row[recognised[0] if recognised else _arch_position_by_name(header)]
    is_arch_header = bool(arch_positions([arch_field]))
    if is_arch_header and all(field in ("", arch_field) for field in first_row):
        return True  # pandas gives an index's name a row of its own.
    if recognised:
        has_architecture = holds_architectures([arch_field])
    else:  # The architectures are only names, so nearly any text could be one.
        has_architecture = not is_arch_header and not _PLACEHOLDER.fullmatch(arch_field)
    has_text_above_numbers = any(
        field.lower() not in MISSING_WORDS and any(map(is_number, fields_below))
        for field, fields_below in zip(first_row, columns_below, strict=True)
    )
    return has_text_above_numbers and not has_architecture


def _arch_position_by_name(header: list[str]) -> int:
    """Guess the column of architectures from the header alone. The default is the first column."""
    positions = arch_positions(header) or arch_positions(header, FALLBACK_ARCH_HEADERS)
    return positions[0] if positions else 0


def _join_header_rows(header_rows: list[list[str]]) -> list[str]:
    """Name each column by joining its fields in all the header's rows, from the top down.

    Example:
        >>> _join_header_rows([["Network", "test", ""], ["arch", "mean", "std"]])
        ['arch', 'test mean', 'test std']
    """
    levels = [list(header_rows[0])]
    for row in header_rows[1:]:
        levels.append(["" if _PLACEHOLDER.fullmatch(field) else field for field in row])
    # A group's name extends over the empty fields to its right, as far as the row below has names.
    for upper, lower in pairwise(levels):
        for position in range(1, len(upper)):
            if lower[position] and lower[position - 1] and not upper[position]:
                upper[position] = upper[position - 1]
    headers = []
    for names in zip(*levels, strict=True):
        # A name such as "arch" stands alone, so that it is still recognised.
        arch_levels = arch_positions(names)
        joined = names[arch_levels[0]] if arch_levels else " ".join(names)
        headers.append(" ".join(joined.split()))
    return headers


def _summary_word(row: list[str], header: list[str]) -> str:
    """Return the word, such as "Total" or "Mean", that marks a summary row. It is empty for other rows.

    The word must be the row's only text. If it stands outside the column of architectures, that column must
    be empty.
    """
    text_positions = [position for position, field in enumerate(row) if field and not is_number(field)]
    if len(text_positions) != 1:
        return ""
    (position,) = text_positions
    if header_key(row[position]) not in SUMMARY_WORDS:
        return ""
    arch_position = _arch_position_by_name(header)
    has_architecture = position != arch_position and row[arch_position]
    return "" if has_architecture else row[position]
