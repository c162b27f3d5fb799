"""A search's folder, in which a trained model is never lost unasked."""

import os
from pathlib import Path

from harness.core import defaults
from harness.core.console import warn
from harness.core.outputs import Output, head, json_object, remove_partial_files, unused_name
from harness.core.transaction import locked
from harness.report.signatures import is_figure, is_page

RECORD, PAGE, CHECKPOINTS = "search.json", "report.html", "checkpoints"
PAGE_TITLE = "nas-harness model"
FIGURES = [f"{name}.{extension}" for name in ("cell", "probabilities") for extension in ("svg", "pdf")]
FILES = [defaults.MODEL_FILE, RECORD, PAGE, *FIGURES]
SAFETENSORS_HEADER_BYTES = 2**20


def search_output(folder: Path) -> Output:
    names, other_model = list(FILES), f"{CHECKPOINTS}/{defaults.MODEL_FILE}"
    # That subfolder is then another training's, and the two must not mix their checkpoints.
    if os.path.isfile(folder / other_model) and not _is_our_model(folder / other_model):
        names.append(other_model)
    return Output(folder, "search", names, _recognise)


def holds(folder: Path, model: bytes | None) -> bool:
    saved = folder / defaults.MODEL_FILE
    return saved.is_file() and saved.read_bytes() == model


def replace_files(output: Output, files: dict[str, bytes], overwrite: bool) -> None:
    """Replaces an earlier search's files. If it had another model, they move to a subfolder."""
    folder, model = output.folder, files.get(defaults.MODEL_FILE)
    with locked(folder):
        own, subfolder, archived = output.own_files(), unused_name(folder, "earlier"), {}
        if defaults.MODEL_FILE in own and not holds(folder, model) and not (overwrite and model):
            archived = {f"{subfolder}/{name}": (folder / name).read_bytes() for name in own}
        output.replace(files, archived)
    remove_partial_files(folder / CHECKPOINTS, output.started)
    if archived:
        hint = "" if overwrite else "; --overwrite would have replaced it"
        warn(f"{folder} held another search's model. It is now in {folder / subfolder}{hint}.")


def _recognise(folder: Path) -> list[str]:
    if not json_object(folder / RECORD).keys() >= {"cell", "search_seconds", "search", "retraining", "found"}:
        return []
    names = [RECORD, *(name for name in FIGURES if is_figure(folder / name))]
    if is_page(folder / PAGE, PAGE_TITLE):
        names.append(PAGE)
    if _is_our_model(folder / defaults.MODEL_FILE):
        names.append(defaults.MODEL_FILE)
    return names


def _is_our_model(path: Path) -> bool:
    return b'"__metadata__":{"nas-harness":' in head(path, SAFETENSORS_HEADER_BYTES)
