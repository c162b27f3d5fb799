"""Ground truth is architectures with their trained accuracies, from a benchmark or a user's table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from harness.data.metric import ACCURACY, Metric
from harness.spaces import Space
from harness.spaces.sizes import Sizes

MeasureReader = Callable[[], pd.Series]
"""A measure reader loads one further figure, indexed by architecture. It may have to download a file."""


@dataclass(frozen=True, eq=False)
class Truth:
    """A Truth holds a benchmark's accuracies in memory, with what is known about their trainings."""

    name: str
    description: str
    checksum: str
    """The checksum identifies the data that the accuracies were read from."""
    space: Space | None
    """The space is None if the architectures are only names."""
    accuracies: pd.Series
    """These are indexed by architecture. They are accuracies in percent, unless `metric` says otherwise."""
    images: str = "digits"
    """Proxy batches come from the image set of this name, unless a suite says otherwise."""
    second_accuracies: pd.Series | None = None
    """These accuracies come from a second training of the same architectures. They give the noise ceiling."""
    second_training: str = ""
    """This phrase tells a report's reader where the second training comes from."""
    params: pd.Series | None = None
    """These parameter counts are recorded in the data. They are set only if no space can count them."""
    notes: tuple[str, ...] = ()
    """Each note is a sentence for the user on how the data was read, such as which rows were left out."""
    column: str = ""
    """This column of a user's table holds the accuracies. A minus in front means that it was negated."""
    classes: int | None = None
    """The trained networks had this many classes. It is set only if the proxy images have another number."""
    countable_sizes: tuple[str, ...] = Sizes._fields
    """`space.sizes` gives these sizes (`params`, `flops`) correctly for the networks that were trained."""
    measures: Mapping[str, MeasureReader] = field(default_factory=dict)
    """This maps the name of each further figure to the function that reads it.

    `validation` is an accuracy in percent, and `seconds` is the time that its training took. `validation_12`
    and `seconds_12` are the same for a short training of 12 epochs. `curve` is an array of each epoch's
    validation accuracy. Other names are device costs, or the other columns of a user's table.
    """
    training_images: int | None = None
    """One full training sees this many images (images an epoch times epochs). It is None if unknown.

    It describes the training that a query pays for, which is the one that gives the validation accuracy.
    """
    metric: Metric = ACCURACY
    missing_loss: str = ""
    """This clause says why the task's loss cannot be computed on a proxy batch. It is empty if it can be.

    If it is set, a proxy that reads labels is not applicable.
    """
    proxy_caveat: str = ""
    """This note tells a report's reader how the scored networks and images differ from the trained ones."""

    def second_accuracies_of(self, architectures: Sequence[str]) -> np.ndarray | None:
        """Return the second training's accuracy of each architecture, or None without a second training."""
        if self.second_accuracies is None:
            return None
        return self.second_accuracies.reindex(architectures).to_numpy()
