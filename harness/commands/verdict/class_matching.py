"""This module matches the classes of a labelled set with a model's, by their names."""

import re
from collections.abc import Mapping, Sequence

from harness.core.csv_escaping import blank_unprintable
from harness.core.errors import HarnessError
from harness.data.images.inventory import list_examples
from harness.data.images.labelled import LabelledImages
from harness.data.images.name_index import normalize_name

LEFT_OUT = -1
"""This takes the place of the model's class number, for a class that the user asked to leave out."""


def match_classes(
    images: LabelledImages, model_classes: Sequence[str], renamed: Mapping[str, str]
) -> tuple[list[int], list[str]]:
    """Find the model's class for each class of the images. A class that has none is refused.

    Args:
        images: The labelled images.
        model_classes: The names of the model's classes.
        renamed: The user's own matches, from a class of the images to one of the model. An empty name leaves
            the class out.

    Returns:
        The model's class number, or `LEFT_OUT`, for each of `images.class_names`; and a warning if the
        classes had to be matched by their numbers.
    """
    if not renamed and _only_numbers_can_match(images, model_classes):
        pairs = (f"{name} = {own}" for name, own in zip(images.class_names, model_classes, strict=True))
        warning = (
            f"The classes of {images.origin} are matched with the model's by number: {list_examples(pairs)}. "
            "If that is wrong, match them with --class."
        )
        return list(range(len(model_classes))), [warning]

    sources = list(renamed)
    numbers, unknown = [], []
    for name in images.class_names:
        source = find_class(name, sources)
        target = name if source is None else renamed[sources[source]]
        number = find_class(target, model_classes) if target else LEFT_OUT
        if number is None:
            unknown.append(target)
        else:
            numbers.append(number)
    if unknown:
        message = (
            f"the model has no class {list_examples(unknown)}, so it cannot be judged on {images.origin}. "
            f"Its classes are {'; '.join(model_classes):.1000}. Match each with "
            "--class 'THEIRS=MODEL_CLASS', or leave it out with --class 'THEIRS='."
        )
        raise HarnessError(blank_unprintable(message))
    return numbers, []


def find_class(name: str, class_names: Sequence[str]) -> int | None:
    """Return the position of this name or else of its only other spelling, and None if it has neither.

    Example:
        >>> find_class("Lung_Left", ["liver", "lung-left"]), find_class("lung", ["liver", "lung-left"])
        (1, None)
    """
    if name in class_names:
        return class_names.index(name)
    positions = [index for index, other in enumerate(class_names) if _spelling(other) == _spelling(name)]
    return positions[0] if len(positions) == 1 else None


def _spelling(name: str) -> str:
    """Return a name without what tells its spellings apart: case, zeros, and the marks between words.

    A hyphen that begins or ends a word stays, since it may be a minus, as in "grade -1" or "HER2- tumour".
    """
    spaced = re.sub(r"[_ ]+", " ", normalize_name(name))
    return re.sub(r"(?<=\w)(-| - )(?=\w)", " ", spaced)


def _only_numbers_can_match(images: LabelledImages, model_classes: Sequence[str]) -> bool:
    """Tell whether one side has just the numbers 0, 1, … for classes, and the other has as many names.

    The names of a user's folders have no order of their own, so they never match a model's numbers.
    """
    numbers = [str(number) for number in range(len(model_classes))]
    image_classes = [normalize_name(name) for name in images.class_names]
    if image_classes == numbers:
        return not any(re.fullmatch(r"-?[\d.]+", name) for name in model_classes)
    return images.is_built_in and list(model_classes) == numbers and len(image_classes) == len(numbers)
