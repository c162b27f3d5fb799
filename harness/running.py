"""Suites in, a report out."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.errors import HarnessError, MissingDataError
from harness.execution.cluster import ClusterCrew
from harness.execution.crew import LocalCrew
from harness.execution.executor import Executor
from harness.execution.machine import choose_device, count_workers
from harness.execution.store import Store
from harness.files import make_folder
from harness.plugins.loading import plugged_in
from harness.report.folder import read_earlier, write_report
from harness.report.merging import merge
from harness.results import NotRun, Results
from harness.suite.loading import Suite, load_suite
from harness.suite.ranking.experiment import Experiment
from harness.suite.ranking.resolving import RankingSuite
from harness.suite.ranking.summary import tabulate_ranking
from harness.suite.search.experiment import SearchExperiment
from harness.suite.search.summary import tabulate_search
from harness.suite.selection.resolving import SelectionSuite
from harness.suite.selection.summary import tabulate_selection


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
) -> Results:
    """Every suite and data file is checked before the first network is built.

    With `keep`, the report in `out` keeps its other suites. The results returned are this run's alone.
    """
    suites = [(name, part) for name in dict.fromkeys(names) for part in load_suite(name, tier)]
    titles = [(suite.name, type(suite)) for _, suite in suites]
    if shared := [title for title in titles if titles.count(title) > 1]:
        raise HarnessError(f"two suites of one kind are called {shared[0][0]!r}. Give one another `name`.")
    machine = choose_device("cpu" if scheduler else device)

    rankings, searches, not_run = [], [], []

    @contextmanager
    def unless_missing(name: str | Path, suite: Suite, subject: str) -> Iterator[None]:
        try:
            yield
        except MissingDataError as error:
            command = shlex.join(["nas-harness", "run", str(name), "--tier", suite.tier])
            reason = f"{str(error).removesuffix('.')}. Then run `{command}`."
            not_run.append(NotRun(suite=suite.name, benchmark=subject, reason=reason))

    for name, suite in suites:
        if isinstance(suite, RankingSuite):
            for benchmark in suite.benchmarks:
                with unless_missing(name, suite, benchmark.name):
                    rankings.append(Experiment.prepare(suite, benchmark.truth()))
        else:
            for dataset in suite.settings.datasets:
                with unless_missing(name, suite, dataset):
                    searches.append(SearchExperiment.prepare(suite, dataset))

    megabytes = max([0, *(e.task_megabytes for e in rankings), *(e.task_megabytes for e in searches)])
    size = count_workers(workers, machine, megabytes)
    if out is not None:
        make_folder(out)
        if keep:
            read_earlier(out)  # A damaged report is better found now than after the run.
    stored = Store(store)
    crew = ClusterCrew(scheduler, device, workers) if scheduler else LocalCrew(machine, size)
    with Executor(crew, stored) as executor:
        tables = [tabulate_ranking(e, executor) for e in rankings if not isinstance(e.suite, SelectionSuite)]
        selections = [
            tabulate_selection(e, executor) for e in rankings if isinstance(e.suite, SelectionSuite)
        ]
        search_tables = [tabulate_search(experiment, executor, stored.checkpoints) for experiment in searches]

    results = Results.of(tables=tables, selections=selections, searches=search_tables, not_run=not_run)
    if out is not None:
        earlier = read_earlier(out) if keep else None
        write_report(merge(earlier, results) if earlier else results, out)
    return results
