"""Opens image files, and prepares an image in one way for training and for prediction."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from harness.core.errors import HarnessError

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
"""A file with one of these is meant as an image, so damage to it is refused."""
UNMISTAKABLE_FORMATS = ["BMP", "GIF", "JPEG", "JPEG2000", "PNG", "WEBP"]
"""These are recognised under any name. TIFF is not, since cameras' raw files begin like it."""
NO_PICTURES = {"BUFR", "CUR", "EPS", "GRIB", "HDF5", "ICNS", "ICO", "MPEG", "WMF"}
"""Icons, and the formats that Pillow names but cannot decode by itself."""
MAX_PIXELS = 80_000_000
"""The limit on the pixels of one image."""
MAX_IMAGES = 2_000_000
LIGHT = 191
"""A drawing with no shade darker than this would hardly show on white."""
READ_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)
Size = tuple[int, int]
"""Width and height."""


def is_image(path: Path) -> bool:
    """Whether the file has an everyday image suffix, or else a header that Pillow reads."""
    suffix = path.suffix.lower()
    if suffix in SUFFIXES:
        return True
    try:
        with Image.open(path, formats=UNMISTAKABLE_FORMATS + _formats_by_suffix().get(suffix, [])):
            return True
    except READ_ERRORS:
        return False


@cache
def _formats_by_suffix() -> dict[str, list[str]]:
    readable = Image.registered_extensions().items()
    return {suffix: [name] for suffix, name in readable if name in Image.OPEN and name not in NO_PICTURES}


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """Open an image and check its header. Its pixels are not yet read."""
    try:
        with Image.open(path) as image:
            check(image, str(path))
            yield image
    except HarnessError:
        raise
    except READ_ERRORS as error:
        raise HarnessError(f"{path} cannot be read as an image ({error}). Replace or remove it.") from None


def check(image: Image.Image, name: str) -> None:
    if _has_over_8_bits(image):
        raise HarnessError(f"{name} has over 8 bits a channel. Window it to 0–255, as only you know how.")
    if image.width * image.height > MAX_PIXELS:
        raise HarnessError(f"{name} is over the limit of {MAX_PIXELS:,} pixels. Shrink it.")
    # A camera's JPEG may carry a preview or a depth map behind the photograph, and Photoshop's are layers.
    if image.format not in ("MPO", "PSD") and (frames := getattr(image, "n_frames", 1)) > 1:
        raise HarnessError(f"{name} has {frames} frames. Save the one that you mean as an image of its own.")


def _has_over_8_bits(image: Image.Image) -> bool:
    """Pillow opens a deep colour image as 8-bit RGB, so only the file's own layout shows its depth."""
    if image.mode.startswith(("I", "F")):
        return True
    if image.format == "TIFF":
        return bool(np.max(getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, 1)) > 8)
    for decoder, _, _, layout in getattr(image, "tile", None) or []:
        if decoder == "jpeg2k":
            return _jpeg2000_bits(image) > 8
        if decoder.startswith("ppm") and isinstance(layout, tuple) and layout[-1] > 255:
            return True
        if decoder == "SGI16" or re.search(";16[BLN]", str(layout)):
            return True
    return False


def _jpeg2000_bits(image: Any) -> int:
    """The depth of the first component, which lies 42 bytes into the code stream."""
    image.fp.seek(0)
    _, _, stream = image.fp.read(2**20).partition(b"\xff\x4f\xff\x51")
    return (stream[38] & 0x7F) + 1 if len(stream) > 38 else 8


def as_image(pixels: np.ndarray) -> Image.Image:
    """Make an image from uint8 (H, W, C)."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def prepare(image: Image.Image, size: Size, grey: bool) -> np.ndarray:
    """Return uint8 (H, W, 1 or 3): upright, opaque, grey or RGB, and resized bilinearly."""
    upright = ImageOps.exif_transpose(image)
    if upright.has_transparency_data:
        upright = _on_background(upright.convert("RGBA"), str(getattr(image, "filename", "") or "the image"))
    resized = upright.convert("L" if grey else "RGB").resize(size, Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(resized))


def _on_background(image: Image.Image, name: str) -> Image.Image:
    """Lay an RGBA image on white, or on black if all that it shows is light."""
    alpha = np.asarray(image.getchannel("A"))
    if alpha.min() == 255:
        return image
    if alpha.max() == 0:
        raise HarnessError(f"{name} is blank: all of it is transparent. Replace or remove it.")
    is_light = np.asarray(image.convert("L"))[alpha > alpha.max() // 2].min() > LIGHT
    return Image.alpha_composite(Image.new("RGBA", image.size, "black" if is_light else "white"), image)
