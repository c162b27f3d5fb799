"""Whatever images a user gives a trained model, as the pixels that it was trained on."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from harness.core.console import console
from harness.core.errors import HarnessError
from harness.core.files import user_path
from harness.data.images.image_files import as_image, check, opened, prepare
from harness.data.images.inventory import Inventory

CHANNELS = (1, 3, 4)


def image_paths(path: Path) -> list[Path]:
    """The file, or the images under the folder. Its other files are counted on standard error."""
    if not path.exists():
        raise HarnessError(f"there is no image file or folder {path}.")
    if not path.is_dir():
        return [path]
    inventory = Inventory(path)
    for note in inventory.notes():
        console.print(note)
    return inventory.images


def prepared(images: Any, shape: tuple[int, ...]) -> np.ndarray:
    """uint8 (N, *shape), from a file, a folder, a PIL image, a uint8 image or batch, or a list of them."""
    size, grey = (shape[1], shape[0]), shape[2] == 1

    def read(path: Path) -> np.ndarray:
        with opened(path) as image:
            return prepare(image, size, grey)

    if isinstance(images, str | PathLike):
        return np.stack([read(path) for path in image_paths(user_path(Path(images)))])
    if isinstance(images, Image.Image):
        check(images, "the image")
        return prepare(images, size, grey)[None]
    if isinstance(images, list | tuple) or np.asarray(images).dtype.kind in "OU":
        return np.concatenate([np.empty((0, *shape), np.uint8), *(prepared(item, shape) for item in images)])
    given = np.asarray(images)
    if not grey and given.ndim == 3 and len(given) == 3 and given.shape[-1] not in CHANNELS:
        raise HarnessError(
            f"{given.shape} could be one image with its channels first, or three grey ones. "
            "Put the channels last, or give a list."
        )
    pixels = _batch(given)
    return pixels if pixels.shape[1:] == shape else prepared([as_image(image) for image in pixels], shape)


def _batch(given: np.ndarray) -> np.ndarray:
    """(N, H, W, C). No image is as narrow as a count of channels, so a last axis of that length is one."""
    pixels = given if given.ndim > 2 and given.shape[-1] in CHANNELS else given[..., None]
    if given.dtype != np.uint8 or pixels.ndim not in (3, 4) or pixels.shape[-2] <= max(CHANNELS):
        raise HarnessError(
            f"the images are {given.dtype} {given.shape}. The model takes uint8 (N, H, W) or (N, H, W, 3), "
            "one such image, or paths."
        )
    return pixels if pixels.ndim == 4 else pixels[None]
