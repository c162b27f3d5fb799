"""Users' text is escaped here, so that a spreadsheet or a terminal shows it and never runs it."""

import re
from typing import Any

import pandas as pd

FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r\n])")
"""This matches the start of text that a spreadsheet would run. A plain signed number is not such text."""
QUOTED_TEXT_OR_ROW_END = re.compile(r'(?P<quoted>"[^"]*")|\r\n')


def to_csv(frame: pd.DataFrame) -> str:
    """Return the frame as CSV, with an apostrophe before text that a spreadsheet would run."""
    escaped = frame.copy()
    holds_text = [dtype.kind == "O" for dtype in frame.dtypes]
    for column in frame.columns[holds_text]:
        escaped[column] = frame[column].map(_escape_formula)
    # Before Python 3.13, a carriage return in a field is quoted only if rows end in one.
    # So rows are written with CRLF, and the row ends outside quotes are then changed to LF.
    text = escaped.rename(columns=_escape_formula).to_csv(index=False, lineterminator="\r\n")
    return QUOTED_TEXT_OR_ROW_END.sub(lambda match: match["quoted"] or "\n", text)


def blank_unprintable(text: str) -> str:
    """Replace each unprintable character, such as a terminal's escape code, with a space."""
    return "".join(character if character.isprintable() else " " for character in text)


def _escape_formula(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run. Return any other value as it is."""
    if isinstance(value, str) and FORMULA.match(value):
        return f"'{value}"
    return value
