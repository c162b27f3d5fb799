"""This module reads JSON as a table: lines, any orientation of pandas, or NAS-Bench-Suite-Zero's nesting.

Each shape is first turned into records, which are dictionaries from column name to value. The name "" stands
for the index of a DataFrame.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.delimited import read_table_text
from harness.data.tables.grid import TextGrid, check_size, field_text
from harness.data.tables.headers import ARCH_HEADERS, FALLBACK_ARCH_HEADERS, arch_positions, recognise_space

SHAPE_ADVICE = "Write a list with an object for each row, or one such object a line."
Record = dict[str, Any]


def read_json(path: Path) -> TextGrid:
    """Read a table from a file that holds one JSON document, or one JSON object a line."""
    text = read_table_text(path)
    try:
        document = json.loads(text, object_pairs_hook=_build_object)
    except HarnessError as error:
        raise HarnessError(f"{path.name}: {error}") from None
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":  # More documents follow.
            return _grid_from_json_lines(path.name, text)
        raise HarnessError(f"{path.name} is not JSON: {error}. {SHAPE_ADVICE}") from None
    if _is_suite_zero_file(document):
        return _grid_from_suite_zero(path.name, document)
    return _grid_from_records(path.name, dict(enumerate(_to_records(path.name, document), start=1)))


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, but refuse a key with two different values, where `json` would keep the last."""
    json_object: dict[str, Any] = {}
    for key, value in pairs:
        first_value = json_object.setdefault(key, value)
        if first_value is not value and first_value != value:  # NaN is not equal to itself.
            raise HarnessError(f"the key {key!r:.200} comes twice, with different values. Keep one.")
    return json_object


def _grid_from_json_lines(table_name: str, text: str) -> TextGrid:
    """Read text that has one JSON object a line."""
    records = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            records[number] = json.loads(line, object_pairs_hook=_build_object)
        except (ValueError, RecursionError) as error:
            raise HarnessError(
                f"{table_name}, line {number}: not a JSON object ({error}). {SHAPE_ADVICE}"
            ) from None
    return _grid_from_records(table_name, records, row_word="line")


def _to_records(table_name: str, document: Any) -> Iterable[Any]:
    """Return the rows of a JSON document as records, in whichever shape it holds them."""
    match document:
        case list():
            return document
        case {"columns": list(headers), "data": list(rows)} if _all_have_length(rows, len(headers)):
            return _records_from_split(table_name, headers, rows, document.get("index", range(len(rows))))
        case {"data": list(rows), "schema": _}:  # This is pandas' orientation "table".
            return rows
        case dict():
            return _records_from_object(table_name, document)
    raise HarnessError(f"{table_name} holds no table. {SHAPE_ADVICE}")


def _all_have_length(rows: list[Any], length: int) -> bool:
    return all(isinstance(row, list) and len(row) == length for row in rows)


def _records_from_split(table_name: str, headers: list[Any], rows: list[Any], index: Any) -> list[Record]:
    """Convert pandas' orientation "split", which keeps the headers, the rows and the index apart.

    Each record maps column names to one row's values. The name "" holds the row's entry in the index.
    """
    if not isinstance(index, list | range) or len(index) != len(rows):
        raise HarnessError(f"the index of {table_name} does not have one entry for each row. Save it again.")
    names = [str(header) for header in headers]
    return [{"": key} | dict(zip(names, row, strict=True)) for key, row in zip(index, rows, strict=True)]


def _records_from_object(table_name: str, document: dict[str, Any]) -> Iterable[Any]:
    """Convert a JSON object, whose keys may be column names, row numbers or architectures."""
    first = _first_value(document)
    if arch_positions(document, ARCH_HEADERS + FALLBACK_ARCH_HEADERS):
        # The keys are column names, as in {"arch": [...], "acc": [...]}, or in a single record.
        holds_columns = all(isinstance(value, dict | list) for value in document.values())
        return _records_from_columns(table_name, document) if holds_columns else [document]
    if isinstance(first, dict):
        if arch_positions(first):  # As in {"0": {"arch": ..., "acc": ...}}.
            return document.values()
        if recognise_space(islice(first, 3)) or _are_row_numbers(first):  # As in {"acc": {ARCH: ...}}.
            return _records_from_columns(table_name, document)
    if len(document) == 1 and isinstance(first, list):  # As in {"results": [...]}.
        return first
    if all(isinstance(value, list) for value in document.values()):
        return _records_from_columns(table_name, document)
    # The keys name the rows, as in {ARCH: 0.7} or {ARCH: {"snip": 0.7}}.
    key_header = "index" if _are_row_numbers(document) else "arch"
    return [{key_header: key} | _unwrap_scores(entry) for key, entry in document.items()]


