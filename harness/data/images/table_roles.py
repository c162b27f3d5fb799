"""This module decides what each table about a folder's images is used for, and joins the tables' answers.

A column can have one of three roles: it gives the images' classes, their splits, or their groups.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.images import table_columns
from harness.data.images.image_tables import ImageTable, is_labels_file
from harness.data.images.layout import LAYOUT_ADVICE, split_named_by
from harness.data.images.splits import SPLITS

MIN_IMAGES_PER_GUESSED_CLASS = 6


@dataclass(eq=False)
class TableRoles:
    """A TableRoles holds a table, and the headers of those of its columns that are used.

    Attributes:
        class_headers: The column of classes, or several one-hot columns, or none.
        split_headers: The column of splits, or none.
        group_headers: The column of patients or other groups, or none.
        name_gives_split: True if the table's own name gives its images their split, as train.txt does.
    """

    table: ImageTable
    class_headers: list[str]
    split_headers: list[str]
    group_headers: list[str]
    name_gives_split: bool = False

    @property
    def is_used(self) -> bool:
        """Tell whether the table gives images their classes, splits or groups.

        It can give a split by its own file name, as train.txt does.
        """
        return bool(self.class_headers or self.split_headers or self.group_headers or self.name_gives_split)

    @property
    def unused_headers(self) -> list[str]:
        """Return the headers of the table's columns that give neither classes, nor splits, nor groups."""
        used_headers = self.class_headers + self.split_headers + self.group_headers
        return [header for header in self.table.rows if header not in used_headers]

    @property
    def group_rank(self) -> int | None:
        """Return the kind of the groups: 0 for patients, 1 for cases, 2 for others, or None without any."""
        return table_columns.group_rank(self.group_headers[0]) if self.group_headers else None

    def note(self) -> str:
        """Return a sentence that tells the user which column was taken for what."""
        headers_by_role = {
            "file": [self.table.key_header],
            "label": self.class_headers,
            "split": self.split_headers,
            "group": self.group_headers,
        }
        uses = [
            f"{role} ← {' | '.join(headers):.300}" for role, headers in headers_by_role.items() if headers
        ]
        note = f"The columns of {self.table.name}: {', '.join(uses)}."
        if self.unused_headers:
            note += f" Not used: {', '.join(self.unused_headers):.300}."
        return note


def assign_roles(table: ImageTable) -> TableRoles:
    """Find a table's columns of classes, splits and groups, from their headers and their entries.

    The classes are in one column, or in several one-hot columns. Rival columns of classes are refused.
    """
    class_headers = table_columns.find_class_columns(table.rows)
    binary = table_columns.binary_columns(table.rows)
    is_one_hot = binary.shape[1] > 1 and (binary.sum(axis=1) == 1).all()
    if is_one_hot and set(class_headers) <= set(binary.columns):
        class_headers = list(binary.columns)
    elif len(class_headers) > 1:
        raise no_class_column_error(table)
    other_columns = table.rows.drop(columns=class_headers)
    split_header = table_columns.find_split_column(other_columns)
    group_header = table_columns.find_group_column(other_columns)
    return TableRoles(
        table,
        class_headers,
        split_headers=[split_header] if split_header else [],
        group_headers=[group_header] if group_header else [],
    )


def no_class_column_error(table: ImageTable) -> HarnessError:
    """Return the error for a table in which no column, or more than one, could hold the classes."""
    headers = ", ".join(dict.fromkeys([table.key_header, *table.rows]))
    return HarnessError(
        f"{table.name} has no single column of labels among: {headers:.300}. Give that column the header "
        f"label, as in file,label,patient. {LAYOUT_ADVICE}"
    )


