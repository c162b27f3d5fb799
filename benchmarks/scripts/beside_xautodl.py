"""Seconds for a step of the supernet's weights on one core, beside NAS-Bench-201's own DARTS supernet.

    pip install --no-deps xautodl==1.0.0
    python benchmarks/scripts/beside_xautodl.py

Both have three cells a stage, and take 32 colour images of 28 pixels.
"""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from turns import report, take_turns

from harness.optimizers.one_shot.bilevel import Problem, Sgd, Weights, both_gradients
from harness.optimizers.one_shot.supernet import Supernet
from harness.spaces.nb201.cell import CANDIDATES

CASES, TARGET, TURNS = ("weight step", "pass with both gradients"), 3, 20
IMAGES, LABELS = torch.rand(32, 3, 28, 28, generator=torch.Generator().manual_seed(0)), torch.arange(32) % 2
# Forward and both adjoints, of two convolutions on each edge of nine cells and of the two reductions.
MULTIPLY_ADDS = 3 * len(IMAGES) * 28**2 * 16**2 * (9 * 6 * (9 + 1) + 2 * (4.5 + 9 + 0.5))
Steps = list[Callable[[], object]]


@cache
def ours(dtype: torch.dtype) -> Steps:
    supernet, alpha = Supernet(channels=3, classes=2), 0.001 * torch.randn(6, 5)
    weights = Weights.at_rest(supernet.initial_weights())

    def loss(w: torch.Tensor, a: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(
            supernet(*(x.to(dtype) for x in (IMAGES, w, a.softmax(1)))).float(), LABELS
        )

    def weight_step() -> None:
        nonlocal weights
        weights = Problem(loss, loss, Sgd(0.025)).descend(weights, alpha)

    return [weight_step, lambda: both_gradients(loss, weights.values, alpha)]


@cache
def theirs() -> Steps:
    from xautodl.models.cell_searchs.search_model_darts import TinyNetworkDarts

    model = TinyNetworkDarts(16, 3, 4, 2, CANDIDATES, affine=False, track_running_stats=False)
    optimiser = torch.optim.SGD(model.get_weights(), 0.025, 0.9, weight_decay=3e-4, nesterov=True)

    def one_pass() -> None:
        model.zero_grad()
        functional.cross_entropy(model(IMAGES)[1], LABELS).backward()

    def weight_step() -> None:
        """As its search script takes one, which computes α's gradient too."""
        one_pass()
        torch.nn.utils.clip_grad_norm_(model.get_weights(), 5)
        optimiser.step()

    return [weight_step, one_pass]


def step(side: Callable[..., Steps], *arguments: Any) -> None:
    *options, case = arguments
    side(*options)[case]()


def main() -> int:
    met, sides = [], [partial(step, ours, dtype) for dtype in (torch.float32, torch.bfloat16)]
    for number, case in enumerate(CASES):
        seconds = np.median(take_turns(partial(step, theirs), sides, [number] * (1 + TURNS)), 0)
        met.append(report(case, seconds[:3], TARGET, MULTIPLY_ADDS))
        report("  in bfloat16, which no search uses", seconds[[0, 1, 3]], TARGET)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
