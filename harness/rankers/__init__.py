"""Rankers: proxy scores in, a ranking out. Importing this package does not import torch."""

from harness.core.registry import Registry
from harness.rankers.base import Evidence, Features, Learned, Ranker, TrainingFree
from harness.rankers.gp import Gp
from harness.rankers.halving import Halving
from harness.rankers.lookup import Lookup
from harness.rankers.parzc import Parzc
from harness.rankers.sequential import BayesianOptimisation, Evolution, Sequential
from harness.rankers.training_free import AzNas, ParzcDagger, Random, Raw

RANKERS: Registry[type[Ranker]] = Registry("ranker", Random, AzNas, ParzcDagger, Parzc, Gp, Lookup)
SEQUENTIAL: Registry[type[Ranker]] = Registry("method", BayesianOptimisation, Evolution, Halving)
