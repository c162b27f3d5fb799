"""This module reads a table's column of learning curves, in which each field lists every epoch's accuracy."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from harness.data.tables.headers import unprefixed_key
from harness.data.tables.number_text import MISSING_WORDS, PRINTED_SCALAR
from harness.data.tables.numbers import index_by_architecture
from harness.data.tables.sheet import Sheet
from harness.data.tables.units import check_no_fractions_among_percents

CURVE_HEADERS = {"curve", "curves", "learningcurve", "valcurve", "valaccs", "valaccuracies", "intermediate"}
_PRINTED_ARRAY = re.compile(r"^(?:\w+\.)?(?:array|tensor)\((\[.*\])[^\]]*\)", re.DOTALL)


def curve_columns(sheet: Sheet) -> list[str]:
    """List the columns that could hold the curves. A column that is called `curve` settles the question."""
    candidates = [header for header in sheet.headers if unprefixed_key(header) in CURVE_HEADERS]
    return [header for header in candidates if unprefixed_key(header) == "curve"] or candidates


def read_curves(sheet: Sheet, header: str, canonical: Callable[[str], str]) -> pd.Series:
    """Return an array of accuracies for each architecture, in the file's unit. A missing epoch is NaN.

    `header` names the column in which each field lists every epoch's accuracy. `canonical` turns an
    architecture's text into its canonical text. A column that mixes fractions with percents is refused.
    """
    fields = sheet.columns[header]
    curves = []
    for row_number, field in fields.items():
        try:
            curve = [np.nan if text in MISSING_WORDS else float(text) for text in _split_curve(field)]
        except ValueError:
            raise sheet.row_error(
                row_number,
                f"{field!r:.60} is no curve. In {header}, list each epoch's accuracy, as in 0.31 0.4 0.45.",
            ) from None
        curves.append(tuple(curve))  # Tuples can be compared, which finds repeated rows.
    has_percent_signs = all("%" in field for field in fields if field)
    if not has_percent_signs:
        peaks = pd.Series([np.nanmax([0, *curve]) for curve in curves], fields.index)
        check_no_fractions_among_percents(sheet, header, peaks)
    table = pd.DataFrame({"curve": pd.Series(curves, fields.index, object)})
    return index_by_architecture(sheet, table, canonical)["curve"].map(np.array)


def _split_curve(field: str) -> list[str]:
    """Split a curve into the text of each epoch's value, without brackets, quotes and percent signs.

    Example:
        >>> _split_curve("tensor([0.25, 0.5])"), _split_curve("0,25; 0,5"), _split_curve("25,50")
        (['0.25', '0.5'], ['0.25', '0.5'], ['25', '50'])
    """
    text = PRINTED_SCALAR.sub(r"\1", field.lower())
    text = _PRINTED_ARRAY.sub(r"\1", text)
    text = re.sub(r"""\s*%|["']""", "", text).strip("[]() ,;")
    if not text:
        return []
    # If spaces or semicolons separate the values and none has a point, a comma in one is a decimal mark.
    values = re.split(r"\s*[,;]\s+|\s*;\s*|\s+", text)
    if len(values) > 1 and "." not in text:
        return [value.replace(",", ".") for value in values]
    return re.split(r"\s*[,;]\s*|\s+", text)
