"""This module assembles a report's page, and renders it as Markdown, LaTeX or HTML."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import jinja2

from harness.report.escaping import escape_latex, escape_markdown
from harness.report.layout import Section, SummaryLine
from harness.report.pictures import Picture, figure_style, file_stems
from harness.report.results import NotRun, Results
from harness.report.shipped import SHIPPED_TOPIC, shipped_sentence

REPORT_TITLE = "nas-harness report"
MAX_UNFOLDED = 6
"""A report with more tables than this opens with a summary across the tables, and collapses each table."""


@dataclass(frozen=True)
class Page:
    """A Page is a whole document, ready to be rendered in any format.

    Attributes:
        title: The main heading.
        parts: Each section with its figures.
        claims: The section that checks the papers' claims, if any claim could be checked.
        not_run: The benchmarks that were skipped because their data is missing.
        provenance: The date, versions, machines and data checksums, by topic.
        summary: The lines of the summary at the top.
        folded: True if the sections are collapsed until the reader opens them.
    """

    title: str
    parts: list[tuple[Section, list[Picture]]]
    claims: Section | None = None
    not_run: Sequence[NotRun] = ()
    provenance: dict[str, str] = field(default_factory=dict)
    summary: Sequence[SummaryLine] = ()
    folded: bool = False

    @classmethod
    def of(cls, results: Results, claims: Section | None = None, drawn: bool = False) -> "Page":
        """Assemble the report of a run.

        Args:
            results: The run's tables.
            claims: The section that checks the papers' claims, if there is one.
            drawn: True to draw the figures, which is slow. Otherwise the page has none.

        Returns:
            The page, with its sections in the order of `results.kinds`.

        Example:
            >>> page = Page.of(Results(kinds=[], tables=[]))
            >>> render_markdown(page).strip()
            '# nas-harness report'
        """
        parts = _sections_with_figures(results, drawn)
        summary = _summary_across_tables(results) if len(results.tables) > MAX_UNFOLDED else []
        is_folded = bool(summary)
        if not is_folded:
            summary = [SummaryLine.of(section) for section, _ in parts if section.finding]
        if claims:
            summary.append(SummaryLine.of(claims))
        if sentence := shipped_sentence(results.tables):
            first_marked = next(section for section, _ in parts if SHIPPED_TOPIC in section.protocol)
            summary.insert(0, SummaryLine(f"{SHIPPED_TOPIC}.", f"{sentence}.", first_marked.title))
        return cls(REPORT_TITLE, parts, claims, results.not_run, _provenance(results), summary, is_folded)

    @property
    def shown(self) -> list[tuple[Section, list[Picture]]]:
        """Return all sections in the order of reading: the leading ones, then the claims, then the rest.

        Each comes with its figures. A section sets `leads` to be read first, as an overview does. The claims
        are the section that checks the papers' statements against this run.
        """
        parts = [(self.claims, []), *self.parts] if self.claims else self.parts
        leading = [(section, pictures) for section, pictures in parts if section.leads]
        others = [(section, pictures) for section, pictures in parts if not section.leads]
        return leading + others

    @property
    def anchors(self) -> dict[str, str]:
        """Return the link target of each section by its title, as GitHub derives it from a heading."""
        anchors = {}
        earlier_uses = Counter[str]()
        for section, _ in self.shown:
            lower_case_title = " ".join(section.title.lower().split())
            slug = re.sub(r"[^\w -]", "", lower_case_title).replace(" ", "-")
            anchors[section.title] = f"{slug}-{earlier_uses[slug]}" if earlier_uses[slug] else slug
            earlier_uses[slug] += 1
        return anchors

    @property
    def guides(self) -> list[str]:
        """Return the sections' paragraphs on how to read them, without repeats."""
        return list(dict.fromkeys(paragraph for section, _ in self.parts for paragraph in section.guide))


def _sections_with_figures(results: Results, draw_figures: bool) -> list[tuple[Section, list[Picture]]]:
    """Let each kind of table arrange its sections, and draw their figures if `draw_figures` is set.

    A stem is the prefix of one table's figure files. The stems are dealt out in order, which relies on
    `results.tables` being sorted by kind.
    """
    unused_stems = iter(file_stems([table.suite_and_data for table in results.tables]))
    parts = []
    for kind in results.kinds:
        tables = results.of(kind)
        stems = list(islice(unused_stems, len(tables)))
        parts += kind.parts(tables, stems)
    with figure_style():
        return [(section, draw() if draw_figures else []) for section, draw in parts]


def _summary_across_tables(results: Results) -> list[SummaryLine]:
    """Collect the summary lines that each kind of table gives for a long report.

    A kind is a subclass of `Table`, for one sort of experiment, such as ranking or search.
    """
    summary = []
    for kind in results.kinds:
        if tables := results.of(kind):
            summary += kind.summary_lines(tables)
    return summary


def _provenance(results: Results) -> dict[str, str]:
    """Return the run's date, package versions and machines, and the checksums of its data."""
    provenance = {"Written": results.created, **results.versions}
    machines = "; ".join(dict.fromkeys(machine for table in results.tables for machine in table.machines))
    if machines:
        provenance["Computed on"] = machines
    for data_name in dict.fromkeys(table.data_name for table in results.tables):
        checksums = [table.checksum for table in results.tables if table.data_name == data_name]
        provenance[data_name] = " | ".join(dict.fromkeys(checksums))
    return provenance


def render_markdown(page: Page) -> str:
    return _render("report.md.jinja", page, escape_markdown)


def render_latex(page: Page) -> str:
    """Return the page's grids as LaTeX tables, to be included in a paper."""
    return _render("tables.tex.jinja", page, escape_latex)


def render_html(page: Page) -> str:
    return _render("report.html.jinja", page, escape=None)


def _render(template_name: str, page: Page, escape: Callable[[object], str] | None) -> str:
    """Fill a template from a page.

    The template sees the page's fields and three of its properties: the sections in the order of reading,
    their link targets, and the paragraphs on how to read them.
    """
    properties = {"shown": page.shown, "anchors": page.anchors, "guides": page.guides}
    return fill_template(template_name, vars(page) | properties, escape)


def fill_template(name: str, values: dict[str, Any], escape: Callable[[object], str] | None) -> str:
    """Fill a template, passing each value that it prints through `escape`. None means HTML escaping."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.report"),
        undefined=jinja2.StrictUndefined,
        autoescape=escape is None,
        finalize=escape,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(name).render(values)
