"""Reading users' text files, and writing files that are either whole or absent."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from harness.core.errors import HarnessError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
BINARY = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle",
    (b"\x93NUMPY",): "a NumPy array",
    (b"PK\x03\x04",): "a zip archive, as .npz, .pt and .xlsx files are",
    (b"\x1f\x8b",): "compressed with gzip",
    (b"PAR1",): "a Parquet file",
    (b"\x89HDF",): "an HDF5 file",
    (b"\xd0\xcf\x11\xe0",): "an old Excel workbook",
    (b"%PDF",): "a PDF file",
}
"""By their first bytes."""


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
        raise HarnessError(
            f"cannot write {path}: {error}. Free some space or choose another folder."
        ) from None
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
        raise HarnessError(f"cannot make the folder {folder}: {error.strerror}. Choose another.") from None
    if not os.access(folder, os.W_OK):
        raise HarnessError(f"cannot write in the folder {folder}. Choose another.")


def read_text(path: Path, most_megabytes: int, remedy: str = "Save it as plain text.") -> str:
    """In any of `ENCODINGS`."""
    try:
        with path.open("rb") as file:
            data = file.read(most_megabytes * 2**20 + 1)
    except OSError as error:
        raise HarnessError(f"cannot read {path}: {error.strerror}.") from None
    if len(data) > most_megabytes * 2**20:
        raise HarnessError(f"{path} is over the limit of {most_megabytes} MB. Is it the right file?")
    for starts, kind in BINARY.items():
        if data.startswith(starts):
            raise HarnessError(f"{path} is {kind}, not text. {remedy}")
    readings = from_bytes(data, threshold=10, cp_isolation=ENCODINGS, preemptive_behaviour=False)
    text = min(readings, key=lambda its: its.encoding == "cp1252", default=None)  # Nearly any bytes fit that.
    if text is None or "\0" in str(text):
        raise HarnessError(f"{path} is a binary file, not text. {remedy}")
    return str(text)


def shipped(folder: str) -> Path:
    """One that sits at the top of a checkout, and inside the package once it is installed."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder
