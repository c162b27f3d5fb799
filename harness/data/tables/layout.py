"""Finds the header and the column of architectures among a grid's titles, units, data and totals."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from harness.core.errors import HarnessError
from harness.data.tables.delimited import NUMBER, check_width
from harness.data.tables.grid import MAX_TITLE_ROWS, Grid, check_size
from harness.data.tables.headers import (
    ARCH_HEADERS,
    LESSER_HEADERS,
    NESTING_HEADERS,
    arch_positions,
    header_key,
    holds_architectures,
    own_key,
)
from harness.data.tables.spelling import MISSING, is_number

MAX_HEADER_ROWS = 3
SAMPLE_ROWS = 200
"""The rows that are looked at to tell what a column holds."""
TOTALS = {"total", "totals", "grandtotal", "sum", "mean", "average", "median", "std"}
_NO_NAME = re.compile(r"[-–—]*|str|string|text|object|(float|int)\d*|double|number|numeric", re.IGNORECASE)
"""What a row of units or of types has in place of a unit."""
Rows = dict[int, list[str]]


class Layout(NamedTuple):
    headers: list[str]
    rows: Rows
    """The data, with as many cells in each row as there are headers."""
    notes: list[str]


def find_header(grid: Grid) -> int | None:
    """Return the number of the row that best names a column of architectures, if any does."""
    rows = dict(islice(grid.rows.items(), MAX_TITLE_ROWS))
    above_architectures = _row_above_architectures(rows)

    def merit(number: int) -> tuple[int, ...]:
        row = rows[number]
        # pandas leaves the header of an index empty.
        is_indexed = (grid.has_index and number == 0) or (len(row) > 1 and not row[0] and all(row[1:]))
        signs = (
            arch_positions(row),
            number == above_architectures or is_indexed,
            arch_positions(row, LESSER_HEADERS + NESTING_HEADERS),
        )
        strength = next((len(signs) - rank for rank, sign in enumerate(signs) if sign), 0)
        width = sum(map(bool, row))
        # A title has one cell, and a row of data has numbers.
        return strength > 0, width + is_indexed > 1, number == 0 or not has_number(row), strength, width

    best = max(rows, key=merit, default=None)
    return best if best is not None and merit(best)[0] else None


def _row_above_architectures(rows: Rows) -> int | None:
    """Return the last row that could be a header, of those above the first cell that a space recognises."""
    header = None
    for number, row in rows.items():
        if any(holds_architectures([cell]) for cell in row if len(cell) > len("(0,0,0,0,0)")):
            return header
        if len(row) > 1 and all(row[1:]) and (number == 0 or not has_number(row)):
            header = number
    return None


def has_number(row: Sequence[str]) -> bool:
    return any(map(NUMBER.fullmatch, row))


def lay_out(name: str, grid: Grid, header_number: int) -> Layout:
    """Join the header's rows into one, and take the data from below them."""
    header = grid.rows[header_number]
    width, rows = len(header), {}
    for number, row in grid.rows.items():
        if number > header_number and not _is_filler(row):
            check_width(name, number, row, width, grid.delimiter)
            rows[number] = row if len(row) == width else (row + [""] * width)[:width]
    rows = {number: row for number, row in rows.items() if row != header}  # Joined files repeat the header.
    check_size(name, len(rows), width)
    stack = [*_group_rows(grid, header_number, rows), header]
    while len(stack) < MAX_HEADER_ROWS and _starts_with_header(stack[-1], rows):
        stack.append(rows.pop(next(iter(rows))))
    notes = []
    while rows and (label := _total_label(rows[last := next(reversed(rows))], header)):
        notes.append(f"{name}, {grid.unit} {last}: the row {label!r} is no architecture, and is left out.")
        del rows[last]
    return Layout(_joined(stack), rows, notes)


def _is_filler(row: list[str]) -> bool:
    """Tell whether the row is a comment, a rule or a row of dashes."""
    is_comment = row[0].startswith("# ") and not any(map(is_number, row[1:]))
    return is_comment or not "".join(row).strip("-–—")


def _group_rows(grid: Grid, header_number: int, rows: Rows) -> list[list[str]]:
    """Return the rows just above the header, if its own names do not tell the columns apart."""
    header = grid.rows[header_number]
    sample = list(islice(rows.values(), SAMPLE_ROWS))
    filled = [position for position in range(1, len(header)) if any(row[position] for row in sample)]
    names = [header[position] for position in filled]
    unnamed = [position for position in filled if not header[position]]
    has_repeats = any(name and names.count(name) > 1 for name in names)
    groups: list[list[str]] = []
    for number in range(header_number - 1, header_number - MAX_HEADER_ROWS, -1):
        row = (grid.rows.get(number, []) + [""] * len(header))[: len(header)]
        # pandas leaves the first cell empty in each level of a header.
        is_level = not (row[0] or header[0] or arch_positions(header))
        is_needed = is_level or has_repeats or any(row[position] for position in unnamed)
        if has_number(row) or not (is_needed and any(row[1:])):
            break
        groups.insert(0, row)
    return groups


