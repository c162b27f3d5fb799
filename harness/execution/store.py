"""The result store: a folder of immutable Parquet files. Two stores merge by copying the files."""

import json
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from harness.core.console import warn
from harness.core.errors import HarnessError, is_device_fault
from harness.core.files import atomic, make_folder
from harness.core.hashing import digest
from harness.core.status import Status
from harness.execution.task import Parameters, Result

FORMAT_VERSION = 1
OPTIONAL_COLUMNS = {"details", "revision"}
FORMAT_FIELD = b"nas-harness-store"
SCHEMA = pa.schema(
    {
        **dict.fromkeys(("key", "parameters", "status"), pa.string()),
        "value": pa.float64(),
        "values": pa.list_(pa.float64()),
        **dict.fromkeys(("reason", "device", "hardware"), pa.string()),
        "threads": pa.int32(),
        "torch": pa.string(),
        "details": pa.string(),
        "revision": pa.int64(),
    },
    metadata={FORMAT_FIELD: str(FORMAT_VERSION)},
)
RESULT_COLUMNS = [name for name in SCHEMA.names if name not in ("key", "parameters")]


class Store:
    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        self.folder = folder
        # Names begin with the time of writing, so the oldest is first.
        paths = sorted(folder.rglob("[!.]*.parquet"), key=lambda path: path.name)
        self._keys_in: dict[Path, set[str]] = {}
        self.revision = time.time_ns()
        """Marks this run's results of users' code. It exceeds every stored one, whatever the clocks say."""
        for path in paths:
            table = _read(path, ["key", "revision"])
            self._keys_in[path] = set(table["key"].to_pylist())
            if "revision" in table.column_names:
                self.revision = max(self.revision, table["revision"].to_numpy().max(initial=0).item() + 1)

    def load(self, keys: Iterable[str]) -> dict[str, Result]:
        """Return the stored results for `keys`.

        Of two results for a key, the one of the later revision stands, and otherwise the older one.
        """
        found: dict[str, Result] = {}
        for key, result in self._rows(set(keys)):
            if _stands(result) and (key not in found or result.revision > found[key].revision):
                found[key] = result
        return found

    def history(self, key: str) -> list[Result]:
        """Return every result that was saved under `key`, in the order of their revisions."""
        return sorted((result for _, result in self._rows({key})), key=lambda result: result.revision)

    def _rows(self, wanted: set[str]) -> Iterator[tuple[str, Result]]:
        for path, keys in self._keys_in.items():
            if not keys.isdisjoint(wanted):
                yield from (row for row in results_in(_read(path, SCHEMA.names)) if row[0] in wanted)

    def save(self, results: Iterable[tuple[Parameters, Result]]) -> None:
        """Write one file. A passing fault is left out, so that the next run tries again."""
        rows = [
            {"key": digest(parameters), "parameters": json.dumps(parameters, sort_keys=True)}
            | {name: getattr(result, name) for name in RESULT_COLUMNS}
            for parameters, result in results
            if not result.status.is_transient
        ]
        if not rows:
            return
        path = self.folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.parquet"
        with atomic(path) as partial:
            table = pa.Table.from_pylist(rows, SCHEMA)
            pq.write_table(table, partial, compression="zstd", write_page_checksum=True)
        self._keys_in[path] = {row["key"] for row in rows}


def _stands(result: Result) -> bool:
    """A store may hold a GPU's passing fault as an error. That work is tried again."""
    return not (result.status is Status.ERROR and is_device_fault(result.reason))


def _read(path: Path, columns: list[str]) -> pa.Table:
    """The file's rows, or none if it is damaged."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            version = int((file.schema_arrow.metadata or {})[FORMAT_FIELD])
            if version <= FORMAT_VERSION:
                columns = [c for c in columns if c in file.schema_arrow.names or c not in OPTIONAL_COLUMNS]
                return file.read(columns, use_threads=False).select(columns)
    except (OSError, KeyError, ValueError, pa.ArrowException):
        warn(f"{path} is damaged or is not a store file. Its results are computed again; you may delete it.")
        return SCHEMA.empty_table()
    raise HarnessError(
        f"{path} has store format {version}, and this release reads up to {FORMAT_VERSION}. "
        "Upgrade nas-harness, or choose another store."
    )


def results_in(table: pa.Table) -> Iterable[tuple[Any, Result]]:
    rows = table.select(
        [name for name in table.column_names if name not in ("parameters", "values")]
    ).to_pylist()
    for row, values in zip(rows, table["values"], strict=True):
        key, status = row.pop("key"), Status(row.pop("status"))
        yield key, Result(status, values=values.values.to_numpy() if values.is_valid else None, **row)
