"""Every file format is read into a TextGrid. This module defines it, and the limits on its size."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from harness.core.errors import HarnessError
from harness.spaces.printed import architecture_text

MAX_MEGABYTES = 500
MAX_ROWS = 1_000_000
MAX_COLUMNS = 200
MAX_FIELDS = 20_000_000
MAX_TITLE_ROWS = 50
"""The header must be within this many rows of the top."""


@dataclass(frozen=True)
class TextGrid:
    """A TextGrid is a table as rows of text, before any row is taken for its header."""

    rows: dict[int, list[str]]
    """This maps each row's number in the file to its fields. Titles and headers are rows too.

    A field is the text that was written, without spaces around it. Rows may differ in length, and empty rows
    are left out. Where a format keeps the column names apart, as Parquet and JSON do, they are row 0.
    """
    row_word: str = "row"
    """Messages call a row by this word: "line", "row" or "record"."""
    delimiter: str = ""
    title: str = ""
    """A grid from a workbook has the name of its worksheet here."""
    has_index: bool = False
    """This is true if the first column is a DataFrame's index."""
    tasks: Mapping[str, "TextGrid"] = field(default_factory=dict)
    """A JSON file that nests scores on several tasks has a grid for each task here."""


def grid_from_frame(frame: pd.DataFrame, table_name: str) -> TextGrid:
    """Lay a DataFrame out as its CSV file would be, but without an index that only counts the rows."""
    check_size(table_name, *frame.shape)
    headers = [_header_text(header) for header in frame.columns]
    index_columns = _index_as_columns(frame.index, headers)
    columns = [values for _, values in index_columns] + [values for _, values in frame.items()]
    rows = {0: [name for name, _ in index_columns] + headers}
    for number, values in enumerate(zip(*columns, strict=True), start=1):
        row = list(map(field_text, values))
        if any(row):
            rows[number] = row
    return TextGrid(rows, has_index=bool(index_columns))


def _index_as_columns(index: pd.Index, headers: list[str]) -> list[tuple[str, pd.Index]]:
    """Return the name and values of each column that a DataFrame's index adds to those in `headers`."""
    level_names = ["" if name is None else str(name) for name in index.names]
    if any(level_names):
        return [
            (name, index.get_level_values(level))
            for level, name in enumerate(level_names)
            if name not in headers  # set_index(drop=False) leaves a level among the columns too.
        ]
    if pd.api.types.is_numeric_dtype(index):
        return []
    # pandas makes unnamed levels of tuples, but a tuple is one architecture, so they stay together.
    return [("", index)]


def _header_text(header: object) -> str:
    """Write a DataFrame's column label as one text, without the placeholders that pandas invents."""
    levels = header if isinstance(header, tuple) else (header,)
    return " ".join(str(level) for level in levels if not str(level).startswith("Unnamed: ")).strip()


def field_text(value: Any) -> str:
    """Write a value as a field that reads back as the same value. A missing value gives an empty field."""
    if isinstance(value, str):
        return value.strip()
    if hasattr(value, "tolist") and not isinstance(value, np.generic):
        value = value.tolist()  # An array or a tensor prints only a few digits.
    if isinstance(value, dict | list):
        return json.dumps(value, default=_to_json_type, ensure_ascii=False)
    return "" if pd.isna(value) is True else architecture_text(value).strip()


def _to_json_type(value: Any) -> Any:
    """Convert a value that `json.dumps` cannot write, such as an array or a range, to a list or a string."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, range) else str(value)


def check_size(table_name: str, rows: int, columns: int) -> None:
    """Refuse a table with too many rows, columns or fields."""
    for what, count, limit in (
        ("rows", rows, MAX_ROWS),
        ("columns", columns, MAX_COLUMNS),
        ("fields", rows * columns, MAX_FIELDS),
    ):
        if count > limit:
            raise HarnessError(
                f"{table_name} is over the limit of {limit:,} {what}. Split it, or take a sample."
            )


def check_unpacked_size(table_name: str, unpacked_bytes: int) -> None:
    """Refuse a compressed file that would be too large once it is unpacked."""
    if unpacked_bytes > MAX_MEGABYTES * 2**20:
        raise HarnessError(f"{table_name} unpacks to over the limit of {MAX_MEGABYTES} MB.")
