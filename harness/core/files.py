"""Reading users' text files, and writing files that are either whole or absent."""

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
"""What Excel saves a CSV file in, on Windows in western Europe and the Americas."""
ENCODINGS = ("utf-8", "utf-16le", "utf-16be", WESTERN_ENCODING)

# Its log would only repeat the error that read_text raises.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a path to write to, and renames it to `path` once it is on the disk."""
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
    for name, data in files.items():
        with atomic(folder / name) as partial:
            partial.write_bytes(data)


def user_path(text: str | Path) -> Path:
    """With ~ expanded."""
    return Path(os.path.expanduser(text))


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WriteError(f"cannot make the folder {folder}: {error.strerror}. Choose another.") from None
    if not os.access(folder, os.W_OK):
        raise WriteError(f"cannot write in the folder {folder}. Choose another.")


def read_text(
    path: Path,
    most_megabytes: int,
    remedy: str = "Save it as plain text, in UTF-8.",
    open_file: Callable[[Path, str], Any] = open,
) -> str:
    """Read a file in the encoding that its byte-order mark names, or else in UTF-8, or else in Windows-1252.

    No encoding is detected from the letters, because every detector misreads some short files in UTF-8.
    """
    from bs4.dammit import UnicodeDammit

    try:
        with open_file(path, "rb") as file:
            data = file.read(most_megabytes * 2**20 + 1)
    except OSError as error:
        raise HarnessError(f"cannot read {path}: {error.strerror or error}.") from None
    if len(data) > most_megabytes * 2**20:
        raise HarnessError(f"{path} is over the limit of {most_megabytes} MB. Is it the right file?")
    decoded = UnicodeDammit(data, user_encodings=["utf-8", WESTERN_ENCODING])
    text = decoded.unicode_markup or ""
    if "\0" in text:
        raise HarnessError(f"{path} is a binary file, not text: it holds NUL bytes. {remedy}")
    if decoded.original_encoding not in ENCODINGS or (text and decoded.contains_replacement_characters):
        raise HarnessError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. {remedy}")
    if decoded.original_encoding == WESTERN_ENCODING:
        warn(f"{path} is read as Windows-1252. If its letters look wrong, save it in UTF-8.")
    return text


def shipped(folder: str) -> Path:
    """One that sits at the top of a checkout, and inside the package once it is installed."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder
