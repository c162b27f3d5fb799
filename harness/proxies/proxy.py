"""The contract of a zero-cost proxy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from harness.proxies.base import Need, Nodes, Reading

if TYPE_CHECKING:
    from harness.proxies.engine.probe import Probe


@dataclass(frozen=True)
class Proxy:
    """A Proxy is a named formula that scores an untrained network.

    Args:
        name: The name that suites and tables use.
        compute: The formula. It takes a Probe, and returns an array with one value per node, or a single
            value if `nodes` is NONE. It raises Degenerate or NotApplicable if there is no value. A
            formula that needs values from the device is a generator, which gets them from `read`.
        needs: Everything that `compute` reads from `probe.batch`.
        nodes: The kind of value that each node gets.
        source: The paper that defines the proxy.
        version: Raise this when the values change, so that stored scores are not reused.
        reads_labels: True if the formula reads the batch's classes, directly or through the loss.

    Example:
        >>> import torch
        >>> from harness.proxies.engine import score_network
        >>> def count_layers(probe):
        ...     return len(probe.network.weights)
        >>> depth = Proxy("depth", count_layers, Need.NOTHING, Nodes.NONE, "an example")
        >>> scores = score_network(torch.nn.Linear(4, 2), torch.ones(2, 4), torch.arange(2), [depth], seed=0)
        >>> scores["depth"].value
        1.0
    """

    name: str
    compute: Callable[[Probe], float | np.ndarray | Reading[float | np.ndarray]]
    needs: Need
    nodes: Nodes
    source: str
    version: int | str = 1
    reads_labels: bool = False
