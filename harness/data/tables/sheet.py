"""A table as cells of text, so that every format gets the same checks."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.delimited import MOST_ROWS
from harness.spaces import SPACES, Space
from harness.spaces.printed import text_of

MOST_COLUMNS = 200
MOST_CELLS = 20_000_000
ARCH_HEADERS = ("arch", "architecture", "archstr", "archstring", "architecturestring", "cell", "genotype")
LESSER_HEADERS = (
    *("net", "network", "archs", "architectures", "model", "spec", "modelspec", "modelname", "name"),
    *("archindex", "archidx", "archid", "architectureindex", "netindex", "index", "idx", "id"),
)
"""They name the architectures only where nothing else does."""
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
    delimiter: str = ""
    tasks: Mapping[str, "Sheet"] = field(default_factory=dict)
    """The scores of each, in a file that nests several."""

    def error(self, number: int, cause: object) -> HarnessError:
        return HarnessError(f"{self.name}, {self.unit} {number}: {cause}")

    def where(self, column: str, value: str) -> "Sheet":
        own = self.cells[column] == value
        return replace(
            self, architectures=self.architectures[own], cells=self.cells[own].drop(columns=column)
        )


def sheet_of(frame: pd.DataFrame, name: str) -> Sheet:
    """The architectures may be its index."""
    check_size(name, *frame.shape)
    headers = [str(header) for header in frame.columns]
    rows = [list(map(cell_text, row)) for row in frame.itertuples(index=False, name=None)]
    named = arch_position([*headers, str(frame.index.name)], ARCH_HEADERS + LESSER_HEADERS) == len(headers)
    if arch_position(headers) is None and (named or not pd.api.types.is_numeric_dtype(frame.index)):
        headers = [key_header(frame.index), *headers]
        rows = [[cell_text(i), *row] for i, row in zip(frame.index, rows, strict=True)]
    return assemble(name, headers, dict(enumerate(rows, start=1)), "row")


def assemble(
    name: str, headers: list[str], rows: dict[int, list[str]], unit: str, delimiter: str = ""
) -> Sheet:
    headers = [" ".join(header.split()) for header in headers]
    rows = {number: row for number, row in rows.items() if any(row) and row != headers}
    if not rows:
        raise HarnessError(f"{name} has no rows.")
    table = pd.DataFrame(list(rows.values()), list(rows), dtype=object)
    position = _key_position(name, headers, table)
    kept = {}
    for column, header in enumerate(headers):
        is_index = _INDEX_HEADER.fullmatch(header_key(header)) and table[column].str.fullmatch(r"\d*").all()
        if column != position and not is_index:
            if not header or header in kept:
                cause = f"the name {header!r} twice" if header else f"no name for column {column + 1}"
                raise HarnessError(f"{name} has {cause}. Give each column its own.")
            kept[header] = table[column]
    return Sheet(name, table[position], pd.DataFrame(kept, table.index), unit, delimiter)


def _key_position(name: str, headers: list[str], table: pd.DataFrame) -> int:
    """Of the column of architectures. Numbers may only count the rows, so they come last."""
    if (position := arch_position(headers)) is not None:
        return position
    # pandas leaves the header of an index empty.
    if headers and not header_key(headers[0]) and not table[0].str.isdigit().all():
        return 0
    known = (column for column in range(len(headers)) if space_of(table[column][:3]))
    if (position := next(known, arch_position(headers, LESSER_HEADERS))) is None:
        raise HarnessError(
            f"{name} has no column named arch. It has: {', '.join(headers):.300}. "
            "If its row numbers are the official index, give them that name."
        )
    return position


def key_header(keys: Iterable[object]) -> str:
    """For the keys of a mapping, or a DataFrame's index."""
    return "index" if all(str(key).isdigit() for key in keys) else "arch"


def space_of(texts: Iterable[str]) -> Space | None:
    texts = list(texts)
    return next((space for space in SPACES.values() if space.recognises_table(texts)), None)


def arch_position(headers: Iterable[str], names: tuple[str, ...] = ARCH_HEADERS) -> int | None:
    keys = list(map(header_key, headers))
    return next((keys.index(name) for name in names if name in keys), None)


def check_size(name: str, rows: int, columns: int) -> None:
    limits = {"rows": MOST_ROWS, "columns": MOST_COLUMNS, "cells": MOST_CELLS}
    for (kind, most), count in zip(limits.items(), (rows, columns, rows * columns), strict=True):
        if count > most:
            raise HarnessError(f"{name} is over the limit of {most:,} {kind}. Split it, or take a sample.")


def cell_text(value: Any) -> str:
    if isinstance(value, dict | list | tuple | np.ndarray) and not hasattr(value, "_fields"):
        return json.dumps(value, default=_plain)
    return "" if pd.isna(value) is True else text_of(value).strip()


def _plain(item: Any) -> Any:
    return item.tolist() if hasattr(item, "tolist") else list(item) if isinstance(item, range) else str(item)
