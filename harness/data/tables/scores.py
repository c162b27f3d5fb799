"""A user's scores: a column of architectures, and one for each method."""

from collections.abc import Callable, Iterable

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.numbers import by_architecture, has_numbers, read_numbers
from harness.data.tables.sheet import Sheet, header_key

TASK_NAMES = {"imagenet16120": "imagenet16", "cifar10analog": "cifar10"}


def score_columns(sheet: Sheet) -> list[str]:
    sheets = sheet.tasks.values() or [sheet]
    if methods := [column for its in sheets for column in its.cells if has_numbers(its, column)]:
        return list(dict.fromkeys(methods))
    raise HarnessError(f"{sheet.name} has no column of numbers. Add one for each method, beside arch.")


def read_scores(
    sheet: Sheet, canonical: Callable[[str], str], benchmark: str, methods: list[str] | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """Indexed by architecture, with NaN for a failure; and notes on what was left out."""
    sheet, notes = _rows_of(sheet, benchmark)
    methods = methods or score_columns(sheet)
    if absent := [method for method in methods if method not in sheet.cells]:
        raise HarnessError(
            f"{sheet.name} has no scores of {absent[0]} on {benchmark}. Name another `column`."
        )
    numbers = pd.DataFrame({method: read_numbers(sheet, method)[0] for method in methods})
    scores = by_architecture(sheet, numbers, canonical)
    notes += [
        f"The column {column} holds no numbers, and is left out."
        for column in sheet.cells
        if column not in methods
    ]
    if repeats := len(numbers) - len(scores):
        notes.append(f"Rows that repeat another count once: {repeats:,}.")
    return scores, notes


def _rows_of(sheet: Sheet, benchmark: str) -> tuple[Sheet, list[str]]:
    """Those that are meant for the benchmark, where the sheet says."""
    if "benchmark" in sheet.cells and (sheet.cells["benchmark"] == benchmark).any():
        return sheet.where("benchmark", benchmark), []
    if not sheet.tasks:
        named = ", ".join(dict.fromkeys(sheet.cells.get("benchmark", ())))
        return sheet, [
            f"{sheet.name} names the benchmark {named:.200}, and is set against {benchmark}."
        ] * bool(named)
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
