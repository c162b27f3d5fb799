"""A Sheet is a table of architectures with its fields still as text, so every format gets the same checks."""

import dataclasses
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.arch_column import Column, find_arch_column, may_count_rows, no_header_error
from harness.data.tables.grid import TextGrid, field_text, grid_from_frame
from harness.data.tables.header_rows import find_header, has_number, split_header_and_data
from harness.data.tables.headers import (
    DICTIONARY_HEADERS,
    header_key,
    holds_architectures,
    matching_headers,
    unprefixed_key,
)
from harness.data.tables.number_text import is_number
from harness.spaces.nb201.spellings import ORDERS, with_order
from harness.spaces.printed import read_value

_PANDAS_INDEX_HEADER = re.compile(r"|unnamed\d+|index|level\d|indexlevel\d")


@dataclass(frozen=True, eq=False)
class Sheet:
    """A Sheet holds a user's table after its header and its column of architectures have been found."""

    name: str
    architectures: pd.Series
    """The architectures are as they were written, and are indexed by their row's number in the file."""
    columns: pd.DataFrame
    """The other columns hold text, under the same index. An empty field is ""."""
    row_word: str = "row"
    """Messages call a row by this word: "line", "row" or "record"."""
    delimiter: str = ""
    tasks: Mapping[str, "Sheet"] = dataclasses.field(default_factory=dict)
    """A file that nests scores on several tasks has a sheet for each task here."""
    notes: tuple[str, ...] = ()
    """Each note is a sentence on rows that were left out."""
    row_counter_header: str = ""
    """If the column taken for the architectures may only number the rows, this is its name."""

    @property
    def headers(self) -> list[str]:
        """List the names of the columns other than the architectures."""
        return list(self.columns)

    def row_error(self, row_number: int, cause: object) -> HarnessError:
        """Build an error that names the table and the row."""
        return HarnessError(f"{self.name}, {self.row_word} {row_number}: {cause}")

    def find_column(self, name: str) -> str | None:
        """Return the header that means `name`, whatever its case, separators and logger's prefix, or None."""
        matches = matching_headers(self.headers, name)
        if len(matches) > 1:
            raise HarnessError(f"{self.name} has the columns {' and '.join(matches)}. Call only one {name}.")
        return matches[0] if matches else None

    def select_rows(self, is_kept: pd.Series) -> "Sheet":
        return replace(self, architectures=self.architectures[is_kept], columns=self.columns[is_kept])


def sheet_from_frame(frame: pd.DataFrame, name: str) -> Sheet:
    """Read a DataFrame just as its file would be read. The architectures may be its index."""
    return sheet_from_grids(name, [grid_from_frame(frame, name)])


def sheet_from_grids(name: str, grids: Sequence[TextGrid]) -> Sheet:
    """Read the one grid that has a column of architectures. A workbook has a grid for each worksheet."""
    tables = []
    for grid in grids:
        header_number = find_header(grid)
        if header_number is not None:
            tables.append((grid, header_number))
    if not tables:
        all_rows = (row for grid in grids for row in grid.rows.values())
        raise no_header_error(name, first_row=next(all_rows, []))
    # A worksheet without any number is probably a description of the others.
    with_numbers = [(grid, number) for grid, number in tables if any(map(has_number, grid.rows.values()))]
    tables = with_numbers or tables
    if len(tables) > 1:
        titles = ", ".join(grid.title for grid, _ in tables)
        raise HarnessError(f"{name} has tables on the sheets {titles:.200}. Save one alone.")
    grid, header_number = tables[0]
    return _build_sheet(name, grid, header_number)


