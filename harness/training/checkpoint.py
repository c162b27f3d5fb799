"""One file that holds a search or a retraining as it stood after its last whole epoch."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from harness.core.console import warn
from harness.core.errors import HarnessError
from harness.core.files import atomic

FORMAT_VERSION = 1


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """`state` holds only tensors and plain Python values."""
    buffer = io.BytesIO()
    torch.save({"format": FORMAT_VERSION, "state": state}, buffer)
    with atomic(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    """On the CPU. None if there is none, or if it is damaged."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise HarnessError(f"cannot read {path}: {error.strerror}. Try again, or delete the file.") from None
    if not _is_whole(data):
        warn(f"the checkpoint {path} is damaged, so its work starts again.")
        return None
    saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    if saved["format"] > FORMAT_VERSION:
        raise HarnessError(
            f"{path} has checkpoint format {saved['format']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade nas-harness, or delete the file."
        )
    return saved["state"]


def _is_whole(data: bytes) -> bool:
    """By the zip's checksums, at which torch does not look."""
    try:
        return zipfile.ZipFile(io.BytesIO(data)).testzip() is None
    except MemoryError:
        raise
    except Exception:
        return False
