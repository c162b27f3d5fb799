"""Image sets: scikit-learn's digits, CIFAR, MedMNIST, and users' own."""

import tarfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import version
from os.path import exists
from pathlib import Path

import numpy as np
import pandas as pd

from harness.core.console import console, readable
from harness.core.errors import HarnessError
from harness.core.files import user_path
from harness.core.registry import Registry
from harness.data.downloads.sources import Download, converted, find_file
from harness.data.images.folders import read_for_pool
from harness.data.images.medmnist import MEDMNIST, MedMnist
from harness.data.images.npz import LAYOUT, read_split
from harness.data.images.pool import Pool, pool_of, select_pool
from harness.data.images.splits import Dataset, DatasetDefaults, Split

Labelled = tuple[np.ndarray, np.ndarray]
"""Images and their labels."""


class Digits:
    name = "digits"
    description = "scikit-learn's 8 × 8 handwritten digits"
    classes = 10

    def find(self) -> str:
        return "built in"

    def pool(self) -> Pool:
        return Pool(
            *_cached_pool(self.name, version("scikit-learn"), self._read),
            self.classes,
            f"{self.description}, resized",
        )

    def dataset(self) -> Dataset:
        """At their own size, in a fixed stratified cut."""
        images, labels = self._read()
        test, rest = Split(images[..., None], labels.astype(np.int64)).cut(400)
        val, train = rest.cut(200)
        return Dataset(
            self.name, "scikit-learn's handwritten digits", train, val, test, DatasetDefaults(batch_size=16)
        )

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
        pool = pool_of(read_split(path, "train", remedy), f"{self.description}, from {path.name}")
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


def _cifar(classes: int, md5: str, members: list[str], label_bytes: int, pool_digest: str) -> Cifar:
    file, about = f"cifar-{classes}-binary.tar.gz", f"CIFAR-{classes} training images"
    archive = Download(file, f"https://www.cs.toronto.edu/~kriz/{file}", f"md5:{md5}")
    return Cifar(f"cifar{classes}", about, classes, archive, tuple(members), label_bytes, pool_digest)


_TEN = [f"cifar-10-batches-bin/data_batch_{number}.bin" for number in range(1, 6)]
_HUNDRED = ["cifar-100-binary/train.bin"]
IMAGE_SETS: Registry[Digits | Cifar | MedMnist] = Registry(
    "image set",
    Digits(),
    _cifar(10, "c32a1d4ab5d03f1284b67883e8d87530", _TEN, 1, "fad1d00d8e672226a0dc3c30094331b1"),
    _cifar(100, "03b5dce01913d631647c71ecec9e9cb8", _HUNDRED, 2, "ec60201602f85a1b17b6163599438e04"),
    *MEDMNIST,
)


def is_own_images(images: str) -> bool:
    return images.lower().endswith(".npz") or exists(images)


def load_pool(images: str) -> Pool:
    """`images` is the name of an image set, or the path of an .npz file or a folder."""
    path = user_path(images)
    if images in IMAGE_SETS or not is_own_images(str(path)):
        return IMAGE_SETS[images].pool()
    if not exists(path):
        raise HarnessError(f"there is no image file {path}.")
    origin = f"the training images of {readable(path.resolve().name)}"
    if path.is_dir():
        split, classes, notes = read_for_pool(path)
        for note in notes:
            console.print(note)
        return replace(pool_of(split, origin), classes=classes)
    return pool_of(read_split(path, "train", LAYOUT), origin)
