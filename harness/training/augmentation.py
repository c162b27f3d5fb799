"""Random changes to a batch of images, which let a network learn more from few of them.

Images have the shape (B, C, H, W). Every random choice comes from a NumPy generator on the CPU, so that all
devices see the same batches.
"""

import math

import numpy as np
from torch import Tensor

from harness.core.transfers import upload

Batch = tuple[Tensor, Tensor]
"""A Batch is a network's inputs and their targets."""
MIXUP_CONCENTRATION = 0.1
"""The paper's recipe draws each image's share from a symmetric beta distribution with this parameter."""
SIDE_PER_SHIFT = 14
"""An image may move by one pixel for every so many pixels of its shorter side, which gives 2 of 28."""


def shift_slightly(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Move each image by a few whole pixels, and fill the gap by repeating its border.

    Whole pixels need no interpolation, which would blur the texture of a small image.
    """
    count, _, height, width = images.shape
    reach = min(height, width) // SIDE_PER_SHIFT
    rows = np.clip(rng.integers(-reach, reach + 1, (count, 1)) + np.arange(height), 0, height - 1)
    columns = np.clip(rng.integers(-reach, reach + 1, (count, 1)) + np.arange(width), 0, width - 1)
    positions = np.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]
    pixels = images.movedim(1, -1)
    return pixels[tuple(upload(position, images.device) for position in positions)].movedim(-1, 1)


def sometimes_cutmix(inputs: Tensor, targets: Tensor, rng: np.random.Generator) -> Batch:
    """Apply CutMix to half of the batches, with a box whose area is drawn uniformly.

    `targets` holds class probabilities, (B, classes). They are mixed in the same shares as the pixels.
    """
    if rng.random() < 0.5:
        return inputs, targets
    partners = upload(rng.permutation(len(inputs)), inputs.device)
    return _cutmix(inputs, targets, partners, rng.random(), rng)


def mixup_or_cutmix(inputs: Tensor, targets: Tensor, rng: np.random.Generator) -> Batch:
    """Mix each image with another of the batch, by MixUp or by CutMix at even odds.

    `targets` holds class probabilities, (B, classes). They are mixed in the same shares as the pixels.
    """
    kept_share = rng.beta(MIXUP_CONCENTRATION, MIXUP_CONCENTRATION)
    partners = upload(rng.permutation(len(inputs)), inputs.device)
    if rng.random() < 0.5:  # MixUp blends the two images.
        return inputs[partners].lerp(inputs, kept_share), targets[partners].lerp(targets, kept_share)
    return _cutmix(inputs, targets, partners, 1 - kept_share, rng)


def random_box(images: Tensor, area_share: float, rng: np.random.Generator) -> tuple[slice, slice]:
    """Return the rows and the columns of a box about a random centre. Any overhang is cut off."""
    spans = []
    for side in images.shape[-2:]:
        centre = rng.uniform(0, side)
        half_length = side * math.sqrt(area_share) / 2
        spans.append(slice(max(0, round(centre - half_length)), round(centre + half_length)))
    rows, columns = spans
    return rows, columns


def _cutmix(
    inputs: Tensor, targets: Tensor, partners: Tensor, area_share: float, rng: np.random.Generator
) -> Batch:
    """Paste a box of its partner into each image, and mix their targets by the area that each covers."""
    rows, columns = random_box(inputs, area_share, rng)
    mixed = inputs.clone()
    mixed[..., rows, columns] = inputs[partners][..., rows, columns]
    kept_share = 1 - inputs[..., rows, columns].numel() / inputs.numel()
    return mixed, targets[partners].lerp(targets, kept_share)
