"""ParZC is a small network that learns to rank architectures from their per-node proxy values."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from harness.core.hashing import derive_seed
from harness.core.options import Steps
from harness.proxies import PROXIES, Need, Nodes, Proxy
from harness.rankers.base import Evidence, Learned, NodeWiseProxy
from harness.spaces.layout import align_layouts

if TYPE_CHECKING:
    from harness.proxies.engine.probe import Probe
    from harness.rankers.fitting import Scorer

BASE_STEPS = 400
ABLATION_OPTIONS = {"loss", "mixer", "bayesian"}


def _count_weights(probe: Probe) -> np.ndarray:
    """Return the number of weights in each node of the probe's network."""
    return np.array([weight.numel() for weight in probe.network.weights])


WEIGHT_COUNTS = Proxy("weight_counts", _count_weights, Need.NOTHING, Nodes.LAYER_VALUE, "for ParZC's means")
"""This unlisted proxy counts each node's weights, which turns a sum over weights into a mean."""


class Parzc(Learned):
    """Parzc fits an ensemble of MLP-Mixers to the node values of the labelled architectures.

    The defaults were chosen on development architectures; docs/methods.md says how.
    """

    name = "parzc"
    description = "ParZC: a mixer fitted to a few trained architectures' node values (Dong et al., 2024)"
    caveat = (
        "parzc is the stand-alone mixer, without the authors' graph encoder. Its inputs, size and ensemble "
        "were chosen on 2,000 development architectures of NAS-Bench-201. The shipped samples of that "
        "benchmark contain none of them. The whole space does, and so may another table of its cells. Every "
        "variant keeps the same settings."
    )
    version = 1
    reads_nodes = True
    options_always_in_key = {"proxies", "members", "steps"}

    proxies: list[NodeWiseProxy] = Field(default=["grad_norm", "synflow_bn"], min_length=1)
    members: int = Field(default=4, ge=1, le=100)
    """This many networks are fitted from different seeds, and their ranks are averaged."""
    steps: Steps | None = None
    """Each member trains for this many steps. The default is BASE_STEPS plus one for each label."""
    loss: Literal["diffkendall", "mse", "pairwise"] = "diffkendall"
    mixer: Literal["mlp", "attention", "none"] = "mlp"
    """This kind of layer carries information between the depth segments."""
    bayesian: bool = True

    def control(self) -> Parzc | None:
        """Return the complete ParZC if this is an ablation of it, and otherwise None.

        An ablation changes `loss`, `mixer` or `bayesian`. The complete ParZC has those three at their
        defaults, and shares every other option with this ranker.
        """
        complete = Parzc(**self.model_dump(exclude=ABLATION_OPTIONS))
        return None if complete == self else complete

    def inputs(self) -> list[Proxy]:
        """Return the chosen proxies, and one that counts each node's weights, to turn sums into means."""
        return [*(PROXIES[name] for name in dict.fromkeys(self.proxies)), WEIGHT_COUNTS]

    def encode(self, evidence: Evidence) -> np.ndarray:
        """Return (n, segments, slots × proxies) node values, scaled to [0, 1] within each network and proxy.

        A segment is a stretch of the network's depth, and a slot is a node's place within it. A slot that a
        network does not fill holds 0. A network on which any input failed gets NaN.
        """
        layouts = [evidence.space.layout(arch) for arch in evidence.architectures]
        (segment_count, slot_count), node_positions = align_layouts(layouts)
        features = np.zeros((len(layouts), segment_count, slot_count, len(self.proxies)), np.float32)
        for row, (segments, slots) in enumerate(node_positions):
            weight_counts = evidence.scores[WEIGHT_COUNTS.name][row].nodes
            for column, name in enumerate(self.proxies):
                node_values = evidence.scores[name][row].nodes
                if node_values is None or weight_counts is None:
                    features[row] = np.nan
                    continue
                if PROXIES[name].nodes is Nodes.WEIGHT_SUM:  # ParZC reads the mean over a node's weights.
                    node_values = node_values / weight_counts
                features[row, segments, slots, column] = _min_max_scale(node_values)
        return features.reshape(len(layouts), segment_count, -1)

    def warm_up(self) -> None:
        """Run a one-step fit on two made-up networks, which loads torch and its kernels."""
        features = np.eye(2)[:, None]
        self.model_copy(update={"members": 1, "steps": 1}).predict(features, np.arange(2), features, seed=0)

    def predict(
        self, labelled: np.ndarray, accuracies: np.ndarray, queries: np.ndarray, seed: int
    ) -> np.ndarray:
        """Fit each member of the ensemble to the labels' ranks, and average their ranks of the queries."""
        from scipy.stats import rankdata, zscore

        from harness.rankers.fitting import fit_scorer

        targets = zscore(rankdata(accuracies))
        build_network = partial(self.build_network, labelled[0])
        steps = self.steps or BASE_STEPS + len(labelled)
        ranks_by_member = []
        for member in range(self.members):
            member_seed = derive_seed("parzc", seed, member)
            network = fit_scorer(build_network, labelled, targets, steps, member_seed, self.loss)
            ranks_by_member.append(rankdata(network.predict(queries)))
        return np.mean(ranks_by_member, axis=0)

    def build_network(self, example: np.ndarray) -> Scorer:
        """Return an untrained network that fits `example`, which holds one architecture's features.

        It is an MLP-Mixer over the segments. The option `mixer` names the kind of layer that mixes them, and
        `bayesian` gives two of its layers Gaussian weights.
        """
        from harness.rankers.mixer import Mixer

        segment_count, segment_features = example.shape
        return Mixer(segment_count, segment_features, self.mixer, self.bayesian)


def _min_max_scale(values: np.ndarray) -> np.ndarray:
    """Scale the values linearly to [0, 1]. If they are all equal, they become zeros."""
    return (values - values.min()) / (np.ptp(values) + 1e-8)
