"""This module writes the reference report again, runs the spot checks, and says what they found."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness.commands.loading import SuiteSource, load_tiers
from harness.commands.reference.findings import Finding, Outcome
from harness.commands.reference.lookups import check_benchmark_search, check_selection
from harness.commands.reference.ranking import check_ranking
from harness.commands.reference.trainings import check_search, check_truth
from harness.commands.report import read_results, report_output, write_report
from harness.commands.run import SHIPPED_RESULTS
from harness.core.errors import HarnessError, MissingDataError
from harness.execution.executor import Executor
from harness.execution.machine import choose_device, count_workers
from harness.execution.packing import SHIPPED_TIERS
from harness.execution.shipped import ShippedResults
from harness.execution.store import Store
from harness.execution.worker_pool import LocalPool
from harness.experiments.ranking.table import RankingTable
from harness.experiments.search.benchmark.table import BenchmarkSearchTable
from harness.experiments.search.table import SearchTable
from harness.experiments.selection.table import SelectionTable
from harness.experiments.suite.includes import shipped_suites
from harness.experiments.suite.kind import Suite
from harness.experiments.truth.table import TruthTable
from harness.plugins.loading import plugged_in
from harness.report.layout import comma_list
from harness.report.results import Results
from harness.report.table import Table

CHECKS: dict[type[Table], Callable[[Any, Any, Executor], Iterator[Finding]]] = {
    RankingTable: check_ranking,
    SelectionTable: check_selection,
    BenchmarkSearchTable: check_benchmark_search,
    SearchTable: check_search,
    TruthTable: check_truth,
}
"""Each check takes a table's record, the suite that gives that table today, and an executor."""
TASK_MEGABYTES = 1500
"""The spot checks allow this much memory for each worker's task."""
CheckedTable = tuple[Table, list[Finding]]


def rebuild_and_check(reference: Path, out: Path, workers: int | None = None) -> int:
    """Write the report in `reference` to `out`, marked as shipped, and print the spot checks of its records.

    Returns:
        1 if a record disagrees with the code. Otherwise 2 if a check broke down, or else 0.
    """
    if out.resolve() == reference.resolve():
        raise HarnessError(f"{out} holds the records themselves. Write the report to another folder.")
    results = read_results(reference)
    output = report_output(out, [type(table) for table in results.tables])
    output.claim()
    print(f"Writing the {len(results.tables)} shipped tables to {out}, and then checking them.", flush=True)
    write_report(marked_as_shipped(results), output)

    checked = []
    for table, findings in spot_check(results.tables, list(shipped_suites()), workers):
        checked.append((table, findings))
        print(f"\n{describe(table, findings)}", flush=True)
    print(f"\n{summarise(checked)}\nThe report is {out / 'report.html'}.")
    outcomes = {finding.outcome for _, findings in checked for finding in findings}
    if Outcome.DISAGREES in outcomes:
        return 1
    return 2 if Outcome.BROKEN in outcomes else 0


def marked_as_shipped(results: Results) -> Results:
    """Return a copy in which every table is marked as a whole.

    The stars of rankings and selections are removed, or the other rows would seem to be computed here.
    """
    tables = []
    for table in results.tables:
        marked = table.model_copy(update={"from_reference": True}, deep=True)
        if isinstance(marked, RankingTable | SelectionTable):
            marked.shipped = False
            for row in marked.rows:
                row.shipped = False
        tables.append(marked)
    return replace(results, tables=tables)


def spot_check(
    tables: Sequence[Table], sources: Sequence[SuiteSource], workers: int | None
) -> Iterator[CheckedTable]:
    """Check each table against the suite among `sources` that gives it, and yield it with its findings.

    The store starts empty, so that no result of an earlier run can stand in for today's code. Only the suites
    whose scores are shipped read those, as with `run --reuse`.
    """
    device = choose_device("cpu")
    worker_pool = LocalPool(device, count_workers(workers, device, TASK_MEGABYTES))
    shipped = ShippedResults(SHIPPED_RESULTS)
    with (
        plugged_in(),
        TemporaryDirectory() as scratch,
        Executor(worker_pool, Store(Path(scratch))) as computing,
        Executor(worker_pool, Store(Path(scratch)), shipped=shipped) as reusing,
    ):
        suites = [suite for source in sources for parts in load_tiers(source).values() for suite in parts]
        for table in tables:
            executor = reusing if table.suite in SHIPPED_TIERS else computing
            yield table, list(_check_table(table, suites, executor))


def _check_table(table: Table, suites: list[Suite[Any]], executor: Executor) -> Iterator[Finding]:
    """Run the check for a table's kind. If it stops early, its findings so far still count."""
    suite = next((suite for suite in suites if _gives(suite, table)), None)
    if suite is None:
        yield Finding(Outcome.DISAGREES, "the table", "no shipped suite gives it at its tier")
        return
    subject = "the table"
    try:
        for finding in CHECKS[type(table)](table, suite, executor):
            subject = "the rest of the table"
            yield finding
    except MissingDataError as error:
        yield Finding(Outcome.NO_DATA, subject, str(error))
    except HarnessError as error:
        yield Finding(Outcome.BROKEN, subject, str(error))


def _gives(suite: Suite[Any], table: Table) -> bool:
    identity = type(table), table.suite, getattr(table, "tier", None)
    return (suite.table_model, suite.name, suite.tier) == identity and table.data_name in suite.data_names()


def describe(table: Table, findings: list[Finding]) -> str:
    """List a table's findings, with one line for those that share an outcome and a reason."""
    subjects = defaultdict(list)
    for finding in findings:
        # The summary says how to get the missing data, once for all the tables that need it.
        detail = "" if finding.outcome is Outcome.NO_DATA else finding.detail
        subjects[finding.outcome, detail].append(finding.subject)
    lines = [_title(table)]
    for (outcome, detail), names in subjects.items():
        reason = f" ({detail})" if detail else ""
        lines.append(f"  {outcome}: {comma_list(names)}{reason}")
    return "\n".join(lines)


def summarise(checked: list[CheckedTable]) -> str:
    """Say what data was missing, count the tables by outcome, and repeat each failure."""
    entries = [(table, finding) for table, findings in checked for finding in findings]

    def count_tables(outcome: Outcome) -> int:
        return sum(any(finding.outcome is outcome for finding in findings) for _, findings in checked)

    lines = list(
        dict.fromkeys(finding.detail for _, finding in entries if finding.outcome is Outcome.NO_DATA)
    )
    agreeing_count = sum(finding.outcome is Outcome.AGREES for _, finding in entries)
    lines.append(
        f"{agreeing_count} checks agree, in {count_tables(Outcome.AGREES)} of the {len(checked)} tables. "
        f"Tables with data missing: {count_tables(Outcome.NO_DATA)}. "
        f"Tables that disagree with the code: {count_tables(Outcome.DISAGREES)}."
    )
    for table, finding in entries:
        if finding.outcome in (Outcome.DISAGREES, Outcome.BROKEN):
            lines.append(f"{finding.outcome}: {_title(table)}: {finding.subject}: {finding.detail}")
    if count_tables(Outcome.DISAGREES):
        lines.append(
            "Do not rely on a table that disagrees. Correct the code, or run the table's suite again and "
            "give its report to tools/update_reference.py."
        )
    return "\n".join(lines)


def _title(table: Table) -> str:
    return f"{table.suite}: {table.data_name}{table.comparison_spec.tag}"
