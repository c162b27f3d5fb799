"""Reads a folder of images: with a subfolder for each class, one such folder a split, or a labels file."""

from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed
from harness.data.image_files import Size, images_under, is_hidden, is_image, opened, prepare
from harness.data.labels import Entry, Listing, NamesNoImage, find_labels, read_labels
from harness.data.splits import MOST_GIGABYTES, SPLIT_NAMES, Split

LONGEST_KEPT_SIDE, USUAL_SIDE = 64, 32
POOL_FILES, POOL_SIDE = 2000, 224
LAYOUT = (
    "Put the images in a subfolder for each class, or in train/, val/ and test/ with such subfolders, "
    "or list them in labels.csv with the columns file and label."
)


def read_folder(folder: Path, side: int | None) -> tuple[dict[str, Split], list[str], list[str]]:
    """The splits that it has, the classes' names, and notes on what was done to the images."""
    files, classes, notes = _list(folder)
    every = [file for its in files.values() for file in its]
    sizes, grey = _survey(every)
    as_they_are = side is None and len(sizes) == 1 and max(*min(sizes)) <= LONGEST_KEPT_SIDE
    size = min(sizes) if as_they_are else (side or USUAL_SIDE,) * 2
    if len(every) * size[0] * size[1] * (1 if grey else 3) > MOST_GIGABYTES * 2**30:
        raise HarnessError(
            f"{folder} would take over the limit of {MOST_GIGABYTES} GB. Lower the image size."
        )
    notes += [f"The images are resized to {size[0]} × {size[1]} pixels."] * (sizes != {size})
    return {name: _load(its, size, grey) for name, its in files.items()}, classes, notes


def read_for_pool(folder: Path) -> tuple[Split, int, list[str]]:
    """Enough training images for a pool, no larger than any space needs; the class count; and notes."""
    files, classes, notes = _list(folder)
    chosen = sorted(files["train"], key=lambda file: derive_seed(file.path.relative_to(folder).as_posix()))
    sizes, grey = _survey(chosen[:POOL_FILES])
    size = min(sizes) if len(sizes) == 1 and max(*min(sizes)) <= POOL_SIDE else (POOL_SIDE, POOL_SIDE)
    return _load(chosen[:POOL_FILES], size, grey), len(classes), notes


def _list(folder: Path) -> Listing:
    children = _subfolders(folder)
    if labels := find_labels(folder, flat=not children):
        with suppress(NamesNoImage) if len(children) > 1 else nullcontext():
            return read_labels(labels, folder)
    roots = {
        SPLIT_NAMES[child.name.lower()]: child for child in children if child.name.lower() in SPLIT_NAMES
    }
    if "train" not in roots or not _subfolders(roots["train"]):
        roots = {"train": folder}
    elif strays := [child.name for child in children if child not in roots.values()]:
        raise HarnessError(f"{folder} has {strays[0]} beside its splits. {LAYOUT}")
    classes = [child.name for child in _subfolders(roots["train"])]
    if len(classes) < 2:
        raise HarnessError(f"{folder} has {len(classes)} classes, and needs two or more. {LAYOUT}")
    files: dict[str, list[Entry]] = {}
    for split, root in roots.items():
        if loose := [path for path in root.iterdir() if is_image(path)]:
            raise HarnessError(f"{loose[0]} is in no class. {LAYOUT}")
        files[split] = []
        for child in _subfolders(root):
            if child.name not in classes:
                raise HarnessError(f"{child} is a class that the training images lack.")
            paths = images_under(child, counted=sum(map(len, files.values())))
            files[split] += [Entry(path, classes.index(child.name)) for path in paths]
    return Listing({split: its for split, its in files.items() if its}, classes, [])


def _subfolders(folder: Path) -> list[Path]:
    try:
        return sorted(child for child in folder.iterdir() if child.is_dir() and not is_hidden(child.name))
    except OSError as error:
        raise HarnessError(f"cannot read {folder}: {error.strerror}.") from None


def _survey(files: list[Entry]) -> tuple[set[Size], bool]:
    """From the headers alone: the sizes, and whether all are grey."""
    sizes, grey = set(), True
    for file in files:
        with opened(file.path) as image:
            sizes.add(image.size)
            grey &= image.mode in ("1", "L", "LA")
    return sizes, grey


def _load(files: list[Entry], size: Size, grey: bool) -> Split:
    images = np.empty((len(files), *size[::-1], 1 if grey else 3), np.uint8)
    for position, file in enumerate(files):
        with opened(file.path) as image:
            images[position] = prepare(image, size, grey)
    _, labels, groups = zip(*files, strict=True)
    return Split(images, np.array(labels, np.int64), np.array(groups) if any(groups) else None)
