"""Reads a folder's subfolders and tables together, and settles each image's class, split and patient."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from harness.core.errors import HarnessError
from harness.data.images import label_columns as columns
from harness.data.images.finder import Finder, folded
from harness.data.images.inventory import COPIES, Inventory, some_of
from harness.data.images.labels import LabelTable, is_about_images, is_labels_file, read_table
from harness.data.images.layout import (
    LAYOUT,
    PERSON,
    Place,
    holds_only_images,
    read_class_folders,
    split_of,
    splits_by_folder,
)
from harness.data.images.splits import SPLITS
from harness.data.tables import formats
from harness.data.tables.grid import Grid

OTHER_SPREADSHEETS = (".xls", ".ods")
"""The table reader refuses these with a remedy, which is better than passing over their labels."""
MIN_SUBFOLDERS = 3


@dataclass(frozen=True, eq=False)
class Listing:
    inventory: Inventory
    places: dict[Path, Place]
    """Every image in use, by class and then by path, so that the order of a table's rows does not matter."""
    classes: list[str]
    groups: dict[Path, str]
    """What the tables say of each image's group. It is empty if they have no such column."""
    has_patients: bool
    """Whether those groups are patients, and not something narrower, such as lesions."""
    doubt: str
    """A refusal for whoever splits the images, if a column of an unknown name may hold the patients."""
    notes: list[str]


@dataclass(eq=False)
class _Roles:
    """The headers of the columns of a table that are used."""

    table: LabelTable
    label: list[str]
    """Several are one-hot."""
    split: list[str]
    group: list[str]
    names_split: bool = False
    """Whether its own name gives its images their split, as that of train.txt does."""

    @classmethod
    def of(cls, table: LabelTable) -> "_Roles":
        cells = table.cells
        label, marks = columns.label_columns(cells), columns.marks_of(cells)
        if marks.shape[1] > 1 and (marks.sum(axis=1) == 1).all() and {*label} <= {*marks}:
            label = list(marks)
        elif len(label) > 1:
            raise _no_labels(table)
        rest = cells.drop(columns=label)
        split, group = columns.split_column(rest), columns.group_column(rest)
        return cls(table, label, [split] if split else [], [group] if group else [])

    @property
    def is_used(self) -> bool:
        return bool(self.label or self.split or self.group or self.names_split)

    @property
    def unused(self) -> list[str]:
        return [header for header in self.table.cells if header not in self.label + self.split + self.group]

    def note(self) -> str:
        used = {"file": [self.table.key], "label": self.label, "split": self.split, "group": self.group}
        sources = ", ".join(
            f"{role} ← {' | '.join(headers):.300}" for role, headers in used.items() if headers
        )
        unused = f" Not used: {', '.join(self.unused):.300}." if self.unused else ""
        return f"The columns of {self.table.name}: {sources}.{unused}"


def list_folder(folder: Path) -> Listing:
    inventory = Inventory(folder)
    tables = [_Roles.of(table) for table in _read_tables(inventory)]
    try:
        by_folder, fault = read_class_folders(inventory), None
    except HarnessError as error:  # It does not matter if a table gives the classes.
        by_folder, fault = {}, error
    if not any(roles.label for roles in tables):
        for roles in tables:
            roles.label = _unnamed_labels(roles, has_class_folders=fault is None)
    labels, splits, patients = (_gather(tables, role) for role in ("label", "split", "group"))
    labelling = [roles for roles in tables if roles.label]

    if labelling and not _folders_decide(by_folder, labels, labelling, patients):
        places = _places_from_tables(inventory, labels, labelling)
        classes = _classes(labelling[0].table, {*labels.values()})
    elif fault is None:
        places, classes = by_folder, sorted({place.label for place in by_folder.values()}, key=Path)
        if not splits and all(place.split == "train" for place in places.values()):
            splits = _splits_by_table(tables)
    else:
        raise _no_labels(tables[0].table) if tables else fault
    inventory.leave_out({path for roles in tables for path in roles.table.copies} - {*places}, COPIES)
    inventory.leave_out({*inventory.images} - {*places}, "with no label")
    if splits:
        places = _with_splits(inventory, places, splits)

    numbers = {name: number for number, name in enumerate(classes)}
    return Listing(
        inventory,
        places=dict(sorted(places.items(), key=lambda item: (numbers[item[1].label], item[0]))),
        classes=classes,
        groups=patients,
        has_patients=any(columns.group_rank(header) == 0 for roles in tables for header in roles.group),
        doubt="" if patients else _doubt(tables, places),
        notes=_account_for_tables(inventory, tables),
    )


def _account_for_tables(inventory: Inventory, tables: list[_Roles]) -> list[str]:
    """Count the tables that are not used, and return notes on those that are."""
    used = [roles for roles in tables if roles.is_used]
    used_files = {roles.table.file for roles in used}
    inventory.others = [path for path in inventory.others if path not in used_files]
    idle = {roles.table.file for roles in tables} & {*inventory.others}
    inventory.leave_out(idle, "that are tables which add no class, split or patient")
    inventory.leave_out(filter(_is_table, inventory.others), "that are text or tables which name no image")
    notes = [roles.note() for roles in used]
    if absent := [name for roles in used for name in roles.table.absent]:
        notes.append(f"Files that the folder lacks are left out: {len(absent):,}, such as {some_of(absent)}.")
    return notes


