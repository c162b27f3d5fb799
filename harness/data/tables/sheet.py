"""A table of architectures as cells of text, so that every format gets the same checks."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.grid import Grid, cell_text, grid_of
from harness.data.tables.headers import (
    NESTING_HEADERS,
    arch_positions,
    header_key,
    holds_architectures,
    matching_headers,
    own_key,
)
from harness.data.tables.layout import architecture_column, find_header, has_number, lay_out, no_header
from harness.data.tables.spelling import is_number
from harness.spaces.nb201.cell import CANDIDATES, EDGES
from harness.spaces.nb201.spellings import ORDERS, with_order
from harness.spaces.printed import read_value

_INDEX_HEADER = re.compile(r"|unnamed\d+|index|level\d|indexlevel\d")
_ROW_NUMBER = re.compile(r"(0|[1-9]\d{0,4})(\.0)?")


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    architectures: pd.Series
    """The architectures as they were written, by line or row number."""
    cells: pd.DataFrame
    """The other columns, without a pandas index. An empty cell is ""."""
    unit: str = "row"
    delimiter: str = ""
    tasks: Mapping[str, "Sheet"] = field(default_factory=dict)
    """The scores on each task, in a file that nests several."""
    notes: tuple[str, ...] = ()
    """Sentences on the rows that were left out."""
    counter: str = ""
    """The name of the architectures' column, if it may only number the rows."""

    def error(self, number: int, cause: object) -> HarnessError:
        return HarnessError(f"{self.name}, {self.unit} {number}: {cause}")

    def find(self, name: str) -> str | None:
        """Return the column of this name, whatever its case, its separators and a logger's prefix."""
        matches = matching_headers(self.cells, name)
        if len(matches) > 1:
            raise HarnessError(f"{self.name} has the columns {' and '.join(matches)}. Call only one {name}.")
        return matches[0] if matches else None

    def select(self, is_kept: pd.Series) -> "Sheet":
        return replace(self, architectures=self.architectures[is_kept], cells=self.cells[is_kept])


def sheet_of(frame: pd.DataFrame, name: str) -> Sheet:
    """Read a DataFrame just as its file would be read. The architectures may be its index."""
    return choose_sheet(name, [grid_of(frame, name)])


def choose_sheet(name: str, grids: Sequence[Grid]) -> Sheet:
    """Read the one grid that has a column of architectures."""
    tables = [(grid, number) for grid in grids if (number := find_header(grid)) is not None]
    if not tables:
        raise no_header(name, next((row for grid in grids for row in grid.rows.values()), []))
    tables = [table for table in tables if any(map(has_number, table[0].rows.values()))] or tables
    if len(tables) > 1:
        titles = ", ".join(grid.title for grid, _ in tables)
        raise HarnessError(f"{name} has tables on the sheets {titles:.200}. Save one alone.")
    return _assemble(name, *tables[0])


def _assemble(name: str, grid: Grid, header_number: int) -> Sheet:
    headers, rows, notes = lay_out(name, grid, header_number)
    if not rows:
        raise HarnessError(f"{name} has no rows.")
    headers, columns = _unnested(headers, list(zip(*rows.values(), strict=True)))
    key = architecture_column(name, headers, columns, grid.has_index)
    kept = {}
    for position, (header, cells) in enumerate(zip(headers, columns, strict=True)):
        if position == key or _is_index_or_remark(header, cells):
            continue
        if not header or header in kept:
            cause = f"the name {header!r} twice" if header else f"no name for column {position + 1}"
            raise HarnessError(f"{name} has {cause}. Give each column its own.")
        kept[header] = cells
    architectures = pd.Series(list(map(_normalised, columns[key])), list(rows), object)
    if (order := own_key(headers[key]).removeprefix("arch")) in ORDERS:
        architectures = architectures.map(partial(with_order, order)).astype(object)
    tasks = {task: choose_sheet(name, [scores]) for task, scores in grid.tasks.items()}
    table = pd.DataFrame(kept, list(rows), dtype=object)
    counter = headers[key] if _may_count_rows(headers[key], columns[key]) else ""
    return Sheet(name, architectures, table, grid.unit, grid.delimiter, tasks, tuple(notes), counter)


def _may_count_rows(header: str, cells: Sequence[str]) -> bool:
    """Tell whether a column such as `id` holds a run of numbers, perhaps sorted anew or with a few gaps."""
    written = set(cells) - {""}
    if "arch" in own_key(header) or arch_positions([header]) or not all(map(_ROW_NUMBER.fullmatch, written)):
        return False
    numbers = [float(cell) for cell in written]
    span = max(numbers, default=0) - min(numbers, default=0)
    # A run across all of NAS-Bench-201 is a loop over its official index.
    return span < min(2 * len(numbers), 0.99 * len(CANDIDATES) ** len(EDGES))


def _normalised(name: str) -> str:
    """Make names that look alike equal: web pages add no-break spaces, and macOS stores accents apart."""
    return name if name.isascii() else unicodedata.normalize("NFC", name).replace("\xa0", " ")


def _is_index_or_remark(header: str, cells: Sequence[str]) -> bool:
    if _INDEX_HEADER.fullmatch(header_key(header)) and all(map(str.isdigit, filter(None, cells))):
        return True
    return not header and not all(map(is_number, filter(None, cells)))


def _unnested(headers: list[str], columns: list[Sequence[str]]) -> tuple[list[str], list[Sequence[str]]]:
    """Give each key of a logger's dictionaries a column, such as `config.arch`."""
    flat: list[tuple[str, Sequence[str]]] = []
    for header, cells in zip(headers, columns, strict=True):
        is_nested = header_key(header) in NESTING_HEADERS and all(cell[0] == "{" for cell in cells if cell)
        records = [read_value(cell or "{}") for cell in cells] if is_nested else []
        if records and all(isinstance(record, dict) for record in records) and not holds_architectures(cells):
            for key in dict.fromkeys(key for record in records for key in record):
                flat.append((f"{header}.{key}", [cell_text(record.get(key)) for record in records]))
        else:
            flat.append((header, cells))
    return [header for header, _ in flat], [cells for _, cells in flat]
