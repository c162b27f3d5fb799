"""This module reads a user's table of architectures and accuracies as ground truth."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os.path import isdir, isfile
from pathlib import Path
from typing import ClassVar

import pandas as pd

from harness.core.console import displayable_path
from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.core.options import StrictModel
from harness.data.benchmarks.nats import read_nats_folder
from harness.data.metric import ACCURACY, column_metric
from harness.data.tables.columns import (
    PARAMS_KEY,
    SECOND_ACCURACY_KEY,
    TruthColumn,
    choose_truth_column,
    is_accuracy,
    validation_columns,
)
from harness.data.tables.curves import curve_columns, read_curves
from harness.data.tables.formats import SUFFIXES, read_sheet
from harness.data.tables.headers import header_words, recognise_space, unprefixed_key
from harness.data.tables.numbers import index_by_architecture, read_finite, read_numbers
from harness.data.tables.sheet import Sheet
from harness.data.tables.trials import keep_finished_trials
from harness.data.tables.units import fractions_note, read_percents, read_seconds, time_columns
from harness.data.truth import MeasureReader, Truth
from harness.spaces import SPACES
from harness.spaces.sizes import Sizes

ROWS_TO_RECOGNISE_SPACE = 20


class TableFile(StrictModel):
    """A TableFile is a suite's entry for a user's table, or for a NATS-Bench folder, as its benchmark."""

    file: str
    space: str | None = None
    column: str | None = None
    size: ClassVar[None] = None
    """Unlike a built-in benchmark's, the number of architectures is not known until the file is read."""

    @property
    def name(self) -> str:
        """Return the benchmark's name in reports: the file's name, and `:column` if the user chose one."""
        path = Path(self.file)
        filename = path.resolve().name if isdir(path) else path.name  # A folder may be given as ".".
        return _truth_name(filename, self.column)

    def truth(self) -> Truth:
        """Read the table. A suite needs a space to build networks, unless the table has learning curves.

        A folder is read as the official records of NATS-Bench.
        """
        path = Path(self.file)
        if isdir(self.file):
            return read_nats_folder(path, self.name, self.space, self.column)
        truth = read_truth(read_sheet(path), self.space, self.column)
        if truth.space:
            return truth
        if "curve" not in truth.measures:
            raise HarnessError(
                f"{self.file} is in no known space: it has {truth.accuracies.index[0]!r:.100}. "
                f"Name the space, as in {{file: {path.name}, space: nb201}}."
            )
        filename = displayable_path(path.name)
        note = f"The architectures of {filename} are taken as mere names. `space` names their space."
        return replace(truth, notes=(*truth.notes, note))


def is_table_file(name: str | Path) -> bool:
    """Tell whether a name is meant as a path, because it exists or has a table's suffix."""
    return str(name).lower().endswith(SUFFIXES) or isfile(name) or isdir(name)


def read_truth(sheet: Sheet, space: str | None = None, column: str | None = None) -> Truth:
    """Read a table's finished trials as ground truth.

    Args:
        sheet: The user's table.
        space: The name of the space. The default is the one that recognises the architectures, if any does.
        column: The column of accuracies. The default is the one whose name means that. For another figure,
            a minus in front means that lower is better, and a plus that higher is.

    Returns:
        The accuracies in percent, sorted by architecture. The other columns are read on request, as measures.

    Example:
        >>> from harness.data.tables.sheet import sheet_from_frame
        >>> table = pd.DataFrame({"arch": ["wide", "deep"], "test_acc": [0.5, 0.75]})
        >>> read_truth(sheet_from_frame(table, "runs")).accuracies.to_dict()
        {'deep': 75.0, 'wide': 50.0}
    """
    sheet = keep_finished_trials(sheet)
    search_space = SPACES[space] if space else recognise_space(sheet.architectures[:ROWS_TO_RECOGNISE_SPACE])
    canonical = search_space.canonical if search_space else str
    _check_one_dataset(sheet)
    truth_column = choose_truth_column(sheet, column)

    figures = pd.DataFrame({"accuracy": _read_truth_column(sheet, truth_column)})
    second_header = _find_second_training(sheet, truth_column, was_requested=bool(column))
    if second_header:
        figures["second"] = read_percents(sheet, second_header)
    if not search_space and (params_header := sheet.find_column(PARAMS_KEY)):
        figures["params"], _ = read_numbers(sheet, params_header)

    # A row with no accuracy is no result, so it may lack its architecture, or precede a second attempt.
    has_accuracy = figures["accuracy"].notna()
    if not has_accuracy.any():
        raise HarnessError(f"{sheet.name} has no number in its column {truth_column.header}.")
    sheet = sheet.select_rows(has_accuracy)
    table = index_by_architecture(sheet, figures[has_accuracy], canonical).sort_index()

    notes = _notes_on_reading(sheet, truth_column, rows_without_accuracy=(~has_accuracy).sum())
    if search_space:
        notes += search_space.assumptions(sheet.architectures)
    description = f"the column {truth_column.header} of {sheet.name}"
    if truth_column.sign == "-":
        description += ", negated as lower is better"
    metric = ACCURACY
    if truth_column.sign:
        spread = table["accuracy"].max() - table["accuracy"].min()
        metric = column_metric(truth_column.header, truth_column.sign == "-", spread)
    return Truth(
        name=_truth_name(sheet.name, column),
        description=description,
        column=truth_column.sign + truth_column.header,
        checksum=digest(list(table.index), table["accuracy"].to_numpy()),
        space=search_space,
        accuracies=table["accuracy"],
        second_accuracies=table.get("second"),
        second_training=f"the column {second_header}" if second_header else "",
        params=table.get("params"),
        notes=tuple(notes),
        countable_sizes=Sizes._fields if search_space else (),
        measures=_measure_readers(sheet, truth_column.header, canonical),
        metric=metric,
    )


