"""This module groups images by the patient, or other source, that their subfolders or file names reveal."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from harness.core.console import displayable_path
from harness.data.images.groups import merge_groups
from harness.data.images.inventory import list_examples
from harness.data.images.layout import PATIENT_IN_NAME, ImageLocation
from harness.data.images.splits import SPLITS
from harness.data.images.table_columns import MIN_PATIENTS

SOURCE_IN_NAME = re.compile(
    r"(?P<picture>.+)\.rf\.[0-9a-f]{6,}"  # Roboflow names each augmented version of a picture in this way.
    r"|(?P<scan>.*\d.*?)[-_ ](?:left|right|(?:slice|frame|shot|view|tile|patch|crop|aug)[-_ ]?\d+)"
)
"""This matches a name that says which picture, scan or pair of eyes the image is a part of."""
DATE = re.compile(r"(?<!\d)(19|20)\d\d([-_.]?)(0[1-9]|1[0-2])\2[0-3]\d(?!\d)")
"""Cameras name their files by the date, which is no patient's id."""
MIN_GROUPS = len(SPLITS)
MAX_CLASS_SHARE = 0.25
"""A prefix that a larger share of a class's names have, such as OAS1 or class_2, is no patient's id."""


def groups_from_names(places: dict[Path, ImageLocation]) -> tuple[list[str], list[str]]:
    """Group images by their subfolder, by a patient or a source in their names, and by a leading id.

    The first three kinds of evidence are merged. Leading ids are the least certain, and are only sought among
    the images that are still in no group. A source is the picture or scan that an image is a part of, as A17
    is for A17_slice4. A leading id is a prefix that a few names share, such as IM-0115. `places` gives each
    image's class, split and subfolders.

    Returns:
        The group of each image in the order of `places`, or "" if it is in none; and notes for the user on
        how the groups were found.
    """
    groups = [""] * len(places)
    notes = []

    def add_grouping(description: str, names: list[str]) -> None:
        """Merge the images that have the same name in `names` into one group, and say so in a note.

        `names` has an entry for each image, which is "" for none. `groups` holds each image's group so far
        and is updated in place. `description` tells the user what the names are, such as "subfolder".
        """
        counts = Counter(names)
        shared_names = sorted(name for name, count in counts.items() if name and count > 1)
        if not shared_names:
            return
        notes.append(f"The images are grouped by the {description}: {list_examples(shared_names)}.")
        new_groups = [displayable_path(name) if counts[name] > 1 else "" for name in names]
        preferred_names = [old or new for old, new in zip(groups, new_groups, strict=True)]
        groups[:] = merge_groups(preferred_names, new_groups)

    subfolders = _subfolders_to_group_by(list(places.values()))
    add_grouping("subfolder", subfolders)
    patients = [_patient_in_name(path, place) for path, place in places.items()]
    if len(set(patients)) > 1:
        add_grouping("patient in their names", patients)
    sources = [_source_in_name(path) for path in places]
    if _has_enough_groups(sources, [place.class_name for place in places.values()]):
        add_grouping("source in their names", sources)
    if not subfolders and any(place.subfolders for place in places.values()):
        notes.append("The subfolders are too few to be patients, so the images are not grouped by them.")

    ungrouped_paths = [path for path, group in zip(places, groups, strict=True) if not group]
    ids = _leading_ids(places, ungrouped_paths)
    if _would_lose_most_of_a_class(ids, places):
        notes.append(
            "Most training images begin their names as a validation or test image does. If the names begin "
            "with patients, list those in labels.csv, since your splits then inflate the test accuracy."
        )
        # The ids then group images only within a split, so the user's splits stay as they are.
        ids = {path: f"{places[path].split}/{leading_id}" for path, leading_id in ids.items()}
    add_grouping("id that begins their names", [ids.get(path, "") for path in places])
    return groups, notes


def _has_enough_groups(groups: list[str], class_names: list[str]) -> bool:
    """Tell whether a proposed grouping is plausible. Each argument has an entry for each image.

    It is if some class has so many groups that they must be patients. It also is if some class has a group
    for each split, and every class can fill all splits with its groups and its ungrouped ("") images.
    """
    pairs = list(zip(class_names, groups, strict=True))
    groups_per_class = Counter(class_name for class_name, group in set(pairs) if group)
    ungrouped_per_class = Counter(class_name for class_name, group in pairs if not group)
    max_groups = max(groups_per_class.values(), default=0)
    if max_groups >= MIN_PATIENTS:
        return True
    units_per_class = groups_per_class + ungrouped_per_class
    return max_groups >= MIN_GROUPS and min(units_per_class.values()) >= MIN_GROUPS


