"""Searches that train one architecture at a time, and choose the next by what they have seen."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from harness.core.hashing import derive_seed
from harness.proxies import Proxy, ProxyName
from harness.rankers.base import Evidence, Ranker
from harness.rankers.features import FeatureReader, standardise
from harness.spaces.text import words

MOST_VALUES = 20
"""Of one position, that get a feature each."""
Train = Callable[[int], float]
"""From an architecture's position to its accuracy. Each call spends one of the budget."""


def code_table(genomes: Sequence[list[list[str]]]) -> np.ndarray:
    """(n, positions): a code for each word, with each strand padded by −1 to its longest."""
    starts = np.cumsum([0, *np.max([list(map(len, strands)) for strands in genomes], axis=0)])
    table, codes = np.full((len(genomes), starts[-1]), -1, np.int32), dict[str, int]()
    for row, strands in zip(table, genomes, strict=True):
        for start, strand in zip(starts, strands, strict=False):
            row[start : start + len(strand)] = [codes.setdefault(word, len(codes)) for word in strand]
    return table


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
    tournament: int = Field(default=3, ge=1)

    def inputs(self) -> list[Proxy]:
        return []

    def encode(self, evidence: Evidence) -> np.ndarray:
        return code_table(list(map(evidence.space.genes, evidence.architectures)))

    def search(self, features: np.ndarray, train: Train, budget: int, seed: int) -> None:
        """A child is any of the untrained architectures that differ least from its parent."""
        random = np.random.default_rng(derive_seed("selection", seed))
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
        """gp's, and which word stands where in its text, so that cells with like paths can be told apart."""
        columns = code_table([[words(arch)] for arch in evidence.architectures]).T
        one_hot = [column == code for column in columns for code in np.unique(column)[:MOST_VALUES]]
        return np.column_stack([super().encode(evidence), standardise(np.array(one_hot, float).T)])

    def search(self, features: np.ndarray, train: Train, budget: int, seed: int) -> None:
        from scipy.stats import norm, rankdata

        from harness.rankers.process import fit_process

        features = np.nan_to_num(features)
        order = np.random.default_rng(derive_seed("selection", seed)).permutation(len(features))
        trained, kernel = {int(first): train(first) for first in order[: min(budget, self.start)]}, None
        while len(trained) < budget:
            # Exponential quantiles: they stretch the top, where the search is decided.
            targets = -np.log1p(-rankdata(list(trained.values())) / (len(trained) + 1))
            stale = (len(trained) - self.start) % self.refit_every == 0
            process = fit_process(features[list(trained)], targets, None if stale else kernel)
            (mean, std), kernel = process.predict(features, return_std=True), process.kernel_
            std = np.sqrt(np.maximum(std**2 - kernel.k2.noise_level * targets.var(), 1e-12))
            z = (mean - mean[list(trained)].max()) / std
            promise = std * (z * norm.cdf(z) + norm.pdf(z))
            promise[list(trained)] = -np.inf
            chosen = int(order[promise[order].argmax()])
            trained[chosen] = train(chosen)
