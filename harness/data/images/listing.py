"""This module reads a folder's subfolders and tables together, to settle each image's class, split and group.

No pixel is read here, but for a few that tell masks from scans.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from harness.core.errors import HarnessError
from harness.data.images import table_columns, table_roles
from harness.data.images.image_tables import is_labels_file
from harness.data.images.inventory import COPY_REASON, Inventory, list_examples
from harness.data.images.layout import (
    PATIENT_IN_NAME,
    ImageLocation,
    is_storage_folder,
    read_class_folders,
    split_named_by,
    splits_from_names,
)
from harness.data.images.name_index import normalize_name
from harness.data.images.table_files import has_table_suffix, read_image_tables
from harness.data.images.table_roles import TableRoles

MIN_PATIENT_SUBFOLDERS = 3


@dataclass(frozen=True, eq=False)
class Listing:
    """A Listing holds all that the names and tables of a folder say about its images.

    Attributes:
        inventory: All the folder's files, with those that are left out.
        places: The class and split of every image in use. They are sorted by class and then by path, so the
            order of a table's rows does not matter.
        class_names: The classes, in the order of their numbers.
        groups: The group that the tables give each image. It is empty if they have no such column.
        has_patients: True if those groups are patients, and not something narrower, such as lesions.
        patient_column_error: If a column with an unrecognised header may hold patients, the message with
            which to refuse to split the images. Otherwise "". A pool is not split, so it ignores this.
        notes: Sentences that tell the user how the tables were read.
    """

    inventory: Inventory
    places: dict[Path, ImageLocation]
    class_names: list[str]
    groups: dict[Path, str]
    has_patients: bool
    patient_column_error: str
    notes: list[str]


def list_folder(folder: Path, for_training: bool = True) -> Listing:
    """Settle each image's class and split, and the group that a table gives it.

    The classes come from class folders or from tables. A folder that can be read in two ways, or in none, is
    refused with a HarnessError. A folder `for_training` also needs a training split and two or more classes.
    """
    inventory = Inventory(folder)
    tables = [table_roles.assign_roles(table) for table in read_image_tables(inventory)]
    folder_places: dict[Path, ImageLocation] = {}
    folder_error = None
    try:
        folder_places = read_class_folders(inventory, min_classes=2)
    except HarnessError as error:
        folder_error = error  # It is raised below, unless a table gives the classes.

    if not any(roles.class_headers for roles in tables):
        for roles in tables:
            roles.class_headers = table_roles.guess_class_headers(roles, folder_error is None)
    table_classes = table_roles.collect_class_names(tables)
    table_splits = table_roles.collect_splits(tables)
    groups = table_roles.collect_groups(tables)
    class_tables = [roles for roles in tables if roles.class_headers]

    if class_tables and not _folders_overrule_tables(folder_places, table_classes, class_tables[0], groups):
        places = _places_from_tables(inventory, table_classes, class_tables)
        class_names = _sort_class_names(set(table_classes.values()), class_tables[0].table.name)
        if for_training and len(class_names) < 2:
            table_name = class_tables[0].table.name
            raise HarnessError(f"{table_name} gives all the images one class, and two or more are needed.")
    elif folder_error is None or not for_training:
        # A lone folder is taken for a class only here, where no table gives the classes.
        places = folder_places or read_class_folders(inventory, min_classes=1)
        class_names = sorted({place.class_name for place in places.values()}, key=Path)
        if not table_splits and all(place.split == "train" for place in places.values()):
            table_splits = table_roles.collect_splits_from_table_names(tables)
    elif tables:
        raise table_roles.no_class_column_error(tables[0].table)
    else:
        raise folder_error

    duplicate_files = {path for roles in tables for path in roles.table.duplicate_files}
    inventory.leave_out(duplicate_files - places.keys(), COPY_REASON)
    inventory.leave_out(set(inventory.images) - places.keys(), "with no label")
    if table_splits:
        places = _apply_table_splits(inventory, places, table_splits)
        if for_training and all(place.split != "train" for place in places.values()):
            raise HarnessError(f"the tables of {inventory.folder} give no image the split train.")

    class_numbers = {name: number for number, name in enumerate(class_names)}
    sorted_paths = sorted(places, key=lambda path: (class_numbers[places[path].class_name], path))
    return Listing(
        inventory,
        places={path: places[path] for path in sorted_paths},
        class_names=class_names,
        groups=groups,
        has_patients=any(roles.group_rank == table_columns.PATIENT_RANK for roles in tables),
        patient_column_error="" if groups else _check_for_patient_column(tables, places),
        notes=_account_for_tables(inventory, tables),
    )


def _folders_overrule_tables(
    folder_places: dict[Path, ImageLocation],
    table_classes: dict[Path, str],
    roles: TableRoles,
    groups: dict[Path, str],
) -> bool:
    """Decide whether the classes come from the class folders (True) or from the tables (False).

    If the two agree, the folders' names are used, unless the table is labels.csv. If they disagree, the table
    wins only if it is labels.csv with a clear header, or if the folders are plainly not classes. Any other
    disagreement raises a HarnessError.

    Args:
        folder_places: Each image's place according to the class folders. It is empty if there are none.
        table_classes: Each image's class according to the tables.
        roles: The first table that gives classes.
        groups: Each image's group according to the tables.
    """
    paths = [path for path in table_classes if path in folder_places]
    if not paths:
        return False
    by_folder = pd.Series([folder_places[path].class_name for path in paths])
    by_table = pd.Series([table_classes[path] for path in paths])
    table_is_labels_file = is_labels_file(roles.table.file)
    headers = roles.class_headers

    if set(by_folder.str.casefold()) == set(by_table.str.casefold()):
        differing = np.flatnonzero(by_folder.str.casefold() != by_table.str.casefold())
        if len(differing) == 0:
            return not table_is_labels_file
        remedy = f"They differ for {paths[differing[0]]}, for one. Move such images, or correct their rows."
    elif table_columns.is_same_partition(by_folder, by_table):
        return not table_is_labels_file
    else:
        has_clear_header = len(headers) > 1 or table_columns.is_known_header(headers[0])
        if table_is_labels_file and has_clear_header:
            return False
        if _are_not_class_folders(by_folder, pd.Series([groups.get(path, "") for path in paths])):
            return False
        remedy = (
            "To use the column, give it the header label and name the table labels.csv. To use the folders, "
            "remove the column or, if it holds patients, give it the header patient."
        )
    raise HarnessError(
        "the images can be read in two ways: the classes are the folders "
        f"{list_examples(sorted(set(by_folder)))}, or they are {list_examples(sorted(set(by_table)))}, from "
        f"{' | '.join(headers):.300} in {roles.table.name}. {remedy}"
    )


def _are_not_class_folders(folder_names: pd.Series, groups: pd.Series) -> bool:
    """Tell from each image's folder and group whether the folders are parts of a download, or patients."""
    if all(is_storage_folder(name) or PATIENT_IN_NAME.search(name.lower()) for name in set(folder_names)):
        return True
    return table_columns.is_same_partition(folder_names, groups)


