"""Tells fractions from percents, and reads training times as seconds."""

import re

import pandas as pd

from harness.data.tables.headers import header_words, is_setting, own_key
from harness.data.tables.numbers import read_finite, read_numbers
from harness.data.tables.sheet import Sheet
from harness.data.tables.spelling import MISSING

SECONDS_IN = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1),
    **dict.fromkeys(("min", "mins", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hours"), 3600),
}
_TIME_NAME = re.compile(
    r"((total|train|training|wall|clock|wallclock|walltime|elapsed|run|runtime|time|duration|in) )+"
    rf"(?P<unit>{'|'.join(SECONDS_IN)})|(?P<alone>sec|secs|seconds|minutes|hours)"
)
LOGGED_SECONDS = ("_runtime", "summary._runtime", "st_worker_time")
"""W&B and Syne Tune give these in seconds."""
_DURATION = re.compile(r"\d+ days? [\d:.]+|[\d.]+ ?(ms|s|min|h)")
"""A time with its unit, as Optuna and MLflow write it."""


def read_percents(sheet: Sheet, column: str) -> pd.Series:
    values, has_signs = read_numbers(sheet, column)
    if (outside := (values < 0) | (values > 100)).any():
        number = outside.idxmax()
        raise sheet.error(
            number,
            f"{values[number]:g} is no accuracy. Give {column} as fractions or percents. "
            f"For another unit, choose the column -{column} if lower is better, or +{column} if higher is.",
        )
    if has_signs:
        return values
    # Spreadsheets keep fractions under such a heading too, so a name alone does not make percents.
    if values.max() <= 1:
        return 100 * values
    check_one_unit(sheet, column, values)
    return values


def unit_note(sheet: Sheet, column: str) -> str:
    """Return a sentence if a column whose name says percent is read as fractions, and else nothing."""
    if not re.search("%|percent|pct", column, re.IGNORECASE):
        return ""
    values, has_signs = read_numbers(sheet, column)
    if has_signs or values.max() > 1:
        return ""
    return f"No value of {column} is above 1, so they are read as fractions. Write % after any percents."


def check_one_unit(sheet: Sheet, column: str, values: pd.Series) -> None:
    """Refuse percents among which some values look like fractions.

    A network at chance on many classes is below 1%. It differs from a fraction in that a hundred times its
    accuracy is unlike the other accuracies: far below the typical one, or far above the best.
    """
    percents, small = values[values > 1], values[(values > 0) & (values < 1)]
    suspects = small[100 * small <= 1.25 * percents.max()]
    if suspects.nunique() <= max(2, percents.nunique()):
        suspects = suspects[100 * suspects >= percents.median() / 3]
    if len(suspects):
        raise sheet.error(
            suspects.index[0],
            f"{suspects.iloc[0]:g} looks like a fraction, but {column} has percents elsewhere, up to "
            f"{percents.max():g}. Use one unit. If all are percents, write each with a percent sign.",
        )


def time_columns(sheet: Sheet) -> list[str]:
    """List the columns that give a training's time in a stated unit. One called seconds stands alone."""
    results = [header for header in sheet.cells if not is_setting(header)]
    return [header for header in results if own_key(header) == "seconds"] or [
        header
        for header in results
        if header in LOGGED_SECONDS
        or _TIME_NAME.fullmatch(header_words(header))
        or _has_durations(sheet, header)
    ]


def read_seconds(sheet: Sheet, column: str) -> pd.Series:
    if _has_durations(sheet, column):
        return (
            pd.to_timedelta(_durations(sheet, column), errors="coerce")
            .dt.total_seconds()
            .reindex(sheet.cells.index)
        )
    name = _TIME_NAME.fullmatch(header_words(column))
    return read_finite(sheet, column) * (SECONDS_IN[name["unit"] or name["alone"]] if name else 1)


def _durations(sheet: Sheet, column: str) -> pd.Series:
    cells = sheet.cells[column]
    return cells[~cells.str.lower().isin(MISSING)]


def _has_durations(sheet: Sheet, column: str) -> bool:
    if own_key(column) != "duration":
        return False
    cells = _durations(sheet, column)
    return len(cells) > 0 and all(map(_DURATION.fullmatch, cells))
