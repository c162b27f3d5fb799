"""This module reads .npz files in MedMNIST's layout, with arrays such as train_images and train_labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from harness.core.errors import HarnessError
from harness.data.images.groups import LEAK_REASON, separate_splits, thumbnail_side, with_copies_grouped
from harness.data.images.image_files import MAX_IMAGES, to_pil_image, to_pixels
from harness.data.images.inventory import list_examples
from harness.data.images.layout import split_named_by
from harness.data.images.splits import MAX_GIGABYTES, SPLIT_SPELLINGS, Split
from harness.data.images.table_columns import group_rank

MAX_CLASSES = 100_000
LAYOUT_ADVICE = "It needs uint8 train_images of shape (N, H, W) or (N, H, W, 3), and train_labels from 0 up."


def read_split(path: Path, prefix: str, remedy: str) -> Split:
    """Read and check the arrays PREFIX_images and PREFIX_labels. `remedy` ends the message of an error."""
    with _open_npz(path, remedy) as arrays:
        images = np.asarray(arrays[f"{prefix}_images"])
        targets = np.asarray(arrays[f"{prefix}_labels"])

    if images.ndim == 3:
        images = images[..., None]
    is_grey_or_rgb = images.ndim == 4 and images.shape[3] in (1, 3)
    if images.dtype != np.uint8 or not is_grey_or_rgb or images.size == 0:
        message = f"{path}: {prefix}_images is {images.dtype} {images.shape}."
        if images.ndim > 3 and images.shape[3] > 4:
            message += " 3D images and channels-first arrays are not supported."
        raise HarnessError(f"{message} {remedy}")
    if len(images) > MAX_IMAGES:
        raise HarnessError(f"{path} is over the limit of {MAX_IMAGES:,} images. Take a sample.")

    has_one_per_image = targets.shape in ((len(images),), (len(images), 1))
    is_integer = targets.dtype.kind in "iu"
    if not (has_one_per_image and is_integer and targets.min() >= 0 and targets.max() < MAX_CLASSES):
        message = f"{path}: {prefix}_labels is not one class number for each image."
        if targets.ndim == 2 and targets.shape[1] > 1:
            message += " Multi-label sets are not supported."
        raise HarnessError(f"{message} {remedy}")
    return Split(images, targets.ravel().astype(np.int64))


def read_splits(path: Path, remedy: str) -> tuple[dict[str, Split], list[str]]:
    """Read a user's .npz file for a search. `remedy` ends the message of an error.

    Returns:
        The training split and any others that the file has, by name, of which no two share a patient or a
        copy; and notes for the user on the arrays and images that are not used.
    """
    with _open_npz(path, remedy) as arrays:
        array_names = list(arrays.files)
    # If the file lacks a training split, reading it gives the error.
    prefixes = {"train": "train"} | _prefixes_by_split(array_names)
    splits, notes = _read_with_groups(path, array_names, prefixes, remedy)

    separated = separate_splits(splits, _thumbnails(splits), path.name)
    for split, positions in separated.leaked_positions.items():
        if len(positions):
            examples = list_examples(f"{prefixes[split]}_images[{position}]" for position in positions)
            notes.append(f"Images {LEAK_REASON} are left out: {len(positions):,}, such as {examples}.")
    return separated.splits, notes + separated.notes


def read_npz_for_test(path: Path, remedy: str) -> tuple[Split, list[str]]:
    """Read a file's test split or, if it has none, all its images. `remedy` ends the message of an error.

    Returns:
        The images, grouped by patient and by picture, and notes for the user.
    """
    with _open_npz(path, remedy) as arrays:
        array_names = list(arrays.files)
    prefixes = _prefixes_by_split(array_names) or {"test": "test"}
    splits, notes = _read_with_groups(path, array_names, prefixes, remedy)
    if "test" in splits and len(splits) > 1:
        splits = {"test": splits["test"]}
        notes.append("Only the file's test split is used.")
    first, *others = splits.values()
    if any(split.images.shape[1:] != first.images.shape[1:] for split in others):
        raise HarnessError(f"the splits of {path} have images of different shapes. {remedy}")
    return with_copies_grouped(sum(others, first), _thumbnails(splits), path.name), notes


def _read_with_groups(
    path: Path, array_names: list[str], prefixes: dict[str, str], remedy: str
) -> tuple[dict[str, Split], list[str]]:
    """Read the splits in `prefixes` with their patients. Return them, and a note on any unused arrays."""
    splits = {split: read_split(path, prefix, remedy) for split, prefix in prefixes.items()}
    used_names = {f"{prefix}_{part}" for prefix in prefixes.values() for part in ("images", "labels")}
    unused_names = [name for name in array_names if name not in used_names]

    for split, name in _find_group_arrays(path, unused_names, prefixes).items():
        with _open_npz(path, remedy) as arrays:
            groups = np.asarray(arrays[name]).ravel().astype(str)
        if len(groups) != len(splits[split]):
            raise HarnessError(f"{path}: {name} does not have one patient for each of the {split} images.")
        splits[split] = replace(splits[split], groups=groups)
        unused_names.remove(name)
    notes = []
    if unused_names:
        notes.append(
            f"Arrays that are not used: {', '.join(unused_names):.300}. Patients are read from "
            f"{next(iter(prefixes.values()))}_patients."
        )
    return splits, notes


def _prefixes_by_split(array_names: list[str]) -> dict[str, str]:
    """Map each split of the file to the spelling with which its arrays' names begin, such as val to Valid."""
    prefixes = {}
    for name in array_names:
        prefix, underscore, _ = name.partition("_")
        if underscore and prefix.lower() in SPLIT_SPELLINGS:
            prefixes[SPLIT_SPELLINGS[prefix.lower()]] = prefix
    return prefixes


