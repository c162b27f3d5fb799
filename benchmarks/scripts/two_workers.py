"""NAS-Bench-201 cells scored in a second by one worker and by two, start-up aside.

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
from harness.experiments.sample.tasks import Conditions, ScoreTask
from harness.proxies import PROXIES
from harness.spaces import SPACES

CELLS, TURNS, TARGET = 60, 3, 1.8


def main() -> int:
    conditions = Conditions.draw(SPACES["nb201"], load_pool("digits"), batch_size=16, seed=0)
    proxies = tuple(PROXIES[name] for name in ("grad_norm", "snip", "plain", "fisher", "jacov", "synflow"))
    cells = draw_architectures(BENCHMARKS["nb201/cifar10-analog"].accuracies().index, CELLS, 0, False)
    tasks = [ScoreTask(conditions, cell, proxies, timeout_seconds=300) for cell in cells]

    def throughput(executor: Executor, count: int = CELLS) -> float:
        started = time.perf_counter()
        executor.complete(tasks[:count], "scores")
        return count / (time.perf_counter() - started)

    device = choose_device("cpu")
    with Executor(LocalPool(device, 1), None) as one, Executor(LocalPool(device, 2), None) as two:
        throughput(one, 8), throughput(two, 16)
        turns = [(throughput(one), throughput(two)) for _ in range(TURNS)]
    single, double = map(statistics.median, zip(*turns, strict=True))
    print(f"one worker {single:.2f}, two {double:.2f}: {double / single:.2f}× (target {TARGET}×)")
    return int(double / single < TARGET)


if __name__ == "__main__":
    sys.exit(main())