def _places_from_tables(
    inventory: Inventory, table_classes: dict[Path, str], class_tables: list[TableRoles]
) -> dict[Path, ImageLocation]:
    """Locate each image that the tables give a class.

    Its split comes from the names of its folders, or else from its table's, as with train.csv and test.csv.
    To place an image is to record its class, its split, and those of its folders that may name a patient. An
    image whose split nothing names is a training image.
    """
    folders_by_image = {path: inventory.relative_parts(path)[:-1] for path in table_classes}
    table_name_by_image: dict[Path, tuple[str, ...]] = {}
    for roles in class_tables:
        for path in roles.table.paths:
            table_name_by_image[path] = (roles.table.name,)
    splits = splits_from_names(folders_by_image) or splits_from_names(table_name_by_image)
    subfolders = _possible_patient_folders(set(folders_by_image.values()))
    return {
        path: ImageLocation(class_name, splits.get(path, "train"), subfolders[folders_by_image[path]])
        for path, class_name in table_classes.items()
    }


def _possible_patient_folders(folder_paths: set[tuple[str, ...]]) -> dict[tuple[str, ...], tuple[str, ...]]:
    """Map each path of folder names to those of its names that could be a patient's."""
    remaining = {}
    for names in folder_paths:
        remaining[names] = tuple(
            name for name in names if not (split_named_by(name) or is_storage_folder(name))
        )
    # A top level with only one or two folders, such as two sites, has too few to be patients.
    while 0 < len({names[0] for names in remaining.values() if names}) < MIN_PATIENT_SUBFOLDERS:
        remaining = {folder_path: names[1:] for folder_path, names in remaining.items()}
    return remaining


