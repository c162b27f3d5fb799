"""Rankers that need no trained architecture."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from harness.core.hashing import derive_seed
from harness.core.status import Status
from harness.proxies import PROXIES, Proxy, Score
from harness.rankers.base import Evidence, NodeWiseProxy, Ranker, TrainingFree


def ranks_of(scores: Sequence[Score]) -> np.ndarray:
    """From 1 up. A degenerate score is lowest, and any other failure NaN."""
    from scipy.stats import rankdata

    values = [-np.inf if score.status is Status.DEGENERATE else score.value for score in scores]
    return rankdata(values, nan_policy="omit")


class Raw(TrainingFree):
    """A proxy's total. A suite names it by the proxy alone."""

    proxy: str

    @property
    def label(self) -> str:
        return self.proxy

    def inputs(self) -> list[Proxy]:
        return [PROXIES[self.proxy]]

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        return np.array([score.value for score in evidence.scores[self.proxy]])


class Random(TrainingFree):
    """A random order: what chance gives on this sample."""

    name = "random"
    description = "A random order (baseline)"
    stochastic = True

    def inputs(self) -> list[Proxy]:
        return []

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        return self.order(evidence.architectures, seed)

    @staticmethod
    def order(architectures: Sequence[str], seed: int) -> np.ndarray:
        return np.array([float(derive_seed("random", seed, arch)) for arch in architectures])


class ParzcDagger(TrainingFree):
    """ParZC†: Σᵢ (sin(ω·i) + 1)·Sᵢ over a proxy's node values Sᵢ, with i = 0 at the stem."""

    name = "parzc-dagger"
    description = "ParZC†: a node-wise proxy reweighted by depth, as parzc-dagger:snip (Dong et al., 2024)"
    reads_nodes = True

    proxy: NodeWiseProxy
    frequency: float = Field(default=0.25, ge=0)
    """ω. Zero gives the raw proxy."""

    def inputs(self) -> list[Proxy]:
        return [PROXIES[self.proxy]]

    def control(self) -> Ranker:
        return Raw(proxy=self.proxy)

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        return np.array([self._weighted_sum(score.nodes) for score in evidence.scores[self.proxy]])

    def _weighted_sum(self, nodes: np.ndarray | None) -> float:
        if nodes is None:
            return np.nan
        return np.sum((np.sin(self.frequency * np.arange(len(nodes))) + 1) * nodes)


class AzNas(TrainingFree):
    """Σ ln(rank/N) over four components, each ranked among the N architectures of the sample."""

    name = "az-nas"
    description = (
        "AZ-NAS: the joint rank of three az_ proxies and flops within the sample (Lee and Ham, 2024)"
    )
    caveat = (
        "az-nas ranks within the sample. As in its authors' code, a degenerate component takes that "
        "component's lowest rank, and a transformer has no progressivity."
    )

    components: ClassVar[tuple[str, ...]] = (
        "az_expressivity",
        "az_progressivity",
        "az_trainability",
        "flops",
    )

    def optional(self) -> list[str]:
        return ["az_progressivity"]

    def inputs(self) -> list[Proxy]:
        return [PROXIES[name] for name in self.components]

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        total = np.zeros(len(evidence.architectures))
        for proxy in self.inputs():
            scores = evidence.scores[proxy.name]
            if proxy.name in self.optional() and all(s.status is Status.NOT_APPLICABLE for s in scores):
                continue
            total += np.log(ranks_of(scores) / len(scores))
        return total


class VkdnwAggregate(AzNas):
    name = "vkdnw-agg"
    description = "The joint rank of vkdnw, jacov, flops and two az_ proxies (Týbl and Neumann, 2025)"
    caveat = "vkdnw-agg ranks within the sample. A degenerate component takes that component's lowest rank."
    components = ("vkdnw", "jacov", "az_expressivity", "az_trainability", "flops")
