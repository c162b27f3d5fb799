"""This module notes which of the user's files a plug-in reads, such as data and helper modules.

A sample of results cannot show an edit that changes only a few architectures, but a file's digest can.
Python reports every file that it opens to an audit hook. A file that compiled code opens is not seen.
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
"""Files maps each path to the file's digest. A path inside the working folder is relative to that folder."""
ABSENT = "absent"
"""This stands for the digest of a file that does not exist, or cannot be read."""
WRITTEN = "written"
"""This stands for the digest of a file that the plug-in wrote to, such as its log, which is no input."""

_noted_files: ContextVar[Files | None] = ContextVar("files being noted", default=None)
_files_by_version: ContextVar[dict[str, Files] | None] = ContextVar("files by plug-in", default=None)


@contextmanager
def noting_files(files: Files | None) -> Iterator[None]:
    """Add to `files` each of the user's files that the `with` block opens. With None, nothing is noted.

    `files` maps each path to the digest of its content, by which a later run sees that a plug-in's input was
    edited. Python reports each opened file to the audit hook, which finds `files` in `_noted_files`.
    """
    _install_audit_hook()
    token = _noted_files.set(files)
    try:
        yield
    finally:
        _noted_files.reset(token)


@contextmanager
def collecting_reads() -> Iterator[dict[str, Files]]:
    """Yield a dictionary that fills with the files that plug-ins read in the block, by plug-in version."""
    files_by_version: dict[str, Files] = {}
    token = _files_by_version.set(files_by_version)
    try:
        yield files_by_version
    finally:
        _files_by_version.reset(token)


@contextmanager
def running_plugin(version: str, read_on_loading: Files) -> Iterator[None]:
    """Surround a call of a plug-in, so that an enclosing `collecting_reads` learns which files it reads.

    Args:
        version: The plug-in's version, under which its files are collected.
        read_on_loading: The files that the plug-in read when it was imported. They are collected too.
    """
    files_by_version = _files_by_version.get()
    if files_by_version is None:
        yield
        return
    plugin_files = files_by_version.setdefault(version, dict(read_on_loading))
    with noting_files(plugin_files):
        yield


def note_file(files: Files, path: str | Path, is_written: bool = False) -> None:
    """Add a file's digest to `files`, if the file is the user's. A file that is written gets WRITTEN.

    `files` records by path what a plug-in read, so that a later edit makes its results stale. WRITTEN is a
    marker in place of a digest: a file that the plug-in writes, such as its log, is no input.
    """
    path = Path(path).absolute()
    if path.parent.name == "__pycache__":
        # Python opens a module's bytecode in place of its source.
        with suppress(ValueError):
            note_file(files, importlib.util.source_from_cache(str(path)))
        return
    if not is_user_file(path):
        return
    name = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    if is_written:
        files[name] = WRITTEN
    elif name not in files:
        files[name] = file_digest(name)


def is_user_file(path: Path) -> bool:
    """Tell whether an absolute path lies outside Python, its installed packages and this package."""
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return False
    return not any(path.is_relative_to(folder) for folder in _system_folders())


def file_digest(path: str) -> str:
    """Return the digest of a file's content, or ABSENT if it is not a regular file that can be read."""
    try:
        info = Path(path).stat()
        if not stat.S_ISREG(info.st_mode):
            return ABSENT  # Reading a pipe would take its data away from the plug-in.
        return _cached_digest(Path(path).absolute(), (info.st_size, info.st_mtime_ns, info.st_ctime_ns))
    except OSError:
        return ABSENT


@lru_cache(maxsize=4096)
def _cached_digest(path: Path, size_and_times: tuple[int, ...]) -> str:
    """Hash a file. The cache helps a plug-in that opens a large file for every architecture.

    `size_and_times` is only part of the cache's key, so that an edited file is hashed again.
    """
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@cache
def _system_folders() -> list[Path]:
    """List the folders that hold no user's file: the standard library, this package, and the kernel's."""
    code_folders = [Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]]
    resolved_code_folders = [folder.resolve() for folder in code_folders]
    return [*code_folders, *resolved_code_folders, Path("/proc"), Path("/sys"), Path("/dev")]


@cache
def _install_audit_hook() -> None:
    """Have Python report every opened file, so that the files that plug-ins read can be noted.

    The cache makes that happen only once, since an audit hook cannot be removed.
    """
    sys.addaudithook(_note_opened_file)


def _note_opened_file(event: str, arguments: tuple[Any, ...]) -> None:
    """Receive one of Python's audit events. If it opens a file within `noting_files`, note the file.

    To note a file is to record its path and digest as an input of the running plug-in.
    """
    if event != "open":
        return
    files = _noted_files.get()
    if files is None:
        return
    path, _, flags = arguments
    if isinstance(path, int):  # It is the descriptor of a file that is already open.
        return
    is_written = bool(flags & (os.O_WRONLY | os.O_RDWR))
    with noting_files(None):  # Hashing the file opens it again, which must not come back here.
        note_file(files, os.fsdecode(path), is_written)
