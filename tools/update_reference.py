"""This script puts newly run tables into the reference report in reports/cpu/, and renders it again.

    python tools/update_reference.py [REPORT ...] [--drop SUITE ...]

Each REPORT is a folder that `nas-harness run --tier cpu` wrote. Its suites replace those of the same name, as
with `run --keep`. With no arguments, the report is only rendered again.
"""

import argparse
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.commands.report import read_results, write_report
from harness.core.errors import HarnessError, unknown_name_error
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.downloads.sources import ShippedFile
from harness.experiments.ranking.table import RankingTable
from harness.experiments.selection.table import SelectionTable
from harness.report.results import Results
from harness.report.table import Table

REFERENCE = Path(__file__).resolve().parents[1] / "reports/cpu"
TIER = "cpu"


def without_suites(results: Results, suites: Sequence[str]) -> Results:
    """Remove the tables of some suites, and their entries under "not run"."""
    known = {table.suite for table in results.tables} | {entry.suite for entry in results.not_run}
    for suite in suites:
        if suite not in known:
            raise unknown_name_error("suite", suite, sorted(known))
    return replace(
        results,
        tables=[table for table in results.tables if table.suite not in suites],
        not_run=[entry for entry in results.not_run if entry.suite not in suites],
    )


def strip_outside_accuracies(table: Table) -> None:
    """Remove the lists that would copy another group's benchmark into this repository.

    A ranking keeps each architecture's accuracy and scores only if this project trained the benchmark.
    """
    if isinstance(table, SelectionTable):
        table.traces = []
    if isinstance(table, RankingTable):
        benchmark = BENCHMARKS.get(table.benchmark)
        is_ours = benchmark is not None and isinstance(benchmark.source, ShippedFile)
        if not is_ours:
            table.accuracies = {}
        for row in table.rows:
            if not is_ours or row.looked_up_in:
                row.scores = []


def read_new_results(report: Path) -> Results:
    """Read a report whose tables are to join the reference, and refuse a copy or another tier."""
    results = read_results(report)
    for table in results.tables:
        if table.from_reference:
            raise HarnessError(f"{report} has shipped copies of the reference's tables. Give a new run.")
        tier = getattr(table, "tier", "")
        if tier != TIER:
            raise HarnessError(f"{report} has {table.suite} at tier {tier!r}. Run it with --tier {TIER}.")
    return results


def replace_folder(results: Results, folder: Path) -> None:
    """Render the report beside `folder`, without the files that git ignores, and then put it in its place."""
    with TemporaryDirectory(dir=folder.parent) as scratch:
        rendered = Path(scratch) / "new"
        write_report(results, rendered)
        for path in [*rendered.glob("figures/*.pdf"), *rendered.glob(".nas-harness*")]:
            path.unlink()
        shutil.move(folder, Path(scratch) / "old")
        shutil.move(rendered, folder)


def update(reference: Path, reports: Sequence[Path], dropped_suites: Sequence[str]) -> None:
    """Drop some suites from the reference report, merge other reports into it, and print what changed."""
    earlier = read_results(reference)
    results = without_suites(earlier, dropped_suites)
    for report in reports:
        results = read_new_results(report).merged_into(results)
    for table in results.tables:
        strip_outside_accuracies(table)
    replace_folder(results, reference)
    for verb, tables, others in (("Removed", earlier, results), ("Added", results, earlier)):
        for table in tables.tables:
            if table not in others.tables:
                print(f"{verb} {table.section().title}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Put newly run tables into the reference report.")
    parser.add_argument("reports", nargs="*", type=Path, metavar="REPORT", help="a folder that `run` wrote")
    parser.add_argument("--drop", nargs="+", default=[], metavar="SUITE", help="remove these suites' tables")
    parser.add_argument("--reference", type=Path, default=REFERENCE, help="the report to update")
    arguments = parser.parse_args()
    try:
        update(arguments.reference, arguments.reports, arguments.drop)
    except HarnessError as error:
        sys.exit(f"Error: {error}")
