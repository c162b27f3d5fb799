"""This module decides which column of a table holds the architectures."""

import re
from collections.abc import Sequence

from harness.core.errors import HarnessError
from harness.data.tables.headers import (
    ARCH_HEADERS,
    FALLBACK_ARCH_HEADERS,
    arch_positions,
    header_key,
    holds_architectures,
    unprefixed_key,
)
from harness.spaces.nb201.cell import CANDIDATES, EDGES

Column = Sequence[str]
_ROW_NUMBER = re.compile(r"(0|[1-9]\d{0,4})(\.0)?")


def find_arch_column(table_name: str, headers: list[str], columns: Sequence[Column], has_index: bool) -> int:
    """Return the position of the column of architectures, judged by the columns' names and contents.

    Args:
        table_name: The table's name in messages.
        headers: The name of each column.
        columns: The fields of each column.
        has_index: True if the first column is a DataFrame's index.
    """
    named = arch_positions(headers)
    if named and holds_architectures(columns[named[0]]):
        return named[0]
    # A name can mislead: `architecture` may hold one family's name in every row, and `params_cell` a setting.
    named_and_varied = [position for position in named if len(set(columns[position])) > 1]
    for position in named_and_varied:
        if holds_architectures(columns[position]):
            return position
    for position in named_and_varied:
        if header_key(headers[position]) in ARCH_HEADERS:  # It has no logger's prefix.
            return position
    candidates = _recognised_columns(table_name, headers, columns) or named_and_varied or named
    if candidates:
        return candidates[0]
    starts_with_index = has_index or not header_key(headers[0])
    if starts_with_index and not all(map(str.isdigit, columns[0])):  # Numbers may only count the rows.
        return 0
    if fallbacks := arch_positions(headers, FALLBACK_ARCH_HEADERS):
        return fallbacks[0]
    raise no_header_error(table_name, headers)


def _recognised_columns(table_name: str, headers: list[str], columns: Sequence[Column]) -> list[int]:
    """List the columns whose contents a space recognises, and refuse the table if they disagree.

    Among several such columns, those with a name like `net` or `model` are preferred.
    """
    recognised = [position for position, fields in enumerate(columns) if holds_architectures(fields)]
    well_named = [
        position for position in recognised if unprefixed_key(headers[position]) in FALLBACK_ARCH_HEADERS
    ]
    positions = well_named or recognised
    distinct_contents = {tuple(columns[position]) for position in positions}
    if len(distinct_contents) > 1:
        names = " and ".join(headers[position] or "the index" for position in positions)
        raise HarnessError(
            f"{table_name} has architectures in the columns {names:.300}. Rename the one to read to arch."
        )
    return positions


def may_count_rows(header: str, fields: Column) -> bool:
    """Tell whether a column such as `id` may only number the rows, and so not be a benchmark's own index.

    Row numbers fill at least half of their range, even if the rows were sorted anew or a few were removed.

    The answer is False if the header speaks of architectures, as `arch_index` does.
    """
    distinct = set(fields) - {""}
    if (
        "arch" in unprefixed_key(header)
        or arch_positions([header])
        or not all(map(_ROW_NUMBER.fullmatch, distinct))
    ):
        return False
    numbers = [float(field) for field in distinct]
    span = max(numbers, default=0) - min(numbers, default=0)
    # A run of numbers across all of NAS-Bench-201 is a loop over its official index.
    nb201_size = len(CANDIDATES) ** len(EDGES)
    return span < 2 * len(numbers) and span < 0.99 * nb201_size


def no_header_error(table_name: str, first_row: Sequence[str]) -> HarnessError:
    """Build the error for a table in which no column of architectures is found."""
    contents = f"It starts with: {', '.join(first_row):.300}." if first_row else "It is empty."
    return HarnessError(
        f"{table_name} has no header, or no column named arch. {contents} "
        "Begin it with a line such as: arch,accuracy. "
        "If its row numbers are the benchmark's official index, name their column arch."
    )
