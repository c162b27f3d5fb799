"""Reads CSV, TSV, JSON Lines and Parquet into cells of text, so that every format gets the same checks."""

import json
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from harness.core.errors import HarnessError
from harness.data.tables.delimited import (
    DELIMITERS,
    MOST_MEGABYTES,
    MOST_ROWS,
    check_width,
    read_lines,
    records,
)

MOST_COLUMNS = 200
MOST_CELLS = 20_000_000
MOST_TITLE_LINES = 50
ARCH_HEADERS = ("arch", "architecture", "archstr", "archstring", "architecturestring", "cell", "genotype")
_INDEX_HEADER = re.compile(r"|unnamed\d+|index|level\d|indexlevel\d")


def header_key(header: str) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", header).lower()


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    architectures: pd.Series
    """As written, by line or row number."""
    cells: pd.DataFrame
    """The other columns, but for a pandas index. An empty cell is ""."""
    unit: str = "row"
    semicolons: bool = False

    def error(self, number: int, cause: object) -> HarnessError:
        return HarnessError(f"{self.name}, {self.unit} {number}: {cause}")


def read_sheet(path: Path) -> Sheet:
    match path.suffix.lower():
        case ".parquet" | ".pq":
            return sheet_of(_read_parquet(path), path.name)
        case ".jsonl" | ".ndjson" | ".json":
            return _read_json_lines(path)
        case ".xlsx" | ".xls" | ".ods":
            raise HarnessError(f"{path} is a workbook. Save its sheet as CSV.")
    return _read_delimited(path)


def sheet_of(frame: pd.DataFrame, name: str) -> Sheet:
    """The architectures may be its index."""
    _check_size(name, *frame.shape)
    headers = [str(header) for header in frame.columns]
    rows = [list(map(_text, row)) for row in frame.itertuples(index=False, name=None)]
    if _arch_position(headers) is None and not pd.api.types.is_numeric_dtype(frame.index):
        headers = ["arch", *headers]
        rows = [[_text(i), *row] for i, row in zip(frame.index, rows, strict=True)]
    return _assemble(name, headers, dict(enumerate(rows, start=1)), "row")


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        with pq.ParquetFile(path) as file:
            about = file.metadata
            _check_size(path.name, about.num_rows, len(file.schema_arrow))
            size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
            if size > MOST_MEGABYTES * 2**20:
                raise HarnessError(f"{path} unpacks to over the limit of {MOST_MEGABYTES} MB.")
            return file.read().to_pandas()
    except (OSError, pa.ArrowException) as error:
        raise HarnessError(f"cannot read {path} as Parquet: {error}") from None


def _read_json_lines(path: Path) -> Sheet:
    records = {}
    for number, line in enumerate(read_lines(path), start=1):
        if line.strip():
            try:
                records[number] = {key: _text(value) for key, value in json.loads(line).items()}
            except (ValueError, AttributeError, RecursionError):
                raise HarnessError(
                    f"{path.name}, line {number}: not a JSON object. Write one a line, as pandas' "
                    "to_json(orient='records', lines=True) does."
                ) from None
    headers = list(dict.fromkeys(chain.from_iterable(records.values())))
    _check_size(path.name, len(records), len(headers))
    rows = {number: [record.get(header, "") for header in headers] for number, record in records.items()}
    return _assemble(path.name, headers, rows, "line")


def _read_delimited(path: Path) -> Sheet:
    lines = read_lines(path)
    start, delimiter = _find_header(path.name, lines[:MOST_TITLE_LINES])
    found = records(path.name, lines, delimiter, start)
    _, headers = next(found)
    _check_size(path.name, len(lines) - start - 2, len(headers))
    rows = {}
    for number, row in found:
        check_width(path.name, number, row, len(headers), delimiter)
        rows[number] = (row + [""] * len(headers))[: len(headers)]
    return _assemble(path.name, headers, rows, "line", semicolons=delimiter == ";")


def _find_header(name: str, lines: list[str]) -> tuple[int, str]:
    """Its position and delimiter: the widest of the first lines to name a column of architectures."""
    splits = {
        (position, delimiter): [cell.strip(' "') for cell in line.split(delimiter)]
        for position, line in enumerate(lines)
        for delimiter in DELIMITERS
    }
    named = {key: sum(map(bool, row)) for key, row in splits.items() if _arch_position(row) is not None}
    # pandas leaves the header of an index empty.
    indexed = [key for key, row in splits.items() if not row[0] and len(row) > 1 and all(row[1:])]
    if not (named or indexed):
        raise HarnessError(
            f"{name} has no header line with a column named arch. Add one, such as: arch,value"
        )
    return max(named, key=named.__getitem__) if named else indexed[0]


def _assemble(
    name: str, headers: list[str], rows: dict[int, list[str]], unit: str, semicolons: bool = False
) -> Sheet:
    headers = [" ".join(header.split()) for header in headers]
    rows = {number: row for number, row in rows.items() if any(row) and row != headers}
    if not rows:
        raise HarnessError(f"{name} has no rows.")
    table = pd.DataFrame(list(rows.values()), list(rows), dtype=object)
    position = _arch_position(headers)
    if position is None and (not headers or header_key(headers[0]) or table[0].str.isdigit().all()):
        raise HarnessError(f"{name} has no column named arch. It has: {', '.join(headers):.300}.")
    position = position or 0
    kept = {}
    for column, header in enumerate(headers):
        is_index = _INDEX_HEADER.fullmatch(header_key(header)) and table[column].str.fullmatch(r"\d*").all()
        if column != position and not is_index:
            if not header or header in kept:
                cause = f"the name {header!r} twice" if header else f"no name for column {column + 1}"
                raise HarnessError(f"{name} has {cause}. Give each column its own.")
            kept[header] = table[column]
    return Sheet(name, table[position], pd.DataFrame(kept, table.index), unit, semicolons)


def _arch_position(headers: list[str]) -> int | None:
    keys = list(map(header_key, headers))
    return next((keys.index(name) for name in ARCH_HEADERS if name in keys), None)


def _check_size(name: str, rows: int, columns: int) -> None:
    limits = {"rows": MOST_ROWS, "columns": MOST_COLUMNS, "cells": MOST_CELLS}
    for (kind, most), count in zip(limits.items(), (rows, columns, rows * columns), strict=True):
        if count > most:
            raise HarnessError(f"{name} is over the limit of {most:,} {kind}. Split it, or take a sample.")


def _text(value: Any) -> str:
    if isinstance(value, dict | list | tuple | np.ndarray):
        return json.dumps(value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item))
    return "" if pd.isna(value) else str(value).strip()
