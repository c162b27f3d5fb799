"""ParZC: a small network that learns to rank architectures from their per-node proxy values."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from harness.core.hashing import derive_seed
from harness.core.options import Steps
from harness.proxies import PROXIES, Need, Nodes, Proxy
from harness.rankers.base import Evidence, Learned, NodeWiseProxy
from harness.spaces.base import align

if TYPE_CHECKING:
    from harness.proxies.engine.probe import Probe
    from harness.rankers.fitting import Scorer

BASE_STEPS = 400
ABLATIONS = {"loss", "mixer", "bayesian"}


def _count_weights(probe: Probe) -> np.ndarray:
    return np.array([weight.numel() for weight in probe.subject.weights])


WEIGHT_COUNTS = Proxy("weight_counts", _count_weights, Need.NOTHING, Nodes.LAYER_VALUE, "for ParZC's means")


class Parzc(Learned):
    """The defaults were chosen on development architectures; docs/methods.md says how."""

    name = "parzc"
    description = "ParZC: a mixer fitted to a few trained architectures' node values (Dong et al., 2024)"
    caveat = (
        "parzc is the stand-alone mixer, without the authors' graph encoder. Its inputs, size and ensemble "
        "were chosen on 2,000 development cells of NAS-Bench-201, which its whole space includes and the "
        "shipped samples do not. Every variant keeps those settings."
    )
    version = 1
    reads_nodes = True
    first_options = {"proxies", "members", "steps"}

    proxies: list[NodeWiseProxy] = Field(default=["grad_norm", "synflow_bn"], min_length=1)
    members: int = Field(default=4, ge=1, le=100)
    """Networks fitted from different starts, whose ranks are averaged."""
    steps: Steps | None = None
    """For each member. By default 400, and one more for each label."""
    loss: Literal["diffkendall", "mse", "pairwise"] = "diffkendall"
    mixer: Literal["mlp", "attention", "none"] = "mlp"
    """What carries information between segments."""
    bayesian: bool = True

    def control(self) -> Parzc | None:
        whole = Parzc(**self.model_dump(exclude=ABLATIONS))
        return None if whole == self else whole

    def inputs(self) -> list[Proxy]:
        return [*(PROXIES[name] for name in dict.fromkeys(self.proxies)), WEIGHT_COUNTS]

    def encode(self, evidence: Evidence) -> np.ndarray:
        """(n, segments, slots × proxies). An empty slot is 0."""
        grid, places = align([evidence.space.layout(arch) for arch in evidence.architectures])
        features = np.zeros((len(places), *grid, len(self.proxies)), np.float32)
        for row, (segments, slots) in enumerate(places):
            counts = evidence.scores[WEIGHT_COUNTS.name][row].nodes
            for column, name in enumerate(self.proxies):
                nodes = evidence.scores[name][row].nodes
                if nodes is None or counts is None:
                    features[row] = np.nan
                else:
                    means = nodes / counts if PROXIES[name].nodes is Nodes.WEIGHT_SUM else nodes
                    features[row, segments, slots, column] = min_max(means)
        return features.reshape(len(places), grid[0], -1)

    def warm_up(self) -> None:
        features = np.eye(2)[:, None]
        self.model_copy(update={"members": 1, "steps": 1}).predict(features, np.arange(2), features, seed=0)

    def predict(
        self, labelled: np.ndarray, accuracies: np.ndarray, queries: np.ndarray, seed: int
    ) -> np.ndarray:
        from scipy.stats import rankdata, zscore

        from harness.rankers.fitting import fit_scorer

        targets, make = zscore(rankdata(accuracies)), partial(self.network, labelled[0])
        steps = self.steps or BASE_STEPS + len(labelled)
        seeds = (derive_seed("parzc", seed, member) for member in range(self.members))
        networks = (fit_scorer(make, labelled, targets, steps, its, self.loss) for its in seeds)
        return np.mean([rankdata(network.predict(queries)) for network in networks], axis=0)

    def network(self, features: np.ndarray) -> Scorer:
        """For architectures with features like these."""
        from harness.rankers.mixer import Mixer

        return Mixer(len(features), features.shape[1], self.mixer, self.bayesian)


def min_max(values: np.ndarray) -> np.ndarray:
    """One network's node values, scaled to [0, 1] among themselves. Equal values give zeros."""
    return (values - values.min()) / (np.ptp(values) + 1e-8)
