"""A table's column of learning curves."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from harness.data.tables.numbers import MISSING, by_architecture
from harness.data.tables.sheet import Sheet

CURVE_HEADERS = {"curve", "curves", "learningcurve", "valcurve", "valaccs", "valaccuracies"}
_NUMPY_SCALAR = re.compile(r"(?:np\.float\d+|tensor)\(([^),]*)[^)]*\)")


def read_curves(sheet: Sheet, column: str, canonical: Callable[[str], str]) -> pd.Series:
    """An array for each architecture, in the file's own unit. A missing epoch is NaN."""
    curves = []
    for number, cell in sheet.cells[column].items():
        try:
            curves.append(tuple(np.nan if its in MISSING else float(its) for its in _values(cell)))
        except ValueError:
            cause = f"{cell!r:.60} is no curve. In {column}, list each epoch's accuracy, as in 0.31 0.4 0.45."
            raise sheet.error(number, cause) from None
    tops = pd.Series([np.nanmax([0, *curve]) for curve in curves], sheet.cells.index)
    if (fractions := (tops > 0) & (tops <= 1)).any() and 100 * tops[fractions].max() <= 1.25 * tops.max():
        cause = f"{column} has fractions here, and percents elsewhere. Use one unit."
        raise sheet.error(fractions.idxmax(), cause)
    table = pd.DataFrame({"curve": pd.Series(curves, sheet.cells.index, object)})
    return by_architecture(sheet, table, canonical)["curve"].map(np.array)


def _values(cell: str) -> list[str]:
    """Where spaces or semicolons part the values, a comma within one is a decimal mark."""
    text = _NUMPY_SCALAR.sub(r"\1", cell.lower()).replace("%", "").strip("[]() ")
    values = re.split(r"\s*[,;]\s+|\s*;\s*|\s+", text)
    if len(values) == 1 or "." in text:
        return re.split(r"\s*[,;]\s*|\s+", text) if text else []
    return [value.replace(",", ".") for value in values]