def _read_truth_column(sheet: Sheet, column: TruthColumn) -> pd.Series:
    """Read an accuracy in percent, or any other figure in its own unit with higher as better.

    `column.sign` is empty for an accuracy. It is "-" for a figure where lower is better, and otherwise "+".
    """
    if not column.sign:
        return read_percents(sheet, column.header)
    values = read_finite(sheet, column.header)
    return -values if column.sign == "-" else values


def _find_second_training(sheet: Sheet, column: TruthColumn, was_requested: bool) -> str | None:
    """Return the header of `accuracy_2`, if the table has it and it repeats the figure that is the truth.

    It repeats the table's main accuracy. So it is ignored if the user requested another figure.

    That column holds the accuracies of a second training, which give the noise ceiling. `was_requested` says
    that the user named the truth's `column`, whose `sign` is set only if it is not read as an accuracy.
    """
    is_other_figure = column.sign or (was_requested and not is_accuracy(column.header))
    has_other_main_accuracy = any(
        header != column.header and unprefixed_key(header) == "accuracy" for header in sheet.headers
    )
    if is_other_figure or has_other_main_accuracy:
        return None
    header = sheet.find_column(SECOND_ACCURACY_KEY)
    return None if header == column.header else header


def _notes_on_reading(sheet: Sheet, column: TruthColumn, rows_without_accuracy: int) -> list[str]:
    """List what the user should know about the choice of the column, its unit and the rows left out.

    `column.note` warns if the column was a guess. A column with a `sign` is not read as an accuracy, so the
    warning about fractions and percents does not apply to it.
    """
    notes = [column.note]
    if not column.sign:
        notes.append(fractions_note(sheet, column.header))
    notes += sheet.notes
    if rows_without_accuracy:
        notes.append(
            f"Architectures of {sheet.name} with no accuracy are left out: {rows_without_accuracy:,}."
        )
    return [note for note in notes if note]


def _check_one_dataset(sheet: Sheet) -> None:
    """Refuse accuracies on several data sets, as their order would mostly be that of the sets."""
    header = next((header for header in sheet.headers if unprefixed_key(header) == "dataset"), None)
    if header is None:
        return
    datasets = sorted(set(sheet.columns[header]) - {""})
    if len(datasets) > 1:
        raise HarnessError(
            f"{sheet.name} has accuracies on several data sets: {', '.join(datasets):.200}. "
            f"Keep the rows of one, or remove the column {header} if they are the same."
        )


def _measure_readers(
    sheet: Sheet, truth_header: str, canonical: Callable[[str], str]
) -> dict[str, MeasureReader]:
    """Offer every column as a measure, under its header and under that header in snake case.

    The measures `validation`, `seconds` and `curve` are also found under their other common names. Nothing is
    parsed here, so a faulty column matters only to those who ask for it.
    """
    headers_by_measure: dict[str, list[str]] = {}
    for header in filter(str.isascii, sheet.headers):
        snake_case = header_words(header).replace(" ", "_")
        headers_by_measure.setdefault(snake_case or header, []).append(header)
    for header in sheet.headers:
        headers_by_measure[header] = [header]
    headers_by_measure["validation"] = validation_columns(sheet, truth_header)
    headers_by_measure["seconds"] = time_columns(sheet)
    headers_by_measure["curve"] = curve_columns(sheet)
    return {
        measure: partial(_read_measure, sheet, measure, headers, canonical)
        for measure, headers in headers_by_measure.items()
        if headers
    }


def _read_measure(
    sheet: Sheet, measure: str, headers: list[str], canonical: Callable[[str], str]
) -> pd.Series:
    """Read a measure by architecture. `headers` lists the columns that could hold it, and must have one.

    `validation_12` is the validation accuracy of the short, 12-epoch training. `canonical` turns an
    architecture's text into its canonical text.
    """
    if len(headers) > 1:
        raise HarnessError(
            f"the {measure} of {sheet.name} could be the column {' or '.join(headers):.300}. "
            f"Call the right one {measure}."
        )
    (header,) = headers
    if measure == "curve":
        return read_curves(sheet, header, canonical)
    if measure in ("validation", "validation_12"):
        values = read_percents(sheet, header)
    elif measure == "seconds":
        values = read_seconds(sheet, header)
    else:
        values = read_finite(sheet, header)
    return index_by_architecture(sheet, values.to_frame("value"), canonical)["value"].dropna()


def _truth_name(filename: str, column: str | None) -> str:
    """Name a truth after its file, and after its column if the user chose one."""
    return displayable_path(f"{filename}:{column}" if column else filename)
