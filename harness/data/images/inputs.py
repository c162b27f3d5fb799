"""This module converts the images that a user gives a trained model into pixels like those it trained on."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from harness.core.console import console
from harness.core.errors import HarnessError
from harness.core.files import user_path
from harness.data.images.image_files import check_image, open_image, to_pil_image, to_pixels
from harness.data.images.inventory import Inventory

CHANNEL_COUNTS = (1, 3, 4)


def image_paths(path: Path) -> list[Path]:
    """Return the file itself, or all images under a folder. Skipped files are reported on standard error."""
    if not path.exists():
        raise HarnessError(f"there is no image file or folder {path}.")
    if not path.is_dir():
        return [path]
    inventory = Inventory(path)
    for note in inventory.notes():
        console.print(note)
    return inventory.images


def prepare_images(images: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Convert images of any size and colour mode to a model's input shape, as was done in training.

    Args:
        images: The path of a file or a folder, a PIL image, a uint8 array of one image or of a batch with its
            channels last, or a list of any of these.
        shape: The height, width and channels that the model takes.

    Returns:
        A uint8 array (N, *shape).

    Example:
        >>> prepare_images([Image.new("RGB", (40, 30)), np.zeros((16, 16), np.uint8)], shape=(8, 8, 1)).shape
        (2, 8, 8, 1)
    """
    height, width, channels = shape
    is_grey = channels == 1
    if isinstance(images, str | PathLike):
        arrays = []
        for path in image_paths(user_path(Path(images))):
            with open_image(path) as image:
                arrays.append(to_pixels(image, (width, height), is_grey))
        return np.stack(arrays)
    if isinstance(images, Image.Image):
        check_image(images, "the image")
        return to_pixels(images, (width, height), is_grey)[None]
    # NumPy holds paths as objects or as Unicode text.
    if isinstance(images, list | tuple) or np.asarray(images).dtype.kind in "OU":
        batches = [prepare_images(item, shape) for item in images]
        return np.concatenate(batches) if batches else np.empty((0, *shape), np.uint8)

    array = np.asarray(images)
    if not is_grey and array.ndim == 3 and len(array) == 3 and array.shape[-1] not in CHANNEL_COUNTS:
        raise HarnessError(
            f"{array.shape} could be one image with its channels first, or three grey ones. "
            "Put the channels last, or give a list."
        )
    batch = _as_batch(array)
    if batch.shape[1:] == shape:
        return batch
    return prepare_images([to_pil_image(pixels) for pixels in batch], shape)


def _as_batch(array: np.ndarray) -> np.ndarray:
    """Add the axes that a uint8 image or batch lacks, to make it (N, H, W, C).

    No image is only 1, 3 or 4 pixels wide, so a last axis of that length holds the channels.
    """
    has_channel_axis = array.ndim > 2 and array.shape[-1] in CHANNEL_COUNTS
    pixels = array if has_channel_axis else array[..., None]
    if array.dtype != np.uint8 or pixels.ndim not in (3, 4) or pixels.shape[-2] <= max(CHANNEL_COUNTS):
        raise HarnessError(
            f"the images are {array.dtype} {array.shape}. The model takes uint8 (N, H, W) or (N, H, W, 3), "
            "one such image, or paths."
        )
    return pixels if pixels.ndim == 4 else pixels[None]
