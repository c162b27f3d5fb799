"""A sheet's columns as numbers, however a spreadsheet spelt them, and with one row an architecture."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.sheet import Sheet
from harness.data.tables.spelling import FAILURES, MISSING, SPELLINGS, is_number, plain

MARK_NAMES = {".": "point", ",": "comma"}


def has_numbers(sheet: Sheet, column: str) -> bool:
    """Tell whether any cell is a number, or else whether the column records failures, such as NaN."""
    if (cells := _filled(sheet, column)).empty:
        return sheet.cells[column].map(plain).isin(FAILURES).any()
    return any(map(is_number, cells))


def read_numbers(sheet: Sheet, column: str) -> tuple[pd.Series, bool]:
    """Return the column, with NaN for an empty cell, and whether its numbers have percent signs."""
    cells = _filled(sheet, column)
    mark, signed = _decimal_mark(sheet, column, cells), cells.str.endswith("%")
    if signed.any() and not signed.all():
        raise sheet.error(
            signed.idxmin(), f"{column} has a percent sign elsewhere, and none here. Use one form."
        )
    marks = str.maketrans(dict.fromkeys("., '’_%") | {mark: "."})
    numbers = pd.Series([float(cell.translate(marks)) for cell in cells], cells.index, float)
    return numbers.reindex(sheet.cells.index), bool(signed.any())


def read_finite(sheet: Sheet, column: str) -> pd.Series:
    values, _ = read_numbers(sheet, column)
    if (is_infinite := values.abs() == float("inf")).any():
        raise sheet.error(is_infinite.idxmax(), f"{column} is infinite. Give a number, or empty the cell.")
    return values


def by_architecture(sheet: Sheet, numbers: pd.DataFrame, canonical: Callable[[str], str]) -> pd.DataFrame:
    """Index the sheet's `numbers` by architecture. A repeat counts once, and a contradiction is refused."""

    def spell(number: int, text: str) -> str:
        try:
            if not text:
                raise HarnessError("the architecture is missing. Fill it in, or remove the row.")
            return canonical(text)
        except HarnessError as error:
            raise sheet.error(number, error) from None

    names = pd.Series([spell(*row) for row in sheet.architectures.items()], numbers.index, object)
    if sheet.counter and (names != sheet.architectures).any():
        raise HarnessError(
            f"the column {sheet.counter} of {sheet.name} may only number its rows. Add the architectures "
            "as a column arch. If the numbers are the benchmark's own index, call their column arch_index."
        )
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
    cells = sheet.cells[column].map(plain)
    return cells[~cells.isin(MISSING)].astype(object)


def _fits(cells: pd.Series) -> dict[str, np.ndarray]:
    return {
        mark: np.array([bool(pattern.fullmatch(cell)) for cell in cells], bool)
        for mark, pattern in SPELLINGS.items()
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
    if mark == "." and sheet.cells[column][number].endswith(")"):  # Python printed it.
        return mark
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
