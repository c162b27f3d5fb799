"""Rankers turn proxy scores and features into a ranking. Importing this package does not import torch."""

from harness.core.registry import Registry
from harness.rankers.base import Evidence, Features, Learned, Ranker, TrainingFree
from harness.rankers.curves import LastEpoch, TimeMixer
from harness.rankers.formula import Formula
from harness.rankers.gp import Gp
from harness.rankers.lookup import Lookup
from harness.rankers.neighbours import Jdr, Smoothed
from harness.rankers.parzc import Parzc
from harness.rankers.parzc_graph import ParzcGraph
from harness.rankers.training_free import AzNas, ParzcDagger, Random, Raw, VkdnwAggregate

RANKERS: Registry[type[Ranker]] = Registry(
    "ranker",
    Random,
    AzNas,
    VkdnwAggregate,
    ParzcDagger,
    Parzc,
    ParzcGraph,
    Gp,
    Lookup,
    Smoothed,
    Jdr,
    Formula,
    LastEpoch,
    TimeMixer,
)
