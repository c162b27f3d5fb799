"""This module reads the worksheets of an Excel workbook."""

import zipfile
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from harness.core.errors import HarnessError
from harness.data.tables.grid import (
    MAX_ROWS,
    MAX_TITLE_ROWS,
    TextGrid,
    check_size,
    check_unpacked_size,
    field_text,
)


def read_workbook(path: Path) -> list[TextGrid]:
    """Return a grid for each worksheet that is not empty."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path.name, sum(member.file_size for member in archive.infolist()))
        value_rows = _load_worksheets(path, computed_values=True)
        formula_rows = _load_worksheets(path, computed_values=False)
    except HarnessError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise HarnessError(f"cannot read {path} as a workbook: {error}. Save it again, or as CSV.") from None
    grids = [
        _worksheet_to_grid(path.name, title, value_rows[title], formula_rows[title]) for title in value_rows
    ]
    return [grid for grid in grids if grid.rows]


def _worksheet_to_grid(filename: str, title: str, value_rows: list[Any], formula_rows: list[Any]) -> TextGrid:
    """Write a worksheet's values as text, in rows that end at the last column in use.

    `formula_rows` are the same rows with their formulas. They reveal a formula that was never computed, which
    would otherwise pass for an empty field.
    """
    rows = {}
    for number, (value_row, formula_row) in enumerate(zip(value_rows, formula_rows, strict=True), start=1):
        for computed, written in zip(value_row, formula_row, strict=True):
            # openpyxl's data type is "f" for a formula, and "n" for a number or for nothing.
            if written.data_type == "f" and computed.value is None and computed.data_type == "n":
                raise HarnessError(
                    f"{filename}, row {number}: a formula has no value yet. Open the workbook, and save it."
                )
        fields = [field_text(computed.value) for computed in value_row]
        if any(fields):
            rows[number] = fields
    used_positions = (position for row in rows.values() for position, field in enumerate(row) if field)
    width = max(used_positions, default=-1) + 1
    check_size(filename, len(rows) - MAX_TITLE_ROWS, width)
    return TextGrid({number: (row + [""] * width)[:width] for number, row in rows.items()}, title=title)


def _load_worksheets(path: Path, computed_values: bool) -> dict[str, list[Any]]:
    """Return openpyxl's rows by worksheet title, with either the formulas or the values saved for them."""
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=computed_values)) as workbook:
        for worksheet in workbook.worksheets:
            worksheet.reset_dimensions()  # Some writers state too few rows.
        return {
            worksheet.title: list(islice(worksheet.rows, 2 * MAX_ROWS)) for worksheet in workbook.worksheets
        }
