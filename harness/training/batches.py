"""Training batches, augmented as whole tensors on the device. Every draw is made on the CPU, from a seed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.data.images.splits import Split
from harness.training.jobs import Job

SHIFT = 4 / 28
"""The most that a crop moves the image, as a share of its side."""
MIXING_CONCENTRATION = 0.1
Batch = tuple[Tensor, Tensor]


def to_inputs(pixels: Tensor) -> Tensor:
    """uint8 (B, H, W, C) to float32 (B, C, H, W) in [0, 1], channels-last in memory."""
    return (pixels / 255).movedim(-1, 1)


@dataclass(frozen=True, eq=False)
class Feed:
    pixels: Tensor
    labels: Tensor
    flip: bool
    shift: float
    epoch_images: int
    balanced: bool = False

    @classmethod
    def of(cls, split: Split, job: Job, device: str) -> "Feed":
        pixels, labels = (torch.tensor(array, device=device) for array in (split.images, split.labels))
        # Shifts pay off over hundreds of epochs, and only slow a short training down.
        shift = SHIFT * (job.recipe == "paper")
        return cls(pixels, labels, job.flip, shift, job.images_an_epoch(len(split)), job.balanced)

    def epoch(self, size: int, random: np.random.Generator) -> Iterator[Batch]:
        """Shuffled, and none twice unless it is `balanced`. The last batch may be short."""
        order = random.permutation(self._even(random) if self.balanced else len(self.labels))[
            : self.epoch_images
        ]
        for start in range(0, len(order), size):
            yield self._augmented(order[start : start + size], random)

    def draw(self, size: int, random: np.random.Generator) -> Batch:
        """Uniformly, with replacement."""
        return self._augmented(random.integers(len(self.labels), size=size), random)

    def _even(self, random: np.random.Generator) -> np.ndarray:
        """Equally many images of each class. One repeats only once all of its class have come."""
        labels = self.labels.cpu().numpy()
        classes = [random.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
        return np.concatenate(
            [np.resize(its, math.ceil(self.epoch_images / len(classes))) for its in classes]
        )

    def _augmented(self, chosen: np.ndarray, random: np.random.Generator) -> Batch:
        """Pad with zeros, crop at random and perhaps flip, all as one look-up."""
        _, height, width, _ = self.pixels.shape
        pad = round(self.shift * min(height, width))
        if not (pad or self.flip):
            return to_inputs(self.pixels[chosen]), self.labels[chosen]
        rows, columns = (
            random.integers(2 * pad + 1, size=(len(chosen), 1)) + np.arange(side) for side in (height, width)
        )
        if self.flip:
            columns = np.where(random.random((len(chosen), 1)) < 0.5, columns[:, ::-1], columns)
        padded = functional.pad(self.pixels[chosen], (0, 0, pad, pad, pad, pad))
        crops = padded[np.arange(len(chosen))[:, None, None], rows[:, :, None], columns[:, None, :]]
        return to_inputs(crops), self.labels[chosen]


def mix(inputs: Tensor, targets: Tensor, random: np.random.Generator) -> Batch:
    """MixUp or CutMix, at even odds, with a shuffled copy of the batch. `targets` is (B, classes)."""
    kept = random.beta(MIXING_CONCENTRATION, MIXING_CONCENTRATION)
    partners = random.permutation(len(inputs))
    if random.random() < 0.5:
        mixed = inputs[partners].lerp(inputs, kept)
    else:
        box: Any = (..., *(_span(side, math.sqrt(1 - kept), random) for side in inputs.shape[2:]))
        mixed = inputs.clone()
        mixed[box] = inputs[partners][box]
        kept = 1 - inputs[box].numel() / inputs.numel()
    return mixed, targets[partners].lerp(targets, kept)


def _span(side: int, share: float, random: np.random.Generator) -> slice:
    """That share of a side, about a random centre. What overhangs the image is cut off."""
    centre, half = random.uniform(0, side), side * share / 2
    return slice(max(0, round(centre - half)), round(centre + half))
