"""A user's scores: a column of architectures, and one for each method."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.numbers import by_architecture, has_numbers, read_numbers
from harness.data.tables.sheet import Sheet


def score_columns(sheet: Sheet) -> list[str]:
    if methods := [column for column in sheet.cells if has_numbers(sheet, column)]:
        return methods
    raise HarnessError(f"{sheet.name} has no column of numbers. Add one for each method, beside arch.")


def read_scores(
    sheet: Sheet, canonical: Callable[[str], str], benchmark: str, methods: list[str] | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """Indexed by architecture, with NaN for a failure; and notes on what was left out.

    If a column `benchmark` names this one, only those rows count.
    """
    if "benchmark" in sheet.cells and (own := sheet.cells["benchmark"] == benchmark).any():
        sheet = replace(
            sheet, architectures=sheet.architectures[own], cells=sheet.cells[own].drop(columns="benchmark")
        )
    methods = methods or score_columns(sheet)
    numbers = pd.DataFrame({method: read_numbers(sheet, method)[0] for method in methods})
    scores = by_architecture(sheet, numbers, canonical)
    notes = [
        f"The column {column} holds no numbers, and is left out."
        for column in sheet.cells
        if column not in methods
    ]
    if repeats := len(numbers) - len(scores):
        notes.append(f"Rows that repeat another count once: {repeats:,}.")
    return scores, notes
