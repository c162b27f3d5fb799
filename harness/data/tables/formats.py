"""Reads any table from a file: delimited text, Parquet, a workbook or JSON."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from harness.core.console import readable
from harness.core.errors import HarnessError
from harness.data.tables.delimited import read_delimited
from harness.data.tables.grid import Grid, check_size, check_unpacked_size, grid_of
from harness.data.tables.nested import read_json
from harness.data.tables.sheet import Sheet, choose_sheet
from harness.data.tables.workbook import read_workbook

PACKED_SUFFIXES = (".parquet", ".pq", ".xlsx", ".xlsm", ".csv.zip", ".csv.gz", ".tsv.gz")
SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", *PACKED_SUFFIXES)


def read_grids(path: Path) -> list[Grid]:
    """Read any table as rows of text. A workbook gives a grid for each sheet, and any other file one."""
    match path.suffix.lower():
        case ".parquet" | ".pq":
            return [grid_of(_read_parquet(path), path.name)]
        case ".jsonl" | ".ndjson" | ".json":
            return [read_json(path)]
        case ".xlsx" | ".xlsm":
            return read_workbook(path)
    return [read_delimited(path)]


def read_sheet(path: Path) -> Sheet:
    """Read a table that has a column of architectures."""
    return choose_sheet(readable(path.name), read_grids(path))


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        with pq.ParquetFile(path) as file:
            metadata = file.metadata
            check_size(path.name, metadata.num_rows, len(file.schema_arrow))
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            check_unpacked_size(path.name, sum(group.total_byte_size for group in groups))
            # Whole numbers beside a missing one stay whole, as they may be names.
            return file.read().to_pandas(integer_object_nulls=True)
    except (OSError, pa.ArrowException) as error:
        raise HarnessError(f"cannot read {path} as Parquet: {error}") from None