def _build_sheet(name: str, grid: TextGrid, header_number: int) -> Sheet:
    """Split the data below a grid's header into the architectures and the other columns.

    A column of dictionaries, such as a logger's `config`, becomes a column for each key. A file that nests
    scores by task (image set) gets a further sheet for each. If the column of architectures may only number
    the rows, its name is recorded, so that those numbers are not later read as a benchmark's indices.
    """
    headers, rows, notes = split_header_and_data(name, grid, header_number)
    if not rows:
        raise HarnessError(f"{name} has no rows.")
    row_numbers = list(rows)
    headers, columns = _expand_dictionaries(headers, list(zip(*rows.values(), strict=True)))
    arch_position = find_arch_column(name, headers, columns, grid.has_index)
    arch_header, arch_fields = headers[arch_position], columns[arch_position]
    other_columns = _other_columns(name, headers, columns, arch_position)
    architectures = pd.Series(list(map(_normalise_unicode, arch_fields)), row_numbers, object)
    # A header such as arch_naslib says in which order a list of six operations names the cell's edges.
    edge_order = unprefixed_key(arch_header).removeprefix("arch")
    if edge_order in ORDERS:
        architectures = architectures.map(partial(with_order, edge_order)).astype(object)
    return Sheet(
        name=name,
        architectures=architectures,
        columns=pd.DataFrame(other_columns, row_numbers, dtype=object),
        row_word=grid.row_word,
        delimiter=grid.delimiter,
        tasks={task: sheet_from_grids(name, [task_grid]) for task, task_grid in grid.tasks.items()},
        notes=tuple(notes),
        row_counter_header=arch_header if may_count_rows(arch_header, arch_fields) else "",
    )


def _other_columns(
    table_name: str, headers: list[str], columns: list[Column], arch_position: int
) -> dict[str, Column]:
    """Return by header the columns that hold data beside the architectures. Each needs a name of its own."""
    by_header = {}
    for position, (header, fields) in enumerate(zip(headers, columns, strict=True)):
        if position == arch_position or _is_pandas_index_or_remark(header, fields):
            continue
        if not header or header in by_header:
            cause = f"the name {header!r} twice" if header else f"no name for column {position + 1}"
            raise HarnessError(f"{table_name} has {cause}. Give each column a name of its own.")
        by_header[header] = fields
    return by_header


def _normalise_unicode(text: str) -> str:
    """Make names that look alike equal: web pages add no-break spaces, and macOS stores accents apart."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _is_pandas_index_or_remark(header: str, fields: Column) -> bool:
    """Tell whether a column is the row numbers that pandas saved, or text under no header."""
    filled = [field for field in fields if field]
    if _PANDAS_INDEX_HEADER.fullmatch(header_key(header)) and all(map(str.isdigit, filled)):
        return True
    return not header and not all(map(is_number, filled))


def _expand_dictionaries(headers: list[str], columns: list[Column]) -> tuple[list[str], list[Column]]:
    """Replace each column of a logger's dictionaries by a column for each key, such as `config.arch`."""
    new_headers = []
    new_columns: list[Column] = []
    for header, fields in zip(headers, columns, strict=True):
        dictionaries = _parse_dictionaries(header, fields)
        if dictionaries is None:
            new_headers.append(header)
            new_columns.append(fields)
            continue
        for key in dict.fromkeys(key for dictionary in dictionaries for key in dictionary):
            new_headers.append(f"{header}.{key}")
            new_columns.append([field_text(dictionary.get(key)) for dictionary in dictionaries])
    return new_headers, new_columns


def _parse_dictionaries(header: str, fields: Column) -> list[dict[str, object]] | None:
    """Return each row's dictionary if a logger keeps dictionaries in this column, and None otherwise.

    A logger is a tool such as W&B or Ray Tune, which writes a trial's settings or results as one dictionary
    under a name such as `config` or `summary`.
    """
    if header_key(header) not in DICTIONARY_HEADERS or any(field[0] != "{" for field in fields if field):
        return None
    values = [read_value(field or "{}") for field in fields]
    # Some spaces write an architecture as a dictionary, and that must stay whole.
    if not all(isinstance(value, dict) for value in values) or holds_architectures(fields):
        return None
    return values
