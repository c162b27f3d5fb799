"""Reads an image folder's labels file: each line has a file and its class, and perhaps a split and group."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.image_files import images_under, is_image
from harness.data.splits import SPLIT_NAMES
from harness.data.tables.delimited import read_rows
from harness.data.tables.sheet import header_key

FILE_HEADER = re.compile(r"(file|image|img|picture|scan)(s|name|path|file|id|index)?|fname|path|filepath")
LABEL_HEADER = re.compile(r"(label|class|category|target|diagnosis|finding)(s|es|name|labels)?|dx")
SPLIT_HEADER = re.compile(r"split|set|subset|partition|usage|phase")
GROUP_HEADER = re.compile(
    r"(patient|pat|subject|subj|participant|person|group|case|study|lesion)(s|id|uid|no|nr|num|number|name|code)?"
    r"|pid|mrn"
)
NO_LABEL = ("", "nan", "NaN", "NA", "N/A", "#N/A", "null")
REMEDY = "Begin it with a header, such as: file,label,patient"


class NamesNoImage(HarnessError):
    """The file is about something else, such as the names of the classes."""


class Entry(NamedTuple):
    path: Path
    label: int
    group: str = ""


class Listing(NamedTuple):
    files: dict[str, list[Entry]]
    """By split."""
    classes: list[str]
    notes: list[str]


def find_labels(folder: Path, flat: bool) -> Path | None:
    """labels.csv; or a `flat` folder's only CSV file, or the one that `medmnist save` puts beside it."""
    tables = list(folder.glob("[!.]*.[cC][sS][vV]"))
    named = [path for path in tables if path.stem.lower() == "labels"]
    others = tables or [
        path for path in [folder.resolve().parent / f"{folder.resolve().name}.csv"] if path.is_file()
    ]
    return named[0] if named else others[0] if flat and len(others) == 1 else None


def read_labels(file: Path, folder: Path) -> Listing:
    paths = images_under(folder)
    table, notes = _columns(file, _finder(folder, paths))
    for role in table.columns.drop("path"):
        if (empty := table[role].isin(NO_LABEL)).any():
            raise HarnessError(
                f"{file}, line {empty.idxmax()}: the {role} is missing. Fill it in, or remove the row."
            )
    absent, table = table.file[table.path.isna()], table.dropna().drop(columns="file").drop_duplicates()
    if (again := table.path.duplicated()).any():
        raise HarnessError(
            f"{file}, line {again.idxmax()}: this image is listed before, with other values. Keep one."
        )
    unlisted = [path.relative_to(folder) for path in sorted({*paths} - {*table.path})]
    for names, cause in ((list(absent), "that the folder lacks"), (unlisted, "with no label")):
        notes += [f"Files {cause} are left out: {len(names):,}, such as {name}." for name in names[:1]]

    table = table.assign(
        split=table.get("split", _splits_by_folder(table.path, folder)), group=table.get("group", "")
    )
    if len(crossing := table[(table.group != "") & (table.groupby("group").split.transform("nunique") > 1)]):
        raise HarnessError(
            f"{file}, line {crossing.index[0]}: {crossing.group.iloc[0]} has images in two splits, which "
            "would flatter the test. Move them into one, or remove the column of splits."
        )
    classes, files = _classes(file, set(table.label)), defaultdict(list)
    for row in table.itertuples():
        files[row.split].append(Entry(row.path, classes.index(row.label), row.group))
    if "train" not in files:
        raise HarnessError(f"{file} gives no image the split train.")
    # In the order of class folders, so that the order of the lines does not matter.
    ordered = {
        split: sorted(its, key=lambda entry: (entry.label, entry.path)) for split, its in files.items()
    }
    return Listing(ordered, classes, notes)


def _splits_by_folder(paths: pd.Series, folder: Path) -> pd.Series | str:
    splits = paths.map(lambda path: SPLIT_NAMES.get(path.relative_to(folder).parts[0].lower()))
    return splits if splits.notna().all() and (splits == "train").any() else "train"