def _subfolders_to_group_by(places: list[ImageLocation]) -> list[str]:
    """Return each image's subfolder at the first level that has enough folders, or [] if no level has.

    Such subfolders are taken for patients. A place lists those folders on one image's path that are neither
    its split nor its class. An image with no folder at that level gets "".
    """
    class_names = [place.class_name for place in places]
    for depth in range(max(len(place.subfolders) for place in places)):
        names = [place.subfolders[depth] if depth < len(place.subfolders) else "" for place in places]
        if _has_enough_groups(names, class_names):
            return names
    return []


def _patient_in_name(path: Path, place: ImageLocation) -> str:
    """Return the patient that an image's subfolders or name spell out, such as "person 12", or else ""."""
    match = PATIENT_IN_NAME.search("/".join([*place.subfolders, path.stem]).lower())
    if match is None:
        return ""
    # In a class that is called person, the file person_12 is only the twelfth image.
    if re.search(rf"(?<![a-z]){match['word']}s?(?![a-z])", place.class_name.lower()):
        return ""
    return f"{match['word']} {match['letters'] or ''}{match['number']}"


def _source_in_name(path: Path) -> str:
    """Return the picture or scan that the image's name says it is a part of: a17 for A17_slice4. Or ""."""
    match = SOURCE_IN_NAME.fullmatch(path.stem.lower())
    if match is None:
        return ""
    return match["picture"] or match["scan"]


def _leading_ids(places: dict[Path, ImageLocation], paths: list[Path]) -> dict[Path, str]:
    """Find ids such as im-0115 in IM-0115-0001, whatever the scheme of the names.

    An image's id is the shortest prefix of its name that ends in a word with a digit, and that only a small
    part of each class shares.

    Args:
        places: All the images of the set.
        paths: The images among which ids are sought.

    Returns:
        The id of each image whose id also begins a different name.
    """
    class_sizes = Counter(place.class_name for place in places.values())
    stems_by_class: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        stems_by_class[places[path].class_name].add(path.stem.lower())

    prefixes = {}
    prefix_counts: Counter[tuple[str, str]] = Counter()
    for path in paths:
        class_name = places[path].class_name
        prefixes[path] = _possible_ids(_original_stem(path.stem.lower(), stems_by_class[class_name]))
        prefix_counts.update((prefix, class_name) for prefix in prefixes[path])
    too_common = set()
    for (prefix, class_name), count in prefix_counts.items():
        if count > MAX_CLASS_SHARE * class_sizes[class_name]:
            too_common.add(prefix)

    paths_by_id = defaultdict(list)
    for path in paths:
        rare_prefixes = [prefix for prefix in prefixes[path] if prefix not in too_common]
        if rare_prefixes:
            paths_by_id[rare_prefixes[0]].append(path)

    ids = {}
    for leading_id, members in paths_by_id.items():
        distinct_name_count = len({path.stem.lower() for path in members})
        if distinct_name_count < 2:
            continue
        # Where whole names recur, the numbering starts again in each folder, so an id holds only within one.
        numbering_restarts = distinct_name_count < len(members)
        for path in members:
            place = places[path]
            ids[path] = f"{place.split}/{place.class_name}/{leading_id}" if numbering_restarts else leading_id
    return ids


def _original_stem(stem: str, stems_in_class: set[str]) -> str:
    """Return the name of the image that this one was made from: x_1 for aug_x_1, if the class has an x_1.

    Any other name is returned as it is.
    """
    for separator in re.finditer("[-_ ]", stem):
        ending = stem[separator.end() :]
        if ending in stems_in_class and not ending.isdecimal():
            return ending
    return stem


def _possible_ids(stem: str) -> list[str]:
    """List the prefixes of a name that end in a word with a digit, shortest first, up to any date in it."""
    before_date = DATE.split(stem)[0]
    words = re.finditer(r"[^\W_]+", before_date)
    return [before_date[: word.end()] for word in words if re.search(r"\d", word[0])]


def _would_lose_most_of_a_class(ids: dict[Path, str], places: dict[Path, ImageLocation]) -> bool:
    """Tell whether over half of some class's training images share their id with a val or test image.

    The ids are guesses at patients, from the start of file names. Such training images would be left out, to
    keep each patient in one split. `places` gives each image's class and split.
    """
    held_out_ids = {leading_id for path, leading_id in ids.items() if places[path].split != "train"}
    class_sizes: Counter[str] = Counter()
    lost_counts: Counter[str] = Counter()
    for path, place in places.items():
        if place.split == "train":
            class_sizes[place.class_name] += 1
            if ids.get(path) in held_out_ids:
                lost_counts[place.class_name] += 1
    return any(lost_counts[class_name] > size / 2 for class_name, size in class_sizes.items())
