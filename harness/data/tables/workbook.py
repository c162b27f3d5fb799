"""Reads the sheets of an Excel workbook."""

import zipfile
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from harness.core.errors import HarnessError
from harness.data.tables.grid import (
    MAX_ROWS,
    MAX_TITLE_ROWS,
    Grid,
    cell_text,
    check_size,
    check_unpacked_size,
)


def read_workbook(path: Path) -> list[Grid]:
    """Return a grid for each sheet that is not empty."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path.name, sum(member.file_size for member in archive.infolist()))
        values, formulas = _cells(path, computed=True), _cells(path, computed=False)
    except HarnessError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise HarnessError(f"cannot read {path} as a workbook: {error}. Save it again, or as CSV.") from None
    grids = [_grid(path.name, title, rows, formulas[title]) for title, rows in values.items()]
    return [grid for grid in grids if grid.rows]


def _grid(name: str, title: str, values: list[Any], formulas: list[Any]) -> Grid:
    rows = {}
    for number, (row, written_row) in enumerate(zip(values, formulas, strict=True), start=1):
        for cell, written in zip(row, written_row, strict=True):
            if cell.value is None and cell.data_type == "n" and written.data_type == "f":
                raise HarnessError(
                    f"{name}, row {number}: a formula has no value yet. Open the workbook, and save it."
                )
        if any(texts := [cell_text(cell.value) for cell in row]):
            rows[number] = texts
    width = max((n + 1 for row in rows.values() for n, cell in enumerate(row) if cell), default=0)
    check_size(name, len(rows) - MAX_TITLE_ROWS, width)
    return Grid({number: (row + [""] * width)[:width] for number, row in rows.items()}, title=title)


def _cells(path: Path, computed: bool) -> dict[str, list[Any]]:
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=computed)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers state too few rows.
        return {sheet.title: list(islice(sheet.rows, 2 * MAX_ROWS)) for sheet in book.worksheets}
