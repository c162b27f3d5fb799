"""Summaries of which activation units are on for which images, as nwot and swap need them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.proxies.base import Degenerate, Need, NotApplicable

MAX_EXACT_FLOAT32_COUNT = 2**24
BITS_PER_WORD = 16
"""One float32 sum packs the states of this many images."""


class PatternRecorder:
    """A PatternRecorder keeps one summary for each activation call of a forward pass.

    The summary is nwot's agreement counts for RELU_PATTERNS, and swap's packed patterns for UNIT_PATTERNS.
    """

    def __init__(self, need: Need, batch_size: int) -> None:
        """Start an empty record of which units are on for which images, in one forward pass.

        `need` is RELU_PATTERNS for the proxy nwot, or UNIT_PATTERNS for swap.
        """
        self.includes_smooth = need is Need.UNIT_PATTERNS
        """This is True if GELU and SiLU are recorded as well as rectifiers."""
        self.shapes: set[torch.Size] = set()
        """These are the shapes of the activations that were summarised."""
        self._batch_size = batch_size
        self._summaries: list[Any] = []

    def add(self, activations: Tensor) -> None:
        """Summarise one activation's output, or record None if its first axis cannot be the batch.

        The summary is each unit's packed on-off pattern for swap, which includes the smooth GELU and SiLU.
        For nwot it is the number of units on which each pair of images agrees.
        """
        if activations.dim() < 2 or len(activations) % self._batch_size:
            self._summaries.append(None)
            return
        self.shapes.add(activations.shape)
        if len(activations) > self._batch_size:  # Each image has several rows, one for each of its windows.
            activations = activations.reshape(self._batch_size, -1)
        summarise = pack_patterns if self.includes_smooth else count_agreements
        self._summaries.append(summarise(activations))

    def summaries(self) -> list[Any]:
        """Return the summary of each activation call, or raise the reason why they cannot be used.

        A summary condenses which units were on for which images. None marks a call that had no batch axis.
        """
        require_two_images(self._batch_size)
        name = "ReLU, GELU or SiLU" if self.includes_smooth else "ReLU"
        if not self._summaries:
            raise NotApplicable(f"the network has no {name}")
        if any(summary is None for summary in self._summaries):
            raise NotApplicable(f"a {name}'s input does not have the batch as its first axis")
        return self._summaries


def record_activation(recorders: Sequence[PatternRecorder], activations: Tensor, is_smooth: bool) -> None:
    """Give a rectifier's output to every recorder, and a GELU's or SiLU's only to those that count it."""
    for recorder in recorders:
        if recorder.includes_smooth or not is_smooth:
            recorder.add(activations)


def require_two_images(batch_size: int) -> None:
    """Raise Degenerate on a batch of one image. The "it" of the message is the proxy being computed."""
    if batch_size < 2:
        raise Degenerate("it compares images, and the batch has only one")


def count_agreements(activations: Tensor) -> Tensor:
    """Return the (B, B) counts of the units that are on for both images, or off for both.

    For the on-off patterns c of shape (B, units), that is ccᵀ + (1 − c)(1 − c)ᵀ. The second product follows
    from the first, so only one is computed.
    """
    is_on = _flatten_units(activations).sign()
    unit_count = is_on.shape[1]
    is_on = is_on.float() if unit_count <= MAX_EXACT_FLOAT32_COUNT else is_on.double()
    on_for_both = (is_on @ is_on.T).double()
    on_by_image = on_for_both.diagonal()
    return unit_count + 2 * on_for_both - on_by_image - on_by_image[:, None]


def pack_patterns(activations: Tensor) -> np.ndarray:
    """Return one sortable value per unit, whose bits say for which images the unit is on."""
    # This clamps, because a ReLU here would be recorded as one of the network's.
    is_on = _flatten_units(activations).sign().clamp_(min=0).float()
    batch_size = len(is_on)

    # A product with powers of two packs the bits into 16-bit words, padded to a multiple of 64 bits.
    word_count = math.ceil(batch_size / 64) * 64 // BITS_PER_WORD
    images = torch.arange(batch_size, device=is_on.device)
    place_values = is_on.new_zeros(word_count, batch_size)
    place_values[images // BITS_PER_WORD, images] = (2 ** (images % BITS_PER_WORD)).float()
    words = (place_values @ is_on).cpu().numpy().T.astype(np.uint16, order="C")

    # All the words of a unit are then read as one integer or, if there are too many, as raw bytes.
    return words.view(np.uint64 if batch_size <= 64 else f"V{words[0].nbytes}").ravel()


def _flatten_units(activations: Tensor) -> Tensor:
    """Flatten to (B, units). The units' order does not matter, so channels-last memory is not copied."""
    if not activations.is_contiguous():
        activations = activations.movedim(1, -1)
    return activations.flatten(1)
