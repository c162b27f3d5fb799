"""Reads one table about a folder's images: each row names an image, and gives its class, split or patient."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.images import label_columns as columns
from harness.data.images.finder import Finder
from harness.data.images.image_files import SUFFIXES
from harness.data.images.inventory import is_copy
from harness.data.images.splits import SPLIT_NAMES
from harness.data.tables.delimited import check_width
from harness.data.tables.grid import MAX_TITLE_ROWS, Grid
from harness.data.tables.headers import header_key

INDEX_HEADER = re.compile(r"|unnamed\d+|index")


@dataclass(frozen=True, eq=False)
class LabelTable:
    file: Path
    name: str
    unit: str
    """What the index of `cells` counts: a line, a row or a record."""
    paths: pd.Series
    """The image of each row of `cells`. A row about a patient comes once for each of the patient's images."""
    cells: pd.DataFrame
    """The other columns, by header."""
    key: str
    """The header of the column that names the images."""
    absent: list[str]
    """The names for which the folder has no image."""
    copies: list[Path]
    """Further files of a row's name, which hold the same bytes."""
    ambiguity: str
    """Says which name fits several images, if one does. That matters only if the table is used."""

    def error(self, position: int, cause: str) -> HarnessError:
        return HarnessError(f"{self.name}, {self.unit} {self.cells.index[position]}: {cause}")

    def splits(self, header: str) -> pd.Series:
        splits = self.cells[header].str.lower().map(SPLIT_NAMES)
        if splits.isna().any():
            position = splits.isna().argmax()
            value = self.cells[header].iloc[position]
            raise self.error(position, f"the split must be train, val or test, not {value!r:.60}.")
        return splits

    def labels(self, headers: list[str]) -> pd.Series:
        """Each row's class, from one column, or from the one of several that holds a 1."""
        if len(headers) > 1:
            marks = columns.marks_of(self.cells[headers])
            if (is_wrong := marks.sum(axis=1) != 1).any():
                raise self.error(
                    is_wrong.argmax(),
                    f"not exactly one of the columns {', '.join(headers):.300} is 1. An image has one class, "
                    "so multi-label sets are not supported. Add a column named label.",
                )
            return marks.idxmax(axis=1)
        if (is_missing := self.cells[headers[0]].isin(columns.MISSING)).any():
            raise self.error(is_missing.argmax(), "the label is missing. Fill it in, or remove the row.")
        return self.cells[headers[0]]


def read_table(file: Path, name: str, grid: Grid, finder: Finder) -> LabelTable | None:
    """Return None if it names no image. Its header, if it has one, lies above the first row that does."""
    widest = max(map(len, grid.rows.values()), default=0)
    rows = [row + [""] * (widest - len(row)) for row in grid.rows.values()]
    table = pd.DataFrame(rows, list(grid.rows), dtype=object)
    table = table.loc[:, (table != "").any()]
    file_column, patient_column = _file_column(table, finder), _patient_column(table, finder)
    by_patient = patient_column is not None and file_column in (None, patient_column)
    if (key := patient_column if by_patient else file_column) is None:
        return None
    is_found = table[key].map(finder.owned if by_patient else finder.named).astype(bool)
    is_found &= ~table[key].map(columns.is_known_header)  # There may be a file named image.png.
    header_rows = _header_rows(table, key, is_found.argmax())
    headers = _headers(header_rows, table.columns)
    if len(header_rows):
        table = table.loc[header_rows.index.max() + 1 :]
        table = table[~table[key].isin({*header_rows[key]} - {""})]  # Joined files repeat the header.
    found = table[is_found[table.index]]
    if found.empty or _matches_by_chance(found, key, header_rows, finder):
        return None

    width = max(len(grid.rows[number]) for number in [*header_rows.index] or found.index[:1])
    numbers, paths, copies, ambiguity = [], [], [], ""
    for number, cell in found[key].items():
        check_width(name, number, grid.rows[number], width, grid.delimiter)
        meant = finder.owned(cell) if by_patient else finder.meant(cell, grid.rows[number], file)
        if not by_patient and len(meant) > 1:
            if not ambiguity and (other := next((p for p in meant[1:] if not is_copy(p, meant[0])), None)):
                ambiguity = f"{name}, {grid.unit} {number}: {cell} could be {meant[0]} or {other}."
            copies += meant[1:]
            meant = meant[:1]
        numbers += [number] * len(meant)
        paths += meant
    if not paths:
        return None
    absent = [cell or f"{grid.unit} {number}" for number, cell in table[key].drop(set(numbers)).items()]
    cells = _named_columns(table.loc[numbers], headers, key, name)
    images = pd.Series(paths, numbers, object)
    return LabelTable(file, name, grid.unit, images, cells, headers[key], absent, copies, ambiguity)


def _matches_by_chance(rows: pd.DataFrame, key: int, header_rows: pd.DataFrame, finder: Finder) -> bool:
    """Whether numbers only happen to name numbered files, as a log's epochs or the classes' numbers do."""
    if not rows[key].str.fullmatch(r"[\d.]+").all():
        return False
    others = [rows[column] for column in rows if column != key]
    is_headed = any(columns.FILE_HEADER.fullmatch(header_key(cell)) for cell in header_rows[key])
    if not is_headed and any(cells.str.lower().str.endswith(tuple(SUFFIXES)).all() for cells in others):
        return True  # That column was meant to name the files.
    if len(others) == 1 and others[0].is_unique and all(map(finder.owned, others[0])):
        return True
    if header_rows.empty or rows.shape[1] == 2:
        return False
    is_id = columns.ID_HEADER.fullmatch(header_key(header_rows[key].iloc[0]))
    return not (is_id or header_rows.map(columns.is_known_header).any(axis=None))


