"""A user's ground truth: a table of architectures and accuracies."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os.path import isdir, isfile
from pathlib import Path
from typing import ClassVar

import pandas as pd

from harness.core.console import readable
from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.core.options import Strict
from harness.data.benchmarks.nats import read_nats_folder
from harness.data.tables.columns import PARAMS, SECOND, choose_column, is_accuracy, validation_columns
from harness.data.tables.curves import curve_columns, read_curves
from harness.data.tables.formats import SUFFIXES, read_sheet
from harness.data.tables.headers import header_words, own_key, space_of
from harness.data.tables.numbers import by_architecture, read_finite, read_numbers
from harness.data.tables.sheet import Sheet
from harness.data.tables.trials import finished_trials
from harness.data.tables.units import read_percents, read_seconds, time_columns, unit_note
from harness.data.truth import Truth
from harness.spaces import SPACES
from harness.spaces.base import Sizes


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
        name = readable(Path(self.file).name)
        hint = f"The architectures of {name} are taken as mere names. `space` names their space."
        return truth if truth.space else replace(truth, notes=(*truth.notes, hint))


def is_table_file(name: str | Path) -> bool:
    return str(name).lower().endswith(SUFFIXES) or isfile(name) or isdir(name)


def read_truth(sheet: Sheet, space: str | None = None, column: str | None = None) -> Truth:
    """Read the finished trials. The default space is the one that recognises the architectures, if any."""
    sheet = finished_trials(sheet)
    chosen = SPACES[space] if space else space_of(sheet.architectures[:20])
    canonical = chosen.canonical if chosen else str
    _check_datasets(sheet)
    header, sign, note = choose_column(sheet, column)
    values = read_finite(sheet, header) if sign else read_percents(sheet, header)
    numbers = {"accuracy": -values if sign == "-" else values}
    # The second training repeats the accuracy, and no other figure that may be asked for.
    is_main = all(other == header for other in sheet.cells if own_key(other) == "accuracy")
    second = sheet.find(SECOND) if is_main and not sign and (not column or is_accuracy(header)) else None
    if second and second != header:
        numbers[SECOND] = read_percents(sheet, second)
    if not chosen and (params := sheet.find(PARAMS)):
        numbers[PARAMS], _ = read_numbers(sheet, params)
    # A row with no accuracy is no result, so it may lack its architecture, or precede a second attempt.
    is_measured = numbers["accuracy"].notna()
    if not is_measured.any():
        raise HarnessError(f"{sheet.name} has no number in its column {header}.")
    sheet = sheet.select(is_measured)
    table = by_architecture(sheet, pd.DataFrame(numbers)[is_measured], canonical).sort_index()
    notes = [note, "" if sign else unit_note(sheet, header), *sheet.notes]
    if gaps := (~is_measured).sum():
        notes.append(f"Architectures of {sheet.name} with no accuracy are left out: {gaps:,}.")
    notes += chosen.assumptions(sheet.architectures) if chosen else []
    description = f"the column {header} of {sheet.name}"
    return Truth(
        name=_name(sheet.name, column),
        description=f"{description}, negated as lower is better" if sign == "-" else description,
        column=sign + header,
        checksum=digest(list(table.index), table["accuracy"].to_numpy()),
        space=chosen,
        accuracies=table["accuracy"],
        second=table.get(SECOND),
        second_training=f"the column {second}" if SECOND in table else "",
        params=table.get(PARAMS),
        notes=tuple(filter(None, notes)),
        counted=Sizes._fields if chosen else (),
        measures=_measures(sheet, header, canonical),
    )


def _check_datasets(sheet: Sheet) -> None:
    """Refuse accuracies on several data sets, as their order would mostly be that of the sets."""
    columns = [header for header in sheet.cells if own_key(header) == "dataset"]
    datasets = sorted(set(sheet.cells[columns[0]]) - {""}) if columns else []
    if len(datasets) > 1:
        raise HarnessError(
            f"{sheet.name} has accuracies on several data sets: {', '.join(datasets):.200}. "
            f"Keep the rows of one, or remove the column {columns[0]} if they are the same."
        )


def _measures(
    sheet: Sheet, truth_column: str, canonical: Callable[[str], str]
) -> dict[str, Callable[[], pd.Series]]:
    """Offer every column as a figure, under its own name and in snake case, and three by their roles."""

    def read(name: str, columns: list[str]) -> pd.Series:
        if len(columns) > 1:
            raise HarnessError(
                f"the {name} of {sheet.name} could be the column {' or '.join(columns):.300}. "
                f"Call the right one {name}."
            )
        if name == "curve":
            return read_curves(sheet, columns[0], canonical)
        reader = {"validation": read_percents, "seconds": read_seconds}.get(name, read_finite)
        return by_architecture(sheet, reader(sheet, columns[0]).to_frame("value"), canonical)[
            "value"
        ].dropna()

    columns_by_name: dict[str, list[str]] = {}
    for header in filter(str.isascii, sheet.cells):
        columns_by_name.setdefault(header_words(header).replace(" ", "_") or header, []).append(header)
    columns_by_name |= {header: [header] for header in sheet.cells}
    columns_by_name |= {
        "validation": validation_columns(sheet, truth_column),
        "seconds": time_columns(sheet),
        "curve": curve_columns(sheet),
    }
    return {name: partial(read, name, columns) for name, columns in columns_by_name.items() if columns}


def _name(file: str, column: str | None) -> str:
    return readable(f"{file}:{column}" if column else file)
