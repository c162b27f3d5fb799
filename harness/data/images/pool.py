"""A Pool holds the fixed sample of images from which the proxies' batches are drawn."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed, digest
from harness.data.images.splits import Split

POOL_SIZE = 1000


@dataclass(frozen=True, eq=False)
class Batch:
    """A Batch holds the images on which a proxy scores a network.

    Attributes:
        inputs: The images, as float32 (B, 3, side, side) in [−1, 1].
        targets: The class number of each image, (B,).
        classes: The number of classes in the whole image set.
    """

    inputs: np.ndarray
    targets: np.ndarray
    classes: int


@dataclass(frozen=True, eq=False)
class Pool:
    """A Pool holds up to POOL_SIZE distinct training images of one image set.

    Attributes:
        images: The pixels, as uint8 (N, H, W) or (N, H, W, 3).
        labels: The class number of each image, (N,).
        classes: The number of classes in the whole image set.
        origin: Words for the report, which say where the images came from.
    """

    images: np.ndarray
    labels: np.ndarray
    classes: int
    origin: str

    @cached_property
    def digest(self) -> str:
        """Return the hash that stands for the pool's content in the keys of results."""
        return digest(self.images, self.labels, self.classes)

    def batch(self, size: int, seed: int, side: int) -> Batch:
        """Draw distinct images from the pool. They are not augmented.

        Args:
            size: The number of images.
            seed: The seed of the draw.
            side: The images are resized to side × side pixels, with three channels.

        Returns:
            The batch, which is the same on every machine.

        Example:
            >>> pool = Pool(np.zeros((10, 8, 8), np.uint8), np.arange(10) % 2, classes=2, origin="blanks")
            >>> pool.batch(size=4, seed=0, side=32).inputs.shape
            (4, 3, 32, 32)
        """
        if size > len(self.images):
            raise HarnessError(
                f"a batch of {size} needs more than the {len(self.images)} distinct images in the pool "
                f"of {self.origin}. Lower the batch size."
            )
        # A hash shuffles the images, because NumPy does not promise the same permutation in every release.
        shuffled = sorted(range(len(self.images)), key=lambda index: derive_seed("batch", seed, index))
        chosen = shuffled[:size]
        pixels = np.stack([_resize_to_rgb(image, side) for image in self.images[chosen]])
        inputs = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), dtype=np.float32) / 127.5 - 1
        return Batch(inputs, self.labels[chosen], self.classes)


def _resize_to_rgb(image: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(Image.fromarray(image).convert("RGB").resize((side, side), Image.Resampling.BILINEAR))


def pool_from_split(split: Split, origin: str) -> Pool:
    """Select a pool from a split's images. The number of classes is taken from the images selected.

    `origin` holds words for the report, which say where the images came from.
    """
    images, targets = select_pool(split.images, split.labels)
    if images.shape[3] == 1:
        images = images[..., 0]
    return Pool(images, targets, classes=max(2, int(targets.max()) + 1), origin=origin)


def select_pool(images: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the POOL_SIZE distinct images with the smallest SHA-256, and their class numbers.

    The choice does not depend on the order of the images. Identical images would make the proxy nwot
    singular, so of those only the one with the lowest class number is kept.
    """
    index_by_hash: dict[bytes, int] = {}
    for index in np.argsort(targets, kind="stable"):
        index_by_hash.setdefault(hashlib.sha256(images[index].tobytes()).digest(), index)
    smallest_hashes = sorted(index_by_hash)[:POOL_SIZE]
    chosen = [index_by_hash[image_hash] for image_hash in smallest_hashes]
    return images[chosen], targets[chosen].astype(np.int64)
