"""Writes the results that come with the package. tools/ship.py calls it."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.core.files import atomic
from harness.core.hashing import digest
from harness.execution.shipped import method_of, short_key
from harness.execution.store import RESULT_COLUMNS, SCHEMA
from harness.execution.task import Parameters, Result

SHIPPED_TIERS = {"quickstart": "quick", "nb201": "cpu", "medical": "cpu"}
"""By suite: those whose scores and fits come with the package."""
BITS = 12
"""Of each number in `values`. Those are most of the bytes, and the totals keep every bit."""
METHODS_FIELD = b"methods"
PACKED = pa.schema([("key", pa.uint64()), *(SCHEMA.field(n) for n in RESULT_COLUMNS if n != "revision")])


def rounded(result: Result) -> Result:
    """As it is shipped."""
    if result.values is None:
        return result
    fractions, exponents = np.frexp(result.values)
    return replace(result, values=np.ldexp(np.round(fractions * 2**BITS) / 2**BITS, exponents))


def pack(results: Iterable[tuple[Parameters, Result]], path: Path) -> None:
    """A method's results lie side by side, where they compress best."""
    ordered = sorted(results, key=lambda pair: (method_of(pair[0]), pair[0].get("arch", "")))
    rows = [
        {name: getattr(rounded(result), name) for name in PACKED.names[1:]}
        | {"key": short_key(digest(parameters))}
        for parameters, result in ordered
    ]
    methods = {(method_of(its), its["version"]) for its, _ in ordered}
    methods |= {(its["space"], its["space_version"]) for its, _ in ordered if "space" in its}
    schema = PACKED.with_metadata({METHODS_FIELD: json.dumps(sorted(methods))})
    with atomic(path) as partial:
        pq.write_table(
            pa.Table.from_pylist(rows, schema),
            partial,
            compression="zstd",
            compression_level=19,
            use_dictionary=False,
            use_byte_stream_split=["value", "values.list.element"],
            data_page_size=2**26,
            write_page_checksum=True,
        )


def packed_methods(folder: Path) -> set[tuple[str, int | str]]:
    """The name and version of each space, proxy and ranker behind its files."""
    fields = (pq.read_schema(path).metadata[METHODS_FIELD] for path in folder.glob("*.parquet"))
    return {tuple(pair) for field in fields for pair in json.loads(field)}
