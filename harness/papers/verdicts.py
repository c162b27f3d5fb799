"""What a verdict is, and when a figure or a comparison counts as reproduced."""

from dataclasses import dataclass
from enum import StrEnum

from harness.stats.interval import Interval, direction, ends

TOLERANCE = 0.03
TIME_TOLERANCE = 0.1
"""As a share of the published ratio."""
NO_FIGURE = "no figure known"
ONE_SEED = "One seed decides nothing."
Test = tuple[bool | None, str]
"""Whether a claim holds, or None if that cannot be told; and why."""


class VerdictKind(StrEnum):
    REPRODUCED = "reproduced"
    DIFFERS = "differs"
    NOT_COMPARABLE = "not comparable"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Claim:
    topic: str
    text: str
    source: str
    published: str
    command: str
    """The arguments of `nas-harness run` that test it."""

    @property
    def second_hand(self) -> bool:
        return "Second-hand" in self.source

    def not_run(self) -> "Verdict":
        return Verdict(self, "", VerdictKind.NOT_RUN, f"Run `nas-harness run {self.command}`.")

    def judge(self, measured: str, test: Test, protocol: str, obstacle: str = "") -> "Verdict":
        """An `obstacle` is a reason to set the test aside."""
        holds, reason = test
        if obstacle or holds is None:
            return Verdict(self, measured, VerdictKind.NOT_COMPARABLE, obstacle or reason, protocol)
        return Verdict(
            self, measured, VerdictKind.REPRODUCED if holds else VerdictKind.DIFFERS, reason, protocol
        )


@dataclass(frozen=True)
class Verdict:
    claim: Claim
    measured: str
    outcome: VerdictKind
    reason: str
    protocol: str = ""
    """How ours was measured."""


def matches(ours: Interval, figure: float, tolerance: float = TOLERANCE) -> Test:
    if ours.low is None or ours.high is None:
        return None, ONE_SEED
    if ours.low <= figure <= ours.high:
        return True, "In our interval."
    if round(abs(ours.value - figure), 9) <= tolerance:
        return True, f"Within {tolerance:.2g}."
    return False, f"Ours is {abs(ours.value - figure):.3f} {'higher' if ours.value > figure else 'lower'}."


def is_level(gaps: dict[str, Interval]) -> Test:
    """That a method matches its rivals: its paired interval from each lies within the margin."""
    if any(gap.low is None for gap in gaps.values()):
        return None, ONE_SEED
    margin = f"the margin of ±{TOLERANCE}"
    for side, sign in (("behind", -1), ("ahead of", 1)):
        if beyond := [
            rival for rival, gap in gaps.items() if min(sign * end for end in ends(gap)) > TOLERANCE
        ]:
            return False, f"It is {side} {', '.join(beyond)} by more than {margin}."
    if unclear := [rival for rival, gap in gaps.items() if max(map(abs, ends(gap))) > TOLERANCE]:
        return None, f"Too little power: the interval from {', '.join(unclear)} reaches past {margin}."
    return True, f"Each interval lies within {margin}."


def beats(difference: Interval) -> Test:
    if difference.low is None:
        return None, ONE_SEED
    reasons = {
        "better": "The interval is above zero.",
        "unclear": "No gain is shown: the interval includes zero.",
        "worse": "The reverse holds: the interval is below zero.",
    }
    return direction(difference) == "better", reasons[direction(difference)]
