"""Renews baselines/results/, which `run --reuse` reads.

    python tools/ship.py [STORE]

It takes what it can from STORE and from the results already shipped, and computes the rest.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

from harness.commands.loading import load_suite
from harness.commands.run import SHIPPED_RESULTS
from harness.core import defaults
from harness.core.hashing import digest
from harness.core.status import Status
from harness.execution.executor import Executor
from harness.execution.machine import choose_device, count_cores
from harness.execution.packing import SHIPPED_TIERS, pack, rounded
from harness.execution.shipped import Shipped
from harness.execution.store import Store
from harness.execution.task import Parameters, Result, Task
from harness.execution.worker_pool import LocalPool
from harness.experiments.sample.tasks import FitTask, ScoreTask
from harness.plugins.loading import plugged_in


class Recorder(Executor):
    """Hands on each score as it is shipped, so that the fits are those that `--reuse` will ask for."""

    def __init__(self, store: Path) -> None:
        worker_pool = LocalPool(choose_device("cpu"), count_cores())
        super().__init__(worker_pool, Store(store), shipped=Shipped(SHIPPED_RESULTS))
        self.seen: dict[str, tuple[Parameters, Result]] = {}

    def complete(self, tasks: Sequence[Task], description: str, timed: bool = False) -> list[list[Result]]:
        if timed:  # Seconds belong to a machine, so each user measures their own.
            return [[Result(Status.NOT_APPLICABLE)] for _ in tasks]
        all_results = [list(map(rounded, its)) for its in super().complete(tasks, description)]
        for task, results in zip(tasks, all_results, strict=True):
            if isinstance(task, ScoreTask | FitTask):
                for parameters, result in zip(task.parameters(), results, strict=True):
                    if result.status.breakdown:
                        sys.exit(f"{description}: {result.reason}")
                    self.seen.setdefault(digest(parameters), (parameters, result))
        return all_results


def main(store: Path) -> None:
    with plugged_in(), Recorder(store) as recorder:
        by_suite = {}
        for name, tier in SHIPPED_TIERS.items():
            before = len(recorder.seen)
            for suite in load_suite(name, tier):
                for subject in suite.subjects() if suite.kind == "ranking" else ():
                    suite.prepare(subject).run(recorder)
            by_suite[name] = list(recorder.seen.values())[before:]
    for path in SHIPPED_RESULTS.glob("*.parquet"):
        path.unlink()
    for name, results in by_suite.items():
        pack(results, SHIPPED_RESULTS / f"{name}.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else defaults.STORE)