def _starts_with_header(header: list[str], rows: Rows) -> bool:
    """Tell whether the first of the rows continues the header, with units, types or the names in a group."""
    if len(rows) < 2:
        return False
    first, *below = islice(rows.values(), SAMPLE_ROWS)
    if any(map(is_number, first)):
        return False
    columns = list(zip(*below, strict=True))
    named = arch_positions(header) or arch_positions(header, LESSER_HEADERS) or [0]
    known = [position for position, cells in enumerate(columns) if holds_architectures(cells)]
    key = first[(known or named)[0]]
    if arch_positions([key]) and not any(cell for cell in first if cell != key):
        return True  # pandas gives an index's name a row of its own.
    has_no_architecture = (
        not holds_architectures([key]) if known else bool(_NO_NAME.fullmatch(key) or arch_positions([key]))
    )
    has_text_above_numbers = any(
        cell.lower() not in MISSING and any(map(is_number, cells))
        for cell, cells in zip(first, columns, strict=True)
    )
    return has_no_architecture and has_text_above_numbers


def _joined(stack: list[list[str]]) -> list[str]:
    """Name each column by all the header's rows. A group's name extends over empty cells to its right."""
    stack = [
        list(stack[0]),
        *(["" if _NO_NAME.fullmatch(cell) else cell for cell in row] for row in stack[1:]),
    ]
    for upper, lower in pairwise(stack):
        for position in range(1, len(upper)):
            if lower[position] and lower[position - 1] and not upper[position]:
                upper[position] = upper[position - 1]
    headers = []
    for names in zip(*stack, strict=True):
        parts = [names[position] for position in arch_positions(names)[:1]] or names
        headers.append(" ".join(" ".join(parts).split()))
    return headers


def _total_label(row: list[str], header: list[str]) -> str:
    """Return the label of a row that sums up the others, or nothing."""
    texts = [(position, cell) for position, cell in enumerate(row) if cell and not is_number(cell)]
    if len(texts) != 1 or header_key(texts[0][1]) not in TOTALS:
        return ""
    position, label = texts[0]
    keys = arch_positions(header) or arch_positions(header, LESSER_HEADERS) or [0]
    return label if position == keys[0] or not row[keys[0]] else ""


def architecture_column(
    name: str, headers: list[str], columns: Sequence[Sequence[str]], has_index: bool
) -> int:
    """Choose by the columns' names and contents. Numbers may only count the rows, so they come last."""
    named = arch_positions(headers)
    if named and holds_architectures(columns[named[0]]):
        return named[0]
    # `architecture` may hold one family's name in every row, and `params_cell` a mere setting.
    varied = [position for position in named if len(set(columns[position])) > 1]
    recognised = [position for position in varied if holds_architectures(columns[position])]
    unprefixed = [position for position in varied if header_key(headers[position]) in ARCH_HEADERS]
    if recognised or unprefixed:
        return (recognised or unprefixed)[0]
    recognised = [position for position, cells in enumerate(columns) if holds_architectures(cells)]
    if len(recognised) > 1:
        recognised = [
            position for position in recognised if own_key(headers[position]) in LESSER_HEADERS
        ] or recognised
    if len({tuple(columns[position]) for position in recognised}) > 1:
        rivals = " and ".join(headers[position] or "the index" for position in recognised)
        raise HarnessError(
            f"{name} has architectures in the columns {rivals:.300}. Call the one to read arch."
        )
    is_keyed = (has_index or not header_key(headers[0])) and not all(map(str.isdigit, columns[0]))
    positions = (
        recognised or varied or named or ([0] if is_keyed else arch_positions(headers, LESSER_HEADERS))
    )
    if not positions:
        raise no_header(name, headers)
    return positions[0]


def no_header(name: str, first_row: Sequence[str]) -> HarnessError:
    found = f"It starts with: {', '.join(first_row):.300}." if first_row else "It is empty."
    return HarnessError(
        f"{name} has no header, or no column named arch. {found} "
        "Begin it with a line such as: arch,accuracy. "
        "If its row numbers are the official index, give them that name."
    )
