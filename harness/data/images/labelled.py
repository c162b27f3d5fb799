"""This module loads labelled images on which a trained model is tested.

Unlike a data set for a search, they need no training split, and any number of classes will do.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.core.errors import HarnessError
from harness.data.images.datasets import DATASETS
from harness.data.images.folders import PixelFormat, read_folder_for_test
from harness.data.images.image_files import to_pil_image, to_pixels
from harness.data.images.npz import read_npz_for_test
from harness.data.images.splits import MAX_GIGABYTES, Split

NPZ_ADVICE = (
    "Give a folder of labelled images, or an .npz file with uint8 test_images of shape (N, H, W) or "
    "(N, H, W, 3), and test_labels from 0 up."
)


@dataclass(frozen=True, eq=False)
class LabelledImages:
    """LabelledImages are test images in a model's input shape, with classes that are still their own.

    Attributes:
        origin: The set's name, for reports and messages.
        split: The images, whose labels are positions in `class_names`.
        class_names: The classes that have images. A set that only numbers them has the numbers as text.
        notes: Sentences that tell the user how the set was read.
        is_built_in: True if the set is built in, so that its classes are in their official order.
    """

    origin: str
    split: Split
    class_names: list[str]
    notes: list[str]
    is_built_in: bool = False


def load_labelled(name_or_path: str, origin: str, shape: tuple[int, ...]) -> LabelledImages:
    """Load a set's test split or, if it has none, all its images.

    Args:
        name_or_path: What `locate_dataset` returned.
        origin: The set's name, for reports and messages.
        shape: The height, width and channels that the model takes.

    Returns:
        The images, converted as `predict` converts them.

    Example:
        >>> load_labelled("digits", "digits", shape=(16, 16, 3)).split.images.shape
        (400, 16, 16, 3)
    """
    height, width, channels = shape
    image_format = PixelFormat((width, height), is_grey=channels == 1)
    path = Path(name_or_path)
    if name_or_path in DATASETS:
        dataset = DATASETS[name_or_path].dataset()
        split, notes = _converted(dataset.test, image_format)
        notes = ["Only the set's test split is used.", *notes]
        return LabelledImages(origin, split, list(dataset.names), notes, is_built_in=True)

    if path.is_dir():
        split, class_names, notes = read_folder_for_test(path, image_format)
    else:
        split, notes = read_npz_for_test(path, NPZ_ADVICE)
        split, conversion_notes = _converted(split, image_format)
        notes += conversion_notes
        class_names = [str(number) for number in range(split.labels.max() + 1)]
    present, targets = np.unique(split.labels, return_inverse=True)
    present_names = [class_names[number] for number in present]
    return LabelledImages(origin, replace(split, labels=targets), present_names, notes)


def _converted(split: Split, image_format: PixelFormat) -> tuple[Split, list[str]]:
    """Return the split in this size and colour mode, and notes on what that changed."""
    count, height, width, channels = split.images.shape
    if (height, width, channels) == image_format.shape:
        return split, []
    if count * np.prod(image_format.shape) > MAX_GIGABYTES * 2**30:
        raise HarnessError(f"at the model's size, the images take over {MAX_GIGABYTES} GB. Take a sample.")
    images = np.empty((count, *image_format.shape), np.uint8)
    for position, image in enumerate(split.images):
        images[position] = to_pixels(to_pil_image(image), image_format.size, image_format.is_grey)
    return replace(split, images=images), image_format.conversion_notes({(width, height)}, channels == 1)
