"""Searches that train one architecture at a time, and choose the next by what they have seen."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from pydantic import Field

from harness.core.hashing import derive_seed
from harness.proxies import Proxy, ProxyName
from harness.rankers.base import Evidence, Ranker
from harness.rankers.features import FeatureReader, code_table, standardise
from harness.spaces.text import words

MAX_VALUES = 20
"""Of one position, that get a feature each."""
Train = Callable[[int], float]
"""From an architecture's position to its accuracy. Each call spends one of the budget."""


def selection_random(seed: int) -> np.random.Generator:
    """Under one seed, every search starts from the same architectures."""
    return np.random.default_rng(derive_seed("selection", seed))


class Sequential(Ranker):
    version: ClassVar[int] = 1

    @abstractmethod
    def encode(self, evidence: Evidence) -> np.ndarray:
        """(n, features)"""

    @abstractmethod
    def search(self, features: np.ndarray, train: Train, budget: int, seed: int) -> None:
        """Trains `budget` distinct architectures. A larger budget must only extend a smaller one's course."""


class Evolution(Sequential):
    name = "evolution"
    description = "Regularised evolution (Real et al., 2019), in a selection suite"
    first_options = {"population", "tournament"}

    population: int = Field(default=10, ge=1)
    tournament: int = Field(default=3, ge=1, le=10_000)

    def inputs(self) -> list[Proxy]:
        return []

    def encode(self, evidence: Evidence) -> np.ndarray:
        return code_table(list(map(evidence.space.genes, evidence.architectures)))

    def search(self, features: np.ndarray, train: Train, budget: int, seed: int) -> None:
        """A child is any of the untrained architectures that differ least from its parent."""
        random = selection_random(seed)
        trained = {
            int(first): train(first)
            for first in random.permutation(len(features))[: min(budget, self.population)]
        }
        while len(trained) < budget:
            living = list(trained)[-self.population :]
            parent = max(random.choice(living, self.tournament), key=trained.__getitem__)
            changes = (features != features[parent]).sum(1, dtype=float)
            changes[list(trained)] = np.inf
            child = int(random.choice(np.flatnonzero(changes == changes.min())))
            trained[child] = train(child)


class BayesianOptimisation(FeatureReader, Sequential):
    name = "bayes-opt"
    description = "Bayesian optimisation with gp's process and expected improvement, in a selection suite"
    refit_every: ClassVar[int] = 5
    first_options = {"proxies", "start"}

    proxies: list[ProxyName] = []
    start: int = Field(default=10, ge=2)
    """Architectures drawn at random before the first fit."""

    def encode(self, evidence: Evidence) -> np.ndarray:
        """gp's but for the flow, and which word stands where in its text, to tell like paths apart."""
        columns = code_table([[words(arch)] for arch in evidence.architectures]).T
        one_hot = [column == code for column in columns for code in np.unique(column)[:MAX_VALUES]]
        return np.column_stack([super().encode(evidence), standardise(np.array(one_hot, float).T)])

    def search(self, features: np.ndarray, train: Train, budget: int, seed: int) -> None:
        from scipy.stats import norm, rankdata

        from harness.rankers.gaussian_process import fit_process, predict_in_batches

        features = np.nan_to_num(features)
        order = selection_random(seed).permutation(len(features))
        trained, kernel = {int(first): train(first) for first in order[: min(budget, self.start)]}, None
        while len(trained) < budget:
            # Exponential quantiles: they stretch the top, where the search is decided.
            targets = -np.log1p(-rankdata(list(trained.values())) / (len(trained) + 1))
            stale = (len(trained) - self.start) % self.refit_every == 0
            process = fit_process(features[list(trained)], targets, None if stale else kernel)
            (mean, std), kernel = predict_in_batches(process, features), process.kernel_
            std = np.sqrt(np.maximum(std**2 - kernel.k2.noise_level * targets.var(), 1e-12))
            z = (mean - mean[list(trained)].max()) / std
            promise = std * (z * norm.cdf(z) + norm.pdf(z))
            promise[list(trained)] = -np.inf
            chosen = int(order[promise[order].argmax()])
            trained[chosen] = train(chosen)
