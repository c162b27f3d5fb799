"""Measure how many NAS-Bench-201 architectures one worker and two score per second, start-up aside.

python benchmarks/scripts/two_workers.py
"""

import statistics
import sys
import time

from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.images.image_sets import load_pool
from harness.execution.executor import Executor
from harness.execution.machine import choose_device
from harness.execution.worker_pool import LocalPool
from harness.experiments.sample.experiment import draw_architectures
from harness.experiments.sample.tasks import ScoreTask, ScoringConditions
from harness.proxies import PROXIES
from harness.spaces import SPACES

ARCH_COUNT = 60
TURNS = 3
TARGET_SPEEDUP = 1.8


def main() -> int:
    """Score the same architectures on one worker and on two, and return 1 if the speed-up is too small."""
    conditions = ScoringConditions.draw(SPACES["nb201"], load_pool("digits"), batch_size=16, seed=0)
    proxies = tuple(PROXIES[name] for name in ("grad_norm", "snip", "plain", "fisher", "jacov", "synflow"))
    population = BENCHMARKS["nb201/cifar10-analog"].accuracies().index
    archs = draw_architectures(population, ARCH_COUNT, seed=0, development=False)
    tasks = [ScoreTask(conditions, arch, proxies, timeout_seconds=300) for arch in archs]

    def archs_per_second(executor: Executor, count: int = ARCH_COUNT) -> float:
        started = time.perf_counter()
        executor.complete(tasks[:count], "scores")
        return count / (time.perf_counter() - started)

    device = choose_device("cpu")
    one_worker_rates, two_worker_rates = [], []
    with (
        Executor(LocalPool(device, 1), None) as one_worker,
        Executor(LocalPool(device, 2), None) as two_workers,
    ):
        # These two calls start the workers, and are not counted.
        archs_per_second(one_worker, 8)
        archs_per_second(two_workers, 16)
        for _ in range(TURNS):
            one_worker_rates.append(archs_per_second(one_worker))
            two_worker_rates.append(archs_per_second(two_workers))
    one_worker_rate = statistics.median(one_worker_rates)
    two_worker_rate = statistics.median(two_worker_rates)
    speedup = two_worker_rate / one_worker_rate
    print(
        f"one worker {one_worker_rate:.2f}, two {two_worker_rate:.2f}: "
        f"{speedup:.2f}× (target {TARGET_SPEEDUP}×)"
    )
    return 1 if speedup < TARGET_SPEEDUP else 0


if __name__ == "__main__":
    sys.exit(main())
