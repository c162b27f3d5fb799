"""This module writes the folder of a search, and never deletes a trained model there unless asked to."""

import os
from pathlib import Path

from harness.commands.verdict.training_record import TRAINING_RECORD, is_training_record
from harness.core import defaults
from harness.core.console import warn
from harness.core.outputs import Output, read_first_bytes, read_json_object, remove_partial_files, unused_name
from harness.core.transaction import locked
from harness.report.signatures import is_figure, is_page

RECORD = "search.json"
PAGE = "report.html"
CHECKPOINTS = "checkpoints"
PAGE_TITLE = "nas-harness model"
FIGURES = [f"{name}.{extension}" for name in ("cell", "probabilities") for extension in ("svg", "pdf")]
FILES = [defaults.MODEL_FILE, TRAINING_RECORD, RECORD, PAGE, *FIGURES]
RECORD_KEYS = {"cell", "search_seconds", "search", "retraining", "found"}
"""The search.json of every release has these keys."""
SAFETENSORS_HEADER_BYTES = 2**20


def search_output(folder: Path) -> Output:
    """Describe the files that a search writes, so that conflicts can be found before it starts."""
    names = list(FILES)
    # Another program's model in checkpoints/ shows that the subfolder belongs to another training. Listing
    # that file makes the search refuse the folder, so that the two never mix their checkpoints.
    model_in_checkpoints = f"{CHECKPOINTS}/{defaults.MODEL_FILE}"
    if os.path.isfile(folder / model_in_checkpoints) and not _is_our_model(folder / model_in_checkpoints):
        names.append(model_in_checkpoints)
    return Output(folder, "search", names, _recognise_search)


def has_model(folder: Path, model: bytes | None) -> bool:
    """Return True if the folder has a model file whose content is exactly `model`."""
    model_file = folder / defaults.MODEL_FILE
    return model_file.is_file() and model_file.read_bytes() == model


def replace_files(output: Output, files: dict[str, bytes], overwrite: bool) -> None:
    """Write a search's files in place of those of an earlier search.

    If the earlier search saved a different model, its files move to a subfolder `earlier-N`. `overwrite`
    skips that, but only if there is a new model, so a failed search never deletes a trained one.
    """
    folder = output.folder
    new_model = files.get(defaults.MODEL_FILE)
    with locked(folder):
        earlier_files = output.unedited_files()
        has_other_model = defaults.MODEL_FILE in earlier_files and not has_model(folder, new_model)
        may_delete_model = overwrite and bool(new_model)
        subfolder = unused_name(folder, "earlier")
        archived = {}
        if has_other_model and not may_delete_model:
            archived = {f"{subfolder}/{name}": (folder / name).read_bytes() for name in earlier_files}
        output.replace(files, archived)
    remove_partial_files(folder / CHECKPOINTS, output.started)
    if archived:
        hint = "" if overwrite else " With --overwrite, it would have been replaced."
        warn(f"{folder} held another search's model, which was moved to {folder / subfolder}.{hint}")


def _recognise_search(folder: Path) -> list[str]:
    """Return the files in `folder` whose content shows that an earlier search wrote them."""
    if not RECORD_KEYS.issubset(read_json_object(folder / RECORD)):
        return []
    names = [RECORD, *(name for name in FIGURES if is_figure(folder / name))]
    if is_page(folder / PAGE, PAGE_TITLE):
        names.append(PAGE)
    if _is_our_model(folder / defaults.MODEL_FILE):
        names.append(defaults.MODEL_FILE)
    if is_training_record(folder / TRAINING_RECORD):
        names.append(TRAINING_RECORD)
    return names


def _is_our_model(path: Path) -> bool:
    """Return True if the header of a safetensors file has the metadata that this package writes."""
    return b'"__metadata__":{"nas-harness":' in read_first_bytes(path, SAFETENSORS_HEADER_BYTES)
