"""Suites in, a report out."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from harness.commands.loading import load_suite
from harness.commands.report import read_results, report_output, write_report
from harness.core.console import warn
from harness.core.errors import HarnessError, MissingDataError
from harness.core.files import shipped
from harness.core.transaction import locked
from harness.execution.cluster import ClusterPool
from harness.execution.executor import Executor
from harness.execution.machine import choose_device, count_workers
from harness.execution.shipped import Shipped
from harness.execution.store import Store
from harness.execution.worker_pool import LocalPool
from harness.experiments.registry import table_kinds
from harness.plugins.loading import plugged_in
from harness.report.results import NotRun, Results
from harness.report.table import Table

FIT_MEGABYTES = 500
SHIPPED_RESULTS = shipped("baselines") / "results"


@plugged_in()
def run_suites(
    names: Sequence[str | Path],
    tier: str | None,
    out: Path | None,
    store: Path,
    workers: int | None,
    device: str,
    scheduler: str | None = None,
    keep: bool = False,
    reuse: bool = False,
    show: Callable[[Table], None] = lambda table: None,
    overwrite: bool | None = None,
) -> Results:
    """Every suite and data file is checked before the first network is built.

    With `keep`, the report in `out` keeps its other suites. The results returned are this run's alone.
    `show` is given each table once it is ready. If no table can be computed, no report is written.
    """
    suites = [(name, part) for name in dict.fromkeys(names) for part in load_suite(name, tier)]
    titles = [(suite.name, type(suite)) for _, suite in suites]
    if shared := [title for title in titles if titles.count(title) > 1]:
        raise HarnessError(f"two suites of one kind are called {shared[0][0]!r}. Give one another `name`.")
    machine = choose_device("cpu" if scheduler else device)

    experiments, not_run = [], []
    for name, suite in suites:
        for subject in suite.subjects():
            try:
                experiments.append((suite.table_model, suite.prepare(subject)))
            except MissingDataError as error:
                command = shlex.join(["nas-harness", "run", str(name), "--tier", suite.tier])
                reason = f"{str(error).removesuffix('.')}. Then run `{command}`."
                not_run.append(NotRun(suite=suite.name, benchmark=subject, reason=reason))
    kinds = table_kinds()
    if not experiments:
        if out is not None:
            warn(f"nothing could be run, so no report was written to {out}.")
        return Results(kinds, [], not_run)
    size = count_workers(workers, machine, max(experiment.task_megabytes for _, experiment in experiments))
    output = None
    if out is not None:
        planned = [kind for kind, _ in experiments]
        if earlier := _earlier(out, keep):  # A damaged report is better found now than after the run.
            rerun = {suite.name for _, suite in suites}
            planned += [type(table) for table in earlier.tables if table.suite not in rerun]
        # With `keep`, a suite may read another's table from the report, since its rows are written again.
        inputs = [] if keep else [file for _, suite in suites for file in suite.input_files()]
        output = replace(report_output(out, planned, inputs), overwrite=overwrite)
        output.claim()
    stored = Store(store)
    worker_pool = ClusterPool(scheduler, device, workers) if scheduler else LocalPool(machine, size)
    processor = choose_device("cpu")
    cpu_pool = (
        LocalPool(processor, count_workers(workers, processor, FIT_MEGABYTES)) if machine.gpus else None
    )
    tables = []
    with Executor(worker_pool, stored, cpu_pool, Shipped(SHIPPED_RESULTS) if reuse else None) as executor:
        for experiment in (its for kind in kinds for model, its in experiments if model is kind):
            tables.append(experiment.run(executor))
            show(tables[-1])
    results = Results(kinds, tables, not_run)
    if output is not None:
        with locked(output.folder):  # Two runs that both `keep` must not lose each other's tables.
            earlier = _earlier(output.folder, keep)
            write_report(results.after(earlier) if earlier else results, output)
    return results


def _earlier(folder: Path, keep: bool) -> Results | None:
    with locked(folder):
        return read_results(folder) if keep and os.path.exists(folder / "results.json") else None
