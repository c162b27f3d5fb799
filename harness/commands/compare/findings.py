"""This module holds the findings of a comparison, decides its exit code, and writes its files."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from harness.core.outputs import Output
from harness.report.documents import Page, render_html, render_markdown
from harness.report.layout import Grid, Section
from harness.report.signatures import is_page

TITLE = "nas-harness comparison"
FILES = ("comparison.md", "comparison.html")
HEADLINE_BY_EXIT_CODE = {0: "no regression", 1: "regression", 2: "could not compare"}


class Verdict(StrEnum):
    """A Verdict says how one thing changed. docs/comparing.md defines each. The worst comes first."""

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
    """A Finding is the outcome of comparing one table, row or number between the base run and the new run.

    Attributes:
        subject: The name of the thing that was compared.
        verdict: The way in which it changed.
        base: Its value in the base run, as text.
        new: Its value in the new run, as text.
        detail: The size of the change, or the reason for the verdict.
    """

    subject: str
    verdict: Verdict
    base: str = ""
    new: str = ""
    detail: str = ""


def exit_code(findings: list[Finding]) -> int:
    """Return 1 for a regression. Otherwise return 2 if the runs could not be fully compared, or else 0."""
    verdicts = {finding.verdict for finding in findings}
    if verdicts & {Verdict.REGRESSION, Verdict.VANISHED}:
        return 1
    if verdicts & {Verdict.BROKEN, Verdict.NOT_COMPARABLE}:
        return 2
    anything_compared = bool(verdicts & {Verdict.SAME, Verdict.MOVED, Verdict.IMPROVED})
    return 0 if anything_compared else 2


def write_comparison(parts: dict[str, tuple[list[Finding], str]], folder: Path) -> tuple[int, str]:
    """Write comparison.md and comparison.html.

    Args:
        parts: For each section's title, its findings and a sentence that states how they were judged.
        folder: The folder to write to.

    Returns:
        The command's exit code, and the Markdown text.

    Example:
        >>> findings = [Finding("snip, kendall", Verdict.REGRESSION, base="0.500", new="0.100")]
        >>> code, markdown = write_comparison({"Results": (findings, "Any change counts.")}, Path("out"))
        >>> code, markdown.splitlines()[0]
        (1, '# nas-harness comparison: regression')
    """
    all_findings = [finding for findings, _ in parts.values() for finding in findings]
    code = exit_code(all_findings)
    headline = HEADLINE_BY_EXIT_CODE[code]
    if code == 0 and any(finding.verdict is Verdict.IMPROVED for finding in all_findings):
        headline = f"improved, with {headline}"
    sections = [_build_section(title, findings, rule) for title, (findings, rule) in parts.items()]
    page = Page(f"{TITLE}: {headline}", [(section, []) for section in sections])
    markdown = render_markdown(page)
    output = Output(folder, "comparison", FILES, _recognise_comparison)
    output.replace({"comparison.md": markdown.encode(), "comparison.html": render_html(page).encode()})
    return code, markdown


def _build_section(title: str, findings: list[Finding], rule: str) -> Section:
    """Return a section that counts the verdicts and lists every change, with the most serious first."""
    by_seriousness = list(Verdict)
    changes = [finding for finding in findings if finding.verdict is not Verdict.SAME]
    changes.sort(key=lambda finding: by_seriousness.index(finding.verdict))
    columns = {
        "What": [finding.subject for finding in changes],
        "Verdict": [finding.verdict.value for finding in changes],
        "Base": [finding.base for finding in changes],
        "New": [finding.new for finding in changes],
        "Detail": [finding.detail for finding in changes],
    }
    grids = [Grid.of("Changes", columns)] if changes else []
    counts = Counter(finding.verdict for finding in findings)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in by_seriousness if counts[verdict])
    return Section(title, {"Found": tally or "nothing to compare"}, grids, notes=[rule], guide=[])


def _recognise_comparison(folder: Path) -> list[str]:
    """Return the files in `folder` whose content shows that an earlier comparison wrote them."""
    return [name for name in FILES if is_page(folder / name, TITLE)]
