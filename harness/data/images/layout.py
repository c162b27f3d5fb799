"""What the names of an image folder's subfolders say: which are splits, and which are classes."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import HarnessError
from harness.data.images.inventory import Inventory, some_of
from harness.data.images.splits import SPLIT_NAMES

LAYOUT = (
    "Put the images in a subfolder for each class, or in train/, val/ and test/ with such subfolders, "
    "or list them in labels.csv with the columns file and label."
)
IMAGE_FOLDER = re.compile(r"(.*[-_ ])?(images|imgs)([-_ ]?part)?[-_ ]?\d+|images?|imgs?|data|dataset", re.I)
"""A folder of this name only holds images, and is neither a class nor a patient."""
PART_FOLDER = re.compile(
    r"(.*[-_ ])?(part|batch|chunk|shard|fold|folder|archive|disk)[-_ ]?(\d+|[a-z])", re.I
)
UNLABELLED_SPLIT = re.compile(r"(.*[-_ ])?(pred|predict|predictions?|unlabell?ed|inference)", re.I)
PERSON = re.compile(
    r"(?<![a-z])(patient|person|subject|subj|sub|participant|case|pat|pt)"
    r"(?:[-_ ]?id)?(?:[-_ ]([a-z]{0,4}))?0*(\d+)"
)
"""A name that says whose image it is, such as person12_virus_3 or sub-07_T1w."""
CODE = re.compile(r"(?!class|label|grade|stage|type)[^\W\d_]+[-_ ]?\d+\w*", re.I)
"""A name such as p01 or patient_7."""


class Place(NamedTuple):
    """What is known of an image before its pixels are read."""

    label: str
    split: str
    subfolders: tuple[str, ...]
    """The folders on its path that are neither its split nor its class, and so may be its patient."""


def split_of(name: str) -> str | None:
    """The one split that a name such as `Train`, `valid_images` or `ISIC_2019_Test_Input` speaks of."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    stems = [re.sub("(set|data|images)$", "", word) for word in words]
    splits = {SPLIT_NAMES[stem] for stem in stems if stem in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def holds_only_images(name: str) -> bool:
    """Whether a folder is only a part of a download, where a table gives the classes."""
    return bool(IMAGE_FOLDER.fullmatch(name) or PART_FOLDER.fullmatch(name))


def read_class_folders(inventory: Inventory) -> dict[Path, Place]:
    """Place the images by their folders. Those of a split that has no class folders are omitted."""
    folder = inventory.folder
    below = _unwrapped({path: inventory.parts(path)[:-1] for path in inventory.images})
    splits = dict.fromkeys(below, "train")
    if _is_split_level({names[0] for names in below.values() if names}):
        splits = {path: _first_split(names) for path, names in below.items()}
        below = {path: _without_wrappers(names[1:]) for path, names in below.items()}
        labelled = {splits[path] for path, names in below.items() if names} - {""} | {"train"}
        below = {path: names for path, names in below.items() if splits[path] in labelled}
    else:
        _refuse_splits_among_classes(below, folder)

    classes = {names[0] for path, names in below.items() if names and splits[path] == "train"}
    if len(classes) < 2 or all(map(IMAGE_FOLDER.fullmatch, classes)):
        found = f"only {some_of(sorted(classes))}" if classes else "none"
        raise HarnessError(f"{folder} needs two or more classes, and its folders name {found}. {LAYOUT}")
    roots = set()
    for path, names in below.items():
        if not names:
            raise HarnessError(f"{path} is in no class. {LAYOUT}")
        if names[0] not in classes:
            raise HarnessError(f"{path.parents[len(names) - 1]} is a class that the training images lack.")
        roots.add(path.parts[: -len(names) - 1])
    for empty in inventory.empty_folders:
        if empty.parts[:-1] in roots:
            raise HarnessError(f"{empty} has no image. Fill it or remove it.")

    inner = {path: _without_images_folders(names[1:]) for path, names in below.items()}
    if set(splits.values()) == {"train"} and _is_split_level(
        {names[0] if names else "" for names in inner.values()}
    ):
        splits = {path: _first_split(names) for path, names in inner.items()}
        inner = {path: names[1:] for path, names in inner.items()}
    places = {
        path: Place(names[0], splits[path], inner[path]) for path, names in below.items() if splits[path]
    }
    _refuse_two_levels_of_classes(places, folder)
    return places


def splits_by_folder(parts: dict[Path, tuple[str, ...]]) -> dict[Path, str]:
    """Each image's split, if all lie under a folder that names one. Otherwise the result is empty."""
    named = {names: next(filter(None, map(split_of, reversed(names))), "") for names in set(parts.values())}
    if "" in named.values() or "train" not in named.values():
        return {}
    return {path: named[names] for path, names in parts.items()}


def _first_split(names: tuple[str, ...]) -> str:
    return (split_of(names[0]) or "") if names else ""


def _unwrapped(below: dict[Path, tuple[str, ...]]) -> dict[Path, tuple[str, ...]]:
    """Drop the top folders that hold all other folders, and images beside them, such as a preview."""
    while len({names[0] for names in below.values() if names}) == 1 and max(map(len, below.values())) > 1:
        below = {path: names[1:] for path, names in below.items() if names}
    return below


def _without_wrappers(names: tuple[str, ...]) -> tuple[str, ...]:
    """The folders within a split, from its class on: images/cat and seg_train/cat both give cat."""
    while len(names) > 1 and (IMAGE_FOLDER.fullmatch(names[0]) or split_of(names[0])):
        names = names[1:]
    return names


def _without_images_folders(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if not IMAGE_FOLDER.fullmatch(name))


def _is_split_level(names: set[str]) -> bool:
    """Whether each names a split, and one of them is train."""
    splits = {"unlabelled" if UNLABELLED_SPLIT.fullmatch(name) else split_of(name) for name in names}
    return len(splits) > 1 and "train" in splits and None not in splits


def _refuse_splits_among_classes(below: dict[Path, tuple[str, ...]], folder: Path) -> None:
    """A class may be called train, and one of two may be called test, but then it has no subfolders."""
    tops = {names[0] for names in below.values() if names}
    splits = {name for name in tops if name.lower() in SPLIT_NAMES}
    is_nested = any(len(names) > 1 and names[0] in splits for names in below.values())
    is_held_out = len(tops) > 2 and any(name.lower() != "train" for name in splits)
    if len(splits) < 2 and not is_nested and not is_held_out:
        return
    if tops == splits:
        raise HarnessError(f"{folder} has the splits {some_of(sorted(splits))}, and no train. {LAYOUT}")
    raise HarnessError(
        f"{folder} has {some_of(sorted(tops - splits))} beside its splits, so it can be read in two ways: "
        f"with {some_of(sorted(splits))} as splits, or as classes. {LAYOUT}"
    )


def _refuse_two_levels_of_classes(places: dict[Path, Place], folder: Path) -> None:
    """Refuse PATIENT/CLASS or SITE/CLASS, where the same names come again under each of the top folders."""
    pairs = {(place.label, place.subfolders[0]) for place in places.values() if place.subfolders}
    outer, inner = {label for label, _ in pairs}, Counter(name for _, name in pairs)
    is_repeated = len(inner) > 1 and 2 * sum(count > 1 for count in inner.values()) > len(inner)
    are_codes = len(inner) > len(outer) and all(map(CODE.fullmatch, inner))
    are_parts = all(map(holds_only_images, inner))
    if is_repeated and not (are_codes or are_parts or all(PERSON.match(name.lower()) for name in inner)):
        raise HarnessError(
            f"{folder} can be read in two ways: its classes are {some_of(sorted(outer))}, or they are the "
            f"folders within those, {some_of(sorted(inner))}. List the images in labels.csv, with the "
            "columns file, label and, if there are patients, patient."
        )
