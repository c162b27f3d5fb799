"""This module finds the tables that are about a folder's images, among all the folder's other files."""

import os
import re
from pathlib import Path

from harness.core.errors import HarnessError
from harness.data.images.image_tables import (
    ImageTable,
    has_image_table_header,
    is_labels_file,
    read_image_table,
)
from harness.data.images.inventory import Inventory, list_examples
from harness.data.images.name_index import NameIndex
from harness.data.tables import formats
from harness.data.tables.grid import TextGrid

UNSUPPORTED_SPREADSHEETS = (".xls", ".ods")
"""The table reader refuses these with a remedy, which is better than silently ignoring their classes."""


def has_table_suffix(path: Path) -> bool:
    """Tell whether a file's name ends like a table's.

    Unsupported spreadsheets count too, so that they are refused with advice and not silently ignored.
    """
    return path.name.lower().endswith((*formats.SUFFIXES, *UNSUPPORTED_SPREADSHEETS))


def read_image_tables(inventory: Inventory) -> list[ImageTable]:
    """Read the tables at any depth in the folder that name its images.

    If there is none, FOLDER.csv beside the folder is tried, which is where `medmnist save` writes it. If no
    table names an image, although the header of one says that it should, that is an error.
    """
    image_stems = {path.stem for path in inventory.images}
    files = [path for path in inventory.other_files if _may_be_image_table(path, image_stems)]
    folder = inventory.folder.resolve()
    file_beside_folder = folder.parent / f"{folder.name}.csv"
    if file_beside_folder.is_file():
        files.append(file_beside_folder)
    if not files:
        return []

    index = NameIndex(inventory)
    tables: list[ImageTable] = []
    unmatched_names = []
    for path in files:
        if path == file_beside_folder and tables:
            break
        grids = _read_grids_if_relevant(path, image_stems)
        for grid in grids:
            name = inventory.display_name(path)
            if len(grids) > 1:
                name += f", sheet {grid.title}"
            table = read_image_table(path, name, grid, index)
            if table:
                tables.append(table)
            elif has_image_table_header(grid):
                unmatched_names.append(name)
    if unmatched_names and not tables:
        raise HarnessError(
            f"{list_examples(unmatched_names)} names no image of {inventory.folder}, which has such files as "
            f"{inventory.display_name(inventory.images[0])}. Correct the table's names, or remove it."
        )
    return tables


def _may_be_image_table(path: Path, image_stems: set[str]) -> bool:
    """Tell from a file's name whether it could be a table about the set's images."""
    if not has_table_suffix(path):
        return False
    describes_one_image = path.stem in image_stems
    has_made_up_classes = "submission" in path.stem.lower()  # Kaggle's sets come with a sample submission.
    return is_labels_file(path) or not (describes_one_image or has_made_up_classes)


def _read_grids_if_relevant(path: Path, image_stems: set[str]) -> list[TextGrid]:
    """Read a file's tables. A file that cannot be read is an error, unless it is plainly not about images.

    `image_stems` holds the names of the folder's images, without their suffixes.
    """
    try:
        return formats.read_grids(path)
    except HarnessError:
        if _is_plainly_unrelated(path, image_stems):
            return []
        raise


def _is_plainly_unrelated(path: Path, image_stems: set[str]) -> bool:
    """Tell whether a file that the table reader refuses can be skipped, with no risk of losing classes.

    Text and JSON files are often no tables at all. A CSV file is skipped if its beginning names no image.
    `image_stems` holds the names of the folder's images, without their suffixes.
    """
    if path.stem.lower() in ("labels", "metadata"):
        return False
    suffix = path.suffix.lower()
    if suffix in (".txt", ".json", ".jsonl", ".ndjson"):
        return True
    if suffix not in (".csv", ".tsv") or not os.access(path, os.R_OK):
        return False
    with path.open(errors="replace") as file:
        beginning = file.read(2**16).replace("\0", "")  # UTF-16 has a zero byte beside each Latin letter.
    possible_file_names = re.findall(r"[\w-]+(?:\.[a-zA-Z]+)?", beginning)
    return not any(Path(name).stem in image_stems and not name.isdecimal() for name in possible_file_names)
