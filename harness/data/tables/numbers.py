"""A sheet's columns as numbers, however a spreadsheet spelt them, and with one row an architecture."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.sheet import Sheet

FAILURES = {"nan", "-nan", "failed", "#num!", "#div/0!"}
MISSING = {"", "-", "na", "n/a", "#n/a", "<na>", "none", "null", *FAILURES}
_GROUPED = r"[-+]?(((\d+|[1-9]\d?\d?([{1} '’]\d\d\d)+)({0}\d*)?|{0}\d+)(e[-+]?\d+)?|inf(inity)?) ?%?"
# By decimal mark. The other mark, a space or an apostrophe may part the thousands.
SPELLINGS = {".": re.compile(_GROUPED.format(r"\.", ",")), ",": re.compile(_GROUPED.format(",", "."))}
MARK_NAMES = {".": "point", ",": "comma"}
_PLAIN_SIGNS = str.maketrans("−\xa0\u202f", "-  ")


def has_numbers(sheet: Sheet, column: str) -> bool:
    """Or failures, as NaN or the like, in every cell that is filled."""
    if (cells := _filled(sheet, column)).empty:
        return sheet.cells[column].str.lower().isin(FAILURES).any()
    return any(pattern.fullmatch(cell) for cell in cells for pattern in SPELLINGS.values())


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


def _fits(cells: pd.Series) -> dict[str, np.ndarray]:
    return {
        mark: np.array([bool(its.fullmatch(cell)) for cell in cells], bool) for mark, its in SPELLINGS.items()
    }


def _decimal_mark(sheet: Sheet, column: str, cells: pd.Series) -> str:
    fits = _fits(cells)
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
    used = [mark for mark in ",." if cells.str.contains(mark, regex=False).any()]
    if not used:
        return "."
    mark, number = used[0], cells.str.contains(used[0], regex=False).idxmax()
    cause = f"the {MARK_NAMES[mark]} of {cells[number]} in {column} could be a decimal mark or part thousands"
    remedy = "Write decimal points throughout, and no thousands marks."
    if len(used) > 1 or (mark == "," and sheet.delimiter != ";"):
        raise sheet.error(number, f"{cause}. {remedy}")
    for other in sheet.cells if sheet.delimiter in (";", "\t") else ():
        if other != column and _has_other_mark(_filled(sheet, other), mark):
            raise sheet.error(number, f"{cause}, which is ambiguous as {other} has the other mark. {remedy}")
    return mark


def _has_other_mark(cells: pd.Series, mark: str) -> bool:
    """Whether they are numbers, with a decimal mark that is not `mark`."""
    other, fits = ",.".replace(mark, ""), _fits(cells)
    uses_other = not fits[mark].all() or cells.str.contains(other, regex=False).any()
    return bool(fits[other].all() and uses_other)
