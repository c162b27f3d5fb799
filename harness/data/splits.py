"""Labelled images in three splits, as a search uses them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed, digest

SPLITS = ("train", "val", "test")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
DRAWN_SHARES = {"test": 0.2, "val": 0.1}
"""Of the training images, for a split that a user's set lacks."""
SHORTEST_SIDE = 8
MOST_IMAGES, MOST_GIGABYTES = 2_000_000, 16


@dataclass(frozen=True, eq=False)
class Split:
    images: np.ndarray
    """(N, H, W, 1 or 3), uint8."""
    labels: np.ndarray
    """(N,), int64."""

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "Split") -> "Split":
        return Split(np.concatenate([self.images, other.images]), np.concatenate([self.labels, other.labels]))

    @cached_property
    def digest(self) -> str:
        return digest(self.images, self.labels)

    def resized(self, side: int) -> "Split":
        resized = (
            Image.fromarray(image if image.shape[2] == 3 else image[..., 0]).resize(
                (side, side), Image.Resampling.BILINEAR
            )
            for image in self.images
        )
        return Split(np.stack([np.atleast_3d(np.asarray(image)) for image in resized]), self.labels)

    def cut(self, count: int, seed: int = 0) -> tuple["Split", "Split"]:
        """`count` images, and the rest. The draw holds every class, as nearly in proportion as it can."""
        # The legacy generator, because NumPy promises its stream in every release.
        order = np.random.RandomState(derive_seed("cut", seed) % 2**32).permutation(len(self))
        progress = np.empty(len(self))
        for label in np.unique(self.labels):
            members = order[self.labels[order] == label]
            progress[members] = (np.arange(len(members)) + 0.5) / len(members)
            progress[members[0]] = 0
        first, second = map(np.sort, np.split(np.argsort(progress, kind="stable"), [count]))
        return Split(self.images[first], self.labels[first]), Split(self.images[second], self.labels[second])


def draw_missing(splits: dict[str, Split], origin: str) -> tuple[list[Split], list[str]]:
    """All three splits, and a note on each that was taken from the training images."""
    splits, notes, counts = dict(splits), [], np.bincount(splits["train"].labels)
    missing = [name for name in DRAWN_SHARES if name not in splits]
    if missing and counts.min() <= len(missing):
        raise HarnessError(
            f"class {counts.argmin()} of {origin}, counting from 0, has {counts.min()} training images: "
            f"too few to draw {' and '.join(missing)} from. Each split needs one of every class."
        )
    for name in missing:
        count = max(len(counts), round(DRAWN_SHARES[name] * counts.sum()))
        splits[name], splits["train"] = splits["train"].cut(count)
        notes.append(
            f"{origin} has no {name} split, so {count:,} training images became one, by a stratified "
            "draw with seed 0. Images of one subject may lie on both sides."
        )
    return [splits[name] for name in SPLITS], notes


@dataclass(frozen=True)
class Habits:
    """How a set is trained on, unless a suite says otherwise."""

    batch_size: int = 32
    retrain_batch_size: int = 64
    flip: bool = False
    """Whether a mirror image keeps its label."""


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    origin: str
    train: Split
    val: Split
    test: Split
    habits: Habits
    class_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        shapes = {split.images.shape[1:] for split in self.splits.values()}
        if len(shapes) > 1 or min(self.shape[:2]) < SHORTEST_SIDE:
            raise HarnessError(
                f"the images of {self.origin} are {' and '.join(map(str, shapes))} in height, width and "
                f"channels. Resize them to one shape, of at least {SHORTEST_SIDE} pixels a side."
            )
        for name, split in self.splits.items():
            counts = np.bincount(split.labels, minlength=self.classes)
            if not counts.all():
                absent = (self.class_names or range(self.classes))[counts.argmin()]
                raise HarnessError(
                    f"the {name} split of {self.origin} has no image of class {absent}. "
                    "Every split needs each class, numbered from 0, and there must be two or more."
                )

    @property
    def splits(self) -> dict[str, Split]:
        return dict(zip(SPLITS, (self.train, self.val, self.test), strict=True))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.train.images.shape[1:]

    @cached_property
    def classes(self) -> int:
        return max(2, *(int(split.labels.max()) + 1 for split in self.splits.values()))

    def capped(self, *most: int | None) -> "Dataset":
        """With at most so many images in each split. The draw is the same for every seed and method."""
        splits = self.splits
        for name, count in zip(SPLITS, most, strict=True):
            if count is not None and count < self.classes:
                raise HarnessError(
                    f"{self.name} has {self.classes} classes. Raise `{name}_images` from {count}."
                )
            if count is not None and count < len(splits[name]):
                splits[name], _ = splits[name].cut(count)
        return replace(self, train=splits["train"], val=splits["val"], test=splits["test"])
