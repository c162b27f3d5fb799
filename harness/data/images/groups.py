"""This module keeps each group of images on one side of every split.

A group is the images of one patient or one subfolder, or the copies of one picture. A group that is in two
splits is a leak: a model is tested on what it has as good as seen, and looks better than it is.
"""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from harness.core.errors import HarnessError
from harness.data.images.copies import THUMBNAIL_SIDE, find_copies
from harness.data.images.splits import GROUPS_ADVICE, SPLITS, Split

LEAK_REASON = "that share a patient, a subfolder or a copy with a later split"
GENERATED_NAME_PREFIX = "~image "
"""The name of a group that is no patient or subfolder is this prefix and the position of its first image."""


class SeparatedSplits(NamedTuple):
    """SeparatedSplits are splits of which no two share a group.

    Attributes:
        splits: The splits that remain, by name.
        leaked_positions: For each split as it was given, the positions of the images that were removed.
        notes: Sentences for the user about the copies that were found.
    """

    splits: dict[str, Split]
    leaked_positions: dict[str, np.ndarray]
    notes: list[str]


def thumbnail_side(sizes: Iterable[Sequence[int]]) -> int:
    """Return the side at which images of these sizes are searched for copies, whatever size is trained on."""
    longest_short_side = max(min(size) for size in sizes)
    return max(8, min(THUMBNAIL_SIDE, longest_short_side))


def merge_groups(names: Sequence[str], *other_groupings: Iterable[Hashable]) -> list[str]:
    """Join the images that any of several groupings puts together, and name the merged groups.

    Args:
        names: The name of each image's group, or "" if it is in none.
        other_groupings: Each has one value for each image. Images with equal values, but for "", are joined.

    Returns:
        The name of each image's merged group. That is the alphabetically first of its members' names, or a
        generated one if they have none. An image that is joined to no other keeps its name, even "".

    Example:
        >>> merge_groups(["b", "b", "a", "", "", ""], ["", 1, 1, 2, 2, ""])
        ['a', 'a', 'a', '~image 0000003', '~image 0000003', '']
    """
    groups = DisjointSet(range(len(names)))
    for grouping in (names, *other_groupings):
        first_positions: dict[Hashable, int] = {}
        for position, value in enumerate(grouping):
            if value != "":
                first_position = first_positions.setdefault(value, position)
                groups.merge(first_position, position)
    merged_names = list(names)
    for members in groups.subsets():
        if len(members) > 1:
            member_names = [names[member] for member in members if names[member]]
            group_name = min(member_names, default=_generated_name(min(members)))
            for member in members:
                merged_names[member] = group_name
    return merged_names


def separate_splits(splits: dict[str, Split], thumbnails: np.ndarray, origin: str) -> SeparatedSplits:
    """Add copies to the splits' groups, and keep each group only in the last of train, val, test to have it.

    So the test split stays as the user gave it.

    Args:
        splits: The splits by name, with the groups that tables or names gave them, if any.
        thumbnails: All their images in grey, as uint8 (N, side, side), in the order of `splits`.
        origin: The file or folder, for error messages.
    """
    given_groups: list[str] = []
    for split in splits.values():
        given_groups += [""] * len(split) if split.groups is None else split.groups.tolist()
    copy_groups = _group_copies(splits, thumbnails, origin)
    group_names = merge_groups(given_groups, copy_groups)
    if not any(group_names):
        ungrouped = {name: replace(split, groups=None) for name, split in splits.items()}
        return SeparatedSplits(ungrouped, leaked_positions={}, notes=[])

    notes = []
    copies_per_picture = Counter(group for group in copy_groups if group)
    if copies_per_picture:
        notes.append(
            f"{copies_per_picture.total():,} images are copies or near-copies, of "
            f"{len(copies_per_picture):,} pictures. Each picture stays in one split."
        )
    separated, leaked_positions = _remove_leaks(_with_groups(splits, group_names), origin)
    return SeparatedSplits(separated, leaked_positions, notes)


def with_copies_grouped(split: Split, thumbnails: np.ndarray, origin: str) -> Split:
    """Add copies and near-copies to one split's groups. The arguments are as for `separate_splits`."""
    return separate_splits({"test": split}, thumbnails, origin).splits["test"]


def _group_copies(splits: dict[str, Split], thumbnails: np.ndarray, origin: str) -> list[str]:
    """Name a group for the copies and near-copies of each picture. An image without a copy gets "".

    Exact copies are found by a hash of their pixels, and near-copies from `thumbnails`, which are all the
    splits' images in small and grey. `origin` names the set in an error.
    """
    images = [image for split in splits.values() for image in split.images]
    if is_flat(images[0]) and all(np.array_equal(image, images[0]) for image in images):
        raise HarnessError(f"every image of {origin} is blank, in one colour. Check how they were saved.")
    # An image of one flat colour holds no picture that it could be a copy of.
    digests = ["" if is_flat(image) else hashlib.sha256(image.tobytes()).hexdigest() for image in images]
    targets = np.concatenate([split.labels for split in splits.values()])
    picture_ids = find_copies(thumbnails, targets).tolist()
    return merge_groups([""] * len(images), digests, picture_ids)


def _with_groups(splits: dict[str, Split], group_names: list[str]) -> dict[str, Split]:
    """Give the splits these groups, in order. An image that is in no group becomes a group of its own."""
    groups = np.array([name or _generated_name(position) for position, name in enumerate(group_names)])
    grouped = {}
    start = 0
    for name, split in splits.items():
        grouped[name] = replace(split, groups=groups[start : start + len(split)])
        start += len(split)
    return grouped


def _remove_leaks(splits: dict[str, Split], origin: str) -> tuple[dict[str, Split], dict[str, np.ndarray]]:
    """Remove from each split the groups that a later split has, in the order train, val, test.

    Returns:
        The remaining splits, and the positions that were removed from each.
    """
    separated = {}
    leaked_positions = {}
    later_groups = np.array([], str)
    for name in reversed(SPLITS):
        if name not in splits:
            continue
        split = splits[name]
        assert split.groups is not None
        is_leaked = np.isin(split.groups, later_groups)
        leaked_positions[name] = np.flatnonzero(is_leaked)
        later_groups = np.concatenate([later_groups, split.groups])
        if name == "val" and is_leaked.all():
            continue  # It only repeats the test split, so a new one will be drawn.
        lost_classes = set(split.labels[is_leaked]) - set(split.labels[~is_leaked])
        if lost_classes:
            raise _lost_class_error(origin, name, leaked_group=min(split.groups[is_leaked]))
        separated[name] = split.take(~is_leaked)
    return separated, leaked_positions


def _lost_class_error(origin: str, split_name: str, leaked_group: str) -> HarnessError:
    """Return the error for a split that has only leaked images of some class.

    An image is leaked if its group is also in a later split. `origin` names the set. A group with a generated
    name is no patient or subfolder, but the copies of one picture.
    """
    if leaked_group.startswith(GENERATED_NAME_PREFIX):
        cause = "copies of one picture are"
    else:
        cause = f"{leaked_group} has images"
    return HarnessError(
        f"in {origin}, {cause} in two splits, which would inflate the test accuracy. Without such images, "
        f"{split_name} would lose a whole class. If you give no splits, they are drawn for you. "
        f"{GROUPS_ADVICE}"
    )


def _generated_name(position: int) -> str:
    """Name a group after the position of its first image. The zeros make such names sort by position."""
    return f"{GENERATED_NAME_PREFIX}{position:07}"


def is_flat(image: np.ndarray) -> bool:
    """Tell whether all pixels of an image (H, W, C) have one colour."""
    return bool((image == image[0, 0]).all())
