"""This module reads one table about a folder's images, and matches its rows to the image files.

Each row names an image or a patient, and may give a class, a split or a patient. Nothing is assumed about the
order or the names of the columns: the *key column* is the one whose entries name images of the folder.
"""

import re
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.images import table_columns
from harness.data.images.image_files import IMAGE_SUFFIXES
from harness.data.images.inventory import have_same_bytes
from harness.data.images.name_index import NameIndex
from harness.data.images.splits import SPLIT_SPELLINGS
from harness.data.images.table_headers import column_headers, find_header_rows
from harness.data.tables.delimited import check_width
from harness.data.tables.grid import MAX_TITLE_ROWS, TextGrid
from harness.data.tables.headers import header_key

INDEX_HEADER = re.compile(r"|unnamed\d+|index")
"""pandas writes its index under one of these headers, of which the first is the empty one."""


@dataclass(frozen=True, eq=False)
class ImageTable:
    """An ImageTable is a user's table, reduced to the rows that name an image of the folder.

    Attributes:
        file: The table's path.
        name: Its name in messages, with that of its sheet if the file has several.
        row_unit: The word for what the index of `rows` counts: "line", "row" or "record".
        paths: The image of each row in `rows`. A row about a patient is repeated for each of their images.
        rows: The entries as text, by header, without the column of file names.
        key_header: The header of the column that names the images or patients.
        absent_names: The entries of that column for which the folder has no image.
        duplicate_files: Further files that fit a row's name. Unless `ambiguity` is set, they are copies.
        ambiguity: A sentence about the first name that fits two different images, or "".
    """

    file: Path
    name: str
    row_unit: str
    paths: pd.Series
    rows: pd.DataFrame
    key_header: str
    absent_names: list[str]
    duplicate_files: list[Path]
    ambiguity: str

    def row_error(self, position: int, cause: str) -> HarnessError:
        """Return an error that names the table, and the number in its file of the row at `position`."""
        return HarnessError(f"{self.name}, {self.row_unit} {self.rows.index[position]}: {cause}")

    def require_unambiguous_names(self) -> None:
        """Raise if a name fits two different images. That matters only once the table is to be used.

        `ambiguity` is a sentence about the first such file name in the table, or "" if there is none.
        """
        if self.ambiguity:
            raise HarnessError(f"{self.ambiguity} Give its whole path.")

    def read_splits(self, header: str) -> pd.Series:
        """Return "train", "val" or "test" for each row, from the column with this header."""
        splits = self.rows[header].str.lower().map(SPLIT_SPELLINGS)
        if splits.isna().any():
            position = splits.isna().argmax()
            entry = self.rows[header].iloc[position]
            raise self.row_error(position, f"the split must be train, val or test, not {entry!r:.60}.")
        return splits

    def read_class_names(self, headers: list[str]) -> pd.Series:
        """Return each row's class: the entry of one column, or the header of the one of several with a 1."""
        if len(headers) == 1:
            class_names = self.rows[headers[0]]
            is_missing = class_names.isin(table_columns.MISSING_VALUES)
            if is_missing.any():
                cause = "the label is missing. Fill it in, or remove the row."
                raise self.row_error(is_missing.argmax(), cause)
            return class_names
        one_hot = table_columns.binary_columns(self.rows[headers])
        is_wrong = one_hot.sum(axis=1) != 1
        if is_wrong.any():
            raise self.row_error(
                is_wrong.argmax(),
                f"not exactly one of the columns {', '.join(headers):.300} is 1. An image has one class, "
                "so multi-label sets are not supported. Add a column named label.",
            )
        return one_hot.idxmax(axis=1)


@dataclass
class _Matches:
    """_Matches pair row numbers with the images that the rows name. The other fields are an ImageTable's."""

    row_numbers: list[int] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    duplicate_files: list[Path] = field(default_factory=list)
    ambiguity: str = ""

    def add(self, row_number: int, paths: list[Path]) -> None:
        """Pair the row with each of these images."""
        self.row_numbers += [row_number] * len(paths)
        self.paths += paths

    def add_first(self, row_number: int, candidates: list[Path], where: str) -> None:
        """Pair the row with the first image that fits its name. Record the others, and any ambiguity.

        `where` names the table, the row and the entry, as the sentence about an ambiguity begins.
        """
        self.add(row_number, candidates[:1])
        for other in candidates[1:]:
            self.duplicate_files.append(other)
            if not self.ambiguity and not have_same_bytes(other, candidates[0]):
                self.ambiguity = f"{where} could be {candidates[0]} or {other}."


