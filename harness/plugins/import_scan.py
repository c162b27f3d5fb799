"""Finds the user's files that a plug-in imports, by reading its import statements and running none of them.

This also finds an import inside a function, which has not yet run when the plug-in is loaded.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from harness.execution.reads import is_user_file


def user_search_path() -> set[Path]:
    """Return the folders of `sys.path` that lie outside Python and its installed packages."""
    folders = (Path(entry).resolve() for entry in sys.path)
    return {folder for folder in folders if is_user_file(folder)}


def imported_from_search_path(source: str) -> set[Path]:
    """Return the user's files that `source` imports, directly or not, from any folder of `sys.path`."""
    return {file for folder in user_search_path() for file in imported_from_folder(source, folder)}


def imported_from_folder(source: str, folder: Path) -> set[Path]:
    """Return the files under `folder` that `source` imports, directly or through other such files."""
    found: set[Path] = set()
    to_scan = [(source.encode(), folder)]
    while to_scan:
        code, code_folder = to_scan.pop()
        for location in _import_locations(code, code_folder, folder):
            for file in (location.with_suffix(".py"), location / "__init__.py"):
                if file not in found and file.is_file():
                    found.add(file)
                    to_scan.append((file.read_bytes(), file.parent))
    return found


def _import_locations(code: bytes, code_folder: Path, root: Path) -> Iterator[Path]:
    """Yield the path, without a suffix, at which each module or package that the code imports would lie.

    Absolute imports start at `root`, and relative ones at `code_folder`. `from a.b import c` yields the paths
    of a, a/b and a/b/c, because each may be a module.
    """
    try:
        tree = ast.parse(code)
    except SyntaxError:
        return  # Importing the file will report the error.
    for statement in ast.walk(tree):
        if isinstance(statement, ast.Import):
            start, prefix = root, []
        elif isinstance(statement, ast.ImportFrom):
            start = _start_of_import(statement.level, code_folder, root)
            prefix = statement.module.split(".") if statement.module else []
        else:
            continue
        for alias in statement.names:
            parts = [*prefix, *alias.name.split(".")]
            if parts[0] != "harness":
                for length in range(1, len(parts) + 1):
                    yield start.joinpath(*parts[:length])


def _start_of_import(leading_dots: int, code_folder: Path, root: Path) -> Path:
    """Return the folder in which a `from ... import` statement with that many leading dots looks."""
    if leading_dots == 0:
        return root
    folder = code_folder
    for _ in range(leading_dots - 1):
        folder = folder.parent
    return folder
