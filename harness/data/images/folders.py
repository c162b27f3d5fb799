"""Loads the images of a folder, for a search or for the proxies."""

from pathlib import Path

import numpy as np

from harness.core.console import readable
from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed
from harness.data.images.finder import folded
from harness.data.images.groups import SHARED, merged, separate, thumbnail_side
from harness.data.images.image_files import Size, opened, prepare
from harness.data.images.label_columns import MISSING
from harness.data.images.listing import Listing, list_folder
from harness.data.images.splits import MAX_GIGABYTES, SPLITS, Split
from harness.data.images.subjects import groups_from_names

LONGEST_KEPT_SIDE, DEFAULT_SIDE = 64, 32
POOL_FILES, POOL_SIDE = 2000, 224


def read_folder(folder: Path, side: int | None) -> tuple[dict[str, Split], list[str], list[str]]:
    """Return the splits that it has, which share no group; the classes' names; and notes on every file."""
    listing = list_folder(folder)
    groups, notes = _groups(listing)
    files = {name: [path for path in groups if listing.places[path].split == name] for name in SPLITS}
    sizes, grey = _survey(list(groups))
    as_they_are = side is None and len(sizes) == 1 and max(*min(sizes)) <= LONGEST_KEPT_SIDE
    size = min(sizes) if as_they_are else (side or DEFAULT_SIDE,) * 2
    if len(groups) * size[0] * size[1] * (1 if grey else 3) > MAX_GIGABYTES * 2**30:
        raise HarnessError(f"{folder} would take over the limit of {MAX_GIGABYTES} GB. Lower the image size.")
    if sizes != {size}:
        notes.append(f"The images are resized to {size[0]} × {size[1]} pixels.")

    splits, thumbnails = {}, []
    for name, paths in files.items():
        if paths:
            images, small = _load(paths, (size, grey), ((thumbnail_side(sizes),) * 2, True))
            splits[name] = Split(images, _labels(listing, paths), np.array([groups[path] for path in paths]))
            thumbnails.append(small[..., 0])
    separated = separate(splits, np.concatenate(thumbnails), str(folder))
    listing.inventory.leave_out(
        (files[name][n] for name, leaked in separated.leaked.items() for n in leaked), SHARED
    )
    notes = [*listing.notes, *listing.inventory.notes(), *separated.notes, *notes]
    return separated.splits, list(map(readable, listing.classes)), notes


def read_for_pool(folder: Path) -> tuple[Split, int, list[str]]:
    """Return training images for a pool, no larger than any space needs; the class count; and notes."""
    listing = list_folder(folder)
    inventory = listing.inventory
    training = [path for path, place in listing.places.items() if place.split == "train"]
    inventory.leave_out({*listing.places} - {*training}, "of the val and test splits")
    training.sort(key=lambda path: derive_seed("/".join(inventory.parts(path))))
    inventory.leave_out(training[POOL_FILES:], f"beyond a sample of {POOL_FILES:,}")
    chosen = training[:POOL_FILES]
    sizes, grey = _survey(chosen)
    size = min(sizes) if len(sizes) == 1 and max(*min(sizes)) <= POOL_SIDE else (POOL_SIDE, POOL_SIDE)
    (images,) = _load(chosen, (size, grey))
    return Split(images, _labels(listing, chosen)), len(listing.classes), listing.notes + inventory.notes()


def _groups(listing: Listing) -> tuple[dict[Path, str], list[str]]:
    """Return the group of each image that can be used, and notes. A table's patients overrule the names."""
    if listing.doubt:
        raise HarnessError(listing.doubt)
    stated = _stated_groups(listing) if listing.groups else dict.fromkeys(listing.places, "")
    places = {path: listing.places[path] for path in stated}
    by_name, notes = ([""] * len(places), []) if listing.has_patients else groups_from_names(places)
    names = [name or other for name, other in zip(stated.values(), by_name, strict=True)]
    return dict(zip(stated, merged(names, map(folded, stated.values()), by_name), strict=True)), notes


def _stated_groups(listing: Listing) -> dict[Path, str]:
    """An image whose patient the tables do not give may be a test patient's, so it is left out."""
    known = {path: name for path in listing.places if (name := listing.groups.get(path, "")) not in MISSING}
    unknown = [path for path in listing.places if path not in known]
    if len(unknown) > len(known):
        raise HarnessError(
            f"the patient is missing for {len(unknown):,} of {len(listing.places):,} images, such as "
            f"{unknown[0]}. Give every image a row with its patient, or remove the column."
        )
    listing.inventory.leave_out(unknown, "whose patient the table does not give")
    return known


def _survey(paths: list[Path]) -> tuple[set[Size], bool]:
    """From the headers alone: the sizes, and whether all are grey."""
    sizes, grey = set(), True
    for path in paths:
        with opened(path) as image:
            sizes.add(image.size)
            grey &= image.mode in ("1", "L", "LA")
    return sizes, grey


def _load(paths: list[Path], *forms: tuple[Size, bool]) -> list[np.ndarray]:
    """Decode each file once, and prepare it in each form. A form is a size, and whether it is grey."""
    arrays = [np.empty((len(paths), *size[::-1], 1 if grey else 3), np.uint8) for size, grey in forms]
    for position, path in enumerate(paths):
        with opened(path) as image:
            for array, form in zip(arrays, forms, strict=True):
                array[position] = prepare(image, *form)
    return arrays


def _labels(listing: Listing, paths: list[Path]) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(listing.classes)}
    return np.array([numbers[listing.places[path].label] for path in paths], np.int64)