def _find_group_arrays(path: Path, array_names: list[str], prefixes: dict[str, str]) -> dict[str, str]:
    """Map each split to the name of its array of patients, such as train_patients or patient_ids_train.

    Only the widest kind of group is used: patients before lesions. Either all splits have one, or none does.
    `group_rank` is lowest for the widest kind, and None for a name that speaks of no group. `prefixes` maps
    each split of the file to the spelling with which its arrays' names begin.
    """
    ranks = {}
    for name in array_names:
        name_without_split = "".join(word for word in name.split("_") if word.lower() not in SPLIT_SPELLINGS)
        rank = group_rank(name_without_split)
        if rank is not None:
            ranks[name] = rank
    if not ranks:
        return {}
    best_rank = min(ranks.values())
    names_by_split = {split_named_by(name) or "train": name for name in ranks if ranks[name] == best_rank}
    if names_by_split.keys() != prefixes.keys():
        needed = " and ".join(f"{prefix}_patients" for prefix in prefixes.values())
        raise HarnessError(
            f"{path} has {', '.join(names_by_split.values())}, but every split needs its patients: {needed}."
        )
    return names_by_split


def _thumbnails(splits: dict[str, Split]) -> np.ndarray:
    """Return the images of all splits as small grey squares (N, side, side), in which copies are sought."""
    side = thumbnail_side(split.images.shape[1:3] for split in splits.values())
    thumbnails = []
    for split in splits.values():
        for image in split.images:
            thumbnails.append(to_pixels(to_pil_image(image), (side, side), is_grey=True)[..., 0])
    return np.stack(thumbnails)


@contextmanager
def _open_npz(path: Path, remedy: str) -> Iterator[Any]:
    """Yield the file's arrays by name, unless they are too large. Any error becomes a HarnessError.

    That includes errors in the `with` block, since an array is only read when it is asked for.
    """
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            unpacked_bytes = sum(member.file_size for member in ZipFile(file).infolist())
            if unpacked_bytes <= MAX_GIGABYTES * 2**30:
                yield arrays
                return
    except KeyError as error:
        raise HarnessError(f"{path}: {error.args[0]}. {remedy}") from None
    except Exception as error:  # Damage may surface in zipfile, zlib, or the parser of an array's header.
        raise HarnessError(f"{path} is truncated or is not an .npz of images ({error}). {remedy}") from None
    raise HarnessError(
        f"{path} unpacks to over the limit of {MAX_GIGABYTES} GB. Take a sample, or shrink it."
    )
