"""This module reads a user's scores, from a table with a column of architectures and one for each method."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.headers import header_key, unprefixed_key
from harness.data.tables.number_text import is_number
from harness.data.tables.numbers import has_numbers, index_by_architecture, read_numbers
from harness.data.tables.sheet import Sheet

TASK_SYNONYMS = {"imagenet16120": "imagenet16", "cifar10analog": "cifar10"}
TEXT_HEADERS = {
    *("note", "notes", "comment", "comments", "state", "status"),
    *("name", "id", "trialid", "runid", "trialjobid"),
}
"""These columns hold text, although a field may happen to look like a number."""


def score_columns(sheet: Sheet) -> list[str]:
    """List the columns that hold scores, on any task if the file nests several. There must be one."""
    headers = []
    for task_sheet in sheet.tasks.values() or [sheet]:
        headers += [header for header in task_sheet.headers if _holds_scores(task_sheet, header)]
    if not headers:
        raise HarnessError(f"{sheet.name} has no column of numbers. Add one for each method, beside arch.")
    return list(dict.fromkeys(headers))


def _holds_scores(sheet: Sheet, header: str) -> bool:
    """Tell whether a column of a user's table holds a method's scores, which it does if it has numbers.

    A column with a name such as `notes` or `id` counts only if every field is a number, since text there may
    look like one by chance.
    """
    is_text = unprefixed_key(header) in TEXT_HEADERS and not all(map(is_number, sheet.columns[header]))
    return not is_text and has_numbers(sheet, header)


def read_scores(
    sheet: Sheet, canonical: Callable[[str], str], benchmark: str, methods: list[str] | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """Read the scores that a table gives for one benchmark.

    Args:
        sheet: The user's table.
        canonical: Maps an architecture as it was written to its canonical text.
        benchmark: The benchmark's name. It selects the rows, if the table has scores for several.
        methods: The columns to read. By default they are all that hold numbers.

    Returns:
        The scores by architecture, with NaN for a failure, and notes on what was left out.

    Example:
        >>> from harness.data.tables.sheet import sheet_from_frame
        >>> sheet = sheet_from_frame(pd.DataFrame({"arch": ["a", "b"], "snip": ["0.5", "failed"]}), "scores")
        >>> read_scores(sheet, str, "nb201/cifar10")[0].to_dict()
        {'snip': {'a': 0.5, 'b': nan}}
    """
    sheet, notes = _select_benchmark(sheet, benchmark)
    methods = methods or score_columns(sheet)
    for method in methods:
        if method not in sheet.headers:
            raise HarnessError(
                f"{sheet.name} has no scores of {method} on {benchmark}. Name another `column`."
            )
    scores_by_row = pd.DataFrame({method: read_numbers(sheet, method)[0] for method in methods})
    scores = index_by_architecture(sheet, scores_by_row, canonical)
    notes += sheet.notes
    for header in sheet.headers:
        if header not in methods:
            notes.append(f"The column {header} holds no numbers, and is left out.")
    if repeated_rows := len(scores_by_row) - len(scores):
        notes.append(f"Rows that repeat another count once: {repeated_rows:,}.")
    return scores, notes


def _select_benchmark(sheet: Sheet, benchmark: str) -> tuple[Sheet, list[str]]:
    """Return the part of the sheet that is meant for the benchmark, and notes on the choice.

    A column `benchmark` selects rows, and a file that nests several tasks gives the matching task.

    A task is here an image set, such as cifar10, under which a NAS-Bench-Suite-Zero file groups its scores.
    If the column names only other benchmarks and there are no tasks, all rows are kept, with a note.
    """
    if header := sheet.find_column("benchmark"):
        names = sheet.columns[header]
        is_match = names == benchmark
        if not is_match.any():
            is_match = names.map(header_key) == header_key(benchmark)
        if is_match.any():
            return replace(sheet, columns=sheet.columns.drop(columns=header)).select_rows(is_match), []
        if not sheet.tasks:
            listed = ", ".join(dict.fromkeys(names))
            return sheet, [
                f"{sheet.name} names the benchmark {listed:.200}, but is compared with {benchmark}."
            ]
    if not sheet.tasks:
        return sheet, []
    task = next(iter(sheet.tasks)) if len(sheet.tasks) == 1 else _find_task(benchmark, sheet.tasks)
    if task is None:
        raise HarnessError(
            f"{sheet.name} has scores on {', '.join(sheet.tasks):.200}, and {benchmark} is none of them. "
            "Keep one task in the file."
        )
    return sheet.tasks[task], [f"{benchmark} is paired with the scores of {sheet.name} on {task}."]


def _find_task(benchmark: str, tasks: Iterable[str]) -> str | None:
    """Return the task that is in the benchmark's name, as in `nb201/cifar10` or `zc.json:cifar10/acc`.

    `tasks` are the image sets under which a file groups its scores. The result is None if none matches.
    """

    def task_key(name: str) -> str:
        """Reduce an image set's name to one spelling, so that `ImageNet16-120` matches `imagenet16`."""
        return TASK_SYNONYMS.get(header_key(name), header_key(name))

    name_parts = {task_key(part) for part in benchmark.replace(":", "/").split("/")}
    return next((task for task in tasks if task_key(task) in name_parts), None)
