"""Results with the verdicts on them, as frames, terminal text and a folder."""

from collections.abc import Container
from pathlib import Path

import pandas as pd

from harness.claims import content as verdicts
from harness.kinds.registry import table_kinds
from harness.report.documents import Page
from harness.report.folder import load_results, write_folder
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


def write_report(results: Results, folder: Path) -> None:
    write_folder(results, frames(results), verdicts.section(verdicts.judge(results)), folder)


def read_results(folder: Path) -> Results:
    return load_results(folder, table_kinds())
