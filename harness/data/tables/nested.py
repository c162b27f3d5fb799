"""JSON as a table: lines, records, pandas' other orientations, or NAS-Bench-Suite-Zero's nesting."""

import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.delimited import read_table_text
from harness.data.tables.grid import Grid, cell_text, check_size
from harness.data.tables.headers import ARCH_HEADERS, LESSER_HEADERS, arch_positions, space_of

RECORDS = "Write a list with an object for each row, or one such object a line."


def read_json(path: Path) -> Grid:
    text, name = read_table_text(path), path.name
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except HarnessError as error:
        raise HarnessError(f"{name}: {error}") from None
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") != "Extra data":
            raise HarnessError(f"{name} is not JSON: {error}. {RECORDS}") from None
        lines = {number: line for number, line in enumerate(text.split("\n"), start=1) if line.strip()}
        return _of_records(
            name, {number: _line(name, number, line) for number, line in lines.items()}, "line"
        )
    if _has_tasks(document):
        return _of_tasks(name, document)
    return _of_records(name, dict(enumerate(_records(name, document), start=1)))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if values.setdefault(key, value) != value and values[key] is not value:
            raise HarnessError(f"the key {key!r:.200} comes twice, with other values. Keep one.")
    return values


def _line(name: str, number: int, line: str) -> Any:
    try:
        return json.loads(line, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise HarnessError(f"{name}, line {number}: not a JSON object ({error}). {RECORDS}") from None


def _records(name: str, document: Any) -> Iterable[Any]:
    first = _first(document) if isinstance(document, dict) else None
    match document:
        case list():
            return document
        case {"columns": list(headers), "data": list(rows)} if all(
            isinstance(its, list) and len(its) == len(headers) for its in rows
        ):
            index = document.get("index", range(len(rows)))
            if not isinstance(index, list | range) or len(index) != len(rows):
                raise HarnessError(
                    f"the index of {name} does not have one entry for each row. Save it again."
                )
            keys = [{"": key} for key in index]
            return [
                key | dict(zip(map(str, headers), row, strict=True))
                for key, row in zip(keys, rows, strict=True)
            ]
        case {"data": list(rows), "schema": _}:
            return rows
        case dict() if _names_architectures(document):
            by_column = all(isinstance(its, dict | list) for its in document.values())
            return _transposed(name, document) if by_column else [document]
        case dict() if isinstance(first, dict) and _names_architectures(first, ARCH_HEADERS):
            return document.values()
        case dict() if isinstance(first, dict) and (space_of(islice(first, 3)) or _counts_rows(first)):
            return _transposed(name, document)
        case dict() if len(document) == 1 and isinstance(first, list):
            return first
        case dict() if all(isinstance(column, list) for column in document.values()):
            return _transposed(name, document)
        case dict():
            header = "index" if _counts_rows(document) else "arch"
            return [{header: arch} | _scores(its) for arch, its in document.items()]
    raise HarnessError(f"{name} holds no table. {RECORDS}")


def _transposed(name: str, columns: dict[str, Any]) -> list[dict[str, Any]]:
    try:
        frame = pd.DataFrame(columns, dtype=object)
    except (ValueError, TypeError) as error:
        raise HarnessError(f"{name} holds no table: {error}. {RECORDS}") from None
    return [{"": key} | record for key, record in frame.to_dict("index").items()]


def _scores(entry: Any) -> dict[str, Any]:
    if not isinstance(entry, dict):
        return {"score": entry}
    return {method: its["score"] if _is_scored(its) else its for method, its in entry.items()}


def _has_tasks(document: Any) -> bool:
    """Task, then architecture, then proxy, then `score`."""
    if not (isinstance(document, dict) and all(isinstance(task, dict) for task in document.values())):
        return False
    entry = _first(_first(document) or {})
    return isinstance(entry, dict) and any(map(_is_scored, entry.values()))


def _of_tasks(name: str, document: dict[str, dict[str, Any]]) -> Grid:
    """Each task's proxies get a grid. The main grid has the other figures, such as accuracies."""
    tasks, figures = {}, dict[str, dict[str, Any]]()
    for task, entries in document.items():
        scored = []
        for arch, entry in entries.items():
            if not isinstance(entry, dict):
                raise HarnessError(f"{name}: {arch!r:.200} of {task} has no object of proxies.")
            scored.append(
                {"arch": arch} | {key: its["score"] for key, its in entry.items() if _is_scored(its)}
            )
            prefix = f"{task}/" * (len(document) > 1)
            others = {prefix + key: its for key, its in entry.items() if not _is_scored(its)}
            figures.setdefault(arch, {"arch": arch}).update(others)
        tasks[task] = _of_records(name, dict(enumerate(scored, start=1)))
    return replace(_of_records(name, dict(enumerate(figures.values(), start=1))), tasks=tasks)


def _of_records(name: str, records: dict[int, Any], unit: str = "record") -> Grid:
    for number, record in records.items():
        if not isinstance(record, dict):
            raise HarnessError(f"{name}, {unit} {number}: not a JSON object. {RECORDS}")
    headers = list(dict.fromkeys(chain.from_iterable(records.values())))
    check_size(name, len(records), len(headers))
    rows = {0: [header.strip() for header in headers]}
    for number, record in records.items():
        values = _scores(record)
        if any(row := [cell_text(values.get(header)) for header in headers]):
            rows[number] = row
    return Grid(rows, unit)


def _counts_rows(keys: Iterable[str]) -> bool:
    return all(map(str.isdigit, keys))


def _first(mapping: dict[str, Any]) -> Any:
    return next(iter(mapping.values()), None)


def _is_scored(value: Any) -> bool:
    return isinstance(value, dict) and "score" in value


def _names_architectures(keys: Iterable[str], names: tuple[str, ...] = ARCH_HEADERS + LESSER_HEADERS) -> bool:
    return bool(arch_positions(keys, names))
