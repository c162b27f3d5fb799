"""This module tells a plain shape that is drawn in many places, as in toy sets, from copies of a picture."""

import numpy as np
from scipy import ndimage

MAX_SHOT_SPREAD = 1.0
"""In repeated shots of one object, its centre varies by at most this standard deviation, in pixels."""


def is_one_shape_in_many_places(thumbnails: np.ndarray) -> bool:
    """Tell whether most of these similar images hold only a plain shape, and the shape's position varies."""
    masks = [mask for mask in map(_plain_shape_mask, thumbnails) if mask is not None]
    if len(masks) <= len(thumbnails) / 2:
        return False
    centres = [np.argwhere(mask).mean(0) for mask in masks]
    return bool(np.std(centres, axis=0).max() > MAX_SHOT_SPREAD)


def _plain_shape_mask(thumbnail: np.ndarray) -> np.ndarray | None:
    """Return the mask of a solid shape in one shade on another, or None if the image holds more than that."""
    denoised = ndimage.median_filter(thumbnail, 3).astype(float)
    is_light = denoised > (denoised.min() + denoised.max()) / 2
    if not is_light.any():
        return None
    # A row or column meets the edge of a disc, square or triangle at most twice, unlike most handwriting.
    for axis in (0, 1):
        edges_per_line = np.diff(is_light, axis=axis).sum(axis)
        if edges_per_line.max() > 2:
            return None
    for region in (is_light, ~is_light):
        interior = ndimage.minimum_filter(region, 3)
        if _has_texture(thumbnail, interior, contrast=np.ptp(denoised)):
            return None
    # The smaller of the two regions is the shape, and the larger is the background.
    return np.asarray(is_light if is_light.mean() < 0.5 else ~is_light)


def _has_texture(thumbnail: np.ndarray, region: np.ndarray, contrast: float) -> bool:
    """Tell whether the pixels under the mask `region` show a texture, and not just noise.

    In a texture, a pixel and the one below it deviate from the mean together. In noise they are independent.
    A texture that is fainter than 1% of the image's `contrast` does not count.
    """
    is_pair_inside = region[1:] & region[:-1]
    if not is_pair_inside.any():
        return False
    deviations = thumbnail - thumbnail[region].mean()
    covariance = (deviations[1:] * deviations[:-1])[is_pair_inside].mean()
    standard_error = deviations[region].var() / np.sqrt(is_pair_inside.sum())
    return bool(covariance > 2 * standard_error + (0.01 * contrast) ** 2)
