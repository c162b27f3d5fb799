"""A table as rows of text, before any row is taken for its header. Every format is read into this form."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from harness.core.errors import HarnessError
from harness.spaces.printed import text_of

MAX_MEGABYTES = 500
MAX_ROWS = 1_000_000
MAX_COLUMNS = 200
MAX_CELLS = 20_000_000
MAX_TITLE_ROWS = 50


@dataclass(frozen=True)
class Grid:
    rows: dict[int, list[str]]
    """The rows that are not empty, by their number in the file, with any titles and headers among them.

    Each cell is the text that was written, without spaces around it. Rows may differ in length.
    Where a format keeps the column names apart from the rows, as Parquet and JSON do, they are row 0.
    """
    unit: str = "row"
    """What the numbers count: a line, a row or a record."""
    delimiter: str = ""
    title: str = ""
    """The name of a workbook's sheet."""
    has_index: bool = False
    """Whether the first column is a DataFrame's index."""
    tasks: Mapping[str, "Grid"] = field(default_factory=dict)
    """The scores on each task, in a JSON file that nests several."""


def grid_of(frame: pd.DataFrame, name: str) -> Grid:
    """Lay a DataFrame out as its CSV file would be, but without an index that only counts the rows."""
    check_size(name, *frame.shape)
    index, headers = frame.index, list(map(_header_text, frame.columns))
    index_names = ["" if level is None else str(level) for level in index.names]
    if any(index_names):
        # set_index(drop=False) leaves a level among the columns too.
        keys = [
            (level, index.get_level_values(n)) for n, level in enumerate(index_names) if level not in headers
        ]
    elif pd.api.types.is_numeric_dtype(index):
        keys = []
    else:  # This includes the unnamed levels that pandas makes of tuples, which belong together.
        keys = [("", index)]
    columns = [*(values for _, values in keys), *(values for _, values in frame.items())]
    rows = {0: [*(level for level, _ in keys), *headers]}
    for number, values in enumerate(zip(*columns, strict=True), start=1):
        if any(row := list(map(cell_text, values))):
            rows[number] = row
    return Grid(rows, has_index=bool(keys))


def _header_text(header: object) -> str:
    levels = header if isinstance(header, tuple) else (header,)
    return " ".join(str(level) for level in levels if not str(level).startswith("Unnamed: ")).strip()


def cell_text(value: Any) -> str:
    """Write a value as text that reads back as the same value. A missing one is empty."""
    if isinstance(value, str):
        return value.strip()
    if hasattr(value, "tolist") and not isinstance(value, np.generic):
        value = value.tolist()  # An array or a tensor prints only a few digits.
    if isinstance(value, dict | list):
        return json.dumps(value, default=_json_value, ensure_ascii=False)
    return "" if pd.isna(value) is True else text_of(value).strip()


def _json_value(item: Any) -> Any:
    if hasattr(item, "tolist"):
        return item.tolist()
    return list(item) if isinstance(item, range) else str(item)


def check_size(name: str, rows: int, columns: int) -> None:
    limits = {"rows": MAX_ROWS, "columns": MAX_COLUMNS, "cells": MAX_CELLS}
    for (kind, limit), count in zip(limits.items(), (rows, columns, rows * columns), strict=True):
        if count > limit:
            raise HarnessError(f"{name} is over the limit of {limit:,} {kind}. Split it, or take a sample.")


def check_unpacked_size(name: str, size: int) -> None:
    if size > MAX_MEGABYTES * 2**20:
        raise HarnessError(f"{name} unpacks to over the limit of {MAX_MEGABYTES} MB.")
