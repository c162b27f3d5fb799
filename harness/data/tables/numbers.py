"""This module reads a sheet's columns as numbers in any spelling, and indexes them by architecture."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.number_text import (
    FAILURE_WORDS,
    MISSING_WORDS,
    NUMBER_BY_DECIMAL_MARK,
    is_number,
    simplify_number,
)
from harness.data.tables.sheet import Sheet

MARK_NAMES = {".": "point", ",": "comma"}
OTHER_MARK = {".": ",", ",": "."}


def has_numbers(sheet: Sheet, header: str) -> bool:
    """Tell whether any field of the column is a number. A column of nothing but failures (NaN) counts too."""
    fields = _filled_fields(sheet, header)
    if fields.empty:
        return sheet.columns[header].map(simplify_number).isin(FAILURE_WORDS).any()
    return any(map(is_number, fields))


def read_numbers(sheet: Sheet, header: str) -> tuple[pd.Series, bool]:
    """Return the column as floats, with NaN for an empty field, and whether it has percent signs.

    The decimal mark may be a point or a comma. "91%" gives 91, and a word such as N/A or `failed` gives NaN.
    A column with percent signs on only some of its numbers is refused.
    """
    fields = _filled_fields(sheet, header)
    decimal_mark = _find_decimal_mark(sheet, header, fields)
    has_percent_sign = fields.str.endswith("%")
    if has_percent_sign.any() and not has_percent_sign.all():
        raise sheet.row_error(
            has_percent_sign.idxmin(), f"{header} has a percent sign elsewhere, and none here. Use one form."
        )
    # The decimal mark becomes a point. Thousands marks and percent signs are deleted.
    to_python_syntax = str.maketrans(dict.fromkeys("., '’_%") | {decimal_mark: "."})
    numbers = pd.Series([float(field.translate(to_python_syntax)) for field in fields], fields.index, float)
    return numbers.reindex(sheet.columns.index), bool(has_percent_sign.any())


def read_finite(sheet: Sheet, header: str) -> pd.Series:
    """Return the column as floats, with NaN for an empty field. An infinite value is refused."""
    values, _ = read_numbers(sheet, header)
    is_infinite = values.abs() == float("inf")
    if is_infinite.any():
        raise sheet.row_error(
            is_infinite.idxmax(), f"{header} is infinite. Give a number, or empty the field."
        )
    return values


def index_by_architecture(
    sheet: Sheet, values: pd.DataFrame, canonical: Callable[[str], str]
) -> pd.DataFrame:
    """Replace the row numbers of `values` by the architectures of those rows.

    Args:
        sheet: The table that the values were read from.
        values: One row for each row of the sheet.
        canonical: Maps an architecture as it was written to its canonical text.

    Returns:
        One row for each architecture. A repeated row counts once, and a contradicting one is refused.
    """
    architectures = pd.Series(_canonical_architectures(sheet, canonical), values.index, object)
    was_read_as_an_index = (architectures != sheet.architectures).any()
    if sheet.row_counter_header and was_read_as_an_index:
        raise HarnessError(
            f"the column {sheet.row_counter_header} of {sheet.name} may only number its rows. Add the "
            "architectures as a column arch. If the numbers are the benchmark's own index, call their column "
            "arch_index."
        )
    is_distinct_row = ~pd.concat([architectures, values], axis=1, ignore_index=True).duplicated()
    architectures = architectures[is_distinct_row]
    is_contradiction = architectures.duplicated()
    if is_contradiction.any():
        later_row = is_contradiction.idxmax()
        earlier_row = (architectures == architectures[later_row]).idxmax()
        raise sheet.row_error(
            later_row,
            f"the architecture of {sheet.row_word} {earlier_row} appears again, with other values. "
            "Keep one, or their mean.",
        )
    return values[is_distinct_row].set_axis(pd.Index(architectures, name="arch"))


def _canonical_architectures(sheet: Sheet, canonical: Callable[[str], str]) -> list[str]:
    """Return the canonical text of each row's architecture. A missing or invalid one is refused."""
    architectures = []
    for row_number, text in sheet.architectures.items():
        if not text:
            raise sheet.row_error(row_number, "the architecture is missing. Fill it in, or remove the row.")
        try:
            architectures.append(canonical(text))
        except HarnessError as error:
            raise sheet.row_error(row_number, error) from None
    return architectures


