"""Training batches, augmented as whole tensors on the device.

Every random choice comes from a NumPy generator on the CPU, so that all devices see the same batches.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.core.transfers import upload
from harness.data.images.splits import Split
from harness.training.augmentation import Batch
from harness.training.jobs import Job


def to_inputs(pixels: Tensor) -> Tensor:
    """Convert uint8 pixels (B, H, W, C) to float32 inputs (B, C, H, W) in [0, 1], channels-last in memory."""
    return (pixels / 255).movedim(-1, 1)


@dataclass(frozen=True, eq=False)
class BatchLoader:
    """This loader holds all images of a split on the device, and cuts augmented batches from them."""

    pixels: Tensor
    """The pixels are uint8, of shape (N, H, W, C)."""
    targets: Tensor
    flip: bool
    """If set, each image is mirrored left to right with probability one half."""
    max_shift: float
    """A random crop moves an image by at most this share of its shorter side."""
    epoch_images: int
    balanced: bool = False
    """If set, an epoch draws equally many images of each class."""
    mean_and_std: tuple[Tensor, Tensor] | None = None
    """If given, each channel's pixels are standardised by these. Otherwise they are scaled to [0, 1]."""

    @classmethod
    def from_split(cls, split: Split, job: Job, device: str) -> "BatchLoader":
        """Return the loader of a split, with the augmentation and the epoch length that the job asks for."""
        pixels = torch.tensor(split.images, device=device)
        targets = torch.tensor(split.labels, device=device)
        # Shifts pay off over hundreds of epochs, and only slow a short training down.
        max_shift = job.max_shift if job.recipe == "paper" else 0
        return cls(pixels, targets, job.flip, max_shift, job.images_per_epoch(len(split)), job.balanced)

    def epoch(self, batch_size: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Yield one epoch's shuffled batches. The last may be short. Only a balanced epoch repeats images."""
        indices = self._balanced_indices(rng) if self.balanced else np.arange(len(self.targets))
        order = rng.permutation(indices)[: self.epoch_images]
        for start in range(0, len(order), batch_size):
            yield self._augmented(order[start : start + batch_size], rng)

    def draw(self, batch_size: int, rng: np.random.Generator) -> Batch:
        """Return a batch of images drawn uniformly, with replacement."""
        return self._augmented(rng.integers(len(self.targets), size=batch_size), rng)

    def unaugmented(self, image_count: int, batch_count: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Yield so many distinct images as they are, shuffled into batches of nearly equal size."""
        order = rng.permutation(len(self.targets))[:image_count]
        for indices in np.array_split(order, batch_count):
            pixels, targets = self._take(indices)
            yield self._to_inputs(pixels), targets

    @cached_property
    def _host_targets(self) -> np.ndarray:
        return self.targets.cpu().numpy()

    def _take(self, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the pixels and the targets of these images."""
        positions = upload(indices, self.pixels.device)
        return self.pixels[positions], self.targets[positions]

    def _to_inputs(self, pixels: Tensor) -> Tensor:
        if self.mean_and_std is None:
            return to_inputs(pixels)
        mean, std = self.mean_and_std
        return ((pixels - mean) / std).movedim(-1, 1)

    def _balanced_indices(self, rng: np.random.Generator) -> np.ndarray:
        """Return equally many indices of each class. An image repeats only once its class is used up."""
        targets = self._host_targets
        classes = np.unique(targets)
        images_per_class = math.ceil(self.epoch_images / len(classes))
        indices = []
        for image_class in classes:
            members = rng.permutation(np.flatnonzero(targets == image_class))
            indices.append(np.resize(members, images_per_class))  # This cuts or cycles the array.
        return np.concatenate(indices)

    def _augmented(self, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        """Return the batch of these images, each padded with zeros, cropped at random and perhaps flipped."""
        _, height, width, _ = self.pixels.shape
        padding = round(self.max_shift * min(height, width))
        pixels, targets = self._take(indices)
        if not (padding or self.flip):
            return self._to_inputs(pixels), targets

        # Each image gets its own rows and columns, so that one indexing operation crops and flips them all.
        count = len(indices)
        rows = rng.integers(2 * padding + 1, size=(count, 1)) + np.arange(height)
        columns = rng.integers(2 * padding + 1, size=(count, 1)) + np.arange(width)
        if self.flip:
            is_flipped = rng.random((count, 1)) < 0.5
            columns = np.where(is_flipped, columns[:, ::-1], columns)
        padded = functional.pad(pixels, (0, 0, padding, padding, padding, padding))
        positions = np.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]
        crops = padded[tuple(upload(position, pixels.device) for position in positions)]
        return self._to_inputs(crops), targets
