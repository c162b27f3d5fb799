"""The verdicts as a report's section, and as the rows of verdicts.csv."""

from collections import Counter, defaultdict

from harness.papers.parzc import judge_rankings
from harness.papers.verdicts import TIME_TOLERANCE, TOLERANCE, Verdict, VerdictKind
from harness.papers.zo_darts_plus import judge_searches
from harness.report.layout import MAX_NAMED, Citations, Grid, Section, listed
from harness.report.results import Results

VERDICT_COLUMNS = dict.fromkeys(
    ("claim", "source", "published", "measured", "verdict", "reason", "protocol", "topic"), object
)
RULES = (
    f"A published figure is reproduced if it lies in our 95% interval, or within {TOLERANCE} of ours "
    f"({TIME_TOLERANCE:.0%} for a time ratio). That one method beats another takes a paired interval above "
    "zero. A claim that differs may do so because the protocols do: the numbered notes give both."
)


def judge(results: Results) -> list[Verdict]:
    """Every claim, whatever was run."""
    return [*judge_rankings(results), *judge_searches(results)]


def record(verdict: Verdict) -> dict[str, str]:
    claim = verdict.claim
    return {**vars(claim), **vars(verdict), "claim": claim.text, "verdict": verdict.outcome.value}


def section(verdicts: list[Verdict]) -> Section | None:
    """None if the results decide no claim, as those of a quick tier never do."""
    if not any(verdict.outcome in (VerdictKind.REPRODUCED, VerdictKind.DIFFERS) for verdict in verdicts):
        return None
    topics, citations = defaultdict(list), Citations()
    for verdict in sorted(verdicts, key=lambda verdict: verdict.claim.topic.startswith("Suite-Zero")):
        topics[verdict.claim.topic].append(verdict)
    grids = [_tally(topics), *(_details(topic, its, citations) for topic, its in topics.items())]
    notes = [RULES, *_not_run_notes(verdicts), *citations.numbered()]
    finding = " ".join(_summary(topic, its) for topic, its in topics.items())
    return Section("The papers' claims", {}, [grid for grid in grids if grid.rows], notes, "", finding)


def _summary(topic: str, verdicts: list[Verdict]) -> str:
    """It names the claims that hold, if they are few."""
    held = [f"“{its.claim.text}”" for its in verdicts if its.outcome is VerdictKind.REPRODUCED]
    differing = [its for its in verdicts if its.outcome is VerdictKind.DIFFERS]
    higher = sum(its.reason.endswith("higher.") for its in differing)
    parts = {
        "reproduced" + f" ({listed(held)})" * (0 < len(held) <= MAX_NAMED): len(held),
        "found to differ" + f" (ours is higher in {higher})" * bool(higher): len(differing),
        "undecided": len(verdicts) - len(held) - len(differing),
    }
    return f"{topic}: {listed(f'{count} {words}' for words, count in parts.items() if count)}."


def _tally(topics: dict[str, list[Verdict]]) -> Grid:
    counts = {topic: Counter(verdict.outcome for verdict in its) for topic, its in topics.items()}
    rows = [[topic, *(str(its[outcome]) for outcome in VerdictKind)] for topic, its in counts.items()]
    return Grid("Claims by verdict", ["Paper", *(outcome.capitalize() for outcome in VerdictKind)], rows)


def _details(topic: str, verdicts: list[Verdict], citations: Citations) -> Grid:
    rows = [
        [
            verdict.claim.text,
            f"{verdict.claim.published} {citations.cite(verdict.claim.source)}",
            f"{verdict.measured} {citations.cite(f'Ours: {verdict.protocol}')}",
            verdict.outcome.value,
            verdict.reason + " The claim is second-hand." * verdict.claim.second_hand,
        ]
        for verdict in verdicts
        if verdict.outcome is not VerdictKind.NOT_RUN
    ]
    marks = {(position, 3): row[3].replace(" ", "-") for position, row in enumerate(rows)}
    return Grid(topic, ["Claim", "Published", "Ours", "Verdict", "Why"], rows, marks, prose=True)


def _not_run_notes(verdicts: list[Verdict]) -> list[str]:
    counts = Counter(verdict.claim.command for verdict in verdicts if verdict.outcome is VerdictKind.NOT_RUN)
    commands = "; ".join(f"{command} ({count})" for command, count in counts.items())
    note = f"Claims not run are in tables/verdicts.csv. They need nas-harness run with: {commands}."
    return [note] * bool(counts)