def read_image_table(file: Path, name: str, grid: TextGrid, index: NameIndex) -> ImageTable | None:
    """Find a table's key column and header, and match its rows to images.

    The key column is the one whose entries name the images, or the patients to whom they belong.

    Args:
        file: The table's path.
        name: Its name in messages.
        grid: Its rows as text, with any titles and headers among them.
        index: The images of the folder.

    Returns:
        The table, or None if it names no image of the folder.
    """
    table = _as_frame(grid)
    file_column = _find_file_column(table, index)
    patient_column = _find_patient_column(table, index)
    has_row_per_patient = patient_column is not None and file_column in (None, patient_column)
    key_column = patient_column if has_row_per_patient else file_column
    if key_column is None:
        return None

    # The header, if there is one, lies above the first row that names an image.
    find_images = index.images_of_patient if has_row_per_patient else index.images_named
    names_an_image = table[key_column].map(find_images).astype(bool)
    names_an_image &= ~table[key_column].map(table_columns.is_known_header)  # A file may be named image.png.
    header_rows = find_header_rows(table, key_column, first_data_position=names_an_image.argmax())
    data_rows = _rows_below_header(table, header_rows, key_column)
    image_rows = data_rows[names_an_image[data_rows.index]]
    if image_rows.empty or _names_images_by_chance(image_rows, key_column, header_rows, index):
        return None

    # No row may be wider than the header or, without a header, than the first row.
    defining_rows = header_rows.index if len(header_rows) else image_rows.index[:1]
    width = max(len(grid.rows[number]) for number in defining_rows)
    matches = _Matches()
    for number, entry in image_rows[key_column].items():
        check_width(name, number, grid.rows[number], width, grid.delimiter)
        if has_row_per_patient:
            matches.add(number, index.images_of_patient(entry))
        else:
            candidates = index.best_matches(entry, grid.rows[number], file)
            matches.add_first(number, candidates, where=f"{name}, {grid.row_word} {number}: {entry}")
    if not matches.paths:
        return None

    headers = column_headers(header_rows)
    unmatched_entries = data_rows[key_column].drop(set(matches.row_numbers))
    return ImageTable(
        file,
        name,
        row_unit=grid.row_word,
        paths=pd.Series(matches.paths, matches.row_numbers, object),
        rows=_informative_columns(data_rows.loc[matches.row_numbers], headers, key_column, name),
        key_header=headers[key_column],
        absent_names=[entry or f"{grid.row_word} {number}" for number, entry in unmatched_entries.items()],
        duplicate_files=matches.duplicate_files,
        ambiguity=matches.ambiguity,
    )


def has_image_table_header(grid: TextGrid) -> bool:
    """Tell whether one of the top rows has a header for files, and also one for classes or patients."""
    for row in islice(grid.rows.values(), MAX_TITLE_ROWS):
        has_files = any(map(table_columns.is_file_header, row))
        has_classes = any(map(table_columns.is_class_header, row))
        has_patients = any(map(table_columns.is_patient_or_case_header, row))
        if has_files and (has_classes or has_patients):
            return True
    return False


def is_labels_file(file: Path) -> bool:
    """Tell whether the file is named labels.csv, or labels with any other suffix."""
    return file.name.lower().partition(".")[0] == "labels"


def _as_frame(grid: TextGrid) -> pd.DataFrame:
    """Return the grid as a DataFrame of text with numbered columns, without the columns that are empty."""
    width = max(map(len, grid.rows.values()), default=0)
    padded_rows = [row + [""] * (width - len(row)) for row in grid.rows.values()]
    table = pd.DataFrame(padded_rows, list(grid.rows), dtype=object)
    return table.loc[:, (table != "").any()]


