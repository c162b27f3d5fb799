"""This module reads a file that only lists architectures: one a line, as JSON, or as a column of a table."""

import json
import re
from pathlib import Path

from harness.core.errors import HarnessError
from harness.data.tables.delimited import DELIMITERS, read_lines
from harness.data.tables.formats import BINARY_SUFFIXES, read_sheet
from harness.data.tables.grid import MAX_TITLE_ROWS
from harness.data.tables.headers import ARCH_HEADERS, FALLBACK_ARCH_HEADERS, arch_positions
from harness.spaces import Space
from harness.spaces.printed import AmbiguousSpelling


def read_listing(path: Path, space: Space) -> list[tuple[str, str]]:
    """Read the architectures that a file lists. Empty lines, and lines that start with #, are skipped.

    Args:
        path: A file with one architecture a line, a JSON list of strings, or any table of architectures.
        space: The space, which tells whether the first line is an architecture or a header.

    Returns:
        A pair for each architecture: its place in the file, for messages, and its text as it was written.

    Example:
        >>> from harness.spaces import SPACES
        >>> _ = Path("cells.txt").write_text("# Favourites\\n(2, 2, 0, 2, 2, 3)")
        >>> read_listing(Path("cells.txt"), SPACES["nb201"])
        [('cells.txt, line 2', '(2, 2, 0, 2, 2, 3)')]
    """
    if path.name.lower().endswith(BINARY_SUFFIXES):
        return _read_table_column(path)
    stripped = enumerate(map(str.strip, read_lines(path)), start=1)
    line_by_number = {number: line for number, line in stripped if line and not line.startswith("#")}
    lines = list(line_by_number.values())
    if lines and not _is_architecture(lines[0], space):
        items = _parse_json_strings("\n".join(lines))
        if items is not None:
            return [(f"{path}, item {number}", item) for number, item in enumerate(items, start=1)]
        if _is_table(path, lines):
            return _read_table_column(path)
    return [(f"{path}, line {number}", line) for number, line in line_by_number.items()]


def _parse_json_strings(text: str) -> list[str] | None:
    """Return the list if the text is a JSON list of strings, and None otherwise."""
    try:
        items = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return items if isinstance(items, list) and all(isinstance(item, str) for item in items) else None


def _read_table_column(path: Path) -> list[tuple[str, str]]:
    """Return the place and the text of each architecture in a table."""
    sheet = read_sheet(path)
    return [(f"{path}, {sheet.row_word} {number}", text) for number, text in sheet.architectures.items()]


def _is_table(path: Path, lines: list[str]) -> bool:
    """Tell whether the file is JSON, or has a line near its top that names a column of architectures.

    A name is required, so that a mistyped first architecture of a plain list is not dropped as a header.
    """
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return True
    return any(_is_header(line, ARCH_HEADERS + FALLBACK_ARCH_HEADERS) for line in lines[:MAX_TITLE_ROWS])


def _is_header(line: str, names: tuple[str, ...]) -> bool:
    """Tell whether a field of the line is one of the `names`. A JSON object is never a header."""
    fields = re.split(f"[{DELIMITERS}]", line)
    return not line.startswith("{") and bool(arch_positions(fields, names))


def _is_architecture(line: str, space: Space) -> bool:
    """Tell whether the line is an architecture of the space, even one whose spelling is ambiguous.

    An ambiguous spelling could mean more than one architecture. It is still data and not a header, so it is
    kept here and refused later, with its own error.
    """
    if _is_header(line, ARCH_HEADERS):  # A plug-in space may accept any text, and so a header too.
        return False
    try:
        space.canonical(line)
    except HarnessError as error:
        return isinstance(error, AmbiguousSpelling)
    return True