def _filled_fields(sheet: Sheet, header: str) -> pd.Series:
    """Return the column's fields as simplified number text, without the empty ones and those such as N/A."""
    fields = sheet.columns[header].map(simplify_number)
    return fields[~fields.isin(MISSING_WORDS)].astype(object)


def _validity_by_decimal_mark(fields: pd.Series) -> dict[str, np.ndarray]:
    """Return, for the point and for the comma, which fields are valid numbers if that is the decimal mark."""
    return {
        mark: np.array([bool(pattern.fullmatch(field)) for field in fields], bool)
        for mark, pattern in NUMBER_BY_DECIMAL_MARK.items()
    }


def _find_decimal_mark(sheet: Sheet, header: str, fields: pd.Series) -> str:
    """Return "." or ",", whichever makes all of a column's filled `fields` valid numbers."""
    is_valid = _validity_by_decimal_mark(fields)
    possible_marks = [mark for mark in is_valid if is_valid[mark].all()]
    if not possible_marks:
        is_valid_under_likelier_mark = max(is_valid.values(), key=np.count_nonzero)
        row_number = fields.index[is_valid_under_likelier_mark.argmin()]
        written = sheet.columns[header][row_number]
        raise sheet.row_error(
            row_number, f"{written!r:.60} is not a number like the others of {header}. Correct or empty it."
        )
    if len(possible_marks) == 1:
        return possible_marks[0]
    return _resolve_ambiguous_mark(sheet, header, fields)


def _resolve_ambiguous_mark(sheet: Sheet, header: str, fields: pd.Series) -> str:
    """Choose the decimal mark of a column that is valid under both, as 1,234 and 1.234 are, or refuse it.

    A point is taken as a decimal mark. So is a comma, but only in a file that is delimited by semicolons.
    Either is refused if the table also uses the other mark.
    """
    used_marks = [mark for mark in ",." if fields.str.contains(mark, regex=False).any()]
    if not used_marks:
        return "."
    mark = used_marks[0]
    row_number = fields.str.contains(mark, regex=False).idxmax()
    is_printed_by_python = sheet.columns[header][row_number].endswith(")")
    if mark == "." and is_printed_by_python:
        return mark
    cause = (
        f"the {MARK_NAMES[mark]} of {fields[row_number]} in {header} could be a decimal mark or could "
        "separate thousands"
    )
    remedy = "Write decimal points throughout, and no thousands marks."
    if len(used_marks) > 1 or (mark == "," and sheet.delimiter != ";"):
        raise sheet.row_error(row_number, f"{cause}. {remedy}")
    if sheet.delimiter in (";", "\t"):  # Spreadsheets that write decimal commas use these delimiters.
        for other in sheet.headers:
            if other != header and _uses_decimal_mark(_filled_fields(sheet, other), OTHER_MARK[mark]):
                raise sheet.row_error(
                    row_number, f"{cause}, which is ambiguous as {other} has the other mark. {remedy}"
                )
    return mark


def _uses_decimal_mark(fields: pd.Series, mark: str) -> bool:
    """Tell whether the fields are all valid numbers under this decimal mark, and seem to use it.

    They seem to use it if it occurs in one of them, or if the other mark (point or comma) would not fit them
    all.
    """
    is_valid = _validity_by_decimal_mark(fields)
    rules_out_other_mark = not is_valid[OTHER_MARK[mark]].all()
    contains_mark = fields.str.contains(mark, regex=False).any()
    return bool(is_valid[mark].all() and (rules_out_other_mark or contains_mark))
