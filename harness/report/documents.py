"""The report as Markdown, LaTeX and HTML. Each template escapes every value that it prints."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import jinja2

from harness.report.layout import Answer, Section
from harness.report.pictures import Picture, file_stems, style
from harness.report.results import NotRun, Results

MAX_UNFOLDED = 6
"""A report of more tables opens with answers to a few questions, and folds the tables away."""
GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
GREEK_NAMES = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau
upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"""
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
        **{letter: f"$\\{name}$" for letter, name in zip(GREEK, GREEK_NAMES.split(), strict=True)},
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "≈": r"$\approx$",
        "→": r"$\to$",
        "−": "$-$",
        "∞": r"$\infty$",
        "±": r"$\pm$",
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
    answers: Sequence[Answer] = ()
    folded: bool = False

    @property
    def shown(self) -> list[tuple[Section, list[Picture]]]:
        """With the claims, in the order of reading."""
        parts = [(self.claims, []), *self.parts] if self.claims else self.parts
        return sorted(parts, key=lambda part: not part[0].leads)

    @property
    def anchors(self) -> dict[str, str]:
        """By title, as GitHub makes them."""
        anchors, uses = {}, Counter[str]()
        for section, _ in self.shown:
            plain = re.sub(r"[^\w -]", "", " ".join(section.title.lower().split())).replace(" ", "-")
            anchors[section.title] = plain + f"-{uses[plain]}" * bool(uses[plain])
            uses[plain] += 1
        return anchors

    @property
    def guides(self) -> list[str]:
        return list(dict.fromkeys(section.guide for section, _ in self.parts if section.guide))

    @classmethod
    def of(cls, results: Results, claims: Section | None = None, drawn: bool = False) -> "Page":
        """Only a `drawn` page has figures, which take a while."""
        stems, parts = iter(file_stems([table.subject for table in results.tables])), []
        for kind in results.kinds:
            tables = results.of(kind)
            parts += kind.parts(tables, list(islice(stems, len(tables))))
        with style():
            shown = [(section, draw() if drawn else []) for section, draw in parts]
        machines = "; ".join(dict.fromkeys(name for table in results.tables for name in table.machines))
        provenance = {"Written": results.created, **results.versions}
        provenance |= {"Computed on": machines} if machines else {}
        for name in dict.fromkeys(table.subject[1] for table in results.tables):
            checksums = (table.checksum for table in results.tables if table.subject[1] == name)
            provenance[name] = " | ".join(dict.fromkeys(checksums))
        kinds = [kind for kind in results.kinds if results.of(kind) and len(results.tables) > MAX_UNFOLDED]
        answers = [answer for kind in kinds for answer in kind.answers(results.of(kind))]
        if not (folded := bool(answers)):
            answers = [Answer.of(section) for section, _ in shown if section.finding]
        answers += [Answer.of(claims)] if claims else []
        return cls("nas-harness report", shown, claims, results.not_run, provenance, answers, folded)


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
    derived = {"shown": page.shown, "anchors": page.anchors, "guides": page.guides}
    return environment.get_template(template).render(vars(page) | derived)
