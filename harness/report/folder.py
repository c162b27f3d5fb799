"""The report folder."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd
from pydantic import ValidationError
from pydantic_core import to_json

from harness.core.cells import to_csv
from harness.core.errors import HarnessError
from harness.core.files import read_text, write_files
from harness.report import documents
from harness.report.layout import Section
from harness.report.results import Results
from harness.report.table import Table

FORMATS = {"tex": documents.render_latex, "md": documents.render_markdown, "html": documents.render_html}


def write_folder(
    results: Results, frames: dict[str, pd.DataFrame], claims: Section | None, folder: Path
) -> None:
    page = documents.Page.of(results, claims, drawn=True)
    pictures = [picture for _, its in page.parts for picture in its]
    figures = {name: data for picture in pictures for name, data in picture.by_file_name.items()}
    provenance = results.dump(lambda table: table.provenance()) | {"figures": list(figures)}
    texts = {
        "results.json": to_json(results.dump(), inf_nan_mode="null").decode(),
        "provenance.json": json.dumps(provenance, indent=1),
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
    _remove_figures(folder)
    write_files(folder, {name: text.encode() for name, text in texts.items()})
    write_files(folder / "figures", figures)


def load_results(folder: Path, kinds: Sequence[type[Table]]) -> Results:
    path, remedy = folder / "results.json", "`nas-harness run` writes it, from the store where it can."
    if not path.is_file():
        raise HarnessError(f"there is no {path}. {remedy}")
    try:
        return Results.load(read_text(path, most_megabytes=1000), kinds)
    except ValidationError:
        raise HarnessError(f"{path} is damaged, or is from a later release. {remedy}") from None


def _remove_figures(folder: Path) -> None:
    """Those of the folder's previous report, which would pass for this one's. The user's own files stay."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        for name in json.loads((folder / "provenance.json").read_bytes())["figures"]:
            (folder / "figures" / Path(name).name).unlink(missing_ok=True)
