"""This module loads a pool of images from scikit-learn's digits, CIFAR, MedMNIST, or a user's files.

Each built-in image set has a `name`, a `description` and a number of `classes`. Its `find()` says where its
data is on this machine, and its `pool()` loads the images that proxy batches are drawn from.
"""

import tarfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import version
from os.path import exists
from pathlib import Path

import numpy as np
import pandas as pd

from harness.core.console import console, displayable_path
from harness.core.errors import HarnessError
from harness.core.files import user_path
from harness.core.registry import Registry
from harness.data.downloads.sources import Download, cached_table, find_file
from harness.data.images.folders import read_folder_for_pool
from harness.data.images.medmnist import MEDMNIST, MedMnist
from harness.data.images.npz import LAYOUT_ADVICE, read_split
from harness.data.images.pool import Pool, pool_from_split, select_pool
from harness.data.images.splits import Dataset, DatasetDefaults, Split

ImagesAndTargets = tuple[np.ndarray, np.ndarray]


class Digits:
    """Digits is the image set that comes with scikit-learn, and so needs no download."""

    name = "digits"
    description = "scikit-learn's 8 × 8 handwritten digits"
    classes = 10

    def find(self) -> str:
        """Say where the data is, for display. Other sets give a file's path, but this one needs no file."""
        return "built in"

    def pool(self) -> Pool:
        """Load the 1,000 digits from which proxy batches are drawn, cached by scikit-learn's version."""
        images, targets = _select_pool_with_cache(self.name, version("scikit-learn"), self._read)
        return Pool(images, targets, self.classes, f"{self.description}, resized")

    def dataset(self) -> Dataset:
        """Return the digits at their own size, with a fixed stratified draw of 400 test and 200 val."""
        images, targets = self._read()
        test, rest = Split(images[..., None], targets.astype(np.int64)).cut(400)
        val, train = rest.cut(200)
        return Dataset(
            self.name, "scikit-learn's handwritten digits", train, val, test, DatasetDefaults(batch_size=16)
        )

    def _read(self) -> ImagesAndTargets:
        """Return all the images, scaled from 0–16 to uint8, and their classes."""
        from sklearn.datasets import load_digits

        digits = load_digits()
        return np.round(digits.images * (255 / 16)).astype(np.uint8), digits.target


@dataclass(frozen=True)
class Cifar:
    """A Cifar set is read from `<name>-sample.npz`, which holds just its pool, or from the official archive.

    Attributes:
        archive: The official archive, in its binary version.
        members: The names of the archive's files that hold the training images.
        class_bytes: The number of bytes before each image's pixels. The last of them is the class.
        pool_digest: The digest that the pool of a sample file must have.
    """

    name: str
    description: str
    classes: int
    archive: Download
    members: tuple[str, ...]
    class_bytes: int
    pool_digest: str

    def find(self) -> Path | None:
        """Return the sample file or else the archive, after checking it. Return None if neither is here."""
        sample_path = self._find_sample()
        if sample_path is None:
            return self.archive.find()
        self._read_sample(sample_path)  # This raises if the file holds other images.
        return sample_path

    def pool(self) -> Pool:
        """Load the pool from the sample file, or else from the archive, which is downloaded if need be."""
        sample_path = self._find_sample()
        if sample_path is not None:
            return self._read_sample(sample_path)
        archive_path = self.archive.obtain()
        images, targets = _select_pool_with_cache(
            self.name, self.archive.checksum, lambda: self._read_archive(archive_path)
        )
        return Pool(images, targets, self.classes, f"{self.description}, from the official archive")

    def _find_sample(self) -> Path | None:
        """Return the small file that holds just this set's pool, if a data folder or the cache has it."""
        return find_file(f"{self.name}-sample.npz")

    def _read_sample(self, path: Path) -> Pool:
        """Read the pool from a sample file, and check that it is the same pool as the archive gives."""
        remedy = "Replace it with a whole copy, or remove it to use the official archive."
        pool = pool_from_split(read_split(path, "train", remedy), f"{self.description}, from {path.name}")
        if pool.digest != self.pool_digest:
            raise HarnessError(f"{path} does not hold the pinned {self.description}. {remedy}")
        return pool

    def _read_archive(self, path: Path) -> ImagesAndTargets:
        """Read all training images (N, 32, 32, 3) and their classes from the official archive."""
        with tarfile.open(path) as archive:
            files = (archive.extractfile(member) for member in archive if member.name in self.members)
            data = b"".join(file.read() for file in files if file)
        records = np.frombuffer(data, np.uint8).reshape(-1, self.class_bytes + 3 * 32 * 32)
        channels_first = records[:, self.class_bytes :].reshape(-1, 3, 32, 32)
        return channels_first.transpose(0, 2, 3, 1), records[:, self.class_bytes - 1]


