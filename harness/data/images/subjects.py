"""Finds each image's patient, or other source, in the names of its subfolders and of its file."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from harness.core.console import readable
from harness.data.images.groups import merged
from harness.data.images.inventory import some_of
from harness.data.images.label_columns import MIN_PATIENTS
from harness.data.images.layout import PERSON, Place
from harness.data.images.splits import SPLITS

SOURCE = re.compile(
    r"(.+)\.rf\.[0-9a-f]{6,}"  # Roboflow names each augmented version of a picture so.
    r"|(.*\d.*?)[-_ ](?:left|right|(?:slice|frame|shot|view|tile|patch|crop|aug)[-_ ]?\d+)"
)
"""A name that says which picture, scan or pair of eyes the image is a part of."""
DATE = re.compile(r"(?<!\d)(19|20)\d\d([-_.]?)(0[1-9]|1[0-2])\2[0-3]\d(?!\d)")
"""Cameras name their files by the date, which is no patient."""
MIN_GROUPS = len(SPLITS)
MAX_CLASS_SHARE = 0.25
"""A beginning that more of a class's names share, such as OAS1 or class_2, names the set or the class."""


def groups_from_names(places: dict[Path, Place]) -> tuple[list[str], list[str]]:
    """Return each image's group, which is empty if it is in none, and notes on how they were found."""
    labels = [place.label for place in places.values()]
    people = [_person(path, place) for path, place in places.items()]
    sources = [_source(path) for path in places]
    found = {
        "subfolder": _subfolders(list(places.values())),
        "patient in their names": people if len(set(people)) > 1 else [],
        "source in their names": sources if _can_split_by(sources, labels) else [],
    }
    notes, groups = [], [""] * len(places)

    def group_by(kind: str, names: list[str]) -> None:
        counts = Counter(names)
        if shared := sorted(name for name, count in counts.items() if name and count > 1):
            notes.append(f"The images are grouped by the {kind}: {some_of(shared)}.")
            own = [readable(name) if counts[name] > 1 else "" for name in names]
            groups[:] = merged([group or name for group, name in zip(groups, own, strict=True)], own)

    for kind, names in found.items():
        group_by(kind, names)
    if not found["subfolder"] and any(place.subfolders for place in places.values()):
        notes.append("The subfolders are too few to be patients, so the images are not grouped by them.")

    ids = _leading_ids(places, [path for path, group in zip(places, groups, strict=True) if not group])
    if _splits_ignore(ids, places):
        notes.append(
            "Most training images begin their names as a validation or test image does. If the names begin "
            "with patients, list those in labels.csv, since your splits then flatter the test."
        )
        ids = {path: f"{places[path].split}/{name}" for path, name in ids.items()}
    group_by("id that begins their names", [ids.get(path, "") for path in places])
    return groups, notes


def _can_split_by(names: list[str], labels: list[str]) -> bool:
    """Whether each class has a group for each split, or one has so many that they must be patients."""
    pairs = list(zip(labels, names, strict=True))
    named = Counter(label for label, name in set(pairs) if name)
    loose = Counter(label for label, name in pairs if not name)
    most = max(named.values(), default=0)
    return most >= MIN_PATIENTS or min(most, *(named + loose).values()) >= MIN_GROUPS


def _subfolders(places: list[Place]) -> list[str]:
    """The name of each image's folder at the first level that can be split by. It is empty if none can."""
    for depth in range(max(len(place.subfolders) for place in places)):
        names = [place.subfolders[depth] if depth < len(place.subfolders) else "" for place in places]
        if _can_split_by(names, [place.label for place in places]):
            return names
    return []


def _leading_ids(places: dict[Path, Place], ungrouped: list[Path]) -> dict[Path, str]:
    """Find ids such as IM-0115 in IM-0115-0001, whatever the scheme of the names.

    An id is the shortest beginning of a name that ends in a number, and that only a small part of each class
    shares. It is returned only if several names share it.
    """
    class_sizes = Counter(place.label for place in places.values())
    stems = {(places[path].label, path.stem.lower()) for path in ungrouped}
    beginnings = {path: _beginnings(path.stem.lower(), places[path].label, stems) for path in ungrouped}
    counts = Counter((name, places[path].label) for path in ungrouped for name in beginnings[path])
    too_wide = {
        name for (name, label), count in counts.items() if count > MAX_CLASS_SHARE * class_sizes[label]
    }
    members = defaultdict(list)
    for path in ungrouped:
        if name := next((name for name in beginnings[path] if name not in too_wide), ""):
            members[name].append(path)

    ids = {}
    for name, paths in members.items():
        distinct = len({path.stem.lower() for path in paths})
        if distinct > 1:
            # Where whole names recur, the numbers start again in each folder.
            restarts = distinct < len(paths)
            for path in paths:
                ids[path] = f"{places[path].split}/{places[path].label}/{name}" if restarts else name
    return ids


def _beginnings(stem: str, label: str, stems: set[tuple[str, str]]) -> list[str]:
    """The beginnings of a name that end in a word with a digit. Beside x_1, aug_x_1 counts as x_1."""
    endings = (stem[gap.end() :] for gap in re.finditer("[-_ ]", stem))
    original = next((end for end in endings if (label, end) in stems and not end.isdecimal()), stem)
    undated = DATE.split(original)[0]
    words = re.finditer(r"[^\W_]+", undated)
    return [undated[: word.end()] for word in words if re.search(r"\d", word[0])]


def _splits_ignore(ids: dict[Path, str], places: dict[Path, Place]) -> bool:
    """Whether keeping the ids apart would cost a class most of its training images."""
    held_out = {name for path, name in ids.items() if places[path].split != "train"}
    training = {path: place.label for path, place in places.items() if place.split == "train"}
    lost = Counter(label for path, label in training.items() if ids.get(path) in held_out)
    return any(2 * lost[label] > size for label, size in Counter(training.values()).items())


def _person(path: Path, place: Place) -> str:
    match = PERSON.search("/".join([*place.subfolders, path.stem]).lower())
    # In the class person, the file person_12 is only the twelfth.
    if match is None or re.search(rf"(?<![a-z]){match[1]}s?(?![a-z])", place.label.lower()):
        return ""
    return f"{match[1]} {match[2] or ''}{match[3]}"


def _source(path: Path) -> str:
    match = SOURCE.fullmatch(path.stem.lower())
    return (match[1] or match[2]) if match else ""
