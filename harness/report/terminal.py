"""The report as a terminal shows it."""

import textwrap
from collections.abc import Container

from tabulate import tabulate

from harness.core.csv_escaping import printable
from harness.report.documents import Page
from harness.report.layout import Grid, Section

WIDTH = 110


def render_section(section: Section) -> str:
    protocol = (_wrap(text, f"{name:<13}") for name, text in section.protocol.items())
    blocks = ["\n".join([printable(section.title), "=" * len(section.title), *protocol])]
    blocks += [f"{grid.caption}\n{lay_out(grid)}" for grid in section.grids]
    blocks.append("\n".join(_wrap(note, "* ") for note in section.notes))
    return "\n\n".join(filter(None, blocks))


def render_terminal(page: Page, shown: Container[str] = ()) -> str:
    """Without the sections whose titles were `shown` already."""
    blocks = [render_section(section) for section, _ in page.parts if section.title not in shown]
    blocks += map(_wrap, page.guides)
    if claims := page.claims:
        title = f"{claims.title}, by this run; tables/verdicts.csv has each"
        blocks.append(f"{title}\n{lay_out(claims.grids[0])}")
    if page.not_run:
        entries = (_wrap(f"{e.suite}: {e.benchmark}: not run. {e.reason}", "* ") for e in page.not_run)
        blocks.append("\n".join(["Not run", "=======", *entries]))
    return "\n\n".join(filter(None, blocks))


def lay_out(grid: Grid) -> str:
    alignments = ["left"] + ["right"] * (len(grid.headers) - 1)
    rows = [list(map(printable, row)) for row in grid.rows]
    return tabulate(rows, list(map(printable, grid.headers)), disable_numparse=True, colalign=alignments)


def _wrap(text: str, lead: str = "") -> str:
    # Addresses must stay fit to copy.
    wrapper = textwrap.TextWrapper(
        WIDTH, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False
    )
    return wrapper.fill(printable(text))
