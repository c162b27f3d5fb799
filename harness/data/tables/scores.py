"""A user's scores: a column of architectures, and one for each method."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.headers import header_key, own_key
from harness.data.tables.numbers import by_architecture, has_numbers, read_numbers
from harness.data.tables.sheet import Sheet
from harness.data.tables.spelling import is_number

TASK_NAMES = {"imagenet16120": "imagenet16", "cifar10analog": "cifar10"}
TEXT_HEADERS = {
    "note",
    "notes",
    "comment",
    "comments",
    "name",
    "id",
    "trialid",
    "runid",
    "trialjobid",
    "state",
    "status",
}
"""These columns are text, although a cell may happen to look like a number."""


def score_columns(sheet: Sheet) -> list[str]:
    tasks = sheet.tasks.values() or [sheet]
    if methods := [column for task in tasks for column in task.cells if _holds_scores(task, column)]:
        return list(dict.fromkeys(methods))
    raise HarnessError(f"{sheet.name} has no column of numbers. Add one for each method, beside arch.")


def _holds_scores(sheet: Sheet, column: str) -> bool:
    is_text = own_key(column) in TEXT_HEADERS and not all(map(is_number, sheet.cells[column]))
    return not is_text and has_numbers(sheet, column)


def read_scores(
    sheet: Sheet, canonical: Callable[[str], str], benchmark: str, methods: list[str] | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the scores by architecture, with NaN for a failure, and notes on what was left out."""
    sheet, notes = _rows_of(sheet, benchmark)
    methods = methods or score_columns(sheet)
    if absent := [method for method in methods if method not in sheet.cells]:
        raise HarnessError(
            f"{sheet.name} has no scores of {absent[0]} on {benchmark}. Name another `column`."
        )
    numbers = pd.DataFrame({method: read_numbers(sheet, method)[0] for method in methods})
    scores = by_architecture(sheet, numbers, canonical)
    notes += sheet.notes
    notes += [
        f"The column {column} holds no numbers, and is left out."
        for column in sheet.cells
        if column not in methods
    ]
    if repeats := len(numbers) - len(scores):
        notes.append(f"Rows that repeat another count once: {repeats:,}.")
    return scores, notes


def _rows_of(sheet: Sheet, benchmark: str) -> tuple[Sheet, list[str]]:
    """Select the rows that are meant for the benchmark, where the sheet says which they are."""
    if column := sheet.find("benchmark"):
        named = sheet.cells[column]
        is_meant = named == benchmark
        if not is_meant.any():
            is_meant = named.map(header_key) == header_key(benchmark)
        if is_meant.any():
            return replace(sheet, cells=sheet.cells.drop(columns=column)).select(is_meant), []
        if not sheet.tasks:
            others = ", ".join(dict.fromkeys(named))
            return sheet, [f"{sheet.name} names the benchmark {others:.200}, and is set against {benchmark}."]
    if not sheet.tasks:
        return sheet, []
    task = next(iter(sheet.tasks)) if len(sheet.tasks) == 1 else _task_of(benchmark, sheet.tasks)
    if task is None:
        raise HarnessError(
            f"{sheet.name} has scores on {', '.join(sheet.tasks):.200}, and {benchmark} is none of them. "
            "Keep one task in the file."
        )
    return sheet.tasks[task], [f"{benchmark} is paired with the scores of {sheet.name} on {task}."]


def _task_of(benchmark: str, tasks: Iterable[str]) -> str | None:
    """A benchmark ends in its task, and a user's column may begin with one."""

    def key(name: str) -> str:
        return TASK_NAMES.get(header_key(name), header_key(name))

    parts = {key(part) for part in benchmark.replace(":", "/").split("/")}
    return next((task for task in tasks if key(task) in parts), None)