def _is_table(path: Path) -> bool:
    return path.name.lower().endswith((*formats.SUFFIXES, *OTHER_SPREADSHEETS))


def _read_tables(inventory: Inventory) -> list[LabelTable]:
    """The tables that name images, at any depth; or else the one beside the folder, of its name."""
    stems = {path.stem for path in inventory.images}
    # A file named after an image describes only that one, and Kaggle's sample answers are made up.
    files = [
        path
        for path in filter(_is_table, inventory.others)
        if is_labels_file(path) or not (path.stem in stems or "submission" in path.stem.lower())
    ]
    beside = inventory.folder.resolve().parent / f"{inventory.folder.resolve().name}.csv"
    outside = [beside] if beside.is_file() else []
    if not files + outside:
        return []
    finder, tables, unmatched = Finder(inventory), list[LabelTable](), []
    for path in files + outside:
        if path in outside and tables:
            break
        grids = _grids(path, stems)
        for grid in grids:
            name = inventory.name(path) + (f", sheet {grid.title}" if len(grids) > 1 else "")
            if table := read_table(path, name, grid, finder):
                tables.append(table)
            elif is_about_images(grid):
                unmatched.append(name)
    if unmatched and not tables:
        raise HarnessError(
            f"{some_of(unmatched)} names no image of {inventory.folder}, which has such files as "
            f"{inventory.name(inventory.images[0])}. Correct the table's names, or remove it."
        )
    return tables


def _grids(path: Path, stems: set[str]) -> list[Grid]:
    """A file that the table reader refuses is passed over only if it is plainly about something else."""
    try:
        return formats.read_grids(path)
    except HarnessError:
        if re.fullmatch("labels|metadata", path.stem.lower()):
            raise
        if path.suffix.lower() in (".txt", ".json", ".jsonl", ".ndjson"):
            return []
        if path.suffix.lower() not in (".csv", ".tsv") or not os.access(path, os.R_OK):
            raise
        with path.open(errors="replace") as file:
            words = re.findall(r"[\w-]+(?:\.[a-zA-Z]+)?", file.read(2**16).replace("\0", ""))
        if any(Path(word).stem in stems and not word.isdecimal() for word in words):
            raise
        return []


def _no_labels(table: LabelTable) -> HarnessError:
    headers = ", ".join(dict.fromkeys([table.key, *table.cells]))
    return HarnessError(
        f"{table.name} has no one column of labels among: {headers:.300}. Head that column label, as in "
        f"file,label,patient. {LAYOUT}"
    )


def _unnamed_labels(roles: _Roles, has_class_folders: bool) -> list[str]:
    """The columns of the classes, if no header says so: the only one left, or those of zeros and ones."""
    cells = roles.table.cells[roles.unused]
    if has_class_folders:
        # These may be another reading of the folder. Other columns only describe the images.
        headers = [header for header in cells if not columns.is_descriptive(header)]
        return headers if len(headers) == 1 and 2 <= cells[headers[0]].nunique() <= len(cells) / 6 else []
    marks = list(columns.marks_of(cells))
    return list(cells) if cells.shape[1] == 1 else marks if len(marks) > 1 else []


def _gather(tables: list[_Roles], role: str) -> dict[Path, str]:
    """Each image's value of one role, from all tables that have it. labels.csv overrules the others."""
    having = [roles for roles in tables if getattr(roles, role)]
    if role == "group":
        ranks = {roles: columns.group_rank(roles.group[0]) or 0 for roles in having}
        having = [roles for roles in having if ranks[roles] == min(ranks.values())]
    having = [roles for roles in having if is_labels_file(roles.table.file)] or having
    values: dict[Path, str] = {}
    sources: dict[Path, str] = {}
    for roles in tables:
        if roles not in having:
            setattr(roles, role, [])
            continue
        table, headers = roles.table, getattr(roles, role)
        if table.ambiguity:
            raise HarnessError(f"{table.ambiguity} Give its whole path.")
        cells = (
            table.labels(headers)
            if role == "label"
            else table.splits(*headers)
            if role == "split"
            else table.cells[headers[0]]
        )
        for position, (path, value) in enumerate(zip(table.paths, cells, strict=True)):
            source = sources.setdefault(path, table.name)
            if values.setdefault(path, value) != value:
                raise table.error(
                    position,
                    f"this image is listed before, in {source}, with the {role} {values[path]!r:.60} "
                    f"and not {value!r:.60}. Keep one.",
                )
    return values


