"""Ground truth in hand, whether a benchmark's or a user's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from harness.spaces import Space
from harness.spaces.base import Sizes


@dataclass(frozen=True, eq=False)
class Truth:
    name: str
    description: str
    checksum: str
    space: Space | None
    """None if the architectures are only names."""
    accuracies: pd.Series
    """In percent, indexed by architecture."""
    images: str = "digits"
    """The image set that proxy batches come from, unless a suite says otherwise."""
    second: pd.Series | None = None
    """The accuracies of another training of the same architectures, which `second_training` describes."""
    second_training: str = ""
    params: pd.Series | None = None
    """Parameter counts, where no space gives them."""
    notes: tuple[str, ...] = ()
    column: str = ""
    """Of a user's table, with a minus in front if it is negated."""
    classes: int | None = None
    """Of the trained networks, if the proxy images have another number."""
    counted: tuple[str, ...] = Sizes._fields
    """The sizes that the space gives rightly for the trained networks."""
    measures: Mapping[str, Callable[[], pd.Series]] = field(default_factory=dict)
    """Further figures by architecture, each read when asked for. `validation` is an accuracy in percent, and
    `seconds` is what its training took. `validation_12` and `seconds_12` are of a training of 12 epochs.
    `curve` is an array of each epoch's validation accuracy."""
    training_images: int | None = None
    """The number of images that one full training sees (images an epoch times epochs), where it is known.

    It describes the training that a query pays for, which is the one that gives the validation accuracy.
    """

    def second_for(self, architectures: Sequence[str]) -> np.ndarray | None:
        return None if self.second is None else self.second.reindex(architectures).to_numpy()
