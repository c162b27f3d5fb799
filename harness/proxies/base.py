"""What a proxy is, and what it returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, StrEnum, auto
from typing import TYPE_CHECKING, Literal

import numpy as np

from harness.core.status import Status

if TYPE_CHECKING:
    from harness.proxies.engine.probe import Probe

Precision = Literal["float32", "bf16"]
"""Of the passes over the batch. The other passes gain too little from bfloat16, or need every digit."""


@dataclass(frozen=True, eq=False)
class Score:
    """One proxy's verdict on one network. Higher is better."""

    value: float
    """NaN unless the status is "ok"."""
    nodes: np.ndarray | None = None
    """One value for each convolution and linear layer, summing to `value`. None if there are none."""
    status: Status = Status.OK
    reason: str = ""


class Degenerate(Exception):
    """Raised by a proxy whose value is undefined on this network and batch."""


class NotApplicable(Exception):
    """Raised by a proxy that has no meaning on this kind of network."""


class Need(Flag):
    """What a proxy reads from the pass over the batch. The pass records only what is needed."""

    NOTHING = 0
    GRADIENTS = auto()
    OUTPUT_GRADIENTS = auto()
    CURVATURE = auto()
    JACOBIAN = auto()
    RELU_PATTERNS = auto()
    UNIT_PATTERNS = auto()


class Nodes(StrEnum):
    """What a proxy's value for one layer is."""

    NONE = "none"
    WEIGHT_SUM = "a sum over the layer's weights"
    LAYER_VALUE = "one figure for the layer"
    IF_GIVEN = "as the function returns it, if it returns one for each layer"


@dataclass(frozen=True)
class Proxy:
    name: str
    compute: Callable[[Probe], float | np.ndarray]
    """Returns one value a node, or the network's value if `nodes` is NONE."""
    needs: Need
    nodes: Nodes
    source: str
    version: int | str = 1
    """Raise it when the values change, so that stored scores are not reused."""
