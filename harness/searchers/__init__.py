"""Search methods: images in, an architecture out. Importing this package does not import torch."""

from harness.core.registry import Registry
from harness.searchers.base import Searcher
from harness.searchers.controls import RandomCell, ResNet18
from harness.searchers.differentiable import (
    Darts1,
    Darts2,
    Gdas,
    Milenas,
    ZoDarts,
    ZoDartsPlus,
    ZoDartsSteady,
)
from harness.searchers.zero_cost import ZeroCost

SEARCHERS: Registry[type[Searcher]] = Registry(
    "search method",
    Darts1,
    Darts2,
    Milenas,
    Gdas,
    ZoDarts,
    ZoDartsPlus,
    ZoDartsSteady,
    ZeroCost,
    RandomCell,
    ResNet18,
)
