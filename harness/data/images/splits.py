"""A Dataset holds the training, validation and test splits of an image set. This module also draws splits.

All draws are stratified by class, are the same on every machine, and keep each group of images whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed, digest
from harness.data.images.image_files import to_pil_image, to_pixels

SPLITS = ("train", "val", "test")
SPLIT_SPELLINGS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
DRAWN_SHARES = {"test": 0.2, "val": 0.1}
"""A split that a user's set lacks gets this share of the training images, or of their groups."""
MEDMNIST_SHIFT = 4 / 28
CIFAR_SHIFT = 4 / 32
"""Each of these shifts is four pixels at its image set's own size."""
MIN_IMAGE_SIDE = 8
MAX_GIGABYTES = 16
RESIZED_NOTE = "The images are resized to {side} × {side} pixels."
GROUPS_ADVICE = "If subfolders or names gave wrong groups, list each image's file and patient in labels.csv."


@dataclass(frozen=True, eq=False)
class Split:
    """A Split holds images with their classes. Two splits are concatenated with `+`.

    Attributes:
        images: The pixels, as uint8 (N, H, W, 1 or 3).
        labels: The class number of each image, as int64 (N,).
        groups: The name of each image's group, (N,): its patient, its subfolder, or the picture that it is a
            copy of. None means that every image is independent of the others.
        image_set: The name of the built-in set that the images come from, if scores are shipped for it.
    """

    images: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None = None
    image_set: str = ""

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "Split") -> "Split":
        """Concatenate two splits. The images' groups are kept only if both splits have them."""
        images = np.concatenate([self.images, other.images])
        targets = np.concatenate([self.labels, other.labels])
        if self.groups is None or other.groups is None:
            return Split(images, targets)
        return Split(images, targets, np.concatenate([self.groups, other.groups]))

    @cached_property
    def digest(self) -> str:
        """Return the hash that stands for the images and their classes in the keys of results."""
        return digest(self.images, self.labels)

    def resized(self, side: int) -> "Split":
        """Return the split with every image resized to side × side pixels."""
        count, height, width, channels = self.images.shape
        if (height, width) == (side, side):
            return self
        gigabytes = count * side * side * channels / 2**30
        if gigabytes > MAX_GIGABYTES:
            raise HarnessError(
                f"{count:,} images of {side} × {side} pixels would take {gigabytes:.0f} GB, which is over "
                f"the limit of {MAX_GIGABYTES} GB. Choose a smaller image size."
            )
        images = [
            to_pixels(to_pil_image(image), (side, side), is_grey=channels == 1) for image in self.images
        ]
        return replace(self, images=np.stack(images))

    def take(self, selection: np.ndarray) -> "Split":
        """Return the images that a mask or an array of indices selects."""
        groups = None if self.groups is None else self.groups[selection]
        return replace(self, images=self.images[selection], labels=self.labels[selection], groups=groups)

    def cut(self, count: int, seed: int = 0) -> tuple["Split", "Split"]:
        """Return a stratified draw of `count` images, and the rest. This draw ignores the groups."""
        is_drawn = stratified_mask(self.labels, count, seed)
        return self.take(is_drawn), self.take(~is_drawn)


@dataclass(frozen=True)
class DatasetDefaults:
    """DatasetDefaults are the settings with which a set is trained, unless a suite says otherwise.

    Attributes:
        batch_size: The batch size of a search.
        retrain_batch_size: The batch size with which the found network is trained from scratch.
        flip: True if a mirrored image keeps its class, so that training may flip the images.
        max_shift: A random crop moves an image by at most this share of its shorter side.
    """

    batch_size: int = 32
    retrain_batch_size: int = 64
    flip: bool = False
    max_shift: float = MEDMNIST_SHIFT


