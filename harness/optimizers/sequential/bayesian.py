"""Bayesian optimisation with a Gaussian process and expected improvement."""

import numpy as np
from pydantic import Field

from harness.optimizers.sequential.base import SequentialOptimizer
from harness.optimizers.sequential.search import Search
from harness.proxies import Proxy, ProxyName
from harness.rankers import Evidence
from harness.rankers.features import FeatureReader, code_table, standardise
from harness.spaces.text import split_words

MAX_ONE_HOT_VALUES = 20
"""At most this many of the words that stand at one position of the text get a feature each."""
STEPS_PER_KERNEL_FIT = 5


class BayesianOptimisation(SequentialOptimizer):
    name = "bayes-opt"
    description = "Bayesian optimisation with gp's Gaussian process and expected improvement"
    is_incremental = True
    options_always_in_key = {"proxies", "start"}

    proxies: list[ProxyName] = []
    start: int = Field(default=10, ge=2)
    """This many random architectures are trained before the first fit."""

    def inputs(self) -> list[Proxy]:
        """Return the proxies to score beforehand, so that `encode` can make features of their scores."""
        return FeatureReader(proxies=self.proxies).inputs()

    def encode(self, evidence: Evidence) -> np.ndarray:
        """Return gp's graph and proxy features, and a one-hot code of each word in the architecture's text.

        The words tell apart architectures whose graphs have the same features.
        """
        features = FeatureReader(proxies=self.proxies).encode(evidence)
        word_codes = code_table([[split_words(arch)] for arch in evidence.architectures])
        one_hot = []
        for column in word_codes.T:
            one_hot += [column == code for code in np.unique(column)[:MAX_ONE_HOT_VALUES]]
        return np.column_stack([features, standardise(np.array(one_hot, float).T)])

    def explore(self, search: Search) -> None:
        """Train `start` random architectures, and then always the one of highest expected improvement.

        The Gaussian process is fitted again after each training, but its kernel's hyperparameters are tuned
        only every few steps: passing no kernel asks for that.
        """
        from scipy.stats import norm, rankdata

        from harness.rankers.gaussian_process import fit_process, predict_in_batches

        features = np.nan_to_num(search.features)
        random_order = search.architectures.get_indexer(search.train_at_random(self.start))
        kernel = None
        while search.can_train:
            trained = search.positions(search.accuracies)
            # The targets are the ranks' exponential quantiles, which spread out the best architectures.
            targets = -np.log1p(-rankdata(list(search.accuracies.values())) / (len(trained) + 1))
            if (len(trained) - self.start) % STEPS_PER_KERNEL_FIT == 0:
                kernel = None
            process = fit_process(features[trained], targets, kernel)
            kernel = process.kernel_
            mean, noisy_std = predict_in_batches(process, features)
            # The kernel's second term is the noise of a training, which is no uncertainty about the mean.
            std = np.sqrt(np.maximum(noisy_std**2 - kernel.k2.noise_level * targets.var(), 1e-12))
            z = (mean - mean[trained].max()) / std
            expected_improvement = std * (z * norm.cdf(z) + norm.pdf(z))
            expected_improvement[trained] = -np.inf
            # Reading the candidates in a random order breaks ties at random.
            chosen = random_order[expected_improvement[random_order].argmax()]
            search.train(search.architectures[chosen])
