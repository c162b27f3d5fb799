"""Users' text as the cells of a CSV file or a terminal, where it stays text."""

import re
from typing import Any

import pandas as pd

FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?$)[=+\-@\t\r]")


def to_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    defused = frame.copy()
    for name in frame.columns[[its.kind == "O" for its in frame.dtypes]]:
        defused[name] = frame[name].map(_defused)
    return defused.rename(columns=_defused).to_csv(index=False, lineterminator="\n")


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _defused(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
