"""A user's ground truth: a table of architectures and accuracies."""

import re
from contextlib import suppress
from os.path import isfile
from pathlib import Path
from typing import ClassVar

import pandas as pd

from harness.core.errors import HarnessError, unknown
from harness.core.hashing import digest
from harness.core.options import Strict
from harness.data.tables.numbers import by_architecture, has_numbers, read_numbers
from harness.data.tables.sheet import Sheet, header_key, read_sheet
from harness.data.truth import Truth
from harness.spaces import SPACES, Space

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", ".pq", ".xlsx")
SECOND, PARAMS = "accuracy2", "params"
"""The keys of two optional columns."""


class TableFile(Strict):
    """A user's table as a benchmark of a suite."""

    file: str
    space: str | None = None
    column: str | None = None
    size: ClassVar[None] = None

    @property
    def name(self) -> str:
        return _name(Path(self.file).name, self.column)

    def truth(self) -> Truth:
        truth = read_truth(read_sheet(Path(self.file)), self.space, self.column)
        if truth.space is None:
            raise HarnessError(
                f"{self.file} is in no known space: it has {truth.accuracies.index[0]!r:.100}. "
                f"Name the space, as in {{file: {Path(self.file).name}, space: nb201}}."
            )
        return truth


def is_table_file(name: str | Path) -> bool:
    return str(name).lower().endswith(SUFFIXES) or isfile(name)


def read_truth(sheet: Sheet, space: str | None = None, column: str | None = None) -> Truth:
    """Without `space` it is the one in which the architectures are valid, if there is one."""
    chosen = SPACES[space] if space else _recognise(sheet)
    headers = {header_key(header): header for header in sheet.cells}
    if len(sets := set(sheet.cells.get("dataset", ()))) > 1 and sheet.architectures.duplicated().any():
        raise HarnessError(
            f"{sheet.name} has accuracies on several data sets: {', '.join(sorted(sets)):.200}. "
            "Keep the rows of one."
        )
    asked, column = column, _accuracy_column(sheet, headers, column)
    numbers = {"accuracy": _percents(sheet, column)}
    if headers.get(SECOND, column) != column:
        numbers[SECOND] = _percents(sheet, headers[SECOND])
    if PARAMS in headers and not chosen:
        numbers[PARAMS], _ = read_numbers(sheet, headers[PARAMS])
    whole = by_architecture(sheet, pd.DataFrame(numbers), chosen.canonical if chosen else str)
    table = whole.dropna(subset="accuracy").sort_index()
    if table.empty:
        raise HarnessError(f"{sheet.name} has no number in its column {column}.")
    gaps = len(whole) - len(table)
    return Truth(
        name=_name(sheet.name, asked),
        description=f"the column {column} of {sheet.name}",
        checksum=digest(list(table.index), table["accuracy"].to_numpy()),
        space=chosen,
        accuracies=table["accuracy"],
        second=table.get(SECOND),
        second_training=f"the column {headers[SECOND]}" if SECOND in table else "",
        params=table.get(PARAMS),
        notes=(f"Architectures of {sheet.name} with no accuracy are left out: {gaps:,}.",) * bool(gaps),
    )


def _name(file: str, column: str | None) -> str:
    return f"{file}:{column}" if column else file


def _recognise(sheet: Sheet) -> Space | None:
    for text in sheet.architectures[:20]:
        for space in SPACES.values():
            with suppress(HarnessError):
                if space.recognisable and space.canonical(text):
                    return space
    return None


def _accuracy_column(sheet: Sheet, headers: dict[str, str], asked: str | None) -> str:
    if asked is not None:
        if asked not in sheet.cells and header_key(asked) not in headers:
            raise HarnessError(f"{sheet.name}: {unknown('column', asked, sheet.cells)}")
        return asked if asked in sheet.cells else headers[header_key(asked)]
    numeric = [h for h in sheet.cells if header_key(h) not in (SECOND, PARAMS) and has_numbers(sheet, h)]
    rising = [header for header in numeric if not re.search("err|loss|rank", header_key(header))]
    exact = [header for header in rising if header_key(header) in ("accuracy", "acc")]
    likely = [header for header in rising if re.search("acc|top1", header_key(header))]
    if len(candidates := exact or likely or rising) != 1:
        raise HarnessError(
            f"{sheet.name} has no one column of accuracies among: {', '.join(sheet.cells):.300}. "
            "Call it accuracy, or choose it with --column (`column` in a suite). Higher must be better."
        )
    return candidates[0]


def _percents(sheet: Sheet, column: str) -> pd.Series:
    values, signed = read_numbers(sheet, column)
    if (outside := (values < 0) | (values > 100)).any():
        number = outside.idxmax()
        raise sheet.error(
            number, f"{values[number]:g} is no accuracy. Give {column} as fractions or percents."
        )
    if signed:
        return values
    if values.max() <= 1:
        return 100 * values
    # Chance on many classes is below 1%, but a hundred times that is far above the best.
    if (suspects := (values > 0) & (values < 1) & (100 * values <= 1.25 * values.max())).any():
        number = suspects.idxmax()
        raise sheet.error(
            number,
            f"{values[number]:g} looks like a fraction, but {column} reaches {values.max():g}. "
            "Use one unit. If all are percents, write them with a percent sign.",
        )
    return values
