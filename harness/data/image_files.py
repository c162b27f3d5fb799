"""Finds and opens image files, and prepares an image in one way for training and for prediction."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from harness.core.errors import HarnessError

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
MOST_PIXELS = 80_000_000
"""Of one image."""
MOST_IMAGES = 2_000_000
Size = tuple[int, int]
"""Width and height."""


def is_hidden(name: str) -> bool:
    return name.startswith((".", "__"))


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not is_hidden(path.name)


def images_under(folder: Path, counted: int = 0) -> list[Path]:
    """At any depth, sorted. `counted` others count towards the limit."""
    paths: list[Path] = []
    for root, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not is_hidden(name)]
        paths += filter(is_image, (Path(root, name) for name in names))
        if counted + len(paths) > MOST_IMAGES:
            raise HarnessError(f"{folder} goes over the limit of {MOST_IMAGES:,} images. Take a sample.")
    if not paths:
        raise HarnessError(f"{folder} has no image ({', '.join(sorted(SUFFIXES))}). Fill it or remove it.")
    return sorted(paths)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """Checked by its header, with its pixels not yet read."""
    try:
        with Image.open(path) as image:
            check(image, str(path))
            yield image
    except HarnessError:
        raise
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise HarnessError(f"{path} cannot be read as an image ({error}). Replace or remove it.") from None


def check(image: Image.Image, name: str) -> None:
    if image.mode.startswith(("I", "F")):
        raise HarnessError(f"{name} has over 8 bits a pixel. Window it to 0–255, as only you know how.")
    if image.width * image.height > MOST_PIXELS:
        raise HarnessError(f"{name} is over the limit of {MOST_PIXELS:,} pixels. Shrink it.")
    # A camera's JPEG may carry a preview or a depth map behind the photograph.
    if image.format != "MPO" and (frames := getattr(image, "n_frames", 1)) > 1:
        raise HarnessError(f"{name} has {frames} frames. Save the one that you mean as an image of its own.")


def as_image(pixels: np.ndarray) -> Image.Image:
    """From uint8 (H, W, C)."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def prepare(image: Image.Image, size: Size, grey: bool) -> np.ndarray:
    """uint8 (H, W, 1 or 3): upright, grey or RGB, and resized bilinearly."""
    upright = ImageOps.exif_transpose(image).convert("L" if grey else "RGB")
    return np.atleast_3d(np.asarray(upright.resize(size, Image.Resampling.BILINEAR)))
