"""A search's folder, in which a trained model is never lost unasked."""

import json
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from harness.core import defaults
from harness.core.console import warn
from harness.core.files import make_folder, write_files

RECORD, PAGE = "search.json", "report.html"
FIGURES = [f"{name}.{extension}" for name in ("cell", "probabilities") for extension in ("svg", "pdf")]
FILES = [defaults.MODEL_FILE, RECORD, PAGE, *FIGURES]


def holds(folder: Path, model: bytes | None) -> bool:
    saved = folder / defaults.MODEL_FILE
    return saved.is_file() and saved.read_bytes() == model


def earlier_record(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / RECORD).read_bytes()))
    return {}


def replace_files(folder: Path, files: dict[str, bytes], overwrite: bool) -> None:
    """An earlier search's files would pass for this one's, so they go: to a subfolder, if it had a model."""
    is_other = (folder / defaults.MODEL_FILE).is_file() and not holds(folder, files.get(defaults.MODEL_FILE))
    if is_other and not (overwrite and defaults.MODEL_FILE in files):
        aside = next(path for number in count(1) if not (path := folder / f"earlier-{number}").exists())
        make_folder(aside)
        for name in filter(lambda name: (folder / name).exists(), FILES):
            (folder / name).rename(aside / name)
        hint = "; --overwrite would have replaced it" * (not overwrite)
        warn(f"{folder} held another search's model. It is now in {aside}{hint}.")
    write_files(folder, files)
    for name in set(FILES) - set(files):
        (folder / name).unlink(missing_ok=True)
