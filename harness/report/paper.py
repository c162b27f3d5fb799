"""This module holds a published paper's tables as a document of their own, and renders that document."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.report.documents import REPORT_TITLE, fill_template
from harness.report.escaping import escape_latex, escape_markdown
from harness.report.layout import Section
from harness.report.pictures import Picture, figure_style

DASH = "–"
"""This stands in an entry that has no data."""
FORMATS = {"md": escape_markdown, "tex": escape_latex}


@dataclass(frozen=True)
class PaperDocument:
    """A PaperDocument has the tables that one paper prints, filled with our figures beside the paper's.

    Attributes:
        stem: The name of its files in tables/, without a suffix.
        paper: The short name of the paper, such as "ParZC".
        introduction: The opening paragraphs, which let a reader start without the rest of the report.
        tables: The sections with the paper's tables. A terminal shows only these.
        claims: The section with the verdicts on the paper's claims.
        details: The closing sections, such as the conditions under which the figures were measured.
        draw: A function that draws the figures, which follow the tables. Drawing is slow.
    """

    stem: str
    paper: str
    introduction: list[str]
    tables: list[Section]
    claims: Section
    details: list[Section]
    draw: Callable[[], list[Picture]] = list


def paper_file_names(stem: str) -> list[str]:
    """Return the paths of a paper's document inside a report folder."""
    return [f"tables/{stem}.{suffix}" for suffix in FORMATS]


def render_paper(document: PaperDocument) -> tuple[dict[str, str], list[Picture]]:
    """Return the text of each of the document's files, by its path, and the figures that they refer to."""
    with figure_style():
        pictures = document.draw()
    # The heading begins as a report's does, since a folder without a record is recognised by that.
    title = f"{REPORT_TITLE}: the tables of {document.paper}"
    values = vars(document) | {"title": title, "pictures": pictures}
    texts = [fill_template(f"paper.{suffix}.jinja", values, escape) for suffix, escape in FORMATS.items()]
    return dict(zip(paper_file_names(document.stem), texts, strict=True)), pictures
