"""What the proxies keep of a layer's activations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.proxies.base import Degenerate, Need, NotApplicable

FLOAT32_COUNTS_EXACTLY_TO = 2**24
WORD = 16
"""Bits that one float32 sum packs."""


class Patterns:
    """For each activation of a pass, nwot's agreements or swap's packed patterns."""

    def __init__(self, need: Need, batch_size: int) -> None:
        self.smooth = need is Need.UNIT_PATTERNS
        """Whether GELU and SiLU count as well."""
        self._size, self._records = batch_size, list[Any]()
        self.shapes: set[torch.Size] = set()

    def add(self, activations: Tensor) -> None:
        summarise = pack_patterns if self.smooth else count_agreements
        by_image = activations.dim() > 1 and len(activations) % self._size == 0
        if by_image:
            self.shapes.add(activations.shape)
        windowed = by_image and len(activations) > self._size
        self._records.append(
            summarise(activations.reshape(self._size, -1) if windowed else activations) if by_image else None
        )

    def read(self) -> list[Any]:
        require_pairs(self._size)
        name = "ReLU, GELU or SiLU" if self.smooth else "ReLU"
        if not self._records:
            raise NotApplicable(f"the network has no {name}")
        if any(record is None for record in self._records):
            raise NotApplicable(f"a {name}'s input does not have the batch as its first axis")
        return self._records


def add_to_each(all_patterns: Sequence[Patterns], units: Tensor, smooth: bool) -> None:
    """Add an activation's units to the patterns that count its kind."""
    for patterns in all_patterns:
        if patterns.smooth or not smooth:
            patterns.add(units)


def require_pairs(batch_size: int) -> None:
    if batch_size < 2:
        raise Degenerate("it compares images, and the batch has only one")


def count_agreements(activations: Tensor) -> Tensor:
    """ccᵀ + (1 − c)(1 − c)ᵀ for the on-off patterns c (B, units), from one product in place of two."""
    on = _by_unit(activations).sign()
    units = on.shape[1]
    on = on.float() if units <= FLOAT32_COUNTS_EXACTLY_TO else on.double()
    both = (on @ on.T).double()
    each = both.diagonal()
    return units + 2 * both - each - each[:, None]


def pack_patterns(activations: Tensor) -> np.ndarray:
    """(units,): for each unit, whether it is on for each image, as the bits of one value that sorts."""
    on = _by_unit(activations).sign().clamp_(min=0).float()  # A ReLU here would count as the network's.
    images = torch.arange(len(on), device=on.device)
    place_values = on.new_zeros(-(-len(on) // 64) * 64 // WORD, len(on))
    place_values[images // WORD, images] = (2 ** (images % WORD)).float()
    words = (place_values @ on).cpu().numpy().T.astype(np.uint16, order="C")
    return words.view(np.uint64 if len(on) <= 64 else f"V{words[0].nbytes}").ravel()


def _by_unit(activations: Tensor) -> Tensor:
    """(B, units). Their order is immaterial, so channels-last memory is read as it lies."""
    return (activations if activations.is_contiguous() else activations.movedim(1, -1)).flatten(1)
