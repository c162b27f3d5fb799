"""This module reads a table from a file of any format: delimited text, Parquet, a workbook or JSON."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from harness.core.console import displayable_path
from harness.core.errors import HarnessError
from harness.data.tables.delimited import read_delimited
from harness.data.tables.grid import TextGrid, check_size, check_unpacked_size, grid_from_frame
from harness.data.tables.json_tables import read_json
from harness.data.tables.sheet import Sheet, sheet_from_grids
from harness.data.tables.workbook import read_workbook

BINARY_SUFFIXES = (".parquet", ".pq", ".xlsx", ".xlsm", ".csv.zip", ".csv.gz", ".tsv.gz")
SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", *BINARY_SUFFIXES)


def read_grids(path: Path) -> list[TextGrid]:
    """Read any table as rows of text.

    Args:
        path: The file. Its suffix gives the format, and an unknown suffix means delimited text.

    Returns:
        A grid for each worksheet of a workbook, or the one grid of any other file.

    Example:
        >>> _ = Path("labels.csv").write_text("file;class\\n007.png;cat")
        >>> read_grids(Path("labels.csv"))[0].rows
        {1: ['file', 'class'], 2: ['007.png', 'cat']}
    """
    match path.suffix.lower():
        case ".parquet" | ".pq":
            return [grid_from_frame(_read_parquet(path), path.name)]
        case ".jsonl" | ".ndjson" | ".json":
            return [read_json(path)]
        case ".xlsx" | ".xlsm":
            return read_workbook(path)
    return [read_delimited(path)]


def read_sheet(path: Path) -> Sheet:
    """Read a table that has a column of architectures.

    Args:
        path: A file of any format that `read_grids` takes.

    Returns:
        The architectures and the other columns, still as text.

    Example:
        >>> _ = Path("runs.csv").write_text("My runs\\narch,accuracy\\nwide,91.5")
        >>> sheet = read_sheet(Path("runs.csv"))
        >>> sheet.architectures.to_dict(), sheet.columns.to_dict()
        ({3: 'wide'}, {'accuracy': {3: '91.5'}})
    """
    return sheet_from_grids(displayable_path(path.name), read_grids(path))


def _read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file, after checking from its metadata that it is not too large."""
    try:
        with pq.ParquetFile(path) as file:
            metadata = file.metadata
            check_size(path.name, metadata.num_rows, len(file.schema_arrow))
            row_groups = map(metadata.row_group, range(metadata.num_row_groups))
            check_unpacked_size(path.name, sum(group.total_byte_size for group in row_groups))
            # Whole numbers beside a missing one stay whole, as they may be names.
            return file.read().to_pandas(integer_object_nulls=True)
    except (OSError, pa.ArrowException) as error:
        raise HarnessError(f"cannot read {path} as Parquet: {error}") from None
