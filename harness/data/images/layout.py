"""This module reads the names of an image folder's subfolders, to tell which are splits and which classes."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import HarnessError
from harness.data.images.inventory import Inventory, list_examples
from harness.data.images.splits import SPLIT_SPELLINGS
from harness.data.images.table_columns import split_into_words

LAYOUT_ADVICE = (
    "Put the images in a subfolder for each class, or in train/, val/ and test/ with such subfolders, "
    "or list them in labels.csv with the columns file and label."
)
IMAGES_FOLDER = re.compile(r"(.*[-_ ])?(images|imgs)([-_ ]?part)?[-_ ]?\d+|images?|imgs?|data|dataset", re.I)
"""A folder with a name such as images or data only holds images, and is neither a class nor a patient."""
PART_FOLDER = re.compile(
    r"(.*[-_ ])?(part|batch|chunk|shard|fold|folder|archive|disk)[-_ ]?(\d+|[a-z])", re.I
)
"""A folder with a name such as part_1 or batch2 is one part of a large download."""
UNLABELLED_SPLIT = re.compile(r"(.*[-_ ])?(pred|predict|predictions?|unlabell?ed|inference)", re.I)
PATIENT_IN_NAME = re.compile(
    r"(?<![a-z])(?P<word>patient|person|subject|subj|sub|participant|case|pat|pt)"
    r"(?:[-_ ]?id)?(?:[-_ ](?P<letters>[a-z]{0,4}))?0*(?P<number>\d+)"
)
"""This finds the patient in a lower-case name such as person12_virus_3 or sub-07_t1w."""
PATIENT_CODE = re.compile(r"(?!class|label|grade|stage|type)[^\W\d_]+[-_ ]?\d+\w*", re.I)
"""This matches a word and a number, such as p01 or patient_7, unless the word speaks of a class."""

FoldersByImage = dict[Path, tuple[str, ...]]
"""This maps each image to the names of the folders that lead to it, from some level down."""


class ImageLocation(NamedTuple):
    """An ImageLocation holds what is known of an image before its pixels are read."""

    class_name: str
    split: str
    subfolders: tuple[str, ...]
    """These folders on its path are neither its split nor its class, and so may be its patient."""


def split_named_by(name: str) -> str | None:
    """Return the split that the name of a folder or table speaks of, or None if it is not exactly one.

    Example:
        >>> [split_named_by(name) for name in ("Train", "valid_images", "ISIC_Test_Input", "train_test")]
        ['train', 'val', 'test', None]
    """
    stems = [re.sub("(set|data|images)$", "", word) for word in split_into_words(name)]
    splits = {SPLIT_SPELLINGS[stem] for stem in stems if stem in SPLIT_SPELLINGS}
    return splits.pop() if len(splits) == 1 else None


def is_storage_folder(name: str) -> bool:
    """Tell whether a folder's name, such as images or part_1, says nothing about the images in it."""
    return bool(IMAGES_FOLDER.fullmatch(name) or PART_FOLDER.fullmatch(name))


def splits_from_names(names_by_image: FoldersByImage) -> dict[Path, str]:
    """Give each image the split that is named by the last of its names to name one.

    The result is empty unless every image gets a split, and some get train.
    """
    split_by_names = {}
    for names in set(names_by_image.values()):
        named_splits = [split for split in map(split_named_by, names) if split]
        if not named_splits:
            return {}
        split_by_names[names] = named_splits[-1]
    if "train" not in split_by_names.values():
        return {}
    return {path: split_by_names[names] for path, names in names_by_image.items()}


def read_class_folders(inventory: Inventory, min_classes: int) -> dict[Path, ImageLocation]:
    """Locate the images by their folders, in one of the layouts CLASS/, SPLIT/CLASS/ and CLASS/SPLIT/.

    Images of a split that has no class folders, such as a competition's test set, are omitted. A layout that
    is none of the three, could be several, or has fewer than `min_classes` classes, raises a HarnessError.
    """
    root = inventory.folder
    folders = _strip_common_top_folders(
        {path: inventory.relative_parts(path)[:-1] for path in inventory.images}
    )
    if _is_level_of_splits({names[0] for names in folders.values() if names}):
        splits = {path: _split_of_first_folder(names) for path, names in folders.items()}
        folders = _folders_within_splits(folders, splits)
    else:
        splits = dict.fromkeys(folders, "train")
        _refuse_splits_among_classes(folders, root)
    # From here on, the first folder of each image is its class.
    _check_class_folders(folders, splits, inventory, min_classes)

    subfolders = {
        path: tuple(name for name in names[1:] if not IMAGES_FOLDER.fullmatch(name))
        for path, names in folders.items()
    }
    first_subfolders = {names[0] if names else "" for names in subfolders.values()}
    if set(splits.values()) == {"train"} and _is_level_of_splits(first_subfolders):  # It is CLASS/SPLIT/.
        splits = {path: _split_of_first_folder(names) for path, names in subfolders.items()}
        subfolders = {path: names[1:] for path, names in subfolders.items()}

    places = {
        path: ImageLocation(names[0], splits[path], subfolders[path])
        for path, names in folders.items()
        if splits[path]
    }
    _refuse_two_levels_of_classes(places, root)
    return places