@dataclass(frozen=True, eq=False)
class Dataset:
    """A Dataset holds three splits of one image shape, each of which has every class.

    Attributes:
        name: The short name that tables use.
        origin: Words for reports and messages, which say where the images came from.
        class_names: The name of each class, or nothing if the set only numbers them.
        notes: Sentences that tell the user how the set was read.
    """

    name: str
    origin: str
    train: Split
    val: Split
    test: Split
    defaults: DatasetDefaults
    class_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        """Refuse images of several shapes or too small a shape, and a split that lacks a class."""
        shapes = {split.images.shape[1:] for split in self.splits.values()}
        if len(shapes) > 1 or min(self.shape[:2]) < MIN_IMAGE_SIDE:
            raise HarnessError(
                f"the images of {self.origin} are {' and '.join(map(str, shapes))} in height, width and "
                f"channels. Resize them to one shape, of at least {MIN_IMAGE_SIDE} pixels a side."
            )
        for name, split in self.splits.items():
            class_sizes = np.bincount(split.labels, minlength=self.classes)
            if not class_sizes.all():
                missing_class = self.names[class_sizes.argmin()]
                raise HarnessError(
                    f"the {name} split of {self.origin} has no image of class {missing_class}. "
                    "Every split needs each class, numbered from 0, and there must be two or more."
                )

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "val": self.val, "test": self.test}

    @property
    def shape(self) -> tuple[int, ...]:
        """Return the height, width and channels of one image."""
        return self.train.images.shape[1:]

    @property
    def names(self) -> tuple[str, ...]:
        """Return the names of the classes, or their numbers as text if they have no names."""
        return self.class_names or tuple(map(str, range(self.classes)))

    @cached_property
    def classes(self) -> int:
        """Return the number of classes, which is at least two."""
        highest_class = max(int(split.labels.max()) for split in self.splits.values())
        return max(2, highest_class + 1)

    def resized(self, side: int | None) -> "Dataset":
        """Return the set with its images resized to side × side pixels, and a note. None changes nothing."""
        if side is None or self.shape[:2] == (side, side):
            return self
        train, val, test = (split.resized(side) for split in self.splits.values())
        notes = (*self.notes, RESIZED_NOTE.format(side=side))
        return replace(self, train=train, val=val, test=test, notes=notes)

    def capped(self, max_train: int | None, max_val: int | None, max_test: int | None) -> "Dataset":
        """Return the set with at most so many images in each split. None leaves a split whole.

        The draw is stratified, and is the same for every seed and method. A limit must leave room for one
        image of each class. The error names the suite's setting for it.
        """
        splits = self.splits
        for name, limit in zip(SPLITS, (max_train, max_val, max_test), strict=True):
            if limit is None:
                continue
            if limit < self.classes:
                raise HarnessError(
                    f"{self.name} has {self.classes} classes. Raise `{name}_images` from {limit}."
                )
            if limit < len(splits[name]):
                splits[name], _ = splits[name].cut(limit)
        return replace(self, train=splits["train"], val=splits["val"], test=splits["test"])


