"""The report folder."""

import json
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from harness.errors import HarnessError
from harness.files import atomic, read_text
from harness.report import documents
from harness.report.figures import draw
from harness.report.frames import frames, to_csv
from harness.results import Results


def write_report(results: Results, folder: Path) -> None:
    pictures = [draw(table, number) for number, table in enumerate(results.tables, start=1)]
    figures = {
        f"{picture.name}.{extension}": data
        for group in pictures
        for picture in group
        for extension, data in picture.files.items()
    }
    provenance = results.model_dump(exclude={"tables": {"__all__": {"rows"}}}) | {"figures": list(figures)}
    texts = {
        "results.json": results.model_dump_json(indent=1),
        "provenance.json": json.dumps(provenance, indent=1),
        "report.md": documents.render_markdown(results, pictures),
        "report.html": documents.render_html(results, pictures),
        "tables/ranking.tex": documents.render_latex(results, pictures),
        **{f"tables/{name}.csv": to_csv(frame) for name, frame in frames(results).items()},
    }
    _remove_figures(folder)
    files = {name: text.encode() for name, text in texts.items()}
    for name, data in (files | {f"figures/{name}": data for name, data in figures.items()}).items():
        with atomic(folder / name) as partial:
            partial.write_bytes(data)


def read_results(folder: Path) -> Results:
    path, remedy = folder / "results.json", "`nas-harness run` writes it, from the store where it can."
    if not path.is_file():
        raise HarnessError(f"there is no {path}. {remedy}")
    try:
        return Results.model_validate_json(read_text(path, most_megabytes=100))
    except ValidationError:
        raise HarnessError(f"{path} is damaged, or is from a later release. {remedy}") from None


def _remove_figures(folder: Path) -> None:
    """Those of the folder's previous report, which would pass for this one's. The user's own files stay."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        for name in json.loads((folder / "provenance.json").read_bytes())["figures"]:
            (folder / "figures" / Path(name).name).unlink(missing_ok=True)
