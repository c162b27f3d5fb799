"""Seconds an architecture on one core, beside SamsungLabs/zero-cost-nas.

    python benchmarks/scripts/beside_zero_cost_nas.py CHECKOUT

CHECKOUT is a copy of that repository at commit a43bfbc. Both sides build the network, and score it on the
same batch of 64.
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from turns import report, take_turns

import harness
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.images.image_sets import load_pool
from harness.data.images.pool import Batch
from harness.experiments.sample.experiment import draw_architectures
from harness.experiments.sample.settings import Shortcuts
from harness.experiments.sample.tasks import Conditions
from harness.proxies import PROXIES, Score
from harness.spaces import SPACES

FIRST_ORDER = ["grad_norm", "snip", "plain", "fisher", "jacov", "synflow"]
# The proxies, the speed-up that must hold, and how often they need each convolution or one of its adjoints.
CASES = {"six first-order proxies": (FIRST_ORDER, 12, 4), "with grasp": ([*FIRST_ORDER, "grasp"], 9, 8)}
CHEAPER = [Shortcuts("bf16"), Shortcuts(skeleton="compact"), Shortcuts("bf16", "compact")]
CHEAPER_TARGET = 20
CELLS, BATCH_SIZE = 20, 64


def ours(conditions: Conditions, proxies: list[str], arch: str) -> None:
    """As `run` and `score` do it."""
    check(conditions.score(arch, tuple(PROXIES[name] for name in proxies), "cpu"))


def ours_on_any_model(batch: Batch, proxies: list[str], arch: str) -> None:
    """`score_model` takes precautions, as it cannot know the network."""
    tensors = torch.tensor(batch.inputs), torch.tensor(batch.targets)
    check(harness.score_model(harness.build("nb201", arch), *tensors, proxies))


def check(scores: dict[str, Score]) -> None:
    for name, score in scores.items():
        if score.status.breakdown:
            raise RuntimeError(f"{name} broke down, so its time means nothing: {score.reason}")


def theirs(batch: Batch, proxies: list[str], arch: str) -> None:
    from foresight.models.nasbench2 import get_model_from_arch_str
    from foresight.pruners.predictive import find_measures

    names = ["jacob_cov" if name == "jacov" else name for name in proxies]
    model, loader = (
        get_model_from_arch_str(arch, 10),
        [(torch.tensor(batch.inputs), torch.tensor(batch.targets))],
    )
    find_measures(model, loader, ("random", 1, 10), torch.device("cpu"), measure_names=names)


def main(checkout: str) -> int:
    sys.path.insert(0, checkout)
    population = BENCHMARKS["nb201/cifar10-analog"].accuracies().index
    *cells, warm_up = draw_architectures(population, CELLS + 1, seed=0, development=False)
    exact = Conditions.draw(SPACES["nb201"], load_pool("digits"), BATCH_SIZE, seed=0)
    one_pass = BATCH_SIZE * np.mean([SPACES["nb201"].sizes(cell, 10).flops for cell in cells])
    met = []
    for case, (proxies, target, passes) in CASES.items():
        cheaper = CHEAPER if proxies == FIRST_ORDER else []
        sides = [partial(ours, exact, proxies), partial(ours_on_any_model, exact.batch, proxies)]
        sides += [partial(ours, replace(exact, shortcuts=its), proxies) for its in cheaper]
        seconds = take_turns(partial(theirs, exact.batch, proxies), sides, [warm_up, *cells]).mean(0)
        met.append(report(case, seconds[:3], target, passes * one_pass))
        report("  by score_model", seconds[[0, 1, 3]], target, passes * one_pass)
        for side, shortcuts in enumerate(cheaper, start=4):
            report(f"  not exact, {shortcuts.label}", seconds[[0, 1, side]], CHEAPER_TARGET)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