def _find_file_column(table: pd.DataFrame, index: NameIndex) -> int | None:
    """Return the column that most likely holds the images' names, or None if no entry names an image.

    An index or a class number may name numbered files by chance, so the most matches do not settle it.
    """
    matches = {}
    for column in table:
        entries = [entry for entry in table[column].unique() if index.images_named(entry)]
        if entries:
            matches[column] = entries
    if not matches:
        return None
    max_match_count = max(map(len, matches.values()))

    def evidence_for(column: int) -> tuple[int, ...]:
        """Return the signs that this column holds the names, with the strongest first.

        The names are those of image files, and `matches[column]` lists the entries that name one. A column
        that just counts the rows is likely an index.
        """
        has_file_header = any(map(table_columns.is_file_header, table[column][:MAX_TITLE_ROWS]))
        match_count = len(matches[column])
        has_many_matches = match_count > max_match_count / 2
        non_numeric_count = sum(not entry.replace(".", "").isdecimal() for entry in matches[column])
        numbers = pd.to_numeric(table[column], errors="coerce").dropna()
        counts_the_rows = (numbers.diff().dropna() == 1).all()
        text_length = table[column].str.len().sum()
        return (
            has_file_header,
            has_many_matches,
            non_numeric_count,
            not counts_the_rows,
            match_count,
            text_length,
        )

    return max(matches, key=evidence_for)


def _find_patient_column(table: pd.DataFrame, index: NameIndex) -> int | None:
    """Return the first column headed as patients whose ids name subfolders, or begin the names of files."""
    for column in table:
        if any(map(table_columns.is_patient_or_case_header, table[column][:MAX_TITLE_ROWS])):
            ids_with_images = {entry for entry in table[column] if index.images_of_patient(entry)}
            if len(ids_with_images) >= min(table_columns.MIN_PATIENTS, table[column].nunique() / 2):
                return int(column)
    return None


def _rows_below_header(table: pd.DataFrame, header_rows: pd.DataFrame, key_column: int) -> pd.DataFrame:
    """Return the rows after the header, without the repeats of it that joining several files leaves.

    A repeat is recognised by its entry in `key_column`, the column that names the images or patients.
    """
    if len(header_rows) == 0:
        return table
    rows = table.loc[header_rows.index.max() + 1 :]
    key_headers = set(header_rows[key_column]) - {""}
    return rows[~rows[key_column].isin(key_headers)]


def _names_images_by_chance(
    rows: pd.DataFrame, key_column: int, header_rows: pd.DataFrame, index: NameIndex
) -> bool:
    """Tell whether the key column holds numbers that only happen to be the names of numbered files.

    The epochs in a training log do that, and so do the numbers in a list of classes. The key column is the
    one whose entries match images of the folder. `index.images_of_patient` finds the images under any
    subfolder of a given name, so it also recognises class folders.
    """
    if not rows[key_column].str.fullmatch(r"[\d.]+").all():
        return False
    other_columns = [rows[column] for column in rows if column != key_column]

    has_file_header = any(map(table_columns.is_file_header, header_rows[key_column]))
    if not has_file_header and any(map(_holds_image_file_names, other_columns)):
        return True  # That other column was meant to name the files.
    if len(other_columns) == 1:
        (names,) = other_columns
        # If each entry is the name of another folder, the table numbers the classes, as in "0,cat".
        return names.is_unique and all(map(index.images_of_patient, names))
    if header_rows.empty:
        return False
    has_id_header = table_columns.is_id_header(header_rows[key_column].iloc[0])
    has_known_header = header_rows.map(table_columns.is_known_header).any(axis=None)
    return not (has_id_header or has_known_header)


def _holds_image_file_names(entries: pd.Series) -> bool:
    return bool(entries.str.lower().str.endswith(tuple(IMAGE_SUFFIXES)).all())


def _informative_columns(
    rows: pd.DataFrame, headers: pd.Series, key_column: int, table_name: str
) -> pd.DataFrame:
    """Put the headers on the columns, and drop the file names, an index, and the columns that are empty.

    `key_column` names each row's image. It stays if its header is that of patients or other groups, which is
    when it has a `group_rank`.
    """
    columns = {}
    for column, entries in rows.items():
        header = headers[column]
        holds_file_names = column == key_column and table_columns.group_rank(header) is None
        is_index = INDEX_HEADER.fullmatch(header_key(header)) and entries.str.isdecimal().all()
        is_empty = entries.isin(table_columns.MISSING_VALUES).all()
        # An empty column of classes stays, so that no other column is taken for the classes.
        if holds_file_names or is_index or (is_empty and not table_columns.is_class_header(header)):
            continue
        if header in columns and table_columns.is_known_header(header):
            raise HarnessError(f"{table_name} has the header {header!r} twice. Give each column its own.")
        if not header or header in columns:
            header = f"column {column + 1}"
        columns[header] = entries.to_numpy()
    return pd.DataFrame(columns, rows.index, dtype=object)