def _select_pool_with_cache(
    name: str, checksum: str, read_all: Callable[[], ImagesAndTargets]
) -> ImagesAndTargets:
    """Select a pool from the images that `read_all` returns, and cache it under the name and checksum."""

    def pool_as_table() -> pd.DataFrame:
        """Select the pool, and return it with a row for each image, since the cache only keeps tables."""
        images, targets = select_pool(*read_all())
        pixels = [image.tobytes() for image in images]
        return pd.DataFrame({"pixels": pixels, "shape": [image.shape for image in images], "label": targets})

    table = cached_table(name, checksum, pool_as_table)
    images = np.frombuffer(b"".join(table["pixels"]), np.uint8).reshape(-1, *table["shape"][0])
    return images, table["label"].to_numpy()


def _cifar_archive(classes: int, md5: str) -> Download:
    """Describe the official binary archive of CIFAR-10 or CIFAR-100, without downloading it."""
    filename = f"cifar-{classes}-binary.tar.gz"
    return Download(filename, f"https://www.cs.toronto.edu/~kriz/{filename}", f"md5:{md5}")


CIFAR10 = Cifar(
    name="cifar10",
    description="CIFAR-10 training images",
    classes=10,
    archive=_cifar_archive(10, md5="c32a1d4ab5d03f1284b67883e8d87530"),
    members=tuple(f"cifar-10-batches-bin/data_batch_{number}.bin" for number in range(1, 6)),
    class_bytes=1,
    pool_digest="fad1d00d8e672226a0dc3c30094331b1",
)
CIFAR100 = Cifar(
    name="cifar100",
    description="CIFAR-100 training images",
    classes=100,
    archive=_cifar_archive(100, md5="03b5dce01913d631647c71ecec9e9cb8"),
    members=("cifar-100-binary/train.bin",),
    class_bytes=2,
    pool_digest="ec60201602f85a1b17b6163599438e04",
)
IMAGE_SETS: Registry[Digits | Cifar | MedMnist] = Registry(
    "image set", Digits(), CIFAR10, CIFAR100, *MEDMNIST
)


def is_image_set_path(images: str) -> bool:
    """Tell whether the text looks like the path of a user's images: it ends in .npz, or it exists."""
    return images.lower().endswith(".npz") or exists(images)


def load_pool(images: str) -> Pool:
    """Load the images that proxy batches are drawn from.

    Args:
        images: The name of a built-in image set, or the path of an .npz file or a folder. For a folder, notes
            on the files that are left out go to standard error.

    Returns:
        A pool of up to 1,000 distinct training images.

    Example:
        >>> pool = load_pool("digits")
        >>> pool.images.shape, pool.classes
        ((1000, 8, 8), 10)
    """
    path = user_path(images)
    if images in IMAGE_SETS or not is_image_set_path(str(path)):
        return IMAGE_SETS[images].pool()  # The registry refuses an unknown name, and suggests a valid one.
    if not exists(path):
        raise HarnessError(f"there is no image file {path}.")
    origin = f"the training images of {displayable_path(path.resolve().name)}"
    if not path.is_dir():
        return pool_from_split(read_split(path, "train", LAYOUT_ADVICE), origin)
    split, class_count, notes = read_folder_for_pool(path)
    for note in notes:
        console.print(note)
    # The sample may have missed the last classes of the folder.
    return replace(pool_from_split(split, origin), classes=class_count)
