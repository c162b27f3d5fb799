"""This module reads the tables of a report from its public files: provenance.json and the CSV files."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from harness.core.errors import HarnessError
from harness.core.files import read_text
from harness.core.transaction import locked
from harness.experiments.registry import table_kinds
from harness.report.folder import PROVENANCE_FILE
from harness.report.table import ComparisonSpec, Record, Table

MAX_FILE_MEGABYTES = 100


@dataclass(frozen=True)
class SavedTable:
    """A SavedTable holds what `compare` needs from one table of one report.

    Attributes:
        comparison_spec: The columns and fields to compare in this kind of table.
        title: The table's suite and data, as "SUITE: DATA".
        protocol: The table's entry in provenance.json.
        rows: The table's rows in its main CSV file, by their names.
        platform: The machines and NumPy version that computed it. Equal platforms round numbers equally.
    """

    comparison_spec: ComparisonSpec
    title: str
    protocol: Record
    rows: dict[str, Record]
    platform: Any


def read_report(folder: Path) -> tuple[dict[str, SavedTable], set[str]]:
    """Return a report's tables by name, and the titles of the tables that were not run for lack of data.

    A table's name is its title, "SUITE: DATA", with a tag that tells kinds of table on the same data apart.
    """
    tables = {}
    try:
        with locked(folder):
            provenance = json.loads(read_text(folder / PROVENANCE_FILE, MAX_FILE_MEGABYTES))
            for kind in table_kinds():
                for table in _read_tables_of_kind(folder, kind, provenance):
                    tables[table.title + kind.comparison_spec.tag] = table
        not_run = {f"{entry['suite']}: {entry['benchmark']}" for entry in provenance["not_run"]}
    except HarnessError as error:
        raise HarnessError(f"{error} Give a folder that `nas-harness run` wrote.") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise HarnessError(f"the report in {folder} is damaged ({type(error).__name__}: {error}).") from None
    return tables, not_run


def _read_tables_of_kind(folder: Path, kind: type[Table], provenance: Record) -> list[SavedTable]:
    """Join each entry that provenance.json lists for one kind of table with its rows in the CSV file.

    The entry is the table's protocol, the settings under which it was computed. Its platform is the machines
    and the NumPy version, which decide how numbers were rounded.
    """
    entries = provenance.get(kind.json_key)
    if not entries:
        return []
    frame = _read_main_csv(folder, kind)
    data_column = kind.comparison_spec.data_field
    tables = []
    for entry in entries:
        protocol = _protocol_defaults(kind) | entry
        suite = _unescape(protocol["suite"])
        data_name = _unescape(protocol[data_column])
        is_in_table = (frame["suite"] == suite) & (frame[data_column] == data_name)
        rows = {
            _row_name(row, kind.comparison_spec.row_names): row
            for row in frame[is_in_table].to_dict("records")
        }
        platform = (protocol.get(kind.comparison_spec.platform), provenance["versions"].get("numpy"))
        tables.append(SavedTable(kind.comparison_spec, f"{suite}: {data_name}", protocol, rows, platform))
    return tables


def _read_main_csv(folder: Path, kind: type[Table]) -> pd.DataFrame:
    """Read a kind's main CSV file, with names as text. A ValueError means that a number is not a number."""
    text = read_text(folder / "tables" / f"{kind.main_file()}.csv", MAX_FILE_MEGABYTES)
    name_columns = ("suite", kind.comparison_spec.data_field, kind.comparison_spec.row_names[0])
    frame = pd.read_csv(io.StringIO(text), converters=dict.fromkeys(name_columns, _unescape))
    column_types = kind.columns[kind.main_file()]
    number_columns = [
        column for column in frame if column_types.get(column) is float or column in ("seeds", "failed")
    ]
    return frame.astype(dict.fromkeys((*kind.comparison_spec.metrics, *number_columns), float))


def _protocol_defaults(kind: type[Table]) -> Record:
    """Return the protocol fields whose default is a list or a non-empty text, with those defaults.

    A report from a release that did not yet record such a field was computed with its default.
    """
    defaults = {}
    for name in kind.comparison_spec.protocol:
        default = kind.model_fields[name].default
        if isinstance(default, str | list) and default != "":
            defaults[name] = default
    return defaults


def _unescape(name: str) -> str:
    """Remove the apostrophe that a CSV file puts before a name which a spreadsheet would run as a formula."""
    return name.lstrip("'")


def _row_name(row: Record, name_columns: tuple[str, ...]) -> str:
    """Return a row's name, such as "parzc, labels 78". Further columns that are empty or 0 are left out."""
    first_column, *other_columns = name_columns
    details = [f"{column} {row[column]}" for column in other_columns if row.get(column)]
    return ", ".join([row[first_column], *details])
