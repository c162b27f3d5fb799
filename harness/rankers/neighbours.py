"""Proxies made less noisy by those of similar architectures, with no labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from harness.proxies import PROXIES, Proxy, ProxyName, Score
from harness.rankers.base import Evidence, Ranker, TrainingFree
from harness.rankers.features import code_table
from harness.rankers.training_free import Raw, ranks_of

ROWS_AT_ONCE = 500


class Smoothed(TrainingFree):
    name = "smoothed"
    description = "A proxy's mean rank over each architecture and its nearest in the sample, as smoothed:snip"

    proxy: ProxyName
    neighbours: int = Field(default=10, ge=1, le=1000)

    def inputs(self) -> list[Proxy]:
        return [PROXIES[self.proxy]]

    def control(self) -> Ranker:
        return Raw(proxy=self.proxy)

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        ranks = np.column_stack([_ranks(evidence.scores[proxy.name]) for proxy in self.inputs()])
        values = self.denoise(nearest_graph(evidence, self.neighbours), ranks)
        failed = np.isnan([score.value for score in evidence.scores[self.proxy]])
        return np.where(failed | ~ranks[:, 0].any(), np.nan, values)

    def denoise(self, graph: Any, ranks: np.ndarray) -> np.ndarray:
        """The first of the (n, inputs) ranks."""
        return (ranks[:, 0] + graph @ ranks[:, 0]) / (1 + graph.sum(1))


class Jdr(Smoothed):
    name = "jdr"
    description = (
        "A proxy denoised with the graph of similar architectures, as jdr:snip (Linkerhägner et al., 2025)"
    )
    caveat = (
        "jdr and smoothed depend on the sample. Their settings were chosen on development cells of "
        "nb201/cifar10, and this use of JDR is ours, not its authors'."
    )

    proxies: list[ProxyName] = ["params", "l2_norm", "grad_norm", "snip", "fisher", "synflow", "meco"]
    """Those that are denoised with it."""
    vectors: int = Field(default=3, ge=1)
    rounds: int = Field(default=5, ge=1, le=100)
    feature_rate: float = Field(default=0.03, ge=0, le=1)
    graph_rate: float = Field(default=0.2, ge=0, le=1)

    def inputs(self) -> list[Proxy]:
        return [PROXIES[name] for name in dict.fromkeys([self.proxy, *self.proxies])]

    def optional(self) -> set[str]:
        return set(self.proxies) - {self.proxy}

    def control(self) -> Ranker:
        return Smoothed(proxy=self.proxy, neighbours=self.neighbours)

    def denoise(self, graph: Any, ranks: np.ndarray) -> np.ndarray:
        from harness.stats.denoising import denoise_jointly

        varying = ranks[:, np.append(True, ranks[:, 1:].any(0))]
        rates = self.feature_rate, self.graph_rate
        return denoise_jointly(graph, varying, self.vectors, self.rounds, *rates)[1][:, 0]


def nearest_graph(evidence: Evidence, neighbours: int) -> Any:
    """A sparse 0-1 matrix that joins two architectures if either is among the other's nearest.

    Distance is the count of choices that differ. Of equals, the earlier in the sample is nearer.
    """
    from scipy.sparse import csr_array
    from scipy.spatial.distance import cdist

    codes = code_table(list(map(evidence.space.genes, evidence.architectures)))
    count, neighbours, targets = len(codes), min(neighbours, len(codes) - 1), []
    for start in range(0, count, ROWS_AT_ONCE):
        distances = cdist(codes[start : start + ROWS_AT_ONCE], codes, "hamming") + 1e-12 * np.arange(count)
        np.fill_diagonal(distances[:, start:], np.inf)
        targets.append(np.argpartition(distances, neighbours)[:, :neighbours])
    links = np.repeat(np.arange(count), neighbours), np.concatenate(targets).ravel()
    graph = csr_array((np.ones(count * neighbours), links), shape=(count, count))
    return graph.maximum(graph.T)


def _ranks(scores: Sequence[Score]) -> np.ndarray:
    """From −½ to ½. A missing score is 0, so that it sways no neighbour."""
    ranks = ranks_of(scores)
    return np.nan_to_num(ranks - (np.isfinite(ranks).sum() + 1) / 2) / len(ranks)
