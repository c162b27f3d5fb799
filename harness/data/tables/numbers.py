"""A sheet's columns as numbers, however a spreadsheet spelt them, and with one row an architecture."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.sheet import Sheet

MISSING = {"", "-", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "none", "null", "failed", "#num!", "#div/0!"}
_GROUPED = r"[-+]?(((\d+|[1-9]\d?\d?([{1} '’]\d\d\d)+)({0}\d*)?|{0}\d+)(e[-+]?\d+)?|inf(inity)?) ?%?"
# By decimal mark. The other mark, a space or an apostrophe may part the thousands.
SPELLINGS = {".": re.compile(_GROUPED.format(r"\.", ",")), ",": re.compile(_GROUPED.format(",", "."))}
_PLAIN_SIGNS = str.maketrans("−\xa0\u202f", "-  ")


def has_numbers(sheet: Sheet, column: str) -> bool:
    cells = _filled(sheet, column)
    return cells.empty or any(pattern.fullmatch(cell) for cell in cells for pattern in SPELLINGS.values())


def read_numbers(sheet: Sheet, column: str) -> tuple[pd.Series, bool]:
    """With NaN for an empty cell, and whether the numbers have percent signs."""
    cells = _filled(sheet, column)
    mark, signed = _decimal_mark(sheet, column, cells), cells.str.endswith("%")
    if signed.any() and not signed.all():
        raise sheet.error(
            signed.idxmin(), f"{column} has a percent sign elsewhere, and none here. Use one form."
        )
    plain = str.maketrans(dict.fromkeys("., '’%") | {mark: "."})
    numbers = pd.Series([float(cell.translate(plain)) for cell in cells], cells.index, float)
    return numbers.reindex(sheet.cells.index), bool(signed.any())


def by_architecture(sheet: Sheet, numbers: pd.DataFrame, canonical: Callable[[str], str]) -> pd.DataFrame:
    """`numbers` has the sheet's rows. A repeated row counts once, and a contradiction is refused."""

    def spell(number: int, text: str) -> str:
        try:
            if not text:
                raise HarnessError("the architecture is missing. Fill it in, or remove the row.")
            return canonical(text)
        except HarnessError as error:
            raise sheet.error(number, error) from None

    names = pd.Series([spell(*row) for row in sheet.architectures.items()], numbers.index, object)
    distinct = ~pd.concat([names, numbers], axis=1, ignore_index=True).duplicated()
    names = names[distinct]
    if (repeated := names.duplicated()).any():
        second = repeated.idxmax()
        raise sheet.error(
            second,
            f"the architecture of {sheet.unit} {(names == names[second]).idxmax()} again, with other values. "
            "Keep one, or their mean.",
        )
    return numbers[distinct].set_axis(pd.Index(names, name="arch"))


def _filled(sheet: Sheet, column: str) -> pd.Series:
    cells = sheet.cells[column].map(lambda cell: cell.lower().translate(_PLAIN_SIGNS))
    return cells[~cells.isin(MISSING)].astype(object)


def _decimal_mark(sheet: Sheet, column: str, cells: pd.Series) -> str:
    fits = {
        mark: np.array([bool(pattern.fullmatch(c)) for c in cells], bool)
        for mark, pattern in SPELLINGS.items()
    }
    marks = [mark for mark in SPELLINGS if fits[mark].all()]
    if not marks:
        number = cells.index[max(fits.values(), key=np.count_nonzero).argmin()]
        written = f"{sheet.cells[column][number]!r:.60}"
        raise sheet.error(
            number, f"{written} is not a number like the others of {column}. Correct or empty it."
        )
    if len(marks) == 1:
        return marks[0]
    # Both fit, as they do for 1,234 and 1.234.
    commas, points = (cells.str.contains(mark, regex=False) for mark in ",.")
    if commas.any() and not sheet.semicolons:
        raise sheet.error(
            commas.idxmax(),
            f"the comma of {cells[commas.idxmax()]} in {column} could be a decimal mark or part thousands. "
            "Write decimal points, and no thousands marks.",
        )
    if commas.any() or (sheet.semicolons and points.any() and _has_decimal_commas(sheet)):
        return ","
    return "."


def _has_decimal_commas(sheet: Sheet) -> bool:
    return any(sheet.cells[column].str.fullmatch(r"-?\d+,\d+ ?%?").any() for column in sheet.cells)
