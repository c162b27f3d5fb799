"""Results with the verdicts on them, as frames, terminal text and a folder."""

from collections.abc import Container, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from harness.core.outputs import Output
from harness.core.transaction import locked
from harness.experiments.ranking.table import RankingTable
from harness.experiments.registry import table_kinds
from harness.papers import section as verdicts
from harness.report.documents import Page
from harness.report.folder import (
    PROVENANCE,
    RESULTS,
    load_results,
    page_names,
    recognise_report,
    render_files,
)
from harness.report.frames import frame_of, table_frames
from harness.report.results import NotRun, Results
from harness.report.table import Table
from harness.report.terminal import render_section, render_terminal


def frames(results: Results) -> dict[str, pd.DataFrame]:
    """By the name of their CSV file."""
    not_run = [entry.model_dump() for entry in results.not_run]
    return table_frames(results) | {
        "verdicts": frame_of(list(map(verdicts.record, verdicts.judge(results))), verdicts.VERDICT_COLUMNS),
        "not_run": frame_of(not_run, dict.fromkeys(NotRun.model_fields, object)),
    }


def render(results: Results, shown: Container[str] = ()) -> str:
    return render_terminal(Page.of(results, verdicts.section(verdicts.judge(results))), shown)


def render_table(table: Table) -> str:
    return render_section(table.section())


def render_rest(results: Results) -> str:
    """What follows the tables, once each has been shown."""
    return render(results, {table.section().title for table in results.tables})


def report_output(folder: Path, planned: Sequence[type[Table]] = (), inputs: Sequence[Path] = ()) -> Output:
    """Describes the report in `folder`. `planned` has the kind of each table that the new one will hold."""
    kinds = table_kinds()
    pages = page_names(kinds)
    columns = {stem: list(frame) for stem, frame in frames(Results(kinds, [])).items()}
    names = [RESULTS, PROVENANCE, *pages, *(f"tables/{stem}.csv" for stem in columns)]
    # The other figures are named after their suite and data, and are checked once they are drawn.
    if planned.count(RankingTable) > 1:
        names += ["figures/overview.svg", "figures/overview.pdf"]
    return Output(folder, "report", names, partial(recognise_report, pages=pages, columns=columns), inputs)


def write_report(results: Results, out: Path | Output) -> None:
    output = out if isinstance(out, Output) else report_output(out)
    files = render_files(results, frames(results), verdicts.section(verdicts.judge(results)))
    output.replace({name: data for name, data in files.items() if name not in output.untouched})


def rewrite_report(folder: Path, out: Path | None) -> Results:
    """Writes the report in `folder` again from its results.json, there or in `out`."""
    in_place = out is None or out.resolve() == folder.resolve()
    # In place, the lock keeps another command from replacing the results in between.
    with locked(folder) if in_place else nullcontext():
        results = read_results(folder)
        output = report_output(out or folder, [type(table) for table in results.tables])
        if in_place:
            output = replace(output, untouched=[RESULTS])
        output.claim()
        write_report(results, output)
    return results


def read_results(folder: Path) -> Results:
    return load_results(folder, table_kinds())
