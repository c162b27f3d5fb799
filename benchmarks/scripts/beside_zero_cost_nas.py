"""Time the scoring of one architecture on one core, beside SamsungLabs/zero-cost-nas.

    python benchmarks/scripts/beside_zero_cost_nas.py CHECKOUT

CHECKOUT is a copy of that repository at commit a43bfbc. Both sides build the network, and score it on the
same batch of 64.
"""

import sys
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from turns import report, take_turns

import harness
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.images.image_sets import load_pool
from harness.data.images.pool import Batch
from harness.experiments.sample.experiment import draw_architectures
from harness.experiments.sample.settings import Shortcuts
from harness.experiments.sample.tasks import ScoringConditions
from harness.proxies import PROXIES, Score
from harness.spaces import SPACES

FIRST_ORDER = ["grad_norm", "snip", "plain", "fisher", "jacov", "synflow"]
SHORTCUTS = [Shortcuts("bf16"), Shortcuts(skeleton="compact"), Shortcuts("bf16", "compact")]
SHORTCUT_TARGET_SPEEDUP = 20
ARCH_COUNT = 20
BATCH_SIZE = 64


class Case(NamedTuple):
    """A Case is a set of proxies to time, and the speed-up that it must reach."""

    name: str
    proxies: list[str]
    target_speedup: float
    products_per_convolution: int
    """The proxies need this many forward or backward products of each convolution."""
    shortcuts: list[Shortcuts]
    """These cheaper, inexact settings are timed as well."""


CASES = [
    Case("six first-order proxies", FIRST_ORDER, 12, 4, SHORTCUTS),
    Case("with grasp", [*FIRST_ORDER, "grasp"], 9, 8, []),
]


def score_as_builtin(conditions: ScoringConditions, proxies: list[str], arch: str) -> None:
    """Score an architecture as the commands `run` and `score` do."""
    require_no_breakdown(conditions.score(arch, tuple(PROXIES[name] for name in proxies), "cpu"))


def score_as_users_model(batch: Batch, proxies: list[str], arch: str) -> None:
    """Score an architecture through `score_model`, which traces and checks an unknown network."""
    tensors = torch.tensor(batch.inputs), torch.tensor(batch.targets)
    require_no_breakdown(harness.score_model(harness.build("nb201", arch), *tensors, proxies))


def require_no_breakdown(scores: dict[str, Score]) -> None:
    for name, score in scores.items():
        if score.status.breakdown:
            raise RuntimeError(f"{name} broke down, so its time means nothing: {score.reason}")


def score_with_peer(batch: Batch, proxies: list[str], arch: str) -> None:
    """Build and score an architecture with zero-cost-nas, whose package is named foresight."""
    from foresight.models.nasbench2 import get_model_from_arch_str
    from foresight.pruners.predictive import find_measures

    names = ["jacob_cov" if name == "jacov" else name for name in proxies]
    model = get_model_from_arch_str(arch, 10)
    loader = [(torch.tensor(batch.inputs), torch.tensor(batch.targets))]
    find_measures(model, loader, ("random", 1, 10), torch.device("cpu"), measure_names=names)


def main(checkout: str) -> int:
    """Time each case beside the peer in `checkout`, and return the exit code: 1 if a target is missed.

    The peer is zero-cost-nas. It has two timings: as it ships, and with our allocator setting.
    """
    sys.path.insert(0, checkout)
    population = BENCHMARKS["nb201/cifar10-analog"].accuracies().index
    *archs, warm_up_arch = draw_architectures(population, ARCH_COUNT + 1, seed=0, development=False)
    exact = ScoringConditions.draw(SPACES["nb201"], load_pool("digits"), BATCH_SIZE, seed=0)
    forward_multiply_adds = BATCH_SIZE * np.mean([SPACES["nb201"].sizes(arch, 10).flops for arch in archs])

    targets_met = []
    for case in CASES:
        variants = [
            partial(score_as_builtin, exact, case.proxies),
            partial(score_as_users_model, exact.batch, case.proxies),
        ]
        for shortcuts in case.shortcuts:
            variants.append(partial(score_as_builtin, replace(exact, shortcuts=shortcuts), case.proxies))
        peer = partial(score_with_peer, exact.batch, case.proxies)
        seconds = take_turns(peer, variants, [warm_up_arch, *archs]).mean(0)
        peer_seconds = seconds[:2]
        builtin_seconds, users_model_seconds, *shortcut_seconds = seconds[2:]

        multiply_adds = case.products_per_convolution * forward_multiply_adds
        targets_met.append(
            report(case.name, peer_seconds, builtin_seconds, case.target_speedup, multiply_adds)
        )
        report("  by score_model", peer_seconds, users_model_seconds, case.target_speedup, multiply_adds)
        for shortcuts, our_seconds in zip(case.shortcuts, shortcut_seconds, strict=True):
            report(f"  not exact, {shortcuts.label}", peer_seconds, our_seconds, SHORTCUT_TARGET_SPEEDUP)
    return 0 if all(targets_met) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
