"""Successive halving over a short and a full training."""

import numpy as np

from harness.optimizers.sequential.evolution import selection_random
from harness.proxies import Proxy
from harness.rankers.base import Ranker

SHORT_SHARE = 12 / 200
"""Of a full training's epochs."""


class Halving(Ranker):
    name = "successive-halving"
    description = (
        "Successive halving (Jamieson and Talwalkar, 2016) from 12 epochs to 200, in a selection suite"
    )

    def inputs(self) -> list[Proxy]:
        return []

    def rungs(self, short_accuracies: np.ndarray, budget: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Those that it trains briefly, and those that it then trains in full, each for half the budget."""
        finalists = budget - budget // 2
        order = selection_random(seed).permutation(len(short_accuracies))
        tried = order[: int(budget // 2 / SHORT_SHARE)]
        best_first = tried[np.argsort(-short_accuracies[tried], kind="stable")]
        return tried, (best_first if len(tried) else order)[:finalists]
