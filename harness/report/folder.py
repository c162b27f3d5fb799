"""This module renders the files of a report folder, reads them back, and recognises them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError
from pydantic_core import to_json

from harness.core.csv_escaping import to_csv
from harness.core.errors import HarnessError
from harness.core.files import read_text
from harness.core.outputs import read_first_bytes, read_json_object
from harness.core.transaction import locked
from harness.report.documents import REPORT_TITLE, Page, render_html, render_latex, render_markdown
from harness.report.layout import Section
from harness.report.paper import PaperDocument, render_paper
from harness.report.results import Results
from harness.report.shipped import marked
from harness.report.signatures import is_figure, is_page
from harness.report.table import Table

RESULTS_FILE = "results.json"
PROVENANCE_FILE = "provenance.json"
MAX_RESULTS_MEGABYTES = 1000
RENDERERS_BY_SUFFIX = {"tex": render_latex, "md": render_markdown, "html": render_html}


def page_names(kinds: Sequence[type[Table]]) -> list[str]:
    """Return the names of the Markdown, HTML and LaTeX files that every report has.

    `kinds` are the classes of table. Each has a LaTeX file named after its main CSV file, and may have
    extracts: sections that get files of their own, whose names do not depend on the tables.
    """
    names = ["report.md", "report.html"]
    for kind in kinds:
        names.append(f"tables/{kind.main_file()}.tex")
        names += [f"tables/{stem}.{suffix}" for stem in kind.extracts([]) for suffix in RENDERERS_BY_SUFFIX]
    return list(dict.fromkeys(names))


def render_files(
    results: Results, frames: dict[str, pd.DataFrame], claims: Section | None, papers: Sequence[PaperDocument]
) -> dict[str, bytes]:
    """Render every file of a report, without writing anything.

    Args:
        results: The run's tables.
        frames: The content of each CSV file, by its name without a suffix.
        claims: The section that checks the papers' claims, if there is one.
        papers: The tables of each published paper for which the results have figures.

    Returns:
        Each file's content by its path inside the folder, in the order of writing. results.json is last.
    """
    page = Page.of(results, claims, drawn=True)
    figures: dict[str, bytes] = {}
    for _, pictures in page.parts:
        for picture in pictures:
            figures |= picture.by_file_name

    texts = {"report.md": render_markdown(page), "report.html": render_html(page)}
    texts |= {f"tables/{stem}.csv": to_csv(frame) for stem, frame in frames.items()}
    for kind in results.kinds:
        texts |= _render_files_for_papers(results, kind)
    for paper in papers:
        paper_texts, pictures = render_paper(paper)
        texts |= paper_texts
        for picture in pictures:
            figures |= picture.by_file_name
    provenance = results.dump(lambda table: table.provenance()) | {"figures": list(figures)}
    texts[PROVENANCE_FILE] = json.dumps(provenance, indent=1)
    texts[RESULTS_FILE] = to_json(results.dump(), inf_nan_mode="null").decode()

    files = {f"figures/{name}": data for name, data in figures.items()}
    return files | {name: text.encode() for name, text in texts.items()}


def _render_files_for_papers(results: Results, kind: type[Table]) -> dict[str, str]:
    """Return the LaTeX file of one kind's tables, and the kind's extracts in every format, by path.

    A kind is a class of table. Its extracts are sections that get files of their own, for use in a paper.
    Kinds that share their main CSV file share the LaTeX file too.
    """
    tables = [table for table in results.tables if table.main_file() == kind.main_file()]
    texts = {f"tables/{kind.main_file()}.tex": render_latex(Page.of(replace(results, tables=tables)))}
    for stem, sections in kind.extracts(results.of(kind)).items():
        extract = Page(REPORT_TITLE, [(marked(section, results.of(kind)), []) for section in sections])
        for suffix, render in RENDERERS_BY_SUFFIX.items():
            texts[f"tables/{stem}.{suffix}"] = render(extract)
    return texts


def load_results(folder: Path, kinds: Sequence[type[Table]]) -> Results:
    """Read a report folder's results.json, which may hold tables of the given kinds only."""
    path = folder / RESULTS_FILE
    remedy = "`nas-harness run` writes it, and reuses the results that are in the store."
    with locked(folder):
        if not path.is_file():
            raise HarnessError(f"there is no {path}. {remedy}")
        text = read_text(path, MAX_RESULTS_MEGABYTES)
    try:
        return Results.load(text, kinds)
    except ValidationError:
        raise HarnessError(f"{path} is damaged, or is from a later release. {remedy}") from None


def recognise_report(folder: Path, pages: Sequence[str], columns: Mapping[str, Sequence[str]]) -> list[str]:
    """Identify a report's files by their content, in a folder that has no record of what was written there.

    Args:
        folder: The folder to look in.
        pages: The names of the Markdown, HTML and LaTeX files that a report has.
        columns: The columns of each CSV file that a report has, by its name without a suffix.

    Returns:
        The files that some release of this package wrote, as paths inside the folder.
    """
    documents = {name: read_json_object(folder / name) for name in (RESULTS_FILE, PROVENANCE_FILE)}
    recognised = [name for name, document in documents.items() if _has_report_header(document)]
    if not recognised:
        return []
    recognised += [name for name in pages if is_page(folder / name, REPORT_TITLE)]
    for stem, column_names in columns.items():
        # Releases only add columns at the end, so the first three are the same in all of them.
        header_start = ",".join(column_names[:3]).encode()
        if read_first_bytes(folder / f"tables/{stem}.csv").startswith(header_start):
            recognised.append(f"tables/{stem}.csv")
    listed_figures = documents[PROVENANCE_FILE].get("figures")
    if PROVENANCE_FILE in recognised and isinstance(listed_figures, list):
        # Only the last part of each name is used, so that no entry can point outside the folder.
        figure_names = [f"figures/{Path(str(figure)).name}" for figure in listed_figures]
        recognised += [name for name in figure_names if is_figure(folder / name)]
    return recognised


def _has_report_header(document: dict[str, Any]) -> bool:
    """Return True if a JSON object has the keys with which results.json and provenance.json begin."""
    versions = document.get("versions")
    names_this_package = isinstance(versions, dict) and "nas-harness" in versions
    return "format" in document and "created" in document and names_this_package
