"""This script renews the shipped results in baselines/results/, which `run --reuse` reads.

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
from harness.execution.packing import SHIPPED_TIERS, pack, round_for_shipping
from harness.execution.shipped import ShippedResults
from harness.execution.store import Store
from harness.execution.task import Parameters, Result, Task
from harness.execution.worker_pool import LocalPool
from harness.experiments.sample.tasks import FitTask, ScoreTask
from harness.plugins.loading import plugged_in


class RecordingExecutor(Executor):
    """A RecordingExecutor keeps every score and fit that a suite asks for, in `recorded`, by key.

    It returns each result rounded as it will be shipped. A fit's key is made from the scores that it reads,
    so the fits are then the ones that a run with `--reuse` will ask for.
    """

    def __init__(self, store: Path) -> None:
        worker_pool = LocalPool(choose_device("cpu"), count_cores())
        super().__init__(worker_pool, Store(store), shipped=ShippedResults(SHIPPED_RESULTS))
        self.recorded: dict[str, tuple[Parameters, Result]] = {}

    def complete(self, tasks: Sequence[Task], description: str, timed: bool = False) -> list[list[Result]]:
        """Complete the tasks and record their results. Timings are skipped, and a failure ends the script."""
        if timed:  # Seconds belong to a machine, so each user measures their own.
            return [[Result(Status.NOT_APPLICABLE)] for _ in tasks]
        results_by_task = []
        for task, exact_results in zip(tasks, super().complete(tasks, description), strict=True):
            results = [round_for_shipping(result) for result in exact_results]
            results_by_task.append(results)
            if not isinstance(task, ScoreTask | FitTask):
                continue
            for parameters, result in zip(task.parameters(), results, strict=True):
                if result.status.breakdown:
                    sys.exit(f"{description}: {result.reason}")
                self.recorded.setdefault(digest(parameters), (parameters, result))
        return results_by_task


def run_ranking_suites(name: str, tier: str, executor: Executor) -> None:
    """Run every experiment of the ranking suites in one suite file."""
    for suite in load_suite(name, tier):
        if suite.kind == "ranking":
            for subject in suite.data_names():
                suite.prepare(subject).run(executor)


def main(store: Path) -> None:
    """Replace the shipped files with one for each suite. A result that suites share goes into the first."""
    results_by_suite = {}
    with plugged_in(), RecordingExecutor(store) as executor:
        for name, tier in SHIPPED_TIERS.items():
            count_before = len(executor.recorded)
            run_ranking_suites(name, tier, executor)
            results_by_suite[name] = list(executor.recorded.values())[count_before:]
    for path in SHIPPED_RESULTS.glob("*.parquet"):
        path.unlink()
    for name, results in results_by_suite.items():
        pack(results, SHIPPED_RESULTS / f"{name}.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else defaults.STORE)
