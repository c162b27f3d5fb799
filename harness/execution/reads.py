"""Notes which of the user's files a plug-in reads, such as data and helper modules.

A sample of results cannot show an edit that changes only a few architectures, but a file's digest can.
Python reports every file that it opens. A file that compiled code opens by itself is not seen.
"""

import hashlib
import importlib.util
import os
import stat
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

Files = dict[str, str]
"""The digest of each file, by its path. A path inside the working folder is relative to that folder."""
ABSENT = "absent"
WRITTEN = "written"
"""Stands for the digest of a file that the plug-in wrote to, such as its log. That file is no input."""

_current: ContextVar[Files | None] = ContextVar("files being noted", default=None)
_by_plugin: ContextVar[dict[str, Files] | None] = ContextVar("files by plug-in", default=None)


@contextmanager
def noting_files(files: Files | None) -> Iterator[None]:
    """Add to `files` each of the user's files that is opened meanwhile. With None, nothing is noted."""
    _install_hook()
    token = _current.set(files)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def collecting_reads() -> Iterator[dict[str, Files]]:
    """Yield the files that plug-ins read meanwhile, by the plug-in's version."""
    by_plugin: dict[str, Files] = {}
    token = _by_plugin.set(by_plugin)
    try:
        yield by_plugin
    finally:
        _by_plugin.reset(token)


@contextmanager
def running_plugin(version: str, read_on_loading: Files) -> Iterator[None]:
    """Surround a call of a plug-in, so that `collecting_reads` learns of the files that it reads."""
    by_plugin = _by_plugin.get()
    if by_plugin is None:
        yield
        return
    with noting_files(by_plugin.setdefault(version, dict(read_on_loading))):
        yield


def note_file(files: Files, path: str | Path, is_written: bool = False) -> None:
    path = Path(path).absolute()
    if path.parent.name == "__pycache__":
        # Python opens a module's bytecode in place of its source.
        with suppress(ValueError):
            note_file(files, importlib.util.source_from_cache(str(path)))
        return
    if not is_users_own(path):
        return
    name = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    if is_written:
        files[name] = WRITTEN
    elif name not in files:
        files[name] = file_digest(name)


def is_users_own(path: Path) -> bool:
    """Whether an absolute path lies outside Python, its installed packages and this package."""
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return False
    return not any(path.is_relative_to(folder) for folder in _foreign_folders())


def file_digest(path: str) -> str:
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            return ABSENT  # Reading a pipe would take its data from the plug-in.
        return _digest(Path(path).absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return ABSENT


@lru_cache(maxsize=4096)
def _digest(path: Path, *state: int) -> str:
    """Hash a file once for each `state`, since a plug-in may open a large file for every architecture."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@cache
def _foreign_folders() -> list[Path]:
    code = [Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]]
    return [*code, *(folder.resolve() for folder in code), Path("/proc"), Path("/sys"), Path("/dev")]


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (files := _current.get()) is None:
        return
    path, _, flags = arguments
    if not isinstance(path, int):
        with noting_files(None):  # Hashing the file opens it again.
            note_file(files, os.fsdecode(path), is_written=bool(flags & (os.O_WRONLY | os.O_RDWR)))
