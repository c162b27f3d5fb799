"""Reads a folder of images with a subfolder for each class, or one such folder for each split."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed
from harness.data.splits import MOST_GIGABYTES, MOST_IMAGES, SPLIT_NAMES, Split

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
MOST_PIXELS = 80_000_000
"""Of one image."""
LONGEST_KEPT_SIDE, USUAL_SIDE = 64, 32
POOL_FILES, POOL_SIDE = 2000, 224
LAYOUT = "Put the images in a subfolder for each class, or in train/, val/ and test/ with such subfolders."
Files = list[tuple[Path, int]]
"""With their labels."""


def read_folder(folder: Path, side: int | None) -> tuple[dict[str, Split], list[str], list[str]]:
    """The splits that it has, the classes' names, and notes on what was done to the images."""
    files, classes = _list(folder)
    every = [file for its in files.values() for file in its]
    sizes, grey = _survey(every)
    as_they_are = side is None and len(sizes) == 1 and max(*min(sizes)) <= LONGEST_KEPT_SIDE
    size = min(sizes) if as_they_are else (side or USUAL_SIDE,) * 2
    if len(every) * size[0] * size[1] * (1 if grey else 3) > MOST_GIGABYTES * 2**30:
        raise HarnessError(
            f"{folder} would take over the limit of {MOST_GIGABYTES} GB. Lower the image size."
        )
    notes = [f"The images are resized to {size[0]} × {size[1]} pixels."] * (sizes != {size})
    return {name: _load(its, size, grey) for name, its in files.items()}, classes, notes


def read_for_pool(folder: Path) -> tuple[Split, int]:
    """Enough training images for a pool, no larger than any space needs, and the number of classes."""
    files, classes = _list(folder)
    chosen = sorted(files["train"], key=lambda file: derive_seed(file[0].relative_to(folder).as_posix()))
    sizes, grey = _survey(chosen[:POOL_FILES])
    size = min(sizes) if len(sizes) == 1 and max(*min(sizes)) <= POOL_SIDE else (POOL_SIDE, POOL_SIDE)
    return _load(chosen[:POOL_FILES], size, grey), len(classes)


def _list(folder: Path) -> tuple[dict[str, Files], list[str]]:
    children = _subfolders(folder)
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
    files: dict[str, Files] = {}
    for split, root in roots.items():
        if loose := [path for path in root.iterdir() if _is_image(path)]:
            raise HarnessError(f"{loose[0]} is in no class. {LAYOUT}")
        files[split] = []
        for child in _subfolders(root):
            if child.name not in classes:
                raise HarnessError(f"{child} is a class that the training images lack.")
            paths = _images_under(child, room=MOST_IMAGES - sum(map(len, files.values())))
            files[split] += [(path, classes.index(child.name)) for path in paths]
    return {split: its for split, its in files.items() if its}, classes


def _subfolders(folder: Path) -> list[Path]:
    try:
        return sorted(child for child in folder.iterdir() if child.is_dir() and not _is_hidden(child.name))
    except OSError as error:
        raise HarnessError(f"cannot read {folder}: {error.strerror}.") from None


def _images_under(folder: Path, room: int) -> list[Path]:
    paths: list[Path] = []
    for root, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        paths += filter(_is_image, (Path(root, name) for name in names))
        if len(paths) > room:
            raise HarnessError(f"{folder.parent} is over the limit of {MOST_IMAGES:,} images. Take a sample.")
    if not paths:
        raise HarnessError(f"{folder} has no image ({', '.join(sorted(SUFFIXES))}). Fill it or remove it.")
    return sorted(paths)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__"))


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not _is_hidden(path.name)


def _survey(files: Files) -> tuple[set[tuple[int, int]], bool]:
    """From the headers alone: the sizes, and whether all are grey."""
    sizes, grey = set(), True
    for path, _ in files:
        with _opened(path) as image:
            size, mode = image.size, image.mode
        if mode.startswith(("I", "F")):
            raise HarnessError(f"{path} has over 8 bits a pixel. Window it to 0–255, as only you know how.")
        if size[0] * size[1] > MOST_PIXELS:
            raise HarnessError(f"{path} is over the limit of {MOST_PIXELS:,} pixels. Shrink it.")
        sizes.add(size)
        grey &= mode in ("1", "L", "LA")
    return sizes, grey


def _load(files: Files, size: tuple[int, int], grey: bool) -> Split:
    images = np.empty((len(files), *size[::-1], 1 if grey else 3), np.uint8)
    for position, (path, _) in enumerate(files):
        with _opened(path) as image:
            upright = ImageOps.exif_transpose(image).convert("L" if grey else "RGB")
        images[position] = np.atleast_3d(np.asarray(upright.resize(size, Image.Resampling.BILINEAR)))
    return Split(images, np.array([label for _, label in files], np.int64))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise HarnessError(f"{path} cannot be read as an image ({error}). Replace or remove it.") from None
