"""Labelled images in three splits, as a search uses them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed, digest
from harness.data.images.image_files import as_image, prepare

SPLITS = ("train", "val", "test")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
DRAWN_SHARES = {"test": 0.2, "val": 0.1}
"""Of the training images, for a split that a user's set lacks."""
SHORTEST_SIDE = 8
MAX_GIGABYTES = 16
OWN_GROUPS = "If subfolders or names gave wrong groups, list each image's file and patient in labels.csv."


@dataclass(frozen=True, eq=False)
class Split:
    images: np.ndarray
    """(N, H, W, 1 or 3), uint8."""
    labels: np.ndarray
    """(N,), int64."""
    groups: np.ndarray | None = None
    """(N,): each image's group, which is its patient, its subfolder or the picture that it is a copy of."""

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "Split") -> "Split":
        images, labels = (
            np.concatenate([self.images, other.images]),
            np.concatenate([self.labels, other.labels]),
        )
        if self.groups is None or other.groups is None:
            return Split(images, labels)
        return Split(images, labels, np.concatenate([self.groups, other.groups]))

    @cached_property
    def digest(self) -> str:
        return digest(self.images, self.labels)

    def resized(self, side: int) -> "Split":
        size, grey = (side, side), self.images.shape[3] == 1
        return replace(self, images=np.stack([prepare(as_image(image), size, grey) for image in self.images]))

    def take(self, chosen: np.ndarray) -> "Split":
        return Split(
            self.images[chosen], self.labels[chosen], None if self.groups is None else self.groups[chosen]
        )

    def cut(self, count: int, seed: int = 0) -> tuple["Split", "Split"]:
        """`count` images, and the rest. The draw holds every class, as nearly in proportion as it can."""
        drawn = stratified(self.labels, count, seed)
        return self.take(drawn), self.take(~drawn)


def stratified(labels: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """A mask of `count` of them."""
    # The legacy generator, because NumPy promises its stream in every release.
    order = np.random.RandomState(derive_seed("cut", seed) % 2**32).permutation(len(labels))
    progress = np.empty(len(labels))
    for label in np.unique(labels):
        members = order[labels[order] == label]
        progress[members] = (np.arange(len(members)) + 0.5) / len(members)
        progress[members[0]] = 0
    return np.isin(np.arange(len(labels)), np.argsort(progress, kind="stable")[:count])


def draw_half(labels: np.ndarray, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """A mask of half of the images or, if they have groups, of the images of half of the groups."""
    unit_of, classes = _units(labels, groups)
    return stratified(classes, len(classes) // 2, seed)[unit_of]


def draw_missing(
    splits: dict[str, Split], origin: str, names: Sequence[str]
) -> tuple[list[Split], list[str]]:
    """All three splits, and a note on each that was taken from the training images. A group stays whole."""
    splits, notes, unit = dict(splits), [], "images" if splits["train"].groups is None else "groups"
    missing = [name for name in DRAWN_SHARES if name not in splits]
    train = splits["train"]
    unit_of, _ = _units(train.labels, train.groups)
    units, (_, held) = unit_of.max() + 1, np.unique([unit_of, train.labels], axis=1)
    counts = np.bincount(held, minlength=len(names))
    if missing and counts.min() <= len(missing):
        rarest = names[int(counts.argmin())] if names else f"{counts.argmin()} (counting from 0)"
        about_groups = f" A group is a patient, a subfolder, or the copies of one picture. {OWN_GROUPS}"
        raise HarnessError(
            f"class {rarest} of {origin} has {counts.min()} training {unit}: "
            f"too few to draw {' and '.join(missing)} from. Each split needs one of every class."
            + (about_groups if unit == "groups" else "")
        )
    for name in missing:
        train = splits["train"]
        unit_of, labels = _units(train.labels, train.groups)
        drawn = stratified(labels, max(len(set(labels)), round(DRAWN_SHARES[name] * units)))[unit_of]
        for label in np.unique(train.labels):  # A class that only shares groups with others may be missed.
            if not drawn[train.labels == label].any():
                drawn |= unit_of == unit_of[train.labels == label][0]
        splits[name], splits["train"] = train.take(drawn), train.take(~drawn)
        notes.append(
            f"{origin} has no {name} split, so {drawn.sum():,} training images became one, by a stratified "
            f"draw of {unit} with seed 0."
        )
    return [splits[name] for name in SPLITS], notes


def _units(labels: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """What is drawn whole: each image's unit, and each unit's class. That of a mixed group is its rarest."""
    if groups is None:
        return np.arange(len(labels)), labels
    unit_of = np.unique(groups, return_inverse=True)[1]
    rarest_first = np.argsort(np.bincount(labels)[labels], kind="stable")
    return unit_of, labels[rarest_first][np.unique(unit_of[rarest_first], return_index=True)[1]]


@dataclass(frozen=True)
class DatasetDefaults:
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
    defaults: DatasetDefaults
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
                raise HarnessError(
                    f"the {name} split of {self.origin} has no image of class {self.names[counts.argmin()]}. "
                    "Every split needs each class, numbered from 0, and there must be two or more."
                )

    @property
    def splits(self) -> dict[str, Split]:
        return dict(zip(SPLITS, (self.train, self.val, self.test), strict=True))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.train.images.shape[1:]

    @property
    def names(self) -> tuple[str, ...]:
        """Of the classes, or else their numbers."""
        return self.class_names or tuple(map(str, range(self.classes)))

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
