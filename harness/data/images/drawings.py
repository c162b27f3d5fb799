"""Tells a plain shape that is drawn in many places, as in toy sets, from copies of one picture."""

import numpy as np
from scipy import ndimage

MAX_SHOT_SPREAD = 1.0
"""The standard deviation, in pixels, of where shots of one object place it."""


def is_one_shape_moved(thumbnails: np.ndarray) -> bool:
    """Whether most of these alike images hold only a plain shape, and its place varies."""
    shapes = [shape for shape in map(_plain_shape, thumbnails) if shape is not None]
    if 2 * len(shapes) <= len(thumbnails):
        return False
    centres = [np.argwhere(shape).mean(0) for shape in shapes]
    return bool(np.std(centres, axis=0).max() > MAX_SHOT_SPREAD)


def _plain_shape(thumbnail: np.ndarray) -> np.ndarray | None:
    """The mask of a solid shape in one shade on another, or None if the image holds more than that."""
    smooth = ndimage.median_filter(thumbnail, 3).astype(float)
    is_light = smooth > (smooth.min() + smooth.max()) / 2
    # A row or column crosses a disc, square or triangle only once, unlike most handwriting.
    if not is_light.any() or max(np.diff(is_light, axis=axis).sum(axis).max() for axis in (0, 1)) > 2:
        return None
    for tone in (is_light, ~is_light):
        if _has_texture(thumbnail, ndimage.minimum_filter(tone, 3), np.ptp(smooth)):
            return None
    return np.asarray(is_light if is_light.mean() < 0.5 else ~is_light)


def _has_texture(thumbnail: np.ndarray, region: np.ndarray, contrast: float) -> bool:
    """Neighbouring pixels deviate together in a texture, and independently in noise."""
    pairs = region[1:] & region[:-1]
    if not pairs.any():
        return False
    deviations = thumbnail - thumbnail[region].mean()
    covariance = (deviations[1:] * deviations[:-1])[pairs].mean()
    standard_error = deviations[region].var() / np.sqrt(pairs.sum())
    return bool(covariance > 2 * standard_error + (0.01 * contrast) ** 2)
