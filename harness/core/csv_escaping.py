"""Users' text as the cells of a CSV file or a terminal, where it stays text."""

import re
from typing import Any

import pandas as pd

FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r\n])")
QUOTED_TEXT_OR_ROW_END = re.compile(r'("[^"]*")|\r\n')


def to_csv(frame: pd.DataFrame) -> str:
    """Returns the frame as CSV, with an apostrophe before text that a spreadsheet would run."""
    defused = frame.copy()
    for name in frame.columns[[dtype.kind == "O" for dtype in frame.dtypes]]:
        defused[name] = frame[name].map(_defused)
    # Before Python 3.13, a carriage return in a cell is quoted only if rows end in one.
    text = defused.rename(columns=_defused).to_csv(index=False, lineterminator="\r\n")
    return QUOTED_TEXT_OR_ROW_END.sub(lambda match: match[1] or "\n", text)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _defused(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
