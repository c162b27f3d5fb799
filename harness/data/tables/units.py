"""This module reads accuracies as percents and training times as seconds, whatever unit a table uses."""

import re

import pandas as pd

from harness.data.tables.headers import header_words, is_setting, unprefixed_key
from harness.data.tables.number_text import MISSING_WORDS
from harness.data.tables.numbers import read_finite, read_numbers
from harness.data.tables.sheet import Sheet

SECONDS_PER_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1),
    **dict.fromkeys(("min", "mins", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hours"), 3600),
}
_TIME_HEADER = re.compile(
    r"((total|train|training|wall|clock|wallclock|walltime|elapsed|run|runtime|time|duration|in) )+"
    rf"(?P<unit>{'|'.join(SECONDS_PER_UNIT)})|(?P<unit_alone>sec|secs|seconds|minutes|hours)"
)
"""This matches the words of a header that names a training's time and its unit, such as "train time s"."""
LOGGER_SECONDS_HEADERS = ("_runtime", "summary._runtime", "st_worker_time")
"""W&B and Syne Tune give these columns in seconds, without saying so."""
_DURATION = re.compile(r"\d+ days? [\d:.]+|[\d.]+ ?(ms|s|min|h)")
"""This matches a field that holds a time with its unit, as Optuna and MLflow write it."""


def read_percents(sheet: Sheet, header: str) -> pd.Series:
    """Read accuracies in percent. A column with no percent signs and no value above 1 holds fractions."""
    values, has_percent_signs = read_numbers(sheet, header)
    is_out_of_range = (values < 0) | (values > 100)
    if is_out_of_range.any():
        row_number = is_out_of_range.idxmax()
        raise sheet.row_error(
            row_number,
            f"{values[row_number]:g} is no accuracy. Give {header} as fractions or percents. "
            f"For another unit, choose the column -{header} if lower is better, or +{header} if higher is.",
        )
    if has_percent_signs:
        return values
    # Spreadsheets keep fractions under a header that says percent too, so the header is not consulted.
    if values.max() <= 1:
        return 100 * values
    check_no_fractions_among_percents(sheet, header, values)
    return values


def fractions_note(sheet: Sheet, header: str) -> str:
    """Return a warning if a column whose name says percent is read as fractions, and "" otherwise."""
    if not re.search("%|percent|pct", header, re.IGNORECASE):
        return ""
    values, has_percent_signs = read_numbers(sheet, header)
    if has_percent_signs or values.max() > 1:
        return ""
    return f"No value of {header} is above 1, so they are read as fractions. Write % after any percents."


def check_no_fractions_among_percents(sheet: Sheet, header: str, values: pd.Series) -> None:
    """Refuse a column of percents in which some values look like fractions.

    A value below 1 may also be a true percentage, of a network at chance on many classes. It differs from a
    fraction in that a hundred times the value is unlike the other accuracies.
    """
    percents = values[values > 1]
    below_one = values[(values > 0) & (values < 1)]
    # Read as a fraction, a suspect would not be far above the best accuracy.
    suspects = below_one[100 * below_one <= 1.25 * percents.max()]
    # Networks at chance give few distinct values. So few values are excused if they would be far too low.
    if suspects.nunique() <= max(2, percents.nunique()):
        suspects = suspects[100 * suspects >= percents.median() / 3]
    if len(suspects):
        raise sheet.row_error(
            suspects.index[0],
            f"{suspects.iloc[0]:g} looks like a fraction, but {header} has percents elsewhere, up to "
            f"{percents.max():g}. Use one unit. If all are percents, write each with a percent sign.",
        )


def time_columns(sheet: Sheet) -> list[str]:
    """List the columns that give a training's time in a known unit. One called `seconds` wins."""
    result_headers = [header for header in sheet.headers if not is_setting(header)]
    if exact := [header for header in result_headers if unprefixed_key(header) == "seconds"]:
        return exact
    return [
        header
        for header in result_headers
        if header in LOGGER_SECONDS_HEADERS
        or _TIME_HEADER.fullmatch(header_words(header))
        or _holds_durations(sheet, header)
    ]


def read_seconds(sheet: Sheet, header: str) -> pd.Series:
    """Convert a column of times to seconds. The unit is in each field or in the header, or is seconds."""
    if _holds_durations(sheet, header):
        durations = pd.to_timedelta(_present_fields(sheet, header), errors="coerce")
        return durations.dt.total_seconds().reindex(sheet.columns.index)
    match = _TIME_HEADER.fullmatch(header_words(header))
    unit = (match["unit"] or match["unit_alone"]) if match else "seconds"
    return read_finite(sheet, header) * SECONDS_PER_UNIT[unit]


def _present_fields(sheet: Sheet, header: str) -> pd.Series:
    """Return the column's fields as they were written, without the empty ones and those such as N/A."""
    fields = sheet.columns[header]
    return fields[~fields.str.lower().isin(MISSING_WORDS)]


def _holds_durations(sheet: Sheet, header: str) -> bool:
    """Tell whether this is a column `duration` whose fields carry their units, as "1.5min" does."""
    if unprefixed_key(header) != "duration":
        return False
    fields = _present_fields(sheet, header)
    return len(fields) > 0 and all(map(_DURATION.fullmatch, fields))
