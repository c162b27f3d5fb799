"""Suites in, a report out."""

import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from harness.errors import HarnessError, MissingDataError
from harness.execution.executor import Executor
from harness.execution.machine import choose_device, count_workers
from harness.execution.store import Store
from harness.files import make_folder
from harness.report.folder import write_report
from harness.results import NotRun, Results
from harness.suite.experiment import prepare
from harness.suite.loading import load_suite
from harness.suite.summary import tabulate_experiment


def run_suites(
    names: Sequence[str | Path],
    tier: str | None,
    out: Path | None,
    store: Path,
    workers: int | None,
    device: str,
) -> Results:
    """Every suite and data file is checked before the first network is scored."""
    suites = [load_suite(name, tier) for name in dict.fromkeys(names)]
    titles = [suite.name for suite in suites]
    if shared := [title for title in titles if titles.count(title) > 1]:
        raise HarnessError(f"two suites are called {shared[0]!r}. Give one another `name`.")
    chosen_device = choose_device(device)

    experiments, not_run = [], []
    for suite in suites:
        for benchmark in suite.settings.benchmarks:
            try:
                experiments.append(prepare(suite, benchmark))
            except MissingDataError as error:
                not_run.append(NotRun(suite=suite.name, benchmark=benchmark, reason=str(error)))

    megabytes = max((experiment.task_megabytes for experiment in experiments), default=0)
    workers = count_workers(workers, chosen_device, megabytes)
    if out is not None:
        make_folder(out)
    with Executor(chosen_device, workers, Store(store)) as executor:
        tables = [tabulate_experiment(experiment, executor) for experiment in experiments]

    versions = {name: version(name) for name in ("nas-harness", "torch", "numpy")}
    results = Results(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=versions | {"python": platform.python_version()},
        tables=tables,
        not_run=not_run,
    )
    if out is not None:
        write_report(results, out)
    return results
