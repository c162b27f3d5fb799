"""This module writes the results that come with the package. tools/ship.py calls it."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.core.files import atomic_write
from harness.core.hashing import digest
from harness.execution.shipped import method_name, short_key
from harness.execution.store import RESULT_COLUMNS, SCHEMA
from harness.execution.task import Parameters, Result

SHIPPED_TIERS = {"quickstart": "quick", "nb201": "cpu", "medical": "cpu"}
"""This maps each suite whose scores and fits come with the package to the tier at which they do."""
MANTISSA_BITS = 12
"""Each number in a result's `values` keeps this many bits, since those numbers take most of the space."""
METHODS_FIELD = b"methods"
PACKED_COLUMNS = [name for name in RESULT_COLUMNS if name != "revision"]
PACKED_SCHEMA = pa.schema([("key", pa.uint64()), *(SCHEMA.field(name) for name in PACKED_COLUMNS)])


def round_for_shipping(result: Result) -> Result:
    """Round the result's `values` to MANTISSA_BITS significant bits. Its `value` keeps every bit."""
    if result.values is None:
        return result
    mantissas, exponents = np.frexp(result.values)
    rounded_mantissas = np.round(mantissas * 2**MANTISSA_BITS) / 2**MANTISSA_BITS
    return replace(result, values=np.ldexp(rounded_mantissas, exponents))


def pack(results: Iterable[tuple[Parameters, Result]], path: Path) -> None:
    """Write results to one small Parquet file, whose metadata names the version of each method and space.

    These are the shipped results. To save space, their `values` are rounded, and each keeps only the first 64
    bits of its key in place of its parameters.
    """
    # The results of one method compress best side by side.
    ordered = sorted(results, key=lambda pair: (method_name(pair[0]), pair[0].get("arch", "")))
    rows = []
    versions = set()
    for parameters, result in ordered:
        rounded = round_for_shipping(result)
        row = {name: getattr(rounded, name) for name in PACKED_COLUMNS}
        row["key"] = short_key(digest(parameters))
        rows.append(row)
        versions.add((method_name(parameters), parameters["version"]))
        if "space" in parameters:
            versions.add((parameters["space"], parameters["space_version"]))
    schema = PACKED_SCHEMA.with_metadata({METHODS_FIELD: json.dumps(sorted(versions))})
    with atomic_write(path) as temporary_path:
        pq.write_table(
            pa.Table.from_pylist(rows, schema),
            temporary_path,
            compression="zstd",
            compression_level=19,
            use_dictionary=False,
            use_byte_stream_split=["value", "values.list.element"],
            data_page_size=2**26,
            write_page_checksum=True,
        )


def packed_versions(folder: Path) -> set[tuple[str, int | str]]:
    """Return the name and version of each space, proxy and ranker that has results in the folder's files."""
    versions = set()
    for path in folder.glob("*.parquet"):
        for name, version in json.loads(pq.read_schema(path).metadata[METHODS_FIELD]):
            versions.add((name, version))
    return versions
