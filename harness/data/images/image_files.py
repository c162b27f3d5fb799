"""This module opens image files, and converts an image to pixels in one way for training and prediction."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from harness.core.errors import HarnessError

IMAGE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
"""A file with one of these suffixes is meant as an image. If it is damaged it is refused, not skipped."""
UNMISTAKABLE_FORMATS = ["BMP", "GIF", "JPEG", "JPEG2000", "PNG", "WEBP"]
"""These formats are recognised under any file name. TIFF is not, since cameras' raw files begin like it."""
IGNORED_FORMATS = {"BUFR", "CUR", "EPS", "GRIB", "HDF5", "ICNS", "ICO", "MPEG", "WMF"}
"""These formats are icons, or are formats that Pillow identifies but cannot decode by itself."""
MAX_PIXELS_PER_IMAGE = 80_000_000
MAX_IMAGES = 2_000_000
LIGHT_SHADE = 191
"""A drawing with no shade as dark as this would hardly show on white."""
READ_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)
Size = tuple[int, int]
"""A Size is a width and a height in pixels, in Pillow's order."""


def is_image(path: Path) -> bool:
    """Tell whether the file has a common image suffix, or else a header that Pillow reads."""
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return True
    try:
        with Image.open(path, formats=UNMISTAKABLE_FORMATS + _formats_by_suffix().get(suffix, [])):
            return True
    except READ_ERRORS:
        return False


@cache
def _formats_by_suffix() -> dict[str, list[str]]:
    """Map each file suffix that Pillow can decode to a list with the name of its format."""
    return {
        suffix: [name]
        for suffix, name in Image.registered_extensions().items()
        if name in Image.OPEN and name not in IGNORED_FORMATS
    }


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image and check its header. Damage that shows in the `with` block becomes a HarnessError."""
    try:
        with Image.open(path) as image:
            check_image(image, str(path))
            yield image
    except HarnessError:  # It is a ValueError, which the next clause would catch.
        raise
    except READ_ERRORS as error:
        raise HarnessError(f"{path} cannot be read as an image ({error}). Replace or remove it.") from None


def check_image(image: Image.Image, name: str) -> None:
    """Refuse an image that is huge, or that would lose its content when converted to one 8-bit frame."""
    if _has_over_8_bits(image):
        raise HarnessError(
            f"{name} has over 8 bits a channel. Convert it to values from 0 to 255, with the intensity "
            "window that suits your data."
        )
    if image.width * image.height > MAX_PIXELS_PER_IMAGE:
        raise HarnessError(f"{name} is over the limit of {MAX_PIXELS_PER_IMAGE:,} pixels. Shrink it.")
    # A camera's JPEG (MPO) may carry a preview or a depth map as a frame, and Photoshop's frames are layers.
    frames = 1 if image.format in ("MPO", "PSD") else getattr(image, "n_frames", 1)
    if frames > 1:
        raise HarnessError(f"{name} has {frames} frames. Save the one that you mean as an image of its own.")


def _has_over_8_bits(image: Image.Image) -> bool:
    """Tell whether the image's file has more than 8 bits for each channel.

    Pillow opens a deep colour image as 8-bit RGB, so the mode is not enough. The depth then shows only in the
    TIFF tags, or in the arguments that Pillow will give to the format's decoder.
    """
    if image.mode.startswith(("I", "F")):
        return True
    if image.format == "TIFF":
        bits_per_channel = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, 1)
        return bool(np.max(bits_per_channel) > 8)
    for decoder, _, _, arguments in getattr(image, "tile", None) or []:
        if decoder == "jpeg2k":
            return _jpeg2000_bits(image) > 8
        # The last argument of a PPM decoder is the largest value of a channel.
        if decoder.startswith("ppm") and isinstance(arguments, tuple) and arguments[-1] > 255:
            return True
        # Other decoders get a raw mode, such as RGB;16B for 16 big-endian bits.
        if decoder == "SGI16" or re.search(";16[BLN]", str(arguments)):
            return True
    return False


def _jpeg2000_bits(image: Any) -> int:
    """Read the bit depth of a JPEG 2000 file's first channel. Return 8 if the header is not found."""
    image.fp.seek(0)
    # The code stream starts with these four bytes. The low 7 bits of a later byte hold the depth minus one.
    _, _, header = image.fp.read(2**20).partition(b"\xff\x4f\xff\x51")
    depth_offset = 38
    if len(header) <= depth_offset:
        return 8
    return (header[depth_offset] & 0x7F) + 1


def to_pil_image(pixels: np.ndarray) -> Image.Image:
    """Make a PIL image from a uint8 array (H, W, C)."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def to_pixels(image: Image.Image, size: Size, is_grey: bool) -> np.ndarray:
    """Turn an image upright, make it opaque and grey or RGB, and resize it. Return uint8 (H, W, 1 or 3)."""
    upright = ImageOps.exif_transpose(image)
    if upright.has_transparency_data:
        name = str(getattr(image, "filename", "") or "the image")
        upright = _make_opaque(upright.convert("RGBA"), name)
    resized = upright.convert("L" if is_grey else "RGB").resize(size, Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(resized))


def _make_opaque(image: Image.Image, name: str) -> Image.Image:
    """Lay an RGBA image on white, or on black if all that it shows is light."""
    alpha = np.asarray(image.getchannel("A"))
    if alpha.min() == 255:
        return image
    if alpha.max() == 0:
        raise HarnessError(f"{name} is blank: all of it is transparent. Replace or remove it.")
    visible_shades = np.asarray(image.convert("L"))[alpha > alpha.max() // 2]
    background = "black" if visible_shades.min() > LIGHT_SHADE else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image)
