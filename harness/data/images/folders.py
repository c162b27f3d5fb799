"""This module loads the pixels of a user's image folder, for a search, for a test or for the proxies."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.core.console import displayable_path
from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed
from harness.data.images.groups import (
    LEAK_REASON,
    merge_groups,
    separate_splits,
    thumbnail_side,
    with_copies_grouped,
)
from harness.data.images.image_files import Size, open_image, to_pixels
from harness.data.images.listing import Listing, list_folder
from harness.data.images.name_groups import groups_from_names
from harness.data.images.name_index import normalize_name
from harness.data.images.splits import MAX_GIGABYTES, SPLITS, Split
from harness.data.images.table_columns import MISSING_VALUES

MAX_UNRESIZED_SIDE = 64
DEFAULT_SIDE = 32
MAX_POOL_FILES = 2000
MAX_POOL_SIDE = 224
"""No search space takes larger images than this."""


class PixelFormat(NamedTuple):
    """A PixelFormat is the size and the colour mode to which images are converted."""

    size: Size
    is_grey: bool

    @property
    def shape(self) -> tuple[int, int, int]:
        """Return the height, width and channels of an image in this format."""
        width, height = self.size
        return height, width, 1 if self.is_grey else 3

    def conversion_notes(self, sizes: set[Size], is_grey: bool) -> list[str]:
        """Say how images of these sizes, which may all be grey, change when converted to this format."""
        notes = []
        if sizes != {self.size}:
            notes.append("The images are resized to {} × {} pixels.".format(*self.size))
        if self.is_grey and not is_grey:
            notes.append("The model takes grey images, so those in colour are made grey.")
        if is_grey and not self.is_grey:
            notes.append("The model was trained on colour images, but these are grey.")
        return notes


def read_folder(folder: Path, side: int | None) -> tuple[dict[str, Split], list[str], list[str]]:
    """Load a folder's images for a search.

    Args:
        folder: A folder with a subfolder for each class, or with a table that gives the classes.
        side: The side to resize the images to. With None, small images of one size stay as they are.

    Returns:
        The splits that the folder has, by name, of which no two share a patient or a copy; the names of the
        classes; and notes for the user, which account for every file that is left out.
    """
    listing = list_folder(folder)
    groups, notes = _find_groups(listing)
    sizes, is_grey = _read_headers(list(groups))
    if side is None:
        size = _common_size(sizes, MAX_UNRESIZED_SIDE) or (DEFAULT_SIDE, DEFAULT_SIDE)
    else:
        size = side, side
    image_format = PixelFormat(size, is_grey)
    if len(groups) * math.prod(image_format.shape) > MAX_GIGABYTES * 2**30:
        raise HarnessError(f"{folder} would take over the limit of {MAX_GIGABYTES} GB. Lower the image size.")
    notes += image_format.conversion_notes(sizes, is_grey)

    paths_by_split = {
        name: [path for path in groups if listing.places[path].split == name] for name in SPLITS
    }
    thumbnail_format = _thumbnail_format(sizes)
    splits = {}
    thumbnails = []
    for name, paths in paths_by_split.items():
        if paths:
            images, split_thumbnails = _load_pixels(paths, image_format, thumbnail_format)
            splits[name] = Split(images, _targets(listing, paths), np.array([groups[path] for path in paths]))
            thumbnails.append(split_thumbnails[..., 0])

    separated = separate_splits(splits, np.concatenate(thumbnails), str(folder))
    for name, positions in separated.leaked_positions.items():
        listing.inventory.leave_out([paths_by_split[name][position] for position in positions], LEAK_REASON)
    notes = [*listing.notes, *listing.inventory.notes(), *separated.notes, *notes]
    return separated.splits, [displayable_path(name) for name in listing.class_names], notes


def read_folder_for_test(folder: Path, image_format: PixelFormat) -> tuple[Split, list[str], list[str]]:
    """Load a folder's test split or, if it has none, all its images, in the format that a model takes.

    Returns:
        The images, grouped by patient and by picture; the names of the classes; and notes for the user.
    """
    listing = list_folder(folder, for_training=False)
    groups, notes = _find_groups(listing)
    paths = [path for path in groups if listing.places[path].split == "test"] or list(groups)
    listing.inventory.leave_out(groups.keys() - paths, "outside the test split")
    if len(paths) * math.prod(image_format.shape) > MAX_GIGABYTES * 2**30:
        raise HarnessError(f"{folder} would take over the limit of {MAX_GIGABYTES} GB. Take a sample.")
    sizes, is_grey = _read_headers(paths)
    images, thumbnails = _load_pixels(paths, image_format, _thumbnail_format(sizes))
    split = Split(images, _targets(listing, paths), np.array([groups[path] for path in paths]))
    notes = [
        *listing.notes,
        *listing.inventory.notes(),
        *notes,
        *image_format.conversion_notes(sizes, is_grey),
    ]
    class_names = [displayable_path(name) for name in listing.class_names]
    return with_copies_grouped(split, thumbnails[..., 0], str(folder)), class_names, notes


def read_folder_for_pool(folder: Path) -> tuple[Split, int, list[str]]:
    """Load a fixed sample of a folder's training images, from which a pool is made.

    Returns:
        The images, the number of classes in the folder, and notes on the files that are left out.
    """
    listing = list_folder(folder)
    inventory = listing.inventory
    training_paths = [path for path, place in listing.places.items() if place.split == "train"]
    inventory.leave_out(listing.places.keys() - training_paths, "of the val and test splits")
    # The hash of a file's name shuffles the files in the same way on every machine.
    training_paths.sort(key=lambda path: derive_seed("/".join(inventory.relative_parts(path))))
    sample = training_paths[:MAX_POOL_FILES]
    inventory.leave_out(training_paths[MAX_POOL_FILES:], f"beyond a sample of {MAX_POOL_FILES:,}")

    sizes, is_grey = _read_headers(sample)
    size = _common_size(sizes, MAX_POOL_SIDE) or (MAX_POOL_SIDE, MAX_POOL_SIDE)
    (images,) = _load_pixels(sample, PixelFormat(size, is_grey))
    notes = listing.notes + inventory.notes()
    return Split(images, _targets(listing, sample)), len(listing.class_names), notes


def _thumbnail_format(sizes: set[Size]) -> PixelFormat:
    """Return the format in which images of these sizes are searched for copies."""
    side = thumbnail_side(sizes)
    return PixelFormat((side, side), is_grey=True)


def _common_size(sizes: set[Size], max_side: int) -> Size | None:
    """Return the size that all images have, or None if they differ or a side is longer than `max_side`."""
    if len(sizes) != 1:
        return None
    (size,) = sizes
    return size if max(size) <= max_side else None


def _find_groups(listing: Listing) -> tuple[dict[Path, str], list[str]]:
    """Return the group of each usable image, which is "" for none, and notes on how the groups were found.

    Groups come from the tables and from the names of files and subfolders. If a table gives the patients, the
    names are ignored. `listing` is what the folder's names and tables say of its images. Its
    `patient_column_error` is set if a column with an unrecognised header may hold patients, which could then
    end up in two splits.
    """
    if listing.patient_column_error:
        raise HarnessError(listing.patient_column_error)
    table_groups = _groups_from_tables(listing) if listing.groups else dict.fromkeys(listing.places, "")
    paths = list(table_groups)
    notes: list[str] = []
    if listing.has_patients:
        name_groups = [""] * len(paths)
    else:
        name_groups, notes = groups_from_names({path: listing.places[path] for path in paths})

    names = [table_groups[path] or name_group for path, name_group in zip(paths, name_groups, strict=True)]
    # A table may write one patient as P7 in one row and as p7 in another.
    normalized_table_groups = [normalize_name(group) for group in table_groups.values()]
    groups = merge_groups(names, normalized_table_groups, name_groups)
    return dict(zip(paths, groups, strict=True)), notes


def _groups_from_tables(listing: Listing) -> dict[Path, str]:
    """Return the group of each image that the tables give one.

    The other images are left out, since any of them may belong to a patient of the test split.
    `listing.places` has every image in use, and the inventory records those left out for the user's notes.
    """
    groups = {}
    paths_without_group = []
    for path in listing.places:
        group = listing.groups.get(path, "")
        if group in MISSING_VALUES:
            paths_without_group.append(path)
        else:
            groups[path] = group
    if len(paths_without_group) > len(groups):
        raise HarnessError(
            f"the patient is missing for {len(paths_without_group):,} of {len(listing.places):,} images, "
            f"such as {paths_without_group[0]}. Give every image a row with its patient, or remove the "
            "column."
        )
    listing.inventory.leave_out(paths_without_group, "whose patient the table does not give")
    return groups


def _read_headers(paths: list[Path]) -> tuple[set[Size], bool]:
    """Return the sizes that occur among the images, and whether all are grey, without decoding any pixel."""
    sizes = set()
    all_are_grey = True
    for path in paths:
        with open_image(path) as image:
            sizes.add(image.size)
            if image.mode not in ("1", "L", "LA"):
                all_are_grey = False
    return sizes, all_are_grey


def _load_pixels(paths: list[Path], *formats: PixelFormat) -> list[np.ndarray]:
    """Decode each file once, and return one uint8 array (N, H, W, C) of all the images for each format."""
    arrays = [np.empty((len(paths), *pixel_format.shape), np.uint8) for pixel_format in formats]
    for position, path in enumerate(paths):
        with open_image(path) as image:
            for array, pixel_format in zip(arrays, formats, strict=True):
                array[position] = to_pixels(image, pixel_format.size, pixel_format.is_grey)
    return arrays


def _targets(listing: Listing, paths: list[Path]) -> np.ndarray:
    """Return the class number of each image: the position of its class in the folder's list of classes."""
    class_numbers = {name: number for number, name in enumerate(listing.class_names)}
    return np.array([class_numbers[listing.places[path].class_name] for path in paths], np.int64)
