"""Groups the images that must stay on one side of every split: one patient's, and copies of one another."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from harness.core.errors import HarnessError
from harness.data.images.copies import THUMBNAIL_SIDE, find_copies
from harness.data.images.splits import OWN_GROUPS, SPLITS, Split

SHARED = "that share a patient, a subfolder or a copy with a later split"
UNNAMED = "~image "
"""Begins the name of a group that is no patient or subfolder. The position of its first image follows."""


class Separated(NamedTuple):
    splits: dict[str, Split]
    leaked: dict[str, np.ndarray]
    """This maps each given split to the positions of the images that are left out."""
    notes: list[str]


def thumbnail_side(sizes: Iterable[Sequence[int]]) -> int:
    """The side at which images of these sizes are compared, whatever size is trained on."""
    return max(8, min(THUMBNAIL_SIDE, max(map(min, sizes))))


def merged(names: Sequence[str], *links: Iterable[Hashable]) -> list[str]:
    """Give one name, the first in order, to all images that a name or a value of any of the `links` joins.

    An empty name or value joins nothing, and a group of which no image is named keeps the empty name.
    """
    groups = DisjointSet(range(len(names)))
    for values in (names, *links):
        first: dict[Hashable, int] = {}
        for position, value in enumerate(values):
            if value != "":
                groups.merge(first.setdefault(value, position), position)
    joined = list(names)
    for members in groups.subsets():
        if len(members) > 1:
            name = min((names[member] for member in members if names[member]), default=_unnamed(min(members)))
            for member in members:
                joined[member] = name
    return joined


def _unnamed(position: int) -> str:
    return f"{UNNAMED}{position:07}"


def _picture_digest(image: np.ndarray) -> str:
    """An image of one flat colour gets an empty digest, since it holds no picture to be a copy of."""
    return "" if (image == image[0, 0]).all() else hashlib.sha256(image.tobytes()).hexdigest()


def separate(splits: dict[str, Split], thumbnails: np.ndarray, origin: str) -> Separated:
    """Add copies to the splits' groups, and leave each group only in the last split that has it.

    So the test split stays as the user gave it. `thumbnails` holds all images, in the order of `splits`.
    """
    labels = np.concatenate([split.labels for split in splits.values()])
    stated = [
        name
        for split in splits.values()
        for name in ([""] * len(split) if split.groups is None else split.groups.tolist())
    ]
    images = [image for split in splits.values() for image in split.images]
    if all(np.array_equal(image, images[0]) for image in images) and not _picture_digest(images[0]):
        raise HarnessError(f"every image of {origin} is blank, in one colour. Check how they were saved.")
    copies = merged(
        [""] * len(labels), map(_picture_digest, images), find_copies(thumbnails, labels).tolist()
    )
    if not any(names := merged(stated, copies)):
        return Separated({name: replace(split, groups=None) for name, split in splits.items()}, {}, [])

    sizes = Counter(filter(None, copies))
    notes = []
    if sizes:
        notes.append(
            f"{sizes.total():,} images are copies or near-copies, of {len(sizes):,} pictures. "
            "Each picture stays in one split."
        )
    groups = np.array([name or _unnamed(position) for position, name in enumerate(names)])
    ends = np.cumsum([len(split) for split in splits.values()])
    grouped = {
        name: replace(split, groups=part)
        for (name, split), part in zip(splits.items(), np.split(groups, ends[:-1]), strict=True)
    }
    kept, leaked, taken = {}, {}, groups[:0]
    for name in (name for name in reversed(SPLITS) if name in grouped):
        split = grouped[name]
        assert split.groups is not None
        is_shared = np.isin(split.groups, taken)
        leaked[name], taken = np.flatnonzero(is_shared), np.concatenate([taken, split.groups])
        if name == "val" and is_shared.all():
            continue  # It only repeats the test split, so another is drawn.
        if {*split.labels[is_shared]} - {*split.labels[~is_shared]}:
            example = min(split.groups[is_shared])
            cause = "copies of one picture are" if example.startswith(UNNAMED) else f"{example} has images"
            raise HarnessError(
                f"in {origin}, {cause} in two splits, which would flatter the test. Without such images, "
                f"{name} would lose a whole class. Give no splits, and they are drawn. {OWN_GROUPS}"
            )
        kept[name] = split.take(~is_shared)
    return Separated(kept, leaked, notes)
