"""A user's ground truth: a table of architectures and accuracies."""

from dataclasses import replace
from functools import partial
from os.path import isdir, isfile
from pathlib import Path
from typing import ClassVar

import pandas as pd

from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.core.options import Strict
from harness.data.nats import read_nats_folder
from harness.data.tables.columns import PARAMS, SECOND, choose_column, is_accuracy
from harness.data.tables.curves import CURVE_HEADERS, read_curves
from harness.data.tables.formats import SUFFIXES, read_sheet
from harness.data.tables.numbers import by_architecture, read_numbers
from harness.data.tables.sheet import Sheet, header_key, space_of
from harness.data.truth import Truth
from harness.spaces import SPACES, Space
from harness.spaces.base import Sizes

VALIDATION = {
    f"{split}{figure}" for split in ("val", "valid", "validation") for figure in ("", "acc", "accuracy")
}


class TableFile(Strict):
    """A user's table as a benchmark of a suite."""

    file: str
    space: str | None = None
    column: str | None = None
    size: ClassVar[None] = None

    @property
    def name(self) -> str:
        return _name(
            Path(self.file).resolve().name if isdir(self.file) else Path(self.file).name, self.column
        )

    def truth(self) -> Truth:
        if isdir(self.file):
            return read_nats_folder(Path(self.file), self.name, self.space, self.column)
        truth = read_truth(read_sheet(Path(self.file)), self.space, self.column)
        if truth.space is None and "curve" not in truth.measures:
            raise HarnessError(
                f"{self.file} is in no known space: it has {truth.accuracies.index[0]!r:.100}. "
                f"Name the space, as in {{file: {Path(self.file).name}, space: nb201}}."
            )
        hint = (
            f"The architectures of {Path(self.file).name} are taken as mere names. `space` names their space."
        )
        return truth if truth.space else replace(truth, notes=(*truth.notes, hint))


def is_table_file(name: str | Path) -> bool:
    return str(name).lower().endswith(SUFFIXES) or isfile(name) or isdir(name)


def read_truth(sheet: Sheet, space: str | None = None, column: str | None = None) -> Truth:
    """Without `space` it is the one in which the architectures are valid, if there is one."""
    chosen = SPACES[space] if space else space_of(sheet.architectures[:20])
    headers = {header_key(header): header for header in sheet.cells}
    if len(sets := set(sheet.cells.get("dataset", ()))) > 1 and sheet.architectures.duplicated().any():
        raise HarnessError(
            f"{sheet.name} has accuracies on several data sets: {', '.join(sorted(sets)):.200}. "
            "Keep the rows of one."
        )
    asked, (column, falling, note) = column, choose_column(sheet, column)
    numbers = {"accuracy": -_finite(sheet, column) if falling else _percents(sheet, column)}
    # The second training repeats the accuracy, and no other figure that may be asked for.
    repeats = headers.get("accuracy", column) == column and not falling and (not asked or is_accuracy(column))
    if repeats and headers.get(SECOND, column) != column:
        numbers[SECOND] = _percents(sheet, headers[SECOND])
    if PARAMS in headers and not chosen:
        numbers[PARAMS], _ = read_numbers(sheet, headers[PARAMS])
    whole = by_architecture(sheet, pd.DataFrame(numbers), chosen.canonical if chosen else str)
    table = whole.dropna(subset="accuracy").sort_index()
    if table.empty:
        raise HarnessError(f"{sheet.name} has no number in its column {column}.")
    gaps = len(whole) - len(table)
    notes = [note, f"Architectures of {sheet.name} with no accuracy are left out: {gaps:,}." * bool(gaps)]
    notes += [f"{sheet.name} pools the data sets {', '.join(sorted(sets)):.200}."] * (len(sets) > 1)
    notes += chosen.assumptions(sheet.architectures) if chosen else []
    measures = {
        "validation" if key in VALIDATION else header: partial(_measure, sheet, header, chosen)
        for key, header in headers.items()
    }
    for key in sorted(headers.keys() & CURVE_HEADERS)[:1]:
        measures["curve"] = partial(read_curves, sheet, headers[key], chosen.canonical if chosen else str)
    return Truth(
        name=_name(sheet.name, asked),
        description=f"the column {column} of {sheet.name}" + ", negated as lower is better" * falling,
        column="-" * falling + column,
        checksum=digest(list(table.index), table["accuracy"].to_numpy()),
        space=chosen,
        accuracies=table["accuracy"],
        second=table.get(SECOND),
        second_training=f"the column {headers[SECOND]}" if SECOND in table else "",
        params=table.get(PARAMS),
        notes=tuple(filter(None, notes)),
        counted=Sizes._fields if chosen else (),
        measures=measures,
    )


def _measure(sheet: Sheet, column: str, space: Space | None) -> pd.Series:
    values = (_percents if header_key(column) in VALIDATION else _finite)(sheet, column)
    return by_architecture(sheet, values.to_frame("value"), space.canonical if space else str)[
        "value"
    ].dropna()


def _name(file: str, column: str | None) -> str:
    return f"{file}:{column}" if column else file


def _finite(sheet: Sheet, column: str) -> pd.Series:
    values, _ = read_numbers(sheet, column)
    if (endless := values.abs() == float("inf")).any():
        raise sheet.error(endless.idxmax(), f"{column} is infinite. Give a number, or empty the cell.")
    return values


def _percents(sheet: Sheet, column: str) -> pd.Series:
    values, signed = read_numbers(sheet, column)
    if (outside := (values < 0) | (values > 100)).any():
        number = outside.idxmax()
        raise sheet.error(
            number,
            f"{values[number]:g} is no accuracy. Give {column} as fractions or percents. "
            f"If lower is better, choose the column -{column}.",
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
