"""The report as Markdown, LaTeX and HTML. Each template escapes every value that it prints."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import jinja2

from harness.report.layout import Section
from harness.report.pictures import Picture
from harness.report.sections import guides, sections
from harness.report.svg import data_address
from harness.report.verdicts import content as verdicts
from harness.results import NotRun, Results

LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "τ": r"$\tau$",
        "ρ": r"$\rho$",
        "α": r"$\alpha$",
        "±": r"$\pm$",
        "Δ": r"$\Delta$",
        "×": r"$\times$",
        "†": r"\dag{}",
    }
)


def escape_markdown(text: object) -> str:
    # An underscore inside a word is plain text already.
    return re.sub(r"[\\`*<>\[\]|~&#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(text).split()))


def escape_latex(text: object) -> str:
    escaped = " ".join(str(text).split()).translate(LATEX_ESCAPES)
    return re.sub(r"(?<![\w$])-(?=\d)", "$-$", escaped)


@dataclass(frozen=True)
class Page:
    title: str
    parts: list[tuple[Section, list[Picture]]]
    claims: Section | None = None
    not_run: Sequence[NotRun] = ()
    provenance: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, results: Results, pictures: list[list[Picture]]) -> "Page":
        """`pictures` has one list a section, or none at all."""
        parts = [(section, its or []) for section, its in zip_longest(sections(results), pictures)]
        claims = verdicts.section(verdicts.judge(results))
        return cls("nas-harness report", parts, claims, results.not_run, _provenance(results))


def _provenance(results: Results) -> dict[str, str]:
    samples = [*results.tables, *results.selections]
    machines = [machine for table in samples for machine in table.scored_on]
    machines += [machine for table in results.searches for machine in table.trained_on]
    return {
        "Written": results.created,
        **results.versions,
        **({"Computed on": "; ".join(dict.fromkeys(machines))} if machines else {}),
        **{table.benchmark: table.truth_checksum for table in samples},
        **{table.dataset: "; ".join(map(" ".join, table.digests.items())) for table in results.searches},
    }


def render_markdown(page: Page) -> str:
    return _render("report.md.jinja", page, escape_markdown)


def render_latex(page: Page) -> str:
    return _render("tables.tex.jinja", page, escape_latex)


def render_html(page: Page) -> str:
    return _render("report.html.jinja", page, None)


def _render(template: str, page: Page, escape: Callable[[object], str] | None) -> str:
    """Without `escape`, values are escaped for HTML."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.report"),
        undefined=jinja2.StrictUndefined,
        autoescape=escape is None,
        finalize=escape,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["data_address"] = data_address
    return environment.get_template(template).render(
        vars(page), guides=guides([part for part, _ in page.parts])
    )
