"""Bayesian optimisation with a Gaussian process and expected improvement."""

import numpy as np
from pydantic import Field

from harness.optimizers.sequential.base import SequentialOptimizer
from harness.optimizers.sequential.search import Search
from harness.optimizers.sequential.surrogate import exponential_ranks, fit_posterior, surrogate_features
from harness.proxies import Proxy, ProxyName
from harness.rankers import Evidence
from harness.rankers.features import FeatureReader

STEPS_PER_KERNEL_FIT = 5


class BayesianOptimisation(SequentialOptimizer):
    name = "bayes-opt"
    description = "Bayesian optimisation with gp's Gaussian process and expected improvement"
    is_incremental = True
    fits_model = True
    options_always_in_key = {"proxies", "start"}

    proxies: list[ProxyName] = []
    start: int = Field(default=10, ge=2)
    """This many random architectures are trained before the first fit."""

    def inputs(self) -> list[Proxy]:
        """Return the proxies to score beforehand, so that `encode` can make features of their scores."""
        return FeatureReader(proxies=self.proxies).inputs()

    def encode(self, evidence: Evidence) -> np.ndarray:
        """Return the features that the Gaussian process reads, with those of `proxies`."""
        return surrogate_features(evidence, self.proxies)

    def explore(self, search: Search) -> None:
        """Train `start` random architectures, and then always the one of highest expected improvement.

        The Gaussian process is fitted again after each training, but its kernel's hyperparameters are tuned
        only every few steps: passing no kernel asks for that.
        """
        from scipy.stats import norm

        features = np.nan_to_num(search.features)
        random_order = search.architectures.get_indexer(search.train_at_random(self.start))
        kernel = None
        while search.can_train:
            trained = search.positions(search.accuracies)
            if (len(trained) - self.start) % STEPS_PER_KERNEL_FIT == 0:
                kernel = None
            targets = exponential_ranks(list(search.accuracies.values()))
            mean, std, kernel = fit_posterior(features, trained, targets, kernel)
            z = (mean - mean[trained].max()) / std
            expected_improvement = std * (z * norm.cdf(z) + norm.pdf(z))
            expected_improvement[trained] = -np.inf
            # Reading the candidates in a random order breaks ties at random.
            chosen = random_order[expected_improvement[random_order].argmax()]
            search.train(search.architectures[chosen])
