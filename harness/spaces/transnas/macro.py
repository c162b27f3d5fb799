"""The macro space varies where a stack of ResNet's basic blocks gets wider and loses resolution."""

import math
import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise, product

import numpy as np

from harness.spaces.base import TokenGraph
from harness.spaces.transnas.backbone import (
    BASIC_BLOCK,
    OFFICIAL_WIDTH,
    REDUCING_MODULES,
    WIDENING_MODULES,
    Backbone,
)
from harness.spaces.transnas.base import TransNasSpace

CHOICES = "1234"
PLAIN_MODULE = "1"
MIN_MODULES, MAX_MODULES = 4, 6
MAX_WIDENINGS = 3
MAX_REDUCTIONS = 4


class TransNasMacro(TransNasSpace):
    name = "transnas-macro"
    description = "TransNAS-Bench-101's macro space: 3,256 stacks of residual blocks"
    image_size = 64
    """This is the size of the jigsaw task's tiles. The other tasks' 256 pixels would cost 16 times more."""
    slots = 3
    form = (
        "Write four to six modules from 1 to 4, as in 64-1242-basic or (1, 2, 4, 2, 0, 0). One to three must "
        "double the width (2 or 4), and one to four must halve the resolution (3 or 4)."
    )

    def from_digits(self, digits: str) -> Backbone:
        """Drop the zeros with which NASLib pads the modules to six."""
        modules = digits.rstrip("0") if len(digits) == MAX_MODULES else digits
        return Backbone(OFFICIAL_WIDTH, modules, BASIC_BLOCK)

    def contains(self, backbone: Backbone) -> bool:
        return _is_valid(backbone)

    def sample(self, rng: np.random.Generator) -> str:
        """Draw uniformly from the 3,256 architectures."""
        archs = _all_architectures()
        return archs[rng.integers(len(archs))]

    def perturb(self, arch: str, rng: np.random.Generator) -> str:
        """Redraw one module, add one at the end, or drop the last."""
        digits = _padded_modules(arch)
        digits[rng.integers(MAX_MODULES)] = rng.choice(["0", *CHOICES])
        return str(Backbone.of(arch)._replace(modules="".join(digits).rstrip("0")))

    def candidates(self, best_archs: Sequence[str], rng: np.random.Generator) -> Sequence[str]:
        """Return all 3,256 architectures."""
        return _all_architectures()

    def genes(self, arch: str) -> list[list[str]]:
        """Return the modules' digits as one group."""
        return [_padded_modules(arch)]

    def features(self, arch: str) -> Sequence[float]:
        """Describe the first and the last modules, the totals, and the channels at each resolution."""
        modules = Backbone.of(arch).modules
        widenings, reductions = _doublings(modules)
        channels_by_stride = np.bincount(reductions, weights=2**widenings, minlength=MAX_REDUCTIONS + 1)
        return [
            *widenings[:2],
            *reductions[:2],
            *(module == PLAIN_MODULE for module in modules[-3:]),
            *(len(modules), widenings[-1], reductions[-1], modules.count(PLAIN_MODULE)),
            *np.log1p(channels_by_stride),
        ]

    def flow(self, arch: str) -> Sequence[float]:
        """Describe, in logarithms, how many units carry the signal, and how far the last ones see."""
        backbone = Backbone.of(arch)
        widenings, reductions = _doublings(backbone.modules)
        log_units = widenings - 2 * reductions
        log_work = 2 * (widenings - reductions)
        receptive_field = stride = 1
        for block in backbone.blocks:
            receptive_field += 2 * stride + 2 * stride * block.stride  # It has two 3 × 3 convolutions.
            stride *= block.stride
        return [
            *(log_units.mean(), log_units.min(), log_units.max(), np.logaddexp2.reduce(log_units)),
            *(log_work.mean(), reductions.mean(), math.log2(receptive_field)),
        ]

    def token_graph(self, arch: str) -> TokenGraph:
        """Return the chain of the six modules, in which a missing one has the code 0."""
        codes = [int(digit) for digit in _padded_modules(arch)]
        return TokenGraph(codes, links=list(pairwise(range(MAX_MODULES))))


def _doublings(modules: str) -> tuple[np.ndarray, np.ndarray]:
    """Return how often the width, and how often the stride, has doubled by the end of each module."""
    widenings = np.cumsum([module in WIDENING_MODULES for module in modules])
    reductions = np.cumsum([module in REDUCING_MODULES for module in modules])
    return widenings, reductions


def _padded_modules(arch: str) -> list[str]:
    return list(Backbone.of(arch).modules.ljust(MAX_MODULES, "0"))


def _is_valid(backbone: Backbone) -> bool:
    return (
        backbone.cell == BASIC_BLOCK
        and bool(re.fullmatch(f"[{CHOICES}]{{{MIN_MODULES},{MAX_MODULES}}}", backbone.modules))
        and 1 <= backbone.widenings <= MAX_WIDENINGS
        and 1 <= backbone.reductions <= MAX_REDUCTIONS
    )


@cache
def _all_architectures() -> tuple[str, ...]:
    backbones = (
        Backbone(OFFICIAL_WIDTH, "".join(modules), BASIC_BLOCK)
        for count in range(MIN_MODULES, MAX_MODULES + 1)
        for modules in product(CHOICES, repeat=count)
    )
    return tuple(map(str, filter(_is_valid, backbones)))
