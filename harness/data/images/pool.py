"""The images that proxy batches are drawn from."""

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
    inputs: np.ndarray
    """(B, 3, side, side) float32 in [−1, 1]."""
    targets: np.ndarray
    classes: int


@dataclass(frozen=True, eq=False)
class Pool:
    images: np.ndarray
    """(N, H, W) or (N, H, W, 3), uint8."""
    labels: np.ndarray
    classes: int
    origin: str
    """Where the images came from, for the report."""

    @cached_property
    def digest(self) -> str:
        return digest(self.images, self.labels, self.classes)

    def batch(self, size: int, seed: int, side: int) -> Batch:
        """`size` distinct images, resized to side × side with three channels, and not augmented."""
        if size > len(self.images):
            raise HarnessError(
                f"a batch of {size} needs more than the {len(self.images)} distinct images in the pool "
                f"of {self.origin}. Lower the batch size."
            )
        # Sorted by hash, because NumPy does not promise the same permutation in every release.
        chosen = sorted(range(len(self.images)), key=lambda i: derive_seed("batch", seed, i))[:size]
        pixels = np.stack([_resize(image, side) for image in self.images[chosen]])
        inputs = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), dtype=np.float32) / 127.5 - 1
        return Batch(inputs, self.labels[chosen], self.classes)


def _resize(image: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(Image.fromarray(image).convert("RGB").resize((side, side), Image.Resampling.BILINEAR))


def pool_of(split: Split, origin: str) -> Pool:
    images, labels = select_pool(split.images, split.labels)
    return Pool(
        images[..., 0] if images.shape[3] == 1 else images, labels, max(2, int(labels.max()) + 1), origin
    )


def select_pool(images: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 1,000 distinct images with the smallest SHA-256, so that the file's order does not matter.

    Of identical images, which would make nwot singular, the one with the lowest label stays.
    """
    index_of: dict[bytes, int] = {}
    for index in np.argsort(labels, kind="stable"):
        index_of.setdefault(hashlib.sha256(images[index].tobytes()).digest(), index)
    chosen = [index_of[key] for key in sorted(index_of)[:POOL_SIZE]]
    return images[chosen], labels[chosen].astype(np.int64)