def _finder(folder: Path, paths: list[Path]) -> Callable[[str], Path | None]:
    """From a cell to its image: by as much of its path as names only one, with or without the suffix."""
    known: dict[tuple[str, ...], set[Path]] = defaultdict(set)
    for path in paths:
        for parts in (its.relative_to(folder).parts for its in (path, path.with_suffix(""))):
            for start in range(len(parts)):
                known[parts[start:]].add(path)
    subfolders = {part for path in paths for part in path.relative_to(folder).parts[:-1]}

    def find(cell: str) -> Path | None:
        parts = tuple(re.split(r"[\\/]", cell))
        # test/a.png is not train/a.png.
        last = next((n for n in reversed(range(len(parts) - 1)) if parts[n] in subfolders), len(parts) - 1)
        endings = (known.get(parts[start:], set()) for start in range(last + 1))
        found = next(filter(None, endings), set())
        exact = found & {folder.joinpath(*parts)}
        return next(iter(exact or found)) if len(exact or found) == 1 else None

    return find


def _columns(file: Path, find: Callable[[str], Path | None]) -> tuple[pd.DataFrame, list[str]]:
    """`file`, its `path` and its `label`, and any `split` and `group`, by line; and a note on them."""
    rows = read_rows(file)
    table = pd.DataFrame(list(rows.values()), list(rows), dtype=object).fillna("")
    table = table.loc[:, (table != "").any()]
    # The numbers of an index may name files by chance. So the header decides, and then the longer names.
    fits = {
        column: (
            bool(FILE_HEADER.fullmatch(header_key(cells.iloc[0]))),
            bool(cells.iloc[0]),
            count,
            cells.str.len().sum(),
        )
        for column, cells in table.items()
        if (count := cells.map(find).nunique())
    }
    if not fits:
        raise NamesNoImage(f"{file} names no image of its folder. Give each file's name, and its label.")
    roles = {"file": max(fits, key=fits.__getitem__)}
    first, below = table.iloc[0], table.iloc[1:]
    has_header = not (
        find(name := first[roles["file"]]) or is_image(Path(name)) or below.eq(first).any(axis=None)
    )
    headers = first if has_header else pd.Series({column: f"column {column + 1}" for column in table})
    table = below if has_header else table
    others = {column: header_key(header) for column, header in headers.drop(roles["file"]).items() if header}

    splits = [column for column in others if table[column].str.lower().isin(SPLIT_NAMES).all()]
    splits += [
        column
        for column, key in others.items()
        if key == "split"
        or (SPLIT_HEADER.fullmatch(key) and table[column].str.lower().isin(SPLIT_NAMES).any())
    ]
    groups = [column for column, key in others.items() if GROUP_HEADER.fullmatch(key)]
    groups.sort(key=lambda column: table[column].nunique())  # A patient may have several lesions.
    groups.sort(key=lambda column: others[column] == "group")  # Beside a patient, it is likely a trial's arm.
    labels = [column for column, key in others.items() if LABEL_HEADER.fullmatch(key)]
    labels += [column for column, key in others.items() if key == "y" and "x" not in others.values()]
    labels = [column for column in labels if others[column] == "label"] or labels
    if len(labels := labels or [column for column in others if column not in splits + groups]) != 1:
        raise HarnessError(f"{file} has no one column of labels among: {', '.join(headers):.300}. {REMEDY}")
    roles |= {
        role: its[0] for role, its in {"label": labels, "split": splits, "group": groups}.items() if its
    }

    named = pd.DataFrame({role: table[column] for role, column in roles.items()})
    if "split" in named:
        named["split"] = [_split(file, *cell) for cell in named.split.items()]
    sources = ", ".join(f"{role} ← {headers[column]}" for role, column in roles.items())
    unused = ", ".join(headers[column] for column in others if column not in roles.values())
    note = f"The columns of {file.name}: {sources}." + f" Not used: {unused:.300}." * bool(unused)
    return named.assign(path=named.file.map(find)), [note]


def _split(file: Path, line: int, name: str) -> str:
    if name.lower() not in SPLIT_NAMES:
        raise HarnessError(f"{file}, line {line}: the split must be train, val or test, not {name!r:.60}.")
    return SPLIT_NAMES[name.lower()]


def _classes(file: Path, labels: set[str]) -> list[str]:
    """In the order of their names, or of their numbers."""
    classes = sorted(labels, key=lambda name: (int(name) if name.isdecimal() else -1, name))
    spellings: dict[str, str] = {}
    for name in classes:
        if (other := spellings.setdefault(name.casefold().removesuffix(".0"), name)) != name:
            raise HarnessError(
                f"{file} has the labels {other!r} and {name!r}. If they are one class, use one."
            )
    if len(classes) < 2:
        raise HarnessError(f"{file} gives the images of its folder one class, and needs two or more.")
    return classes
