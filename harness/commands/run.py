"""This module runs suites: it loads them, computes their tables and writes the report."""

import os
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from harness.commands.loading import SuiteSource, load_suite
from harness.commands.report import read_results, report_output, write_report
from harness.core.console import warn
from harness.core.errors import HarnessError, MissingDataError
from harness.core.files import shipped_folder
from harness.core.outputs import Output
from harness.core.transaction import locked
from harness.execution.cluster import ClusterPool
from harness.execution.executor import Executor
from harness.execution.machine import choose_device, count_workers
from harness.execution.shipped import ShippedResults
from harness.execution.store import Store
from harness.execution.worker_pool import LocalPool
from harness.experiments.registry import table_kinds
from harness.experiments.suite.kind import Experiment, Suite
from harness.plugins.loading import plugged_in
from harness.report.folder import RESULTS_FILE
from harness.report.results import NotRun, Results
from harness.report.table import Table

FIT_MEGABYTES = 500
"""Fitting one ranker on the CPU takes about this much memory."""
SHIPPED_RESULTS = shipped_folder("baselines") / "results"


class _LoadedSuite(NamedTuple):
    """A _LoadedSuite is one part of a suite, with the name, path or dictionary that the user gave."""

    requested_as: SuiteSource
    suite: Suite[Any]


class _PlannedTable(NamedTuple):
    """A _PlannedTable is an experiment that is ready to run, with the class of the table it will return."""

    table_class: type[Table]
    experiment: Experiment


@plugged_in()
def run_suites(
    names: Sequence[SuiteSource],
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
    """Run suites and write their report.

    Every suite, data file and output file is checked before the first network is built. If all the data is
    missing, no report is written.

    Args:
        names: The suites, as shipped names, as paths of YAML files, or as dictionaries.
        tier: The tier to run, or None for each suite's default.
        out: The folder for the report, or None to write no report.
        store: The folder that keeps results between runs.
        workers: The number of worker processes, or None for as many as fit.
        device: "auto", "cpu" or "cuda".
        scheduler: The address of a Dask scheduler, or None to run on this machine.
        keep: True to keep the other suites' tables in the report that `out` already holds.
        reuse: True to read the results that are shipped with the package, in place of computing them.
        show: A function that is called with each table as soon as it is ready.
        overwrite: True to replace the user's files in `out`, or None if the command has no such option.

    Returns:
        The results of this run alone, even with `keep`.

    Example:
        >>> _ = Path("mine.yaml").write_text("{benchmarks: [nb201/cifar100], methods: [snip]}")
        >>> results = run_suites(["mine.yaml"], None, None, Path("store"), workers=1, device="cpu")
        >>> [entry.benchmark for entry in results.not_run]  # Its data has not been downloaded.
        ['nb201/cifar100']
    """
    loaded = _load_suites(names, tier)
    machine = choose_device("cpu" if scheduler else device)  # On a cluster, the workers choose their device.
    planned, not_run = _prepare_experiments(loaded)
    kinds = table_kinds()
    if not planned:
        if out is not None:
            warn(f"nothing could be run, so no report was written to {out}.")
        return Results(kinds, [], not_run)
    task_megabytes = max(experiment.task_megabytes for _, experiment in planned)
    worker_count = count_workers(workers, machine, task_megabytes)
    output = None if out is None else _claim_report(out, loaded, planned, keep, overwrite)

    result_store = Store(store)
    worker_pool = ClusterPool(scheduler, device, workers) if scheduler else LocalPool(machine, worker_count)
    cpu_pool = None
    if machine.gpus:  # Rankers are fitted on the CPU, by workers of their own.
        cpu = choose_device("cpu")
        cpu_pool = LocalPool(cpu, count_workers(workers, cpu, FIT_MEGABYTES))
    shipped_results = ShippedResults(SHIPPED_RESULTS) if reuse else None

    tables = []
    with Executor(worker_pool, result_store, cpu_pool, shipped_results) as executor:
        for _, experiment in sorted(planned, key=lambda entry: kinds.index(entry.table_class)):
            table = experiment.run(executor)
            tables.append(table)
            show(table)
    results = Results(kinds, tables, not_run)
    if output is not None:
        with locked(output.folder):  # Two runs that both `keep` must not lose each other's tables.
            earlier = _read_earlier_results(output.folder) if keep else None
            write_report(results.merged_into(earlier) if earlier else results, output)
    return results


def _load_suites(names: Sequence[SuiteSource], tier: str | None) -> list[_LoadedSuite]:
    """Load every part of each suite file, and refuse two parts whose tables would have the same name."""
    distinct = {id(source) if isinstance(source, Mapping) else source: source for source in names}
    loaded = [_LoadedSuite(source, part) for source in distinct.values() for part in load_suite(source, tier)]
    for (name, _), count in Counter((suite.name, type(suite)) for _, suite in loaded).items():
        if count > 1:
            raise HarnessError(f"two suites of the same kind are called {name!r}. Give one another `name`.")
    return loaded


def _prepare_experiments(loaded: list[_LoadedSuite]) -> tuple[list[_PlannedTable], list[NotRun]]:
    """Load the data of each suite. Return the experiments that can run, and those whose data is missing."""
    planned = []
    not_run = []
    for requested_as, suite in loaded:
        for data_name in suite.data_names():
            try:
                planned.append(_PlannedTable(suite.table_model, suite.prepare(data_name)))
            except MissingDataError as error:
                reason = f"{str(error).removesuffix('.')}. Then run {_how_to_run(requested_as, suite.tier)}."
                not_run.append(NotRun(suite=suite.name, benchmark=data_name, reason=reason))
    return planned, not_run


def _how_to_run(source: SuiteSource, tier: str) -> str:
    """Return the command that runs a suite, or words for it if the suite is a dictionary."""
    if isinstance(source, Mapping):
        return "the suite again"
    return f"`{shlex.join(['nas-harness', 'run', str(source), '--tier', tier])}`"


def _claim_report(
    out: Path, loaded: list[_LoadedSuite], planned: list[_PlannedTable], keep: bool, overwrite: bool | None
) -> Output:
    """Check, before the run, that the report can be written to `out` without replacing the user's files.

    With `keep`, the tables of other suites in an earlier report stay, so their files are planned for too.
    Without it, the suites' input files are protected from being replaced.
    """
    table_classes = [table_class for table_class, _ in planned]
    if keep:
        # A suite may then read another suite's table from the report, since its rows are written again.
        protected_inputs = []
        if earlier := _read_earlier_results(out):  # A damaged report is found now, and not after the run.
            rerun_suites = {suite.name for _, suite in loaded}
            table_classes += [type(table) for table in earlier.tables if table.suite not in rerun_suites]
    else:
        protected_inputs = [file for _, suite in loaded for file in suite.input_files()]
    output = replace(report_output(out, table_classes, protected_inputs), overwrite=overwrite)
    output.claim()
    return output


def _read_earlier_results(folder: Path) -> Results | None:
    """Return the results of the report in `folder`, or None if it has no report."""
    with locked(folder):
        return read_results(folder) if os.path.exists(folder / RESULTS_FILE) else None
