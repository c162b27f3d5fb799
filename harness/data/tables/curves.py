"""A table's column of learning curves."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from harness.data.tables.headers import own_key
from harness.data.tables.numbers import by_architecture
from harness.data.tables.sheet import Sheet
from harness.data.tables.spelling import MISSING, PRINTED_SCALAR
from harness.data.tables.units import check_one_unit

CURVE_HEADERS = {"curve", "curves", "learningcurve", "valcurve", "valaccs", "valaccuracies", "intermediate"}
_PRINTED_ARRAY = re.compile(r"^(?:\w+\.)?(?:array|tensor)\((\[.*\])[^\]]*\)", re.DOTALL)


def curve_columns(sheet: Sheet) -> list[str]:
    """List the columns that could hold the curves. One that is called curve stands alone."""
    columns = [header for header in sheet.cells if own_key(header) in CURVE_HEADERS]
    return [header for header in columns if own_key(header) == "curve"] or columns


def read_curves(sheet: Sheet, column: str, canonical: Callable[[str], str]) -> pd.Series:
    """Return an array for each architecture, in the file's own unit. A missing epoch is NaN."""
    curves = []
    for number, cell in sheet.cells[column].items():
        try:
            curves.append(tuple(np.nan if value in MISSING else float(value) for value in _values(cell)))
        except ValueError:
            cause = f"{cell!r:.60} is no curve. In {column}, list each epoch's accuracy, as in 0.31 0.4 0.45."
            raise sheet.error(number, cause) from None
    peaks = pd.Series([np.nanmax([0, *curve]) for curve in curves], sheet.cells.index)
    if not all("%" in cell for cell in sheet.cells[column] if cell):
        check_one_unit(sheet, column, peaks)
    table = pd.DataFrame({"curve": pd.Series(curves, sheet.cells.index, object)})
    return by_architecture(sheet, table, canonical)["curve"].map(np.array)


def _values(cell: str) -> list[str]:
    """Split a curve. Where spaces or semicolons part the values, a comma within one is a decimal mark."""
    text = PRINTED_SCALAR.sub(r"\1", cell.lower())
    text = re.sub(r"""\s*%|["']""", "", _PRINTED_ARRAY.sub(r"\1", text)).strip("[]() ,;")
    values = re.split(r"\s*[,;]\s+|\s*;\s*|\s+", text)
    if len(values) == 1 or "." in text:
        return re.split(r"\s*[,;]\s*|\s+", text) if text else []
    return [value.replace(",", ".") for value in values]