def _named_columns(rows: pd.DataFrame, headers: pd.Series, key: int, name: str) -> pd.DataFrame:
    """The columns by header, without the files, an index, and those that hold nothing."""
    named = {}
    for column, cells in rows.items():
        header, is_group = headers[column], columns.group_rank(headers[column]) is not None
        is_index = INDEX_HEADER.fullmatch(header_key(header)) and cells.str.isdecimal().all()
        # An empty column of labels stays, so that no other column is taken for it.
        is_empty = cells.isin(columns.MISSING).all() and not columns.LABEL_HEADER.fullmatch(
            header_key(header)
        )
        if is_index or is_empty or (column == key and not is_group):
            continue
        if header in named and columns.is_known_header(header):
            raise HarnessError(f"{name} has the header {header!r} twice. Give each column its own.")
        named[header if header and header not in named else f"column {column + 1}"] = cells.to_numpy()
    return pd.DataFrame(named, rows.index, dtype=object)


def is_about_images(grid: Grid) -> bool:
    """Whether its header speaks of files, and of their classes or patients."""
    for row in islice(grid.rows.values(), MAX_TITLE_ROWS):
        keys = list(map(header_key, row))
        has_roles = any(columns.LABEL_HEADER.fullmatch(key) or columns.is_patient_header(key) for key in keys)
        if has_roles and any(map(columns.FILE_HEADER.fullmatch, keys)):
            return True
    return False


def is_labels_file(file: Path) -> bool:
    return file.name.lower().partition(".")[0] == "labels"


def _file_column(table: pd.DataFrame, finder: Finder) -> int | None:
    """An index or a class number may name numbered files by chance, so a header decides first."""
    found = {column: [cell for cell in table[column].unique() if finder.named(cell)] for column in table}
    most = max(map(len, found.values()), default=0)

    def fit(column: int) -> tuple[int, ...]:
        top = table[column][:MAX_TITLE_ROWS].map(header_key)
        numbers = pd.to_numeric(table[column], errors="coerce").dropna()
        return (
            any(map(columns.FILE_HEADER.fullmatch, top)),
            2 * len(found[column]) > most,
            sum(not cell.replace(".", "").isdecimal() for cell in found[column]),
            not (numbers.diff().dropna() == 1).all(),
            len(found[column]),
            table[column].str.len().sum(),
        )

    return max((column for column in table if found[column]), key=fit, default=None)


def _patient_column(table: pd.DataFrame, finder: Finder) -> int | None:
    """In a table with a row for each patient, the ids, which name folders or begin files' names."""
    for column in table:
        if any(map(columns.is_patient_header, table[column][:MAX_TITLE_ROWS])):
            owners = {cell for cell in table[column] if finder.owned(cell)}
            if len(owners) >= min(columns.MIN_PATIENTS, table[column].nunique() / 2):
                return int(column)
    return None


def _header_rows(table: pd.DataFrame, key: int, first_found: int) -> pd.DataFrame:
    """The header, and any second one beside it. Titles and absent files also lie above the first image."""
    above, below = table.iloc[: min(first_found, MAX_TITLE_ROWS)], table.iloc[first_found:]
    values = {column: set(below[column]) for column in table}
    known = above.map(columns.is_known_header).sum(axis=1)
    filled = (above != "").sum(axis=1)

    def is_header(number: int) -> bool:
        row = above.loc[number]
        if Path(row[key]).suffix.lower() in SUFFIXES:
            return False
        is_like_data = any(cell and cell in values[column] for column, cell in row.items())
        is_repeated = below.eq(row).all(axis=1).any()
        is_wide = (
            filled[number] > 1 or columns.is_known_header(row[key]) or (known[number] and not row.iloc[0])
        )
        return bool(is_wide and (columns.is_known_header(row[key]) or is_repeated or not is_like_data))

    if not (candidates := list(filter(is_header, above.index))):
        return above[:0]
    # A title is narrower than the header, and lies above it.
    best = max(candidates, key=lambda number: (known[number], filled[number], number))
    beside = [
        n for n in candidates if abs(above.index.get_loc(n) - above.index.get_loc(best)) == 1 and known[n]
    ]
    return above.loc[[best, *beside]]


def _headers(rows: pd.DataFrame, names: pd.Index) -> pd.Series:
    """Each column's header. A second row names those that the first leaves empty, or names unclearly."""
    if not len(rows):
        return pd.Series({column: f"column {column + 1}" for column in names}, dtype=object)
    headers = rows.iloc[0].copy()
    for _, row in rows.iloc[1:].iterrows():
        is_full = (row != "").sum() >= (rows.iloc[0] != "").sum() and not row[row != ""].duplicated().any()
        is_clearer = row.map(columns.is_known_header) & ~headers.map(columns.is_known_header) & is_full
        headers = headers.mask((headers == "") | is_clearer, row)
    return headers
