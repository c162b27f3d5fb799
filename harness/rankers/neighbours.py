"""These rankers denoise a proxy with the scores of similar architectures, and need no labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from harness.proxies import PROXIES, Proxy, ProxyName, Score
from harness.rankers.base import Evidence, Ranker, TrainingFree
from harness.rankers.features import code_table
from harness.rankers.training_free import Raw, ranks_of

DISTANCE_BATCH_SIZE = 500
"""Distances are computed for this many architectures at a time, which bounds the memory."""


class Smoothed(TrainingFree):
    """Smoothed averages a proxy's rank over each architecture and its nearest neighbours in the sample."""

    name = "smoothed"
    description = "A proxy's mean rank over each architecture and its nearest in the sample, as smoothed:snip"

    proxy: ProxyName
    neighbours: int = Field(default=10, ge=1, le=1000)

    def inputs(self) -> list[Proxy]:
        return [PROXIES[self.proxy]]

    def control(self) -> Ranker:
        """Return the baseline to beat, which ranks by the same proxy without smoothing."""
        return Raw(proxy=self.proxy)

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        """Denoise the proxy's ranks. A failure stays a failure, and a constant proxy fails everywhere.

        Each rank is blended with those of the most similar architectures in the sample. Column 0 of `ranks`
        belongs to `proxy`, and any others to proxies that help. The ranks are centred, so a tie of all is 0.
        """
        ranks = np.column_stack([_centred_ranks(evidence.scores[proxy.name]) for proxy in self.inputs()])
        denoised = self.denoise(nearest_graph(evidence, self.neighbours), ranks)
        failed = np.isnan([score.value for score in evidence.scores[self.proxy]])
        is_constant = not ranks[:, 0].any()
        return np.where(failed | is_constant, np.nan, denoised)

    def denoise(self, graph: Any, ranks: np.ndarray) -> np.ndarray:
        """Average column 0 of the (n, inputs) ranks over each vertex of `graph` and its neighbours."""
        proxy_ranks = ranks[:, 0]
        return (proxy_ranks + graph @ proxy_ranks) / (1 + graph.sum(1))


class Jdr(Smoothed):
    """Jdr applies Joint Denoising and Rewiring to the graph of similar architectures and several proxies.

    Each round moves the leading singular vectors of the proxies' ranks and the leading eigenvectors of the
    graph towards each other.
    """

    name = "jdr"
    description = (
        "A proxy denoised with the graph of similar architectures, as jdr:snip (Linkerhägner et al., 2025)"
    )
    caveat = (
        "The scores of jdr and smoothed depend on the sample. Their settings were chosen on development "
        "architectures of nb201/cifar10. JDR's authors do not use it to rank architectures."
    )

    proxies: list[ProxyName] = ["params", "l2_norm", "grad_norm", "snip", "fisher", "synflow", "meco"]
    """These proxies are denoised together with `proxy`."""
    vectors: int = Field(default=3, ge=1)
    rounds: int = Field(default=5, ge=1, le=100)
    feature_rate: float = Field(default=0.03, ge=0, le=1)
    graph_rate: float = Field(default=0.2, ge=0, le=1)

    def inputs(self) -> list[Proxy]:
        """Return the proxy to denoise, which must come first, and then those that help, each once."""
        return [PROXIES[name] for name in dict.fromkeys([self.proxy, *self.proxies])]

    def optional(self) -> set[str]:
        """Name the proxies that the ranker can do without: all but the one that it denoises."""
        return set(self.proxies) - {self.proxy}

    def control(self) -> Ranker:
        """Return the baseline to beat, which only averages the proxy's rank over the same neighbours."""
        return Smoothed(proxy=self.proxy, neighbours=self.neighbours)

    def denoise(self, graph: Any, ranks: np.ndarray) -> np.ndarray:
        """Denoise the (n, inputs) ranks jointly with `graph`, and return column 0, that of `proxy`.

        `graph` joins similar architectures, and each column of `ranks` is one proxy's centred ranks. Joint
        Denoising and Rewiring moves the graph's leading eigenvectors and the ranks' leading singular vectors
        towards each other. The options `vectors` and `rounds` say how many, and how often.
        """
        from harness.stats.denoising import denoise_jointly

        # A proxy that is constant or not applicable has only zeros, and is left out unless it is `proxy`.
        kept_columns = np.append(True, ranks[:, 1:].any(axis=0))
        _, denoised = denoise_jointly(
            graph, ranks[:, kept_columns], self.vectors, self.rounds, self.feature_rate, self.graph_rate
        )
        return denoised[:, 0]


def nearest_graph(evidence: Evidence, neighbours: int) -> Any:
    """Return a sparse (n, n) 0-1 matrix that joins two architectures if either is among the other's nearest.

    The distance is the number of choices in which two architectures differ. At equal distance, the one that
    comes earlier in the sample is nearer.
    """
    from scipy.sparse import csr_array
    from scipy.spatial.distance import cdist

    codes = code_table([evidence.space.genes(arch) for arch in evidence.architectures])
    count = len(codes)
    neighbours = min(neighbours, count - 1)
    tie_breaker = 1e-12 * np.arange(count)
    nearest = []
    for start in range(0, count, DISTANCE_BATCH_SIZE):
        distances = cdist(codes[start : start + DISTANCE_BATCH_SIZE], codes, "hamming") + tie_breaker
        np.fill_diagonal(distances[:, start:], np.inf)  # No architecture is a neighbour of itself.
        nearest.append(np.argpartition(distances, neighbours)[:, :neighbours])
    sources = np.repeat(np.arange(count), neighbours)
    targets = np.concatenate(nearest).ravel()
    directed = csr_array((np.ones(count * neighbours), (sources, targets)), shape=(count, count))
    return directed.maximum(directed.T)


def _centred_ranks(scores: Sequence[Score]) -> np.ndarray:
    """Return the scores' ranks scaled to lie in (−½, ½). A missing score gets 0, and sways no neighbour."""
    ranks = ranks_of(scores)
    mean_rank = (np.isfinite(ranks).sum() + 1) / 2
    return np.nan_to_num(ranks - mean_rank) / len(ranks)
