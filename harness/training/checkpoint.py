"""Checkpoints. Each is one file that holds a search or a training as it was after its last whole epoch."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from harness.core.console import warn
from harness.core.errors import HarnessError
from harness.core.files import atomic_write

FORMAT_VERSION = 1


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Write the checkpoint, replacing any older one atomically. `state` holds tensors and plain values."""
    buffer = io.BytesIO()
    torch.save({"format": FORMAT_VERSION, "state": state}, buffer)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(buffer.getbuffer())


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    """Return the saved state with its tensors on the CPU, or None if the file is missing or damaged."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise HarnessError(f"cannot read {path}: {error.strerror}. Try again, or delete the file.") from None
    if not _is_intact(data):
        warn(f"the checkpoint {path} is damaged, so its work starts again.")
        return None
    saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    if saved["format"] > FORMAT_VERSION:
        raise HarnessError(
            f"{path} has checkpoint format {saved['format']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade nas-harness, or delete the file."
        )
    return saved["state"]


def _is_intact(data: bytes) -> bool:
    """Return whether the data is a zip archive whose checksums match. torch.load does not check them."""
    try:
        return zipfile.ZipFile(io.BytesIO(data)).testzip() is None
    except MemoryError:
        raise
    except Exception:  # zipfile raises many kinds of error on damaged data.
        return False
