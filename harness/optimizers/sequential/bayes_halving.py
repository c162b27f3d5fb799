"""Successive halving in which a Gaussian process chooses the short trainings and the finalists."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from harness.optimizers.sequential.base import SequentialOptimizer
from harness.optimizers.sequential.halving import Share, split_budget
from harness.optimizers.sequential.search import Search
from harness.optimizers.sequential.surrogate import (
    Posterior,
    exponential_ranks,
    fit_posterior,
    surrogate_features,
)
from harness.rankers import Evidence

MAX_SHORT_TRAININGS = 500
"""A fit's time grows with the cube of their number, so a larger budget buys more full trainings instead."""


class BayesHalving(SequentialOptimizer):
    """Bayesian optimisation over short trainings finds the finalists, which are then trained in full.

    benchmarks/scripts/tune_sequential.py chose the defaults by validation accuracy, for a budget of 10.
    """

    name = "bayes-halving"
    description = "Successive halving in which a Gaussian process chooses the short trainings"
    short_trainings = "required"
    fits_model = True

    short_share: Share = 0.4
    """This share of the budget is spent on short trainings."""
    start: int = Field(default=13, ge=2)
    """This many short trainings are of random architectures."""
    rounds: int = Field(default=14, ge=1)
    """The other short trainings are chosen in this many batches, with a fit before each."""
    exploration: float = Field(default=2.0, ge=0)
    """A batch has the candidates whose posterior mean plus this many standard deviations is highest."""
    tune_kernel: bool = False
    """If true, each fit tunes the kernel's hyperparameters by their marginal likelihood."""
    targets: Literal["exponential", "ranks"] = "exponential"
    """The process is fitted to the exponential quantiles of the accuracies' ranks, or to the ranks."""
    finalists: Literal["predicted", "observed"] = "predicted"
    """The finalists have the highest posterior mean, or the highest accuracy after a short training."""

    def encode(self, evidence: Evidence) -> np.ndarray:
        """Return the features that the Gaussian process reads. They need no proxy score."""
        return surrogate_features(evidence, proxies=[])

    def explore(self, search: Search) -> None:
        """Search by short trainings, and spend the rest of the budget on the most promising candidates."""
        short_count, _ = split_budget(search.budget, self.short_share)
        short_count = min(short_count, MAX_SHORT_TRAININGS, len(search.architectures))
        # Reading the candidates in a random order breaks ties at random.
        order = search.architectures.get_indexer(search.shuffled())
        if short_count:  # A budget of 1 buys no short training.
            short_accuracies = self._train_briefly(search, order, short_count)
            if self.finalists == "predicted":
                order = _best_first(order, self._posterior(search, short_accuracies).mean)
            else:
                observed = np.full(len(order), -np.inf)
                observed[list(short_accuracies)] = list(short_accuracies.values())
                order = _best_first(order, observed)
        for arch in search.architectures[order]:
            search.train(arch)

    def _train_briefly(self, search: Search, order: np.ndarray, count: int) -> dict[int, float]:
        """Spend `count` short trainings, and return their accuracies by the candidates' positions.

        The first are those at the head of `order`. The others come in batches, by upper confidence bound.
        """
        accuracies: dict[int, float] = {}
        batch = order[: min(self.start, count)]
        for rounds_left in range(self.rounds, -1, -1):
            for position in batch:
                accuracies[position] = search.train(search.architectures[position], short=True)
            if len(accuracies) == count:
                break
            posterior = self._posterior(search, accuracies)
            upper_bounds = posterior.mean + self.exploration * posterior.std
            upper_bounds[list(accuracies)] = -np.inf
            batch = _best_first(order, upper_bounds)[: math.ceil((count - len(accuracies)) / rounds_left)]
        return accuracies

    def _posterior(self, search: Search, short_accuracies: dict[int, float]) -> Posterior:
        """Predict every candidate from the short trainings so far."""
        from scipy.stats import rankdata

        from harness.rankers.gaussian_process import initial_kernel

        transform = exponential_ranks if self.targets == "exponential" else rankdata
        targets = transform(list(short_accuracies.values()))
        kernel = None if self.tune_kernel else initial_kernel(search.features.shape[1])
        return fit_posterior(search.features, list(short_accuracies), targets, kernel)


def _best_first(order: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Sort the positions in `order` by falling score. Those with equal scores keep their order."""
    return order[np.argsort(-scores[order], kind="stable")]
