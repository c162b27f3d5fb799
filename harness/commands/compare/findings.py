"""What a comparison finds, what that adds up to, and its documents."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from harness.core.outputs import Output
from harness.report import documents
from harness.report.layout import Grid, Section
from harness.report.signatures import is_page

TITLE = "nas-harness comparison"
FILES = ("comparison.md", "comparison.html")
HEADLINES = ("no regression", "regression", "could not compare")


class Verdict(StrEnum):
    """Gravest first."""

    REGRESSION = "regression"
    VANISHED = "vanished"
    BROKEN = "broken"
    NOT_COMPARABLE = "not comparable"
    OTHER_HARDWARE = "not comparable: other hardware"
    MOVED = "moved"
    IMPROVED = "improved"
    APPEARED = "appeared"
    SAME = "same"


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Verdict
    base: str = ""
    new: str = ""
    detail: str = ""


def exit_code(findings: list[Finding]) -> int:
    """0 for no regression, 1 for a regression, 2 if something could not be compared."""
    verdicts = {finding.verdict for finding in findings}
    if verdicts & {Verdict.REGRESSION, Verdict.VANISHED}:
        return 1
    nothing_compared = not verdicts & {Verdict.SAME, Verdict.MOVED, Verdict.IMPROVED}
    return 2 if nothing_compared or verdicts & {Verdict.BROKEN, Verdict.NOT_COMPARABLE} else 0


def section(title: str, findings: list[Finding], rule: str) -> Section:
    """All but what stayed the same, gravest first."""
    order = list(Verdict)
    shown = sorted(
        (f for f in findings if f.verdict is not Verdict.SAME), key=lambda f: order.index(f.verdict)
    )
    columns = {
        "What": [finding.subject for finding in shown],
        "Verdict": [finding.verdict.value for finding in shown],
        "Base": [finding.base for finding in shown],
        "New": [finding.new for finding in shown],
        "Detail": [finding.detail for finding in shown],
    }
    counts = {verdict: sum(finding.verdict is verdict for finding in findings) for verdict in order}
    tally = (
        ", ".join(f"{count} {verdict}" for verdict, count in counts.items() if count) or "nothing to compare"
    )
    return Section(title, {"Found": tally}, [Grid.of("Changes", columns)] if shown else [], [rule], guide="")


def write_comparison(parts: dict[str, tuple[list[Finding], str]], folder: Path) -> tuple[int, str]:
    """`parts` has findings and their rule, by title. Returns the exit code and the Markdown."""
    code = exit_code([finding for findings, _ in parts.values() for finding in findings])
    page = documents.Page(
        f"{TITLE}: {HEADLINES[code]}",
        [(section(title, *part), []) for title, part in parts.items()],
    )
    markdown, html = documents.render_markdown(page), documents.render_html(page)
    output = Output(folder, "comparison", FILES, _recognise)
    output.replace({"comparison.md": markdown.encode(), "comparison.html": html.encode()})
    return code, markdown


def _recognise(folder: Path) -> list[str]:
    return [name for name in FILES if is_page(folder / name, TITLE)]