def _records_from_columns(table_name: str, columns: dict[str, Any]) -> list[Record]:
    """Convert columns to records. A column is a list of values, or an object from row key to value.

    Each record maps column names to one row's values. The name "" holds the row's key, as a DataFrame's
    index.
    """
    try:
        frame = pd.DataFrame(columns, dtype=object)
    except (ValueError, TypeError) as error:
        raise HarnessError(f"{table_name} holds no table: {error}. {SHAPE_ADVICE}") from None
    return [{"": key} | record for key, record in frame.to_dict("index").items()]


def _unwrap_scores(entry: Any) -> Record:
    """Replace each value such as {"score": 0.7, "time": 9} by its score. A lone value becomes `score`.

    NAS-Bench-Suite-Zero's files wrap each proxy's score in this way, together with the time that it took.
    """
    if not isinstance(entry, dict):
        return {"score": entry}
    return {name: value["score"] if _has_score(value) else value for name, value in entry.items()}


def _is_suite_zero_file(document: Any) -> bool:
    """Tell whether the document is nested as NAS-Bench-Suite-Zero's are: {task: {arch: {proxy: {score}}}}."""
    if not isinstance(document, dict) or not all(isinstance(task, dict) for task in document.values()):
        return False
    first_task = _first_value(document) or {}
    first_entry = _first_value(first_task)
    return isinstance(first_entry, dict) and any(map(_has_score, first_entry.values()))


def _grid_from_suite_zero(table_name: str, document: dict[str, dict[str, Any]]) -> TextGrid:
    """Read a file that is nested as {task: {arch: {proxy: {score}}}}.

    Each task's proxy scores go to a grid in the result's `tasks`. The result's own rows hold the other
    figures, such as accuracies, in columns like `cifar10/val_accuracy` if there are several tasks.
    """
    score_grids = {}
    figures_by_arch: dict[str, Record] = {}
    for task, entries in document.items():
        prefix = f"{task}/" if len(document) > 1 else ""
        score_records = []
        for arch, entry in entries.items():
            if not isinstance(entry, dict):
                raise HarnessError(f"{table_name}: {arch!r:.200} of {task} has no object of proxies.")
            scores = {"arch": arch}
            figures = figures_by_arch.setdefault(arch, {"arch": arch})
            for name, value in entry.items():
                if _has_score(value):
                    scores[name] = value["score"]
                else:
                    figures[prefix + name] = value
            score_records.append(scores)
        score_grids[task] = _grid_from_records(table_name, dict(enumerate(score_records, start=1)))
    figures_grid = _grid_from_records(table_name, dict(enumerate(figures_by_arch.values(), start=1)))
    return replace(figures_grid, tasks=score_grids)


def _grid_from_records(table_name: str, records: dict[int, Any], row_word: str = "record") -> TextGrid:
    """Lay numbered records out as rows of text, with a column for each key that any of them has.

    Row 0 holds the column names. A value such as {"score": 0.7, "time": 9} is reduced to its score.
    `row_word` is what error messages call a row.
    """
    for number, record in records.items():
        if not isinstance(record, dict):
            raise HarnessError(f"{table_name}, {row_word} {number}: not a JSON object. {SHAPE_ADVICE}")
    headers = list(dict.fromkeys(chain.from_iterable(records.values())))
    check_size(table_name, len(records), len(headers))
    rows = {0: [header.strip() for header in headers]}
    for number, record in records.items():
        values = _unwrap_scores(record)
        row = [field_text(values.get(header)) for header in headers]
        if any(row):
            rows[number] = row
    return TextGrid(rows, row_word)


def _are_row_numbers(keys: Iterable[str]) -> bool:
    """Tell whether a JSON object's keys are all digits, as they are when pandas writes a default index."""
    return all(map(str.isdigit, keys))


def _first_value(json_object: dict[str, Any]) -> Any:
    return next(iter(json_object.values()), None)


def _has_score(value: Any) -> bool:
    """Tell whether a JSON value wraps a proxy's score, as NAS-Bench-Suite-Zero's {"score": 0.7, ...} does."""
    return isinstance(value, dict) and "score" in value