def _sort_class_names(class_names: set[str], table_name: str) -> list[str]:
    """Sort a table's classes, with numbers by value. Refuse two spellings of one class."""
    ordered = sorted(class_names, key=lambda name: (int(name) if name.isdecimal() else -1, name))
    first_spellings: dict[str, str] = {}
    for name in ordered:
        first_spelling = first_spellings.setdefault(normalize_name(name), name)
        if first_spelling != name:
            raise HarnessError(
                f"{table_name} has the labels {first_spelling!r} and {name!r}. If they are one class, spell "
                "them alike."
            )
    return ordered


def _apply_table_splits(
    inventory: Inventory, places: dict[Path, ImageLocation], table_splits: dict[Path, str]
) -> dict[Path, ImageLocation]:
    """Move the images into the splits that the tables give, and leave out training images that they omit.

    A table may take a validation or test split out of train/, but may not move an image of val/ or test/.
    `places` holds each image's class and its split so far, and the result is an updated copy.
    """
    omitted = [path for path, place in places.items() if path not in table_splits and place.split == "train"]
    inventory.leave_out(omitted, "with no split")
    new_places = {}
    for path in inventory.images:
        place = places[path]
        split = table_splits.get(path, place.split)
        if place.split not in ("train", split):
            raise HarnessError(
                f"{path} can be read in two ways: where it lies makes it {place.split}, and its row "
                f"{split}. Change one."
            )
        new_places[path] = place._replace(split=split)
    return new_places


def _check_for_patient_column(tables: list[TableRoles], places: dict[Path, ImageLocation]) -> str:
    """Return an error message about the first unused column that may hold patients, or "" if none may.

    A column is unused if it was not recognised as giving classes, splits or groups. Ignoring a column of
    patients could put one patient's images in two splits. `places` gives each image's class.
    """
    for roles in tables:
        table = roles.table
        class_names = table.paths.map(lambda path: places[path].class_name if path in places else "")
        for header in roles.unused_headers:
            if table_columns.may_hold_patients(table.rows[header], header, class_names):
                return (
                    f"the column {header} of {table.name} may name patients, whose images must stay in one "
                    "split. If it does, rename it patient. If it does not, remove it."
                )
    return ""


def _account_for_tables(inventory: Inventory, tables: list[TableRoles]) -> list[str]:
    """Record in the inventory which table files are left out and why, and return notes on the used ones.

    The inventory accounts to the user for every file of an image folder, and reports whatever stays in
    `other_files` as not being an image. A table is used if it gives classes, splits or groups.
    """
    used_tables = [roles for roles in tables if roles.is_used]
    used_files = {roles.table.file for roles in used_tables}
    inventory.other_files = [path for path in inventory.other_files if path not in used_files]
    unused_files = {roles.table.file for roles in tables} & set(inventory.other_files)
    inventory.leave_out(unused_files, "that are tables which add no class, split or patient")
    unrelated_files = filter(has_table_suffix, inventory.other_files)
    inventory.leave_out(unrelated_files, "that are text or tables which name no image")

    notes = [roles.note() for roles in used_tables]
    absent_names = [name for roles in used_tables for name in roles.table.absent_names]
    if absent_names:
        notes.append(
            f"Files that the folder lacks are left out: {len(absent_names):,}, such as "
            f"{list_examples(absent_names)}."
        )
    return notes
