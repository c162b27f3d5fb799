"""This module turns results into DataFrames, which have the same columns as the report's CSV files."""

from collections import defaultdict
from typing import Any

import pandas as pd

from harness.report.results import Results
from harness.report.table import EXTRA_COLUMNS, Record
from harness.stats.interval import Interval, interval_column_names


def table_frames(results: Results) -> dict[str, pd.DataFrame]:
    """Return a DataFrame for each CSV file, by file name. A kind with no tables gets empty ones.

    A kind is a class of table, and declares its CSV files and their columns. Every row also gets its table's
    suite and `data_field`, the field that names the benchmark or image set. If any table comes from the
    reference results, every file gets a column `shipped`.
    """
    has_shipped_tables = any(table.from_reference for table in results.tables)
    records_by_file: dict[str, list[Record]] = defaultdict(list)
    for table in results.tables:
        common_fields = table.model_dump(include={"suite", table.comparison_spec.data_field})
        for file_name, records in table.records().items():
            for record in records:
                full_record = common_fields | record
                if has_shipped_tables:
                    full_record["shipped"] = table.from_reference or record.get("shipped", False)
                records_by_file[file_name].append(full_record)
    added_columns = {"shipped": bool} if has_shipped_tables else {}
    frames = {}
    for kind in results.kinds:
        for file_name, column_types in kind.columns.items():
            frames[file_name] = frame_of(records_by_file[file_name], column_types | added_columns)
    return frames


def frame_of(records: list[Record], columns: dict[str, Any]) -> pd.DataFrame:
    """Build a DataFrame with the given columns and types, and one row for each record.

    If `columns` has the key `EXTRA_COLUMNS`, each further key of the records becomes a column of that type.
    """
    column_types = {name: dtype for name, dtype in columns.items() if name != EXTRA_COLUMNS}
    if EXTRA_COLUMNS in columns:
        column_types |= {
            key: columns[EXTRA_COLUMNS] for record in records for key in record if key not in columns
        }
    rows = [_expand_intervals(record) for record in records]
    return pd.DataFrame(rows, columns=list(column_types)).astype(column_types)


def _expand_intervals(record: Record) -> Record:
    """Return a copy in which each `Interval` under NAME is three numbers: NAME, NAME_low and NAME_high."""
    expanded = dict(record)
    for name, entry in record.items():
        if isinstance(entry, Interval):
            expanded.update(
                zip(interval_column_names(name), (entry.value, entry.low, entry.high), strict=True)
            )
    return expanded
