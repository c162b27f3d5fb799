"""Reads .npz files in MedMNIST's layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from harness.core.errors import HarnessError
from harness.data.images.groups import SHARED, separate, thumbnail_side
from harness.data.images.image_files import MAX_IMAGES, as_image, prepare
from harness.data.images.inventory import some_of
from harness.data.images.label_columns import group_rank
from harness.data.images.layout import split_of
from harness.data.images.splits import MAX_GIGABYTES, SPLIT_NAMES, Split

MAX_CLASSES = 100_000
LAYOUT = "It needs uint8 train_images of shape (N, H, W) or (N, H, W, 3), and train_labels from 0 up."


def read_splits(path: Path, remedy: str) -> tuple[dict[str, Split], list[str]]:
    """Return the training split and those of the others that it has, which share no group; and notes."""
    with _opened(path, remedy) as arrays:
        names = list(arrays.files)
    found = [name.partition("_")[0] for name in names if "_" in name]
    prefixes = {"train": "train"} | {
        SPLIT_NAMES[name.lower()]: name for name in found if name.lower() in SPLIT_NAMES
    }
    splits = {split: read_split(path, prefix, remedy) for split, prefix in prefixes.items()}
    unused = [
        name
        for name in names
        if name not in {f"{prefix}_{part}" for prefix in prefixes.values() for part in ("images", "labels")}
    ]
    notes = []
    for split, name in _group_arrays(path, unused, prefixes).items():
        with _opened(path, remedy) as arrays:
            groups = np.asarray(arrays[name]).ravel().astype(str)
        if len(groups) != len(splits[split]):
            raise HarnessError(f"{path}: {name} does not have one patient for each of the {split} images.")
        splits[split] = replace(splits[split], groups=groups)
        unused.remove(name)
    if unused:
        notes.append(
            f"Arrays that are not used: {', '.join(unused):.300}. Patients are read from train_patients."
        )

    size = (thumbnail_side(split.images.shape[1:3] for split in splits.values()),) * 2
    thumbnails = [
        prepare(as_image(image), size, True)[..., 0] for split in splits.values() for image in split.images
    ]
    separated = separate(splits, np.stack(thumbnails), path.name)
    for split, leaked in separated.leaked.items():
        if len(leaked):
            examples = some_of(f"{prefixes[split]}_images[{position}]" for position in leaked)
            notes.append(f"Images {SHARED} are left out: {len(leaked):,}, such as {examples}.")
    return separated.splits, notes + separated.notes


def _group_arrays(path: Path, names: list[str], prefixes: dict[str, str]) -> dict[str, str]:
    """The name of each split's array of patients, such as train_patients or patient_ids_train."""
    ranks = {}
    for name in names:
        words = name.split("_")
        if (
            rank := group_rank("".join(word for word in words if word.lower() not in SPLIT_NAMES))
        ) is not None:
            ranks[name] = rank
    widest = {split_of(name) or "train": name for name, rank in ranks.items() if rank == min(ranks.values())}
    if widest and widest.keys() != prefixes.keys():
        needed = " and ".join(f"{prefix}_patients" for prefix in prefixes.values())
        raise HarnessError(
            f"{path} has {', '.join(widest.values())}, but every split needs its patients: {needed}."
        )
    return widest


@contextmanager
def _opened(path: Path, remedy: str) -> Iterator[Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if sum(member.file_size for member in ZipFile(file).infolist()) <= MAX_GIGABYTES * 2**30:
                yield arrays
                return
    except KeyError as error:
        raise HarnessError(f"{path}: {error.args[0]}. {remedy}") from None
    except Exception as error:  # Damage may surface in zipfile, zlib, or the parser of an array's header.
        raise HarnessError(f"{path} is truncated or is not an .npz of images ({error}). {remedy}") from None
    raise HarnessError(
        f"{path} unpacks to over the limit of {MAX_GIGABYTES} GB. Take a sample, or shrink it."
    )


def read_split(path: Path, split: str, remedy: str) -> Split:
    with _opened(path, remedy) as arrays:
        images, labels = (np.asarray(arrays[f"{split}_{part}"]) for part in ("images", "labels"))
    images = images[..., None] if images.ndim == 3 else images
    if images.dtype != np.uint8 or images.shape[3:] not in ((1,), (3,)) or not images.size:
        hint = " 3D images and channels-first arrays are not supported." * (
            images.ndim > 3 and images.shape[3] > 4
        )
        raise HarnessError(f"{path}: {split}_images is {images.dtype} {images.shape}.{hint} {remedy}")
    if len(images) > MAX_IMAGES:
        raise HarnessError(f"{path} is over the limit of {MAX_IMAGES:,} images. Take a sample.")
    one_each = labels.shape in ((len(images),), (len(images), 1))
    if not one_each or labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= MAX_CLASSES:
        hint = " Multi-label sets are not supported." * (labels.ndim == 2 and labels.shape[1] > 1)
        raise HarnessError(f"{path}: {split}_labels is not one class number for each image.{hint} {remedy}")
    return Split(images, labels.ravel().astype(np.int64))
