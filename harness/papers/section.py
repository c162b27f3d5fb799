"""This module presents the verdicts as a section of the report, and as the rows of verdicts.csv."""

from collections import Counter, defaultdict
from dataclasses import replace

from harness.papers.nb201_searches import judge_benchmark_searches
from harness.papers.parzc.claims import SUITE_ZERO_TOPIC, judge_rankings
from harness.papers.verdicts import DEFAULT_MARGINS, TIME_TOLERANCE, Verdict, VerdictKind
from harness.papers.zo_darts_plus.claims import judge_searches
from harness.report.layout import MAX_NAMED, Citations, Grid, Section, comma_list
from harness.report.results import Results

VERDICT_COLUMNS = dict.fromkeys(
    ("claim", "source", "published", "measured", "verdict", "reason", "protocol", "topic"), object
)
RULES = (
    "A published figure counts as reproduced if it lies in our 95% interval, or within "
    f"{DEFAULT_MARGINS.tolerance} of our figure ({TIME_TOLERANCE:.0%} for a time ratio). Otherwise it is "
    "exceeded if ours is better, and differs if ours is worse. A claim that one method beats another needs a "
    "paired interval above zero. A claim is inconclusive if our interval allows both answers, or if that of "
    f"a correlation or an accuracy is wider than {DEFAULT_MARGINS.max_width}. The accuracy of a "
    "NAS-Bench-201 cell has narrower margins. The numbered notes give them, and describe our protocol and "
    "the paper's."
)


def judge(results: Results) -> list[Verdict]:
    """Judge every claim that the harness knows.

    Args:
        results: The tables of a report. They may be of any kind, and there may be none.

    Returns:
        One verdict for each claim. A claim that no table bears on is "not run".

    Example:
        >>> verdicts = judge(Results(kinds=[], tables=[]))
        >>> {verdict.outcome.value for verdict in verdicts}
        {'not run'}
    """
    return [*judge_rankings(results), *judge_searches(results), *judge_benchmark_searches(results)]


def record(verdict: Verdict) -> dict[str, str]:
    """Return the verdict's row of verdicts.csv."""
    return {
        "claim": verdict.claim.text,
        "source": verdict.claim.source,
        "published": verdict.claim.published,
        "measured": verdict.measured,
        "verdict": verdict.outcome.value,
        "reason": verdict.reason,
        "protocol": verdict.protocol,
        "topic": verdict.claim.topic,
    }


def section(verdicts: list[Verdict]) -> Section | None:
    """Return the section on the papers' claims, or None if no claim is decided, as in a quick tier."""
    if not any(verdict.outcome.is_decided for verdict in verdicts):
        return None
    by_topic = defaultdict(list)
    # Suite-Zero has dozens of claims, so it comes last.
    for verdict in sorted(verdicts, key=lambda verdict: verdict.claim.topic == SUITE_ZERO_TOPIC):
        by_topic[verdict.claim.topic].append(verdict)
    citations = Citations()
    grids = [_counts_grid(by_topic)]
    summaries = []
    for topic, topic_verdicts in by_topic.items():
        grids.append(_verdicts_grid(topic, topic_verdicts, citations))
        summaries.append(_summarise_topic(topic, topic_verdicts))
    notes = [RULES, *_not_run_notes(verdicts), *citations.numbered()]
    filled_grids = [grid for grid in grids if grid.rows]
    return Section("The papers' claims", {}, filled_grids, notes, [], " ".join(summaries))


def topic_section(topic: str, verdicts: list[Verdict]) -> Section:
    """Return the verdicts on one paper's claims, as a section of that paper's own document."""
    topic_verdicts = [verdict for verdict in verdicts if verdict.claim.topic == topic]
    citations = Citations()
    grid = replace(_verdicts_grid(topic, topic_verdicts, citations), caption="Each claim that has data")
    notes = [RULES, *_not_run_notes(topic_verdicts), *citations.numbered()]
    grids = [grid] if grid.rows else []
    return Section("The paper's claims", {}, grids, notes, [], _summarise_topic(topic, topic_verdicts))


def _summarise_topic(topic: str, verdicts: list[Verdict]) -> str:
    """Count a topic's claims by outcome in one sentence, which quotes the reproduced ones if they are few."""
    reproduced = [verdict for verdict in verdicts if verdict.outcome is VerdictKind.REPRODUCED]
    counts = Counter(verdict.outcome for verdict in verdicts)
    undecided_count = sum(not verdict.outcome.is_decided for verdict in verdicts)
    clauses = []
    if reproduced:
        clause = f"we reproduce {len(reproduced)}"
        if len(reproduced) <= MAX_NAMED:
            quotations = comma_list(f"“{verdict.claim.text}”" for verdict in reproduced)
            clause += f" ({quotations})"
        clauses.append(clause)
    if counts[VerdictKind.EXCEEDED]:
        clauses.append(f"we exceed {counts[VerdictKind.EXCEEDED]}")
    if counts[VerdictKind.DIFFERS]:
        clauses.append(f"our results differ on {counts[VerdictKind.DIFFERS]}")
    if undecided_count:
        clauses.append(f"we cannot decide {undecided_count}")
    if len(clauses) > 1:
        clauses[-1] = f"and {clauses[-1]}"
    return f"Of the {len(verdicts)} claims on {topic}, {comma_list(clauses)}."


def _counts_grid(by_topic: dict[str, list[Verdict]]) -> Grid:
    """Return a grid that counts each topic's claims by outcome. A topic is usually one paper."""
    lines = []
    for topic, verdicts in by_topic.items():
        counts = Counter(verdict.outcome for verdict in verdicts)
        lines.append([topic, *(str(counts[outcome]) for outcome in VerdictKind)])
    return Grid("Claims by verdict", ["Paper", *(outcome.capitalize() for outcome in VerdictKind)], lines)


def _verdicts_grid(topic: str, verdicts: list[Verdict], citations: Citations) -> Grid:
    """Return a line for each claim that was run, with the sources and our protocols cited by number."""
    headers = ["Claim", "Published", "Ours", "Verdict", "Why"]
    judged = [verdict for verdict in verdicts if verdict.outcome is not VerdictKind.NOT_RUN]
    lines = []
    marks = {}
    for line, verdict in enumerate(judged):
        claim = verdict.claim
        published = f"{claim.published} {citations.cite(claim.source)}"
        measured = f"{verdict.measured} {citations.cite(f'Our protocol: {verdict.protocol}')}"
        reason = verdict.reason
        if claim.second_hand:
            reason += " We know the claim only second-hand."
        lines.append([claim.text, published, measured, verdict.outcome.value, reason])
        marks[line, headers.index("Verdict")] = verdict.outcome.value.replace(" ", "-")  # A CSS class.
    return Grid(topic, headers, lines, marks, prose=True)


def _not_run_notes(verdicts: list[Verdict]) -> list[str]:
    """Say which commands would test the claims that were not run, and how many each would test."""
    counts = Counter(verdict.claim.command for verdict in verdicts if verdict.outcome is VerdictKind.NOT_RUN)
    if not counts:
        return []
    commands = "; ".join(f"{command} ({count})" for command, count in counts.items())
    return [
        "The claims that were not run are listed in tables/verdicts.csv. To test them, use nas-harness run "
        f"with these arguments (the number of claims is in brackets): {commands}."
    ]