def guess_class_headers(roles: TableRoles, has_class_folders: bool) -> list[str]:
    """Guess the columns of classes where no header announces them. Return none if there is no good guess.

    Without class folders, the guess is the only unused column, or else the columns of zeros and ones. With
    class folders, the table may just describe the images. Then only a lone column with few distinct values is
    returned, so that the caller can refuse it if it contradicts the folders. `roles` holds a user's table
    about images. A column is unused if it gives no split or group either.
    """
    unused = roles.table.rows[roles.unused_headers]
    if has_class_folders:
        headers = [header for header in unused if not table_columns.is_descriptive(header)]
        max_classes = len(unused) / MIN_IMAGES_PER_GUESSED_CLASS
        if len(headers) == 1 and 2 <= unused[headers[0]].nunique() <= max_classes:
            return headers
        return []
    if len(unused.columns) == 1:
        return list(unused.columns)
    binary_headers = list(table_columns.binary_columns(unused).columns)
    return binary_headers if len(binary_headers) > 1 else []


def collect_class_names(tables: list[TableRoles]) -> dict[Path, str]:
    """Return each image's class, as the tables give it. Clear `class_headers` in overruled tables.

    A table named like labels.csv overrules the others, which then no longer count as giving classes.
    """
    sources = _prefer_labels_files([roles for roles in tables if roles.class_headers])
    for roles in tables:
        if roles not in sources:
            roles.class_headers = []
    return _join_tables(sources, "label", lambda roles: roles.table.read_class_names(roles.class_headers))


def collect_splits(tables: list[TableRoles]) -> dict[Path, str]:
    """Return each image's split, as the tables give it. Clear `split_headers` in overruled tables.

    A table named like labels.csv overrules the others, which then no longer count as giving splits.
    """
    sources = _prefer_labels_files([roles for roles in tables if roles.split_headers])
    for roles in tables:
        if roles not in sources:
            roles.split_headers = []
    return _join_tables(sources, "split", lambda roles: roles.table.read_splits(roles.split_headers[0]))


def collect_groups(tables: list[TableRoles]) -> dict[Path, str]:
    """Return each image's group, from the tables that give the widest kind: patients before lesions.

    `group_headers` is cleared in the tables that are overruled. The widest kind has the lowest `group_rank`.
    Among equals, a table named like labels.csv wins.
    """
    ranks = {roles: roles.group_rank for roles in tables if roles.group_rank is not None}
    sources = _prefer_labels_files([roles for roles, rank in ranks.items() if rank == min(ranks.values())])
    for roles in tables:
        if roles not in sources:
            roles.group_headers = []
    return _join_tables(sources, "group", lambda roles: roles.table.rows[roles.group_headers[0]])


def collect_splits_from_table_names(tables: list[TableRoles]) -> dict[Path, str]:
    """Return each image's split, if lists such as train.txt and test.txt divide the set. Mark those used."""
    lists_by_split = {
        split: [roles for roles in tables if split_named_by(roles.table.name) == split] for split in SPLITS
    }
    has_held_out_list = lists_by_split["val"] or lists_by_split["test"]
    if not (lists_by_split["train"] and has_held_out_list):
        return {}
    splits: dict[Path, str] = {}
    for split in SPLITS:  # An image that is listed twice ends up in the later split.
        for roles in lists_by_split[split]:
            roles.table.require_unambiguous_names()
            roles.name_gives_split = True
            splits |= dict.fromkeys(roles.table.paths, split)
    return splits


def _prefer_labels_files(tables: list[TableRoles]) -> list[TableRoles]:
    """Return the tables that are named like labels.csv if there are any, since they overrule the others."""
    labels_files = [roles for roles in tables if is_labels_file(roles.table.file)]
    return labels_files or tables


def _join_tables(
    tables: list[TableRoles], role: str, read_column: Callable[[TableRoles], pd.Series]
) -> dict[Path, str]:
    """Return each image's value from all the tables, and refuse an image that is given two different values.

    Args:
        tables: The tables to read.
        role: The word for the values in an error message: "label", "split" or "group".
        read_column: Returns the value in each row of a table.
    """
    values: dict[Path, str] = {}
    source_names: dict[Path, str] = {}
    for roles in tables:
        table = roles.table
        table.require_unambiguous_names()
        for position, (path, value) in enumerate(zip(table.paths, read_column(roles), strict=True)):
            if path not in values:
                values[path] = value
                source_names[path] = table.name
            elif values[path] != value:
                raise table.row_error(
                    position,
                    f"this image is listed before, in {source_names[path]}, with the {role} "
                    f"{values[path]!r:.60} and not {value!r:.60}. Keep one.",
                )
    return values
