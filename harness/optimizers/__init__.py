"""Search methods: images in, an architecture out. Importing this package does not import torch."""

from harness.core.registry import Registry
from harness.optimizers.base import Optimizer
from harness.optimizers.controls import RandomCell, ResNet18
from harness.optimizers.one_shot.methods import (
    Darts1,
    Darts2,
    Gdas,
    Milenas,
    ZoDarts,
    ZoDartsPlus,
    ZoDartsSteady,
)
from harness.optimizers.zero_cost import ZeroCost

OPTIMIZERS: Registry[type[Optimizer]] = Registry(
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
