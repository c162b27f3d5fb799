"""Results as DataFrames, and as the CSV files of the same columns."""

from collections import defaultdict
from typing import Any

import pandas as pd

from harness.report.results import Results
from harness.report.table import OTHERS, Record
from harness.stats.interval import Interval, ends_of


def table_frames(results: Results) -> dict[str, pd.DataFrame]:
    """Those of every kind, by the name of their file."""
    records: dict[str, list[Record]] = defaultdict(list)
    for table in results.tables:
        head = table.model_dump(include={"suite", table.watched.subject})
        for name, rows in table.records().items():
            records[name] += [head | row for row in rows]
    columns = {name: types for kind in results.kinds for name, types in kind.columns.items()}
    return {name: frame_of(records[name], types) for name, types in columns.items()}


def frame_of(records: list[Record], columns: dict[str, Any]) -> pd.DataFrame:
    if OTHERS in columns:
        others = {key: columns[OTHERS] for record in records for key in record if key not in columns}
        columns = {name: its for name, its in columns.items() if name != OTHERS} | others
    return pd.DataFrame(list(map(_flattened, records)), columns=list(columns)).astype(columns)


def _flattened(record: Record) -> Record:
    intervals = {name: its for name, its in record.items() if isinstance(its, Interval)}
    return record | {
        column: number
        for name, its in intervals.items()
        for column, number in zip(ends_of(name), (its.value, its.low, its.high), strict=True)
    }
