"""Reads .npz files in MedMNIST's layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from harness.core.errors import HarnessError
from harness.data.image_files import MOST_IMAGES
from harness.data.splits import MOST_GIGABYTES, SPLIT_NAMES, Split

MOST_CLASSES = 100_000
LAYOUT = "It needs uint8 train_images of shape (N, H, W) or (N, H, W, 3), and train_labels from 0 up."


def read_splits(path: Path, remedy: str) -> dict[str, Split]:
    """The training split, and those of the others that it has."""
    with _opened(path, remedy) as arrays:
        named = {name.lower().rpartition("_")[0]: name.rpartition("_")[0] for name in arrays.files}
    prefixes = {SPLIT_NAMES[prefix]: named[prefix] for prefix in named if prefix in SPLIT_NAMES}
    return {
        split: read_split(path, prefix, remedy) for split, prefix in ({"train": "train"} | prefixes).items()
    }


@contextmanager
def _opened(path: Path, remedy: str) -> Iterator[Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if sum(member.file_size for member in ZipFile(file).infolist()) <= MOST_GIGABYTES * 2**30:
                yield arrays
                return
    except KeyError as error:
        raise HarnessError(f"{path}: {error.args[0]}. {remedy}") from None
    except Exception as error:  # Damage may surface in zipfile, zlib, or the parser of an array's header.
        raise HarnessError(f"{path} is truncated or is not an .npz of images ({error}). {remedy}") from None
    raise HarnessError(
        f"{path} unpacks to over the limit of {MOST_GIGABYTES} GB. Take a sample, or shrink it."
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
    if len(images) > MOST_IMAGES:
        raise HarnessError(f"{path} is over the limit of {MOST_IMAGES:,} images. Take a sample.")
    one_each = labels.shape in ((len(images),), (len(images), 1))
    if not one_each or labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= MOST_CLASSES:
        hint = " Multi-label sets are not supported." * (labels.ndim == 2 and labels.shape[1] > 1)
        raise HarnessError(f"{path}: {split}_labels is not one class number for each image.{hint} {remedy}")
    return Split(images, labels.ravel().astype(np.int64))
