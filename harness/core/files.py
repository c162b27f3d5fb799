"""This module reads users' text files, and writes files that are either whole or absent."""

import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.core.console import warn
from harness.core.errors import HarnessError, WriteError

WESTERN_ENCODING = "windows-1252"
"""Excel saves a CSV file in this encoding, on Windows in western Europe and the Americas."""
ENCODINGS = ("utf-8", "utf-16le", "utf-16be", WESTERN_ENCODING)

# Beautiful Soup's log would only repeat the error that read_text raises.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename that file to `path` once it is on the disk."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    make_folder(path.parent)
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error}. Free some space or choose another folder.") from None
    finally:
        partial.unlink(missing_ok=True)


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Write each file's bytes under its name in `folder`. No file is ever left half written."""
    for name, data in files.items():
        with atomic_write(folder / name) as partial:
            partial.write_bytes(data)


def user_path(text: str | Path) -> Path:
    """Return a path that a user wrote, with a leading ~ expanded to the home folder."""
    return Path(os.path.expanduser(text))


def make_folder(folder: Path) -> None:
    """Make a folder and its parents if need be. Raise a WriteError unless files can be written in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WriteError(f"cannot make the folder {folder}: {error.strerror}. Choose another.") from None
    if not os.access(folder, os.W_OK):
        raise WriteError(f"cannot write in the folder {folder}. Choose another.")


def read_text(
    path: Path,
    max_megabytes: int,
    remedy: str = "Save it as plain text, in UTF-8.",
    open_file: Callable[[Path, str], Any] = open,
) -> str:
    """Read a file in the encoding that its byte-order mark names, or else in UTF-8, or else in Windows-1252.

    No encoding is detected from the letters, because every detector misreads some short files in UTF-8.

    Args:
        path: The user's file.
        max_megabytes: A larger file is refused.
        remedy: The sentence that ends the error for a file that is not text.
        open_file: A replacement for `open`, such as one that unpacks an archive.
    """
    from bs4.dammit import UnicodeDammit

    max_bytes = max_megabytes * 2**20
    try:
        with open_file(path, "rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise HarnessError(f"cannot read {path}: {error.strerror or error}.") from None
    if len(data) > max_bytes:
        raise HarnessError(f"{path} is over the limit of {max_megabytes} MB. Is it the right file?")
    decoded = UnicodeDammit(data, user_encodings=["utf-8", WESTERN_ENCODING])
    text = decoded.unicode_markup or ""
    if "\0" in text:
        raise HarnessError(f"{path} is a binary file, not text: it holds NUL bytes. {remedy}")
    if decoded.original_encoding not in ENCODINGS or (text and decoded.contains_replacement_characters):
        raise HarnessError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. {remedy}")
    if decoded.original_encoding == WESTERN_ENCODING:
        warn(f"{path} is read as Windows-1252. If its letters look wrong, save it in UTF-8.")
    return text


def shipped_folder(folder: str) -> Path:
    """Return the path of a folder that comes with the package, such as "suites" or "baselines".

    Such a folder is inside the package once that is installed, and beside it in a checkout.
    """
    package = Path(__file__).parents[1]
    if (package / folder).is_dir():
        return package / folder
    return package.parent / folder
