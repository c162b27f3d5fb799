"""Image sets: scikit-learn's digits, CIFAR, and users' .npz files."""

import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from harness.data.cache import converted
from harness.data.pool import Pool, select_pool
from harness.data.sources import Download, find_file
from harness.errors import HarnessError
from harness.files import is_file
from harness.registry import Registry

MOST_CLASSES = 100_000
Labelled = tuple[np.ndarray, np.ndarray]
"""Images and their labels."""


class Digits:
    name = "digits"
    description = "scikit-learn's 8 × 8 handwritten digits, resized"

    def find(self) -> str:
        return "built in"

    def pool(self) -> Pool:
        return Pool(*_cached_pool(self.name, version("scikit-learn"), self._read), 10, self.description)

    def _read(self) -> Labelled:
        from sklearn.datasets import load_digits

        digits = load_digits()
        return np.round(digits.images * (255 / 16)).astype(np.uint8), digits.target


@dataclass(frozen=True)
class Cifar:
    """Read from `<name>-sample.npz`, which holds the pool alone, or else from the official archive."""

    name: str
    description: str
    classes: int
    archive: Download
    members: tuple[str, ...]
    label_bytes: int
    """At the start of each record. The last of them is the label that is used."""
    pool_digest: str

    def find(self) -> Path | None:
        """The checked file, or None if neither is on this machine."""
        if sample := find_file(f"{self.name}-sample.npz"):
            self._read_sample(sample)
        return sample or self.archive.find()

    def pool(self) -> Pool:
        if sample := find_file(f"{self.name}-sample.npz"):
            return self._read_sample(sample)
        path = self.archive.obtain()
        images, labels = _cached_pool(self.name, self.archive.checksum, lambda: self._read_archive(path))
        return Pool(images, labels, self.classes, f"{self.description}, from the official archive")

    def _read_sample(self, path: Path) -> Pool:
        remedy = "Replace it with a whole copy, or remove it to use the official archive."
        pool = Pool(*_read_npz(path, remedy), self.classes, f"{self.description}, from {path.name}")
        if pool.digest != self.pool_digest:
            raise HarnessError(f"{path} does not hold the pinned {self.description}. {remedy}")
        return pool

    def _read_archive(self, path: Path) -> Labelled:
        with tarfile.open(path) as archive:
            files = (archive.extractfile(member) for member in archive if member.name in self.members)
            data = b"".join(file.read() for file in files if file)
        records = np.frombuffer(data, np.uint8).reshape(-1, self.label_bytes + 3 * 32 * 32)
        planes = records[:, self.label_bytes :].reshape(-1, 3, 32, 32)
        return planes.transpose(0, 2, 3, 1), records[:, self.label_bytes - 1]


def _cached_pool(name: str, checksum: str, read: Callable[[], Labelled]) -> Labelled:
    def convert() -> pd.DataFrame:
        images, labels = select_pool(*read())
        pixels = [image.tobytes() for image in images]
        return pd.DataFrame({"pixels": pixels, "shape": [image.shape for image in images], "label": labels})

    table = converted(name, checksum, convert)
    images = np.frombuffer(b"".join(table["pixels"]), np.uint8).reshape(-1, *table["shape"][0])
    return images, table["label"].to_numpy()


def _read_npz(path: Path, remedy: str) -> Labelled:
    """The pool of a file in MedMNIST's layout."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            images, labels = arrays["train_images"], arrays["train_labels"]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise HarnessError(f"{path} is truncated or is not an .npz of images ({error}). {remedy}") from None
    images = images[..., 0] if images.shape[3:] == (1,) else images
    if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] not in ((), (3,)) or not images.size:
        raise HarnessError(f"{path}: train_images is {images.dtype} {images.shape}. {remedy}")
    one_each = labels.shape in ((len(images),), (len(images), 1))
    if not one_each or labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= MOST_CLASSES:
        raise HarnessError(f"{path}: train_labels is not one class number for each image. {remedy}")
    return select_pool(images, labels.ravel())


def _toronto(filename: str, md5: str) -> Download:
    return Download(filename, f"https://www.cs.toronto.edu/~kriz/{filename}", f"md5:{md5}")


IMAGE_SETS: Registry[Digits | Cifar] = Registry(
    "image set",
    Digits(),
    Cifar(
        "cifar10",
        "CIFAR-10 training images",
        10,
        _toronto("cifar-10-binary.tar.gz", "c32a1d4ab5d03f1284b67883e8d87530"),
        tuple(f"cifar-10-batches-bin/data_batch_{number}.bin" for number in range(1, 6)),
        label_bytes=1,
        pool_digest="fad1d00d8e672226a0dc3c30094331b1",
    ),
    Cifar(
        "cifar100",
        "CIFAR-100 training images",
        100,
        _toronto("cifar-100-binary.tar.gz", "03b5dce01913d631647c71ecec9e9cb8"),
        ("cifar-100-binary/train.bin",),
        label_bytes=2,
        pool_digest="ec60201602f85a1b17b6163599438e04",
    ),
)


def is_image_file(images: str) -> bool:
    return images.lower().endswith(".npz") or is_file(images)


def load_pool(images: str) -> Pool:
    """`images` is the name of an image set, or the path of an .npz file."""
    if images in IMAGE_SETS or not is_image_file(images):
        return IMAGE_SETS[images].pool()
    path = Path(images)
    if not is_file(path):
        raise HarnessError(f"there is no image file {path}.")
    remedy = "It needs uint8 train_images of shape (N, H, W) or (N, H, W, 3), and train_labels from 0 up."
    pixels, labels = _read_npz(path, remedy)
    return Pool(pixels, labels, max(2, int(labels.max()) + 1), f"the training images of {path.name}")