def _strip_common_top_folders(folders: FoldersByImage) -> FoldersByImage:
    """Drop each top folder that holds all the other folders, and any image beside it, such as a preview."""
    while True:
        top_folders = {names[0] for names in folders.values() if names}
        if len(top_folders) != 1 or max(map(len, folders.values())) == 1:
            return folders
        folders = {path: names[1:] for path, names in folders.items() if names}


def _is_level_of_splits(folder_names: set[str]) -> bool:
    """Tell whether these folders are train and at least one other split, which may be an unlabelled one."""
    splits = set()
    for name in folder_names:
        splits.add("unlabelled" if UNLABELLED_SPLIT.fullmatch(name) else split_named_by(name))
    return len(splits) > 1 and "train" in splits and None not in splits


def _split_of_first_folder(names: tuple[str, ...]) -> str:
    """Return the split that the first of the folders names, or "" if there is none."""
    if not names:
        return ""
    return split_named_by(names[0]) or ""


def _folders_within_splits(folders: FoldersByImage, splits: dict[Path, str]) -> FoldersByImage:
    """Return each image's folders from its class on, where its first folder is its split.

    Folders that wrap the classes are skipped: train/images/cat and seg_train/seg_train/cat both give cat. The
    images of a val or test split without any class folder are dropped, and so are those of no split.
    `folders` gives the names of the folders that lead to each image, and `splits` its split or "".
    """
    within_split = {}
    for path, names in folders.items():
        names = names[1:]
        while len(names) > 1 and (IMAGES_FOLDER.fullmatch(names[0]) or split_named_by(names[0])):
            names = names[1:]
        within_split[path] = names
    kept_splits = {"train"} | {splits[path] for path, names in within_split.items() if names and splits[path]}
    return {path: names for path, names in within_split.items() if splits[path] in kept_splits}


def _check_class_folders(
    folders: FoldersByImage, splits: dict[Path, str], inventory: Inventory, min_classes: int
) -> None:
    """Require enough classes, each image in a class that the training split has, and no empty class.

    The first of each image's `folders` is its class.
    """
    classes = {names[0] for path, names in folders.items() if names and splits[path] == "train"}
    if len(classes) < min_classes or all(map(IMAGES_FOLDER.fullmatch, classes)):
        found = f"only {list_examples(sorted(classes))}" if classes else "none"
        needed = "two or more classes" if min_classes > 1 else "classes"
        raise HarnessError(
            f"{inventory.folder} needs {needed}, and its folders name {found}. {LAYOUT_ADVICE}"
        )
    parents_of_classes = set()
    for path, names in folders.items():
        if not names:
            raise HarnessError(f"{path} is in no class. {LAYOUT_ADVICE}")
        if names[0] not in classes:
            raise HarnessError(f"{path.parents[len(names) - 1]} is a class that the training images lack.")
        parents_of_classes.add(path.parts[: -len(names) - 1])
    for empty_folder in inventory.empty_folders:
        if empty_folder.parts[:-1] in parents_of_classes:
            raise HarnessError(f"{empty_folder} has no image. Fill it or remove it.")


def _refuse_splits_among_classes(folders: FoldersByImage, root: Path) -> None:
    """Raise if top folders that would be read as classes look like splits.

    A class may be called train, and one of just two classes may be called test or val. But such a class has
    no subfolders, and there is only one of them.
    """
    top_folders = {names[0] for names in folders.values() if names}
    split_folders = {name for name in top_folders if name.lower() in SPLIT_SPELLINGS}
    split_has_subfolders = any(len(names) > 1 and names[0] in split_folders for names in folders.values())
    held_out_beside_classes = len(top_folders) > 2 and any(name.lower() != "train" for name in split_folders)
    if len(split_folders) < 2 and not split_has_subfolders and not held_out_beside_classes:
        return
    split_names = list_examples(sorted(split_folders))
    if top_folders == split_folders:
        raise HarnessError(f"{root} has the splits {split_names}, and no train. {LAYOUT_ADVICE}")
    raise HarnessError(
        f"{root} has {list_examples(sorted(top_folders - split_folders))} beside its splits, so it can be "
        f"read in two ways: with {split_names} as splits, or as classes. {LAYOUT_ADVICE}"
    )


def _refuse_two_levels_of_classes(places: dict[Path, ImageLocation], root: Path) -> None:
    """Raise for a layout such as SITE/CLASS/, in which the same subfolders recur under the top folders.

    Recurring subfolders are accepted if they are plainly patients, or parts of a download.
    """
    pairs = {(place.class_name, place.subfolders[0]) for place in places.values() if place.subfolders}
    top_folders = {top_folder for top_folder, _ in pairs}
    subfolder_counts = Counter(subfolder for _, subfolder in pairs)
    subfolders = sorted(subfolder_counts)
    recurring_count = sum(count > 1 for count in subfolder_counts.values())
    if len(subfolders) < 2 or recurring_count <= len(subfolders) / 2:
        return
    are_patient_codes = len(subfolders) > len(top_folders) and all(map(PATIENT_CODE.fullmatch, subfolders))
    are_named_patients = all(PATIENT_IN_NAME.match(name.lower()) for name in subfolders)
    if are_patient_codes or are_named_patients or all(map(is_storage_folder, subfolders)):
        return
    raise HarnessError(
        f"{root} can be read in two ways: its classes are {list_examples(sorted(top_folders))}, or they are "
        f"the folders within those, {list_examples(subfolders)}. List the images in labels.csv, with the "
        "columns file, label and, if there are patients, patient."
    )
