"""Finds each image's patient, or other source, in the names of its subfolders and of its file."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from harness.core.console import readable
from harness.data.groups import merged
from harness.data.inventory import some_of
from harness.data.layout import PERSON, Place

SOURCE = re.compile(
    r"(.+)\.rf\.[0-9a-f]{6,}"  # Roboflow names each augmented version of a picture so.
    r"|(.*\d.*?)[-_ ](?:left|right|(?:slice|frame|shot|view|tile|patch|crop|aug)[-_ ]?\d+)"
)
"""A name that says which picture, scan or pair of eyes the image is a part of."""


def groups_from_names(places: dict[Path, Place]) -> tuple[list[str], list[str]]:
    """Return each image's group, which is empty if it is in none, and notes on how they were found."""
    found = {
        "subfolder": _subfolders(list(places.values())),
        "patient in their names": [_person(path, place) for path, place in places.items()],
        "source in their names": [_source(path) for path in places],
    }
    notes, groups = [], [""] * len(places)
    for kind, names in found.items():
        counts = Counter(names)
        if shared := sorted(name for name, count in counts.items() if name and count > 1):
            notes.append(f"The images are grouped by the {kind}: {some_of(shared)}.")
            own = [readable(name) if counts[name] > 1 else "" for name in names]
            groups = merged([group or name for group, name in zip(groups, own, strict=True)], own)
    return groups, notes


def _subfolders(places: list[Place]) -> list[str]:
    """The name of each image's folder at the first level that divides a class."""
    for depth in range(max(len(place.subfolders) for place in places)):
        names = [place.subfolders[depth] if depth < len(place.subfolders) else "" for place in places]
        by_class = defaultdict(set)
        for place, name in zip(places, names, strict=True):
            by_class[place.label].add(name)
        if any(len(folders) > 1 for folders in by_class.values()):
            return names
    return [""] * len(places)


def _person(path: Path, place: Place) -> str:
    match = PERSON.search("/".join([*place.subfolders, path.stem]).lower())
    # In the class person, the file person_12 is only the twelfth.
    if match is None or re.search(rf"(?<![a-z]){match[1]}s?(?![a-z])", place.label.lower()):
        return ""
    return f"{match[1]} {match[2] or ''}{match[3]}"


def _source(path: Path) -> str:
    match = SOURCE.fullmatch(path.stem.lower())
    return (match[1] or match[2]) if match else ""
