"""This module joins a run's results with the verdicts on the papers' claims, and prints or saves them."""

from collections.abc import Container, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from harness.core.outputs import Output
from harness.core.transaction import locked
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.images.image_sets import IMAGE_SETS
from harness.experiments.ranking.table import RankingTable
from harness.experiments.registry import table_kinds
from harness.papers import section as verdicts
from harness.papers.documents import PAPERS, paper_documents
from harness.report.documents import Page
from harness.report.folder import (
    PROVENANCE_FILE,
    RESULTS_FILE,
    load_results,
    page_names,
    recognise_report,
    render_files,
)
from harness.report.frames import frame_of, table_frames
from harness.report.layout import Section
from harness.report.paper import PaperDocument, paper_file_names
from harness.report.results import NotRun, Results
from harness.report.shipped import marked
from harness.report.table import Table
from harness.report.terminal import render_section, render_terminal

MAX_NOT_RUN_LISTED = 2
"""Each entry of missing data takes up to four lines of a terminal, so more than this many are summarised."""


def frames(results: Results) -> dict[str, pd.DataFrame]:
    """Return the content of each of a report's CSV files, by its name without a suffix."""
    verdict_records = [verdicts.record(verdict) for verdict in verdicts.judge(results)]
    not_run_records = [entry.model_dump() for entry in results.not_run]
    verdict_frame = frame_of(verdict_records, verdicts.VERDICT_COLUMNS)
    if any(table.from_reference for table in results.tables):
        verdict_frame["shipped"] = True  # A verdict does not record which tables it read.
    return table_frames(results) | {
        "verdicts": verdict_frame,
        "not_run": frame_of(not_run_records, dict.fromkeys(NotRun.model_fields, object)),
    }


def render(results: Results, skipped_titles: Container[str] = ()) -> str:
    """Return the report as terminal text, without the sections whose titles are in `skipped_titles`.

    If the results are from a paper's own suite, such as `parzc`, that paper's tables come last.
    """
    page = Page.of(results, _claims_section(results))
    missing_data = _summarise_missing_data(results)
    if missing_data:
        page = replace(page, not_run=())
    paragraphs = [render_terminal(page, skipped_titles), missing_data]
    for document in paper_documents(results):
        if any(table.suite.startswith(document.stem) for table in results.tables):
            paragraphs += _paper_paragraphs(document)
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _summarise_missing_data(results: Results) -> str:
    """Say in a few lines what data is missing and how to get it, or return "" to have each entry listed.

    They are listed if they are few, if `data fetch` does not know one, or if no report is written, since the
    summary leaves the details to the report.
    """
    names = list(dict.fromkeys(entry.benchmark for entry in results.not_run))
    can_fetch = all(name in BENCHMARKS or name in IMAGE_SETS for name in names)
    if len(results.not_run) <= MAX_NOT_RUN_LISTED or not can_fetch or not results.tables:
        return ""
    lines = [
        "Not run",
        "=======",
        f"{len(results.not_run)} tables were not run, as their data is missing. This command fetches it:",
        f"    nas-harness data fetch {' '.join(names)}",
        "It needs the internet, and NAS_HARNESS_OFFLINE unset. Then run the same suites again.",
        "For a download by hand, the report's tables/not_run.csv has each file's address.",
    ]
    return "\n".join(lines)


def _paper_paragraphs(document: PaperDocument) -> list[str]:
    """Return a paper's tables as terminal text, and a summary of the verdicts that points to the file."""
    markdown_file, _ = paper_file_names(document.stem)
    pointer = f"The report's {markdown_file} has these tables with every interval, verdict and condition."
    closing = replace(document.claims, grids=[], notes=[document.claims.finding, pointer])
    return [
        render_section(replace(section, title=f"{document.paper}: {section.title}"))
        for section in (*document.tables, closing)
    ]


def render_rest(results: Results) -> str:
    """Return the terminal text that follows the tables, for a run that printed each table as it finished."""
    return render(results, skipped_titles={table.section().title for table in results.tables})


def _claims_section(results: Results) -> Section | None:
    """Check the papers' claims against the results. Return None if the results bear on none of them."""
    section = verdicts.section(verdicts.judge(results))
    return marked(section, results.tables) if section else None


def report_output(folder: Path, planned: Sequence[type[Table]] = (), inputs: Sequence[Path] = ()) -> Output:
    """Describe the files of a report, so that conflicts with the user's files can be found before any work.

    The columns of an empty report's tables are worked out too, because an earlier report's files are
    recognised by them. Several ranking tables get an overview figure, and a paper's document is planned for
    whenever a table of its kind is.

    Args:
        folder: The folder that the report will be written to.
        planned: The class of each table that the report will hold.
        inputs: The files that the command reads, which the report must never replace.
    """
    kinds = table_kinds()
    pages = page_names(kinds)
    empty_frames = frames(Results(kinds, []))
    columns = {stem: list(frame.columns) for stem, frame in empty_frames.items()}
    names = [RESULTS_FILE, PROVENANCE_FILE, *pages, *(f"tables/{stem}.csv" for stem in columns)]
    # The other figures are named after their suite and data, and are checked once they are drawn.
    if planned.count(RankingTable) > 1:
        names += ["figures/overview.svg", "figures/overview.pdf"]
    for paper in PAPERS:
        pages += paper_file_names(paper.name)
        if paper.kind in planned:
            names += paper_file_names(paper.name)
    return Output(folder, "report", names, partial(recognise_report, pages=pages, columns=columns), inputs)


def write_report(results: Results, out: Path | Output) -> None:
    """Write every file of the report to a folder, or to an `Output` from `report_output`.

    Files that the `Output` lists as `untouched` stay as they are.
    """
    output = out if isinstance(out, Output) else report_output(out)
    files = render_files(results, frames(results), _claims_section(results), paper_documents(results))
    output.replace({name: content for name, content in files.items() if name not in output.untouched})


def rewrite_report(folder: Path, out: Path | None) -> Results:
    """Render the report in `folder` again from its results.json, and return the results.

    The report is written to `out`, or in place if that is None. In place, results.json is left untouched.
    """
    in_place = out is None or out.resolve() == folder.resolve()
    # In place, the lock keeps another command from replacing the results in between.
    with locked(folder) if in_place else nullcontext():
        results = read_results(folder)
        output = report_output(out or folder, [type(table) for table in results.tables])
        if in_place:
            output = replace(output, untouched=[RESULTS_FILE])
        # This raises an error if a file of the user's is in the way.
        output.claim()
        write_report(results, output)
    return results


def read_results(folder: Path) -> Results:
    """Read the results.json of a report folder."""
    return load_results(folder, table_kinds())
