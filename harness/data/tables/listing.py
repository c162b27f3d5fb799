"""A file that only lists architectures: one a line, or a table with a column of them."""

import json
import re
from contextlib import suppress
from pathlib import Path

from harness.core.errors import HarnessError
from harness.data.tables.delimited import DELIMITERS, read_lines
from harness.data.tables.formats import PACKED_SUFFIXES, read_sheet
from harness.data.tables.grid import MAX_TITLE_ROWS
from harness.data.tables.headers import ARCH_HEADERS, LESSER_HEADERS, arch_positions
from harness.spaces import Space
from harness.spaces.printed import AmbiguousSpelling


def read_listing(path: Path, space: Space) -> list[tuple[str, str]]:
    """Return each architecture's place, for messages, and its text. Lines that start with # are skipped."""
    if path.name.lower().endswith(PACKED_SUFFIXES):
        return _of_table(path)
    lines = {number: line.strip() for number, line in enumerate(read_lines(path), start=1)}
    lines = {number: line for number, line in lines.items() if line and not line.startswith("#")}
    if lines and not _is_architecture(next(iter(lines.values())), space):
        with suppress(ValueError, RecursionError):
            items = json.loads("\n".join(lines.values()))
            if isinstance(items, list) and all(isinstance(item, str) for item in items):
                return [(f"{path}, item {number}", item) for number, item in enumerate(items, start=1)]
        if _has_header(path, list(lines.values())):
            return _of_table(path)
    return [(f"{path}, line {number}", line) for number, line in lines.items()]


def _of_table(path: Path) -> list[tuple[str, str]]:
    sheet = read_sheet(path)
    return [(f"{path}, {sheet.unit} {number}", text) for number, text in sheet.architectures.items()]


def _has_header(path: Path, lines: list[str]) -> bool:
    """Look for a column's name, so that a list whose first line is mistyped does not lose it as a header."""
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    return is_json or any(_is_header(line, ARCH_HEADERS + LESSER_HEADERS) for line in lines[:MAX_TITLE_ROWS])


def _is_header(line: str, names: tuple[str, ...]) -> bool:
    return not line.startswith("{") and bool(arch_positions(re.split(f"[{DELIMITERS}]", line), names))


def _is_architecture(line: str, space: Space) -> bool:
    if _is_header(line, ARCH_HEADERS):  # A user's own space may accept any text, and so a header too.
        return False
    try:
        space.canonical(line)
    except HarnessError as error:
        return isinstance(error, AmbiguousSpelling)
    return True