def stratified_mask(targets: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Draw `count` items at random: one of every class first, and then each class in proportion to its size.

    Args:
        targets: The class number of each item, (N,).
        count: The number of items to draw.
        seed: The seed of the draw.

    Returns:
        A mask (N,) of the items that are drawn.

    Example:
        >>> targets = np.repeat([0, 1], [30, 10])
        >>> np.bincount(targets[stratified_mask(targets, count=8)]).tolist()
        [6, 2]
    """
    # NumPy promises the same stream in every release only for its legacy generator.
    shuffled = np.random.RandomState(derive_seed("cut", seed) % 2**32).permutation(len(targets))
    # The members of each class are spread evenly over (0, 1), so any initial stretch holds all in proportion.
    priority = np.empty(len(targets))
    for class_number in np.unique(targets):
        members = shuffled[targets[shuffled] == class_number]
        priority[members] = (np.arange(len(members)) + 0.5) / len(members)
        priority[members[0]] = 0
    drawn = np.argsort(priority, kind="stable")[:count]
    return np.isin(np.arange(len(targets)), drawn)


def draw_half(targets: np.ndarray, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """Return a mask of a stratified half of the images or, if there are groups, of half of the groups."""
    group_of_image, class_of_group = _number_groups(targets, groups)
    is_group_drawn = stratified_mask(class_of_group, len(class_of_group) // 2, seed)
    return is_group_drawn[group_of_image]


def draw_missing_splits(
    splits: dict[str, Split], origin: str, class_names: Sequence[str]
) -> tuple[list[Split], list[str]]:
    """Draw the test and validation splits that a user's set lacks, out of its training split.

    Args:
        splits: The splits that the set has, by name.
        origin: The set's name, for notes and errors.
        class_names: The names of its classes, or nothing if it only numbers them.

    Returns:
        The training, validation and test splits, and a note for the user on each split that was drawn.
    """
    splits = dict(splits)
    missing = [name for name in DRAWN_SHARES if name not in splits]
    if missing:
        _require_enough_to_draw(splits["train"], missing, origin, class_names)
    # Both shares are of the training split as it was given.
    groups = splits["train"].groups
    group_count = len(splits["train"]) if groups is None else len(np.unique(groups))
    unit = "images" if groups is None else "groups"
    notes = []
    for name in missing:
        train = splits["train"]
        is_drawn = _draw_groups(train, count=round(DRAWN_SHARES[name] * group_count))
        splits[name] = train.take(is_drawn)
        splits["train"] = train.take(~is_drawn)
        notes.append(
            f"{origin} has no {name} split, so {is_drawn.sum():,} training images were set aside for it, by "
            f"a stratified draw of {unit} with seed 0."
        )
    return [splits[name] for name in SPLITS], notes


def _require_enough_to_draw(
    train: Split, missing: list[str], origin: str, class_names: Sequence[str]
) -> None:
    """Raise unless each class is in enough groups to give one to each missing split, and to keep one."""
    group_of_image, _ = _number_groups(train.labels, train.groups)
    _, class_of_pair = np.unique([group_of_image, train.labels], axis=1)  # These are (group, class) pairs.
    groups_per_class = np.bincount(class_of_pair, minlength=len(class_names))
    if groups_per_class.min() > len(missing):
        return
    rarest = int(groups_per_class.argmin())
    rarest_name = class_names[rarest] if class_names else f"{rarest} (counting from 0)"
    unit = "images" if train.groups is None else "groups"
    message = (
        f"class {rarest_name} of {origin} has {groups_per_class[rarest]} training {unit}: too few to draw "
        f"{' and '.join(missing)} from. Each split needs one of every class."
    )
    if train.groups is not None:
        message += f" A group is a patient, a subfolder, or the copies of one picture. {GROUPS_ADVICE}"
    raise HarnessError(message)


def _draw_groups(split: Split, count: int) -> np.ndarray:
    """Return a mask of the images of `count` groups, or of more if it takes more to hold every class."""
    group_of_image, class_of_group = _number_groups(split.labels, split.groups)
    is_group_drawn = stratified_mask(class_of_group, max(count, len(set(class_of_group))))
    is_drawn = is_group_drawn[group_of_image]
    # A class may have been missed if all its groups also hold rarer classes. It gets its first group.
    for class_number in np.unique(split.labels):
        is_in_class = split.labels == class_number
        if not is_drawn[is_in_class].any():
            first_group = group_of_image[is_in_class][0]
            is_drawn |= group_of_image == first_group
    return is_drawn


def _number_groups(targets: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Number the groups from 0, and give each a class by which it is stratified.

    Without `groups`, each image is a group of its own. A group with several classes gets the rarest of them.

    Returns:
        The group number of each image, and the class number of each group.
    """
    if groups is None:
        return np.arange(len(targets)), targets
    _, group_of_image = np.unique(groups, return_inverse=True)
    class_size_of_image = np.bincount(targets)[targets]
    rarest_first = np.argsort(class_size_of_image, kind="stable")
    _, first_position_of_group = np.unique(group_of_image[rarest_first], return_index=True)
    return group_of_image, targets[rarest_first][first_position_of_group]
