"""These rankers need no trained architecture."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from harness.core.hashing import derive_seed
from harness.core.status import Status
from harness.proxies import PROXIES, Proxy, Score
from harness.rankers.base import Evidence, NodeWiseProxy, Ranker, TrainingFree


def ranks_of(scores: Sequence[Score]) -> np.ndarray:
    """Rank the scores from 1 upwards. A degenerate score ranks lowest, and any other failure gets NaN."""
    from scipy.stats import rankdata

    values = [-np.inf if score.status is Status.DEGENERATE else score.value for score in scores]
    return rankdata(values, nan_policy="omit")


class Raw(TrainingFree):
    """Raw ranks by a proxy's value as it is. A suite names it by the proxy's name alone."""

    proxy: str

    @property
    def label(self) -> str:
        return self.proxy

    def inputs(self) -> list[Proxy]:
        return [PROXIES[self.proxy]]

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        """Score each architecture by the proxy's own value."""
        return np.array([score.value for score in evidence.scores[self.proxy]])


class Random(TrainingFree):
    """Random is the random baseline: it shows what chance gives on a sample."""

    name = "random"
    description = "A random order (baseline)"
    stochastic = True

    def inputs(self) -> list[Proxy]:
        """Ask for no proxy, since the order is random."""
        return []

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        return self.order(evidence.architectures, seed)

    @staticmethod
    def order(architectures: Sequence[str], seed: int) -> np.ndarray:
        """Return a random score for each architecture, which depends on it and the seed alone."""
        return np.array([float(derive_seed("random", seed, arch)) for arch in architectures])


class ParzcDagger(TrainingFree):
    """ParZC† ranks by Σᵢ (sin(ω·i) + 1)·Sᵢ, where Sᵢ is a proxy's value for node i, and i = 0 at the stem."""

    name = "parzc-dagger"
    description = "ParZC†: a node-wise proxy reweighted by depth, as parzc-dagger:snip (Dong et al., 2024)"
    reads_nodes = True

    proxy: NodeWiseProxy
    frequency: float = Field(default=0.25, ge=0)
    """The frequency is ω. Zero gives the raw proxy."""

    def inputs(self) -> list[Proxy]:
        return [PROXIES[self.proxy]]

    def control(self) -> Ranker:
        """Return the baseline to beat, which ranks by the same proxy without weighting its nodes."""
        return Raw(proxy=self.proxy)

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        """Score each architecture by summing the proxy's node values, weighted by a sine of their depth."""
        return np.array([self._weighted_sum(score.nodes) for score in evidence.scores[self.proxy]])

    def _weighted_sum(self, node_values: np.ndarray | None) -> float:
        """Sum one network's node values, weighted by a sine of their depth. A failed score has none."""
        if node_values is None:
            return np.nan
        weights = np.sin(self.frequency * np.arange(len(node_values))) + 1
        return np.sum(weights * node_values)


class AzNas(TrainingFree):
    """AzNas ranks by Σ ln(rank/N) over four proxies, each ranked among the N architectures of the sample."""

    name = "az-nas"
    description = (
        "AZ-NAS: the joint rank of three az_ proxies and flops within the sample (Lee and Ham, 2024)"
    )
    caveat = (
        "The scores of az-nas depend on the sample, because it ranks each component within the sample. As in "
        "its authors' code, a degenerate component ranks lowest, and transformers have no progressivity term."
    )

    components: ClassVar[tuple[str, ...]] = (
        "az_expressivity",
        "az_progressivity",
        "az_trainability",
        "flops",
    )

    def optional(self) -> list[str]:
        """Name the proxy that the ranker can do without. AZ-NAS has no progressivity for transformers."""
        return ["az_progressivity"]

    def inputs(self) -> list[Proxy]:
        """Return the proxies whose log ranks are summed."""
        return [PROXIES[name] for name in self.components]

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        """Sum the components' log ranks. An optional component that never applies is skipped."""
        total = np.zeros(len(evidence.architectures))
        for proxy in self.inputs():
            scores = evidence.scores[proxy.name]
            never_applies = all(score.status is Status.NOT_APPLICABLE for score in scores)
            if never_applies and proxy.name in self.optional():
                continue
            total += np.log(ranks_of(scores) / len(scores))
        return total


class VkdnwAggregate(AzNas):
    """VkdnwAggregate sums log ranks as AZ-NAS does, over the five components of the VKDNW paper."""

    name = "vkdnw-agg"
    description = "The joint rank of vkdnw, jacov, flops and two az_ proxies (Týbl and Neumann, 2025)"
    caveat = (
        "The scores of vkdnw-agg depend on the sample, because it ranks each component within the sample. "
        "A degenerate component ranks lowest."
    )
    components = ("vkdnw", "jacov", "az_expressivity", "az_trainability", "flops")