def _folders_decide(
    by_folder: dict[Path, Place], labels: dict[Path, str], labelling: list[_Roles], patients: dict[Path, str]
) -> bool:
    """Whether the class folders are used, and not the tables' labels. Two readings are refused."""
    both = [path for path in labels if path in by_folder]
    if not both:
        return False
    folders, listed = (
        pd.Series([by_folder[path].label for path in both]),
        pd.Series([labels[path] for path in both]),
    )
    table, headers = labelling[0].table, labelling[0].label
    if {*folders.str.casefold()} == {*listed.str.casefold()}:
        differing = np.flatnonzero(folders.str.casefold() != listed.str.casefold())
        if not len(differing):
            return not is_labels_file(table.file)
        remedy = f"They differ for {both[differing[0]]}, for one. Move such images, or correct their rows."
    elif columns.is_same_partition(folders, listed):
        return not is_labels_file(table.file)
    else:
        is_headed = len(headers) > 1 or columns.is_known_header(headers[0])
        are_parts = all(holds_only_images(name) or PERSON.search(name.lower()) for name in {*folders})
        groups = pd.Series([patients.get(path, "") for path in both])
        if (
            (is_labels_file(table.file) and is_headed)
            or are_parts
            or columns.is_same_partition(folders, groups)
        ):
            return False
        remedy = (
            "For the column, head it label and name the table labels.csv. For the folders, remove the "
            "column or, if it holds patients, head it patient."
        )
    raise HarnessError(
        f"the images can be read in two ways: the classes are the folders {some_of(sorted({*folders}))}, or "
        f"they are {some_of(sorted({*listed}))}, from {' | '.join(headers):.300} in {table.name}. {remedy}"
    )


def _places_from_tables(
    inventory: Inventory, labels: dict[Path, str], labelling: list[_Roles]
) -> dict[Path, Place]:
    """The splits come from the folders' names, or else from the tables', as in train.csv and test.csv."""
    folders = {path: inventory.parts(path)[:-1] for path in labels}
    by_table: dict[Path, tuple[str, ...]] = {
        path: (roles.table.name,) for roles in labelling for path in roles.table.paths
    }
    splits = splits_by_folder(folders) or splits_by_folder(by_table)
    subfolders = {
        names: tuple(name for name in names if not (split_of(name) or holds_only_images(name)))
        for names in set(folders.values())
    }
    # One or two folders at the top, such as two sites, are too few to be patients.
    while 0 < len({names[0] for names in subfolders.values() if names}) < MIN_SUBFOLDERS:
        subfolders = {key: names[1:] for key, names in subfolders.items()}
    return {
        path: Place(label, splits.get(path, "train"), subfolders[folders[path]])
        for path, label in labels.items()
    }


def _splits_by_table(tables: list[_Roles]) -> dict[Path, str]:
    """Each image's split, where lists such as train.txt and test.txt divide the class folders."""
    lists = {name: [roles for roles in tables if split_of(roles.table.name) == name] for name in SPLITS}
    if not (lists["train"] and lists["val"] + lists["test"]):
        return {}
    splits: dict[Path, str] = {}
    for name in SPLITS:  # An image that is listed twice stays in the later split.
        for roles in lists[name]:
            if roles.table.ambiguity:
                raise HarnessError(f"{roles.table.ambiguity} Give its whole path.")
            roles.names_split = True
            splits |= dict.fromkeys(roles.table.paths, name)
    return splits


def _with_splits(
    inventory: Inventory, places: dict[Path, Place], splits: dict[Path, str]
) -> dict[Path, Place]:
    """A column may take a validation or test split out of train/, but may not move the others' images."""
    inventory.leave_out(
        [path for path, place in places.items() if path not in splits and place.split == "train"],
        "with no split",
    )
    placed = {}
    for path in inventory.images:
        place = places[path]
        split = splits.get(path, place.split)
        if place.split not in ("train", split):
            raise HarnessError(
                f"{path} can be read in two ways: where it lies makes it {place.split}, and its row "
                f"{split}. Change one."
            )
        placed[path] = place._replace(split=split)
    if all(place.split != "train" for place in placed.values()):
        raise HarnessError(f"the tables of {inventory.folder} give no image the split train.")
    return placed


def _doubt(tables: list[_Roles], places: dict[Path, Place]) -> str:
    for roles in tables:
        table = roles.table
        labels = table.paths.map(lambda path: places[path].label if path in places else "")
        for header in roles.unused:
            if columns.may_name_patients(table.cells[header], header, labels):
                return (
                    f"the column {header} of {table.name} may name patients, whose images must stay in one "
                    "split. If it does, rename it patient. If it does not, remove it."
                )
    return ""


def _classes(table: LabelTable, labels: set[str]) -> list[str]:
    """The classes in the order of their names, or of their numbers."""
    classes = sorted(labels, key=lambda name: (int(name) if name.isdecimal() else -1, name))
    spellings: dict[str, str] = {}
    for name in classes:
        if (other := spellings.setdefault(folded(name), name)) != name:
            raise HarnessError(
                f"{table.name} has the labels {other!r} and {name!r}. If they are one class, use one."
            )
    if len(classes) < 2:
        raise HarnessError(f"{table.name} gives the images of its folder one class, and needs two or more.")
    return classes
