"""Reads a table from a file: delimited text, Parquet, a workbook or JSON."""

import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from harness.core.errors import HarnessError
from harness.data.tables.delimited import (
    DELIMITERS,
    MOST_MEGABYTES,
    MOST_ROWS,
    NUMBER,
    check_width,
    read_lines,
    records,
)
from harness.data.tables.nested import read_json
from harness.data.tables.sheet import (
    ARCH_HEADERS,
    LESSER_HEADERS,
    Sheet,
    arch_position,
    assemble,
    cell_text,
    check_size,
    sheet_of,
)

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", ".pq", ".xlsx")
MOST_TITLE_LINES = 50
NO_HEADER = "has no header line with a column named arch. Add one, such as: arch,accuracy"


def read_sheet(path: Path) -> Sheet:
    match path.suffix.lower():
        case ".parquet" | ".pq":
            return sheet_of(_read_parquet(path), path.name)
        case ".jsonl" | ".ndjson" | ".json":
            return read_json(path)
        case ".xlsx" | ".xlsm":
            return _read_workbook(path)
    return _read_delimited(path)


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        with pq.ParquetFile(path) as file:
            about = file.metadata
            check_size(path.name, about.num_rows, len(file.schema_arrow))
            _check_unpacked(
                path, sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
            )
            return file.read().to_pandas()
    except (OSError, pa.ArrowException) as error:
        raise HarnessError(f"cannot read {path} as Parquet: {error}") from None


def _check_unpacked(path: Path, size: int) -> None:
    if size > MOST_MEGABYTES * 2**20:
        raise HarnessError(f"{path} unpacks to over the limit of {MOST_MEGABYTES} MB.")


def _read_delimited(path: Path) -> Sheet:
    lines = read_lines(path)
    splits = {
        (position, delimiter): [cell.strip(' "') for cell in line.split(delimiter)]
        for position, line in enumerate(lines[:MOST_TITLE_LINES])
        for delimiter in DELIMITERS
    }
    if (header := _find_header(splits)) is None:
        raise HarnessError(f"{path.name} {NO_HEADER}")
    start, delimiter = header
    found = records(path.name, lines, delimiter, start)
    _, headers = next(found)
    check_size(path.name, len(lines) - start - 2, len(headers))
    rows = {}
    for number, row in found:
        check_width(path.name, number, row, len(headers), delimiter)
        rows[number] = (row + [""] * len(headers))[: len(headers)]
    return assemble(path.name, headers, rows, "line", delimiter)


def _find_header(rows: dict[Any, list[str]]) -> Any:
    """The key of the row that best names a column of architectures, or None. It is no title, and no data."""

    def merit(row: list[str]) -> tuple[int, ...]:
        is_indexed = len(row) > 1 and not row[0] and all(row[1:])
        tiers = [arch_position(row, names) is not None for names in (ARCH_HEADERS, LESSER_HEADERS)]
        tier, width = 3 if tiers[0] else 2 if is_indexed else tiers[1], sum(map(bool, row))
        return bool(tier), width + is_indexed > 1, not _has_number(row), tier, width

    best = max(rows, key=lambda key: merit(rows[key]), default=None)
    return best if best is not None and merit(rows[best])[0] else None


def _has_number(row: list[str]) -> bool:
    return any(map(NUMBER.fullmatch, row))


def _read_workbook(path: Path) -> Sheet:
    """Its one sheet that has a column of architectures."""
    tables = {}
    for title, rows in _workbook_rows(path):
        if (start := _find_header(dict(enumerate(rows[:MOST_TITLE_LINES])))) is not None:
            tables[title] = rows[start], dict(enumerate(rows[start + 1 :], start=start + 2))
    if not tables:
        raise HarnessError(f"{path.name} {NO_HEADER}")
    tables = {title: its for title, its in tables.items() if any(map(_has_number, its[1].values()))} or tables
    if len(tables) > 1:
        raise HarnessError(f"{path.name} has tables on the sheets {', '.join(tables):.200}. Save one alone.")
    return assemble(path.name, *tables.popitem()[1], "row")


def _workbook_rows(path: Path) -> Iterator[tuple[str, list[list[str]]]]:
    """Of each sheet, all of one width."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        values, formulas = _cells(path, computed=True), _cells(path, computed=False)
    except HarnessError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise HarnessError(f"cannot read {path} as a workbook: {error}. Save it again, or as CSV.") from None
    for title, rows in values.items():
        for number, (row, written) in enumerate(zip(rows, formulas[title], strict=True), start=1):
            if any(
                cell.value is None and cell.data_type == "n" and its.data_type == "f"
                for cell, its in zip(row, written, strict=True)
            ):
                raise HarnessError(
                    f"{path.name}, row {number}: a formula has no value yet. Open the workbook, and save it."
                )
        texts = [[cell_text(cell.value) for cell in row] for row in rows]
        width = max((n + 1 for row in texts for n, cell in enumerate(row) if cell), default=0)
        check_size(path.name, sum(map(any, texts)) - 1, width)
        yield title, [(row + [""] * width)[:width] for row in texts]


def _cells(path: Path, computed: bool) -> dict[str, list[Any]]:
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=computed)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers state too few rows.
        return {sheet.title: list(islice(sheet.rows, 2 * MOST_ROWS)) for sheet in book.worksheets}
