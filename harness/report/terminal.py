"""This module renders a report as plain text for a terminal."""

import textwrap
from collections.abc import Container

from tabulate import tabulate

from harness.core.csv_escaping import blank_unprintable
from harness.report.documents import Page
from harness.report.layout import Grid, Section

LINE_WIDTH = 110


def render_section(section: Section) -> str:
    """Return a section's underlined title, protocol, tables and notes as text.

    The protocol is a few short facts, by topic, on how the results were measured.
    """
    heading_lines = [blank_unprintable(section.title), "=" * len(section.title)]
    heading_lines += [_wrap(text, prefix=f"{topic:<12} ") for topic, text in section.protocol.items()]
    grids = [f"{grid.caption}\n{render_grid(grid)}" for grid in section.grids]
    notes = "\n".join(_wrap(note, prefix="* ") for note in section.notes)
    return _join_paragraphs(["\n".join(heading_lines), *grids, notes])


def render_terminal(page: Page, shown: Container[str] = ()) -> str:
    """Return a page as text, without the sections that were printed already, whose titles are in `shown`.

    After the sections come the guides on how to read them, the check of the papers' claims, and the
    experiments that were skipped because their data is missing.
    """
    paragraphs = [render_section(section) for section, _ in page.parts if section.title not in shown]
    paragraphs += [_wrap(guide) for guide in page.guides]
    if page.claims:
        title = f"{page.claims.title}, as checked by this run (tables/verdicts.csv lists every verdict)"
        paragraphs.append(f"{title}\n{render_grid(page.claims.grids[0])}")
    if page.not_run:
        lines = ["Not run", "======="]
        for entry in page.not_run:
            lines.append(_wrap(f"{entry.suite}: {entry.benchmark}: not run. {entry.reason}", prefix="* "))
        paragraphs.append("\n".join(lines))
    return _join_paragraphs(paragraphs)


def render_grid(grid: Grid) -> str:
    """Return a grid without its caption, with the first column aligned left and the others right."""
    alignments = ["left"] + ["right"] * (len(grid.headers) - 1)
    headers = [blank_unprintable(header) for header in grid.headers]
    rows = [[blank_unprintable(entry) for entry in row] for row in grid.rows]
    return tabulate(rows, headers, disable_numparse=True, colalign=alignments)


def _wrap(text: str, prefix: str = "") -> str:
    """Wrap text after a prefix, and indent the following lines to match."""
    # Words are never broken, so that a URL or a path can be copied.
    return textwrap.fill(
        blank_unprintable(text),
        width=LINE_WIDTH,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _join_paragraphs(paragraphs: list[str]) -> str:
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)
