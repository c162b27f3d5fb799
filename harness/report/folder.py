"""The report folder."""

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
from harness.core.outputs import head, json_object
from harness.core.transaction import locked
from harness.report import documents
from harness.report.layout import Section
from harness.report.results import Results
from harness.report.signatures import is_figure, is_page
from harness.report.table import Table

RESULTS, PROVENANCE = "results.json", "provenance.json"
FORMATS = {"tex": documents.render_latex, "md": documents.render_markdown, "html": documents.render_html}


def page_names(kinds: Sequence[type[Table]]) -> list[str]:
    """Returns the names of the Markdown, HTML and LaTeX files that every report has."""
    names = ["report.md", "report.html"]
    for kind in kinds:
        names.append(f"tables/{next(iter(kind.columns))}.tex")
        names += [f"tables/{stem}.{suffix}" for stem in kind.extracts([]) for suffix in FORMATS]
    return names


def render_files(
    results: Results, frames: dict[str, pd.DataFrame], claims: Section | None
) -> dict[str, bytes]:
    """Returns a report's files by name, in the order of writing: results.json is last."""
    page = documents.Page.of(results, claims, drawn=True)
    pictures = [picture for _, drawn in page.parts for picture in drawn]
    figures = {name: data for picture in pictures for name, data in picture.by_file_name.items()}
    provenance = results.dump(lambda table: table.provenance()) | {"figures": list(figures)}
    texts = {
        "report.md": documents.render_markdown(page),
        "report.html": documents.render_html(page),
        **{f"tables/{name}.csv": to_csv(frame) for name, frame in frames.items()},
    }
    for kind in results.kinds:
        alone = documents.Page.of(replace(results, tables=results.of(kind)))
        texts[f"tables/{next(iter(kind.columns))}.tex"] = documents.render_latex(alone)
        for stem, sections in kind.extracts(results.of(kind)).items():
            extract = documents.Page(page.title, [(section, []) for section in sections])
            texts |= {f"tables/{stem}.{suffix}": render(extract) for suffix, render in FORMATS.items()}
    texts[PROVENANCE] = json.dumps(provenance, indent=1)
    texts[RESULTS] = to_json(results.dump(), inf_nan_mode="null").decode()
    files = {f"figures/{name}": data for name, data in figures.items()}
    return files | {name: text.encode() for name, text in texts.items()}


def load_results(folder: Path, kinds: Sequence[type[Table]]) -> Results:
    path, remedy = folder / RESULTS, "`nas-harness run` writes it, from the store where it can."
    with locked(folder):
        if not path.is_file():
            raise HarnessError(f"there is no {path}. {remedy}")
        text = read_text(path, 1000)
    try:
        return Results.load(text, kinds)
    except ValidationError:
        raise HarnessError(f"{path} is damaged, or is from a later release. {remedy}") from None


def recognise_report(folder: Path, pages: Sequence[str], columns: Mapping[str, Sequence[str]]) -> list[str]:
    """Returns the files of a report that has no record. `columns` are those of each CSV file, by its stem."""
    parsed = {name: json_object(folder / name) for name in (RESULTS, PROVENANCE)}
    names = [name for name, document in parsed.items() if _has_our_heading(document)]
    if not names:
        return []
    names += [name for name in pages if is_page(folder / name, "nas-harness report")]
    for stem, own_columns in columns.items():
        # Releases only add columns, and at the end.
        if head(folder / f"tables/{stem}.csv").startswith(",".join(own_columns[:3]).encode()):
            names.append(f"tables/{stem}.csv")
    figures = parsed[PROVENANCE].get("figures") if PROVENANCE in names else None
    if isinstance(figures, list):
        listed = (f"figures/{Path(str(figure)).name}" for figure in figures)
        names += [name for name in listed if is_figure(folder / name)]
    return names


def _has_our_heading(document: dict[str, Any]) -> bool:
    versions = document.get("versions")
    return (
        document.keys() >= {"format", "created"} and isinstance(versions, dict) and "nas-harness" in versions
    )
