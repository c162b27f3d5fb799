"""Sequential methods, which choose each architecture from the accuracies of those trained before it."""

from harness.core.registry import Registry
from harness.optimizers.sequential.evolution import BayesianOptimisation, Evolution, Sequential
from harness.optimizers.sequential.halving import Halving
from harness.rankers import Ranker

SEQUENTIAL: Registry[type[Ranker]] = Registry("method", BayesianOptimisation, Evolution, Halving)
