"""The store keeps results in a folder of immutable Parquet files. Two stores merge by copying the files."""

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
from harness.core.files import atomic_write, make_folder
from harness.core.hashing import digest
from harness.core.status import Status
from harness.execution.task import Parameters, Result

FORMAT_VERSION = 1
FORMAT_FIELD = b"nas-harness-store"
SCHEMA = pa.schema(
    {
        "key": pa.string(),
        "parameters": pa.string(),
        "status": pa.string(),
        "value": pa.float64(),
        "values": pa.list_(pa.float64()),
        "reason": pa.string(),
        "device": pa.string(),
        "hardware": pa.string(),
        "threads": pa.int32(),
        "torch": pa.string(),
        "details": pa.string(),
        "revision": pa.int64(),
    },
    metadata={FORMAT_FIELD: str(FORMAT_VERSION)},
)
OPTIONAL_COLUMNS = {"details", "revision"}
RESULT_COLUMNS = [name for name in SCHEMA.names if name not in ("key", "parameters")]
"""Each of these columns holds the field of `Result` that has the same name."""


class Store:
    """A Store saves results, and finds them again by the digest of their parameters.

    Args:
        folder: The folder of the files. It is made if it does not exist. Files that another run adds after
            the store was opened are not seen.

    Attributes:
        revision: A number that identifies this run, and is stamped on the results of plug-ins. It is the time
            in nanoseconds, raised if need be above every stored revision, since clocks may be wrong.

    Example:
        >>> store = Store(Path("store"))
        >>> parameters = {"task": "score", "arch": "a", "seed": 0}
        >>> store.save([(parameters, Result(Status.OK, 0.5))])
        >>> key = digest(parameters)
        >>> store.load([key])[key].value
        0.5
    """

    def __init__(self, folder: Path) -> None:
        """Open the store in `folder`, note which keys each of its files holds, and number this run.

        The number, `revision`, is the time in nanoseconds. It is raised above every stored revision, so that
        this run counts as the latest even if a clock was wrong.
        """
        make_folder(folder)
        self.folder = folder
        # A file's name begins with the time of its writing, so the oldest file comes first.
        paths = sorted(folder.rglob("[!.]*.parquet"), key=lambda path: path.name)
        self._keys_by_file: dict[Path, set[str]] = {}
        self.revision = time.time_ns()
        for path in paths:
            table = _read_columns(path, ["key", "revision"])
            self._keys_by_file[path] = set(table["key"].to_pylist())
            if "revision" in table.column_names:
                latest_revision = table["revision"].to_numpy().max(initial=0).item()
                self.revision = max(self.revision, latest_revision + 1)

    def load(self, keys: Iterable[str]) -> dict[str, Result]:
        """Look up results.

        Args:
            keys: The digests of the results' parameters.

        Returns:
            The result for each key that has one. Of several, the one with the latest revision is returned,
            and among equal revisions the oldest.
        """
        found: dict[str, Result] = {}
        for key, result in self._find_rows(set(keys)):
            if _is_device_fault_stored_as_error(result):
                continue
            if key not in found or result.revision > found[key].revision:
                found[key] = result
        return found

    def history(self, key: str) -> list[Result]:
        """Return every result that was saved under `key`, in the order of their revisions."""
        results = [result for _, result in self._find_rows({key})]
        return sorted(results, key=lambda result: result.revision)

    def save(self, results: Iterable[tuple[Parameters, Result]]) -> None:
        """Write results to one new file.

        Args:
            results: Each result with its parameters. Transient faults are left out, so that the next run
                tries them again.
        """
        rows = []
        for parameters, result in results:
            if result.status.is_transient:
                continue
            row = {name: getattr(result, name) for name in RESULT_COLUMNS}
            row["key"] = digest(parameters)
            row["parameters"] = json.dumps(parameters, sort_keys=True)
            rows.append(row)
        if not rows:
            return
        path = self.folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.parquet"
        with atomic_write(path) as temporary_path:
            table = pa.Table.from_pylist(rows, SCHEMA)
            pq.write_table(table, temporary_path, compression="zstd", write_page_checksum=True)
        self._keys_by_file[path] = {row["key"] for row in rows}

    def _find_rows(self, wanted_keys: set[str]) -> Iterator[tuple[str, Result]]:
        """Yield the key and result of each row with a wanted key, from the oldest file to the newest."""
        for path, keys in self._keys_by_file.items():
            if keys.isdisjoint(wanted_keys):
                continue
            for key, result in results_from_table(_read_columns(path, SCHEMA.names)):
                if key in wanted_keys:
                    yield key, result


def results_from_table(table: pa.Table) -> Iterator[tuple[Any, Result]]:
    """Yield the key and the result in each row of a store's file or of a shipped file."""
    # `values` goes straight to NumPy, which is far quicker than by way of Python's lists.
    scalar_columns = [name for name in table.column_names if name not in ("parameters", "values")]
    for row, values in zip(table.select(scalar_columns).to_pylist(), table["values"], strict=True):
        key = row.pop("key")
        status = Status(row.pop("status"))
        array = values.values.to_numpy() if values.is_valid else None
        yield key, Result(status, values=array, **row)


def _is_device_fault_stored_as_error(result: Result) -> bool:
    """Tell whether a stored error is really a transient fault of a GPU, whose work should be tried again."""
    return result.status is Status.ERROR and is_device_fault(result.reason)


def _read_columns(path: Path, columns: list[str]) -> pa.Table:
    """Read columns of a store's file, without the optional ones that it lacks.

    A damaged file gives a warning and an empty table. A file of a later format raises a HarnessError.
    """
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            version = int((file.schema_arrow.metadata or {})[FORMAT_FIELD])
            if version <= FORMAT_VERSION:
                absent_columns = OPTIONAL_COLUMNS - set(file.schema_arrow.names)
                columns = [name for name in columns if name not in absent_columns]
                # Unlike `read`, `select` raises if a required column is missing.
                return file.read(columns, use_threads=False).select(columns)
    except (OSError, KeyError, ValueError, pa.ArrowException):
        warn(f"{path} is damaged or is not a store file. Its results are computed again; you may delete it.")
        return SCHEMA.empty_table()
    raise HarnessError(
        f"{path} has store format {version}, and this release reads up to {FORMAT_VERSION}. "
        "Upgrade nas-harness, or choose another store."
    )
