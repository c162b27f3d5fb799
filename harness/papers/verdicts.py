"""This module defines claims and verdicts, and the tests that decide whether a claim is reproduced."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from harness.report.layout import comma_list
from harness.stats.interval import Interval, interval_ends, significant_direction

TOLERANCE = 0.03
"""A correlation or an accuracy may differ from the published figure by this much."""
TIME_TOLERANCE = 0.1
"""A time ratio may differ by this share of the published ratio."""
NO_FIGURE = "no figure known"
ONE_SEED = "A single seed gives no interval, so it cannot decide the claim."


class VerdictKind(StrEnum):
    REPRODUCED = "reproduced"
    DIFFERS = "differs"
    NOT_COMPARABLE = "not comparable"
    NOT_RUN = "not run"


class Decision(NamedTuple):
    """A Decision is the outcome of testing one claim against our numbers."""

    holds: bool | None
    """This is None if our numbers can neither confirm nor refute the claim."""
    reason: str
    ours_is_higher: bool = False
    """This is true if the claim fails because our figure is above the published one."""


@dataclass(frozen=True)
class Claim:
    """A Claim is one statement of a paper that our results can be held against."""

    topic: str
    """The report groups claims by topic, which is usually the paper's name."""
    text: str
    source: str
    published: str
    """This is the paper's figure, formatted for the report."""
    command: str
    """These arguments of `nas-harness run` produce the results that test the claim."""
    second_hand: bool = False
    """This is true if we know the claim only from someone else's account of the paper."""

    def not_run(self) -> "Verdict":
        """Return the verdict on a claim that no table bears on, with the command that would test it."""
        return Verdict(self, "", VerdictKind.NOT_RUN, f"Run `nas-harness run {self.command}`.")

    def not_comparable(self, measured: str, reason: str, protocol: str) -> "Verdict":
        """Return the verdict on a claim that we measured, but that our figure cannot decide for `reason`."""
        return Verdict(self, measured, VerdictKind.NOT_COMPARABLE, reason, protocol)

    def judge(self, measured: str, decision: Decision, protocol: str, obstacle: str = "") -> "Verdict":
        """Turn the decision on this claim into a verdict.

        Args:
            measured: Our figure, formatted for the report.
            decision: The outcome of testing the claim against our numbers.
            protocol: A description of how our figure was measured.
            obstacle: A reason why our results cannot decide the claim, such as a small sample. If one is
                given, the verdict is "not comparable" whatever the decision.
        """
        if obstacle or decision.holds is None:
            return self.not_comparable(measured, obstacle or decision.reason, protocol)
        outcome = VerdictKind.REPRODUCED if decision.holds else VerdictKind.DIFFERS
        return Verdict(self, measured, outcome, decision.reason, protocol, decision.ours_is_higher)


@dataclass(frozen=True)
class Verdict:
    """A Verdict says how our results bear on one claim, and why."""

    claim: Claim
    measured: str
    outcome: VerdictKind
    reason: str
    protocol: str = ""
    """This describes how our figure was measured."""
    ours_is_higher: bool = False
    """This is true if the claim differs because our figure is above the published one."""


def decide_figure(ours: Interval, published: float, tolerance: float = TOLERANCE) -> Decision:
    """Decide whether a published figure lies in our interval, or within `tolerance` of our estimate.

    Example:
        >>> decide_figure(Interval(value=0.70, low=0.69, high=0.71), published=0.58)
        Decision(holds=False, reason='Our figure is 0.120 above the published one.', ours_is_higher=True)
    """
    if ours.low is None or ours.high is None:
        return Decision(None, ONE_SEED)
    if ours.low <= published <= ours.high:
        return Decision(True, "The published figure lies in our 95% interval.")
    distance = abs(ours.value - published)
    if round(distance, 9) <= tolerance:  # Rounding keeps a distance of exactly the tolerance inside.
        return Decision(True, f"Our figure is within {tolerance:.2g} of the published one.")
    ours_is_higher = ours.value > published
    side = "above" if ours_is_higher else "below"
    return Decision(False, f"Our figure is {distance:.3f} {side} the published one.", ours_is_higher)


def decide_equivalence(method: str, differences: dict[str, Interval]) -> Decision:
    """Decide whether `method` matches its rivals, given its paired difference from each, by the rival's name.

    The claim holds if every interval lies within ±TOLERANCE, and fails if one lies wholly outside.
    """
    if any(difference.low is None for difference in differences.values()):
        return Decision(None, ONE_SEED)
    margin = f"the margin of ±{TOLERANCE}"
    bounds = {rival: interval_ends(difference) for rival, difference in differences.items()}
    better_rivals = [rival for rival, (_, high) in bounds.items() if high < -TOLERANCE]
    if better_rivals:
        return Decision(False, f"{method} is behind {comma_list(better_rivals)} by more than {margin}.")
    worse_rivals = [rival for rival, (low, _) in bounds.items() if low > TOLERANCE]
    if worse_rivals:
        return Decision(False, f"{method} is ahead of {comma_list(worse_rivals)} by more than {margin}.")
    unclear_rivals = [rival for rival, (low, high) in bounds.items() if low < -TOLERANCE or high > TOLERANCE]
    if unclear_rivals:
        reason = (
            f"The test has too little power: the interval of the difference from "
            f"{comma_list(unclear_rivals)} "
            f"reaches past {margin}."
        )
        return Decision(None, reason)
    return Decision(True, f"The interval of every difference lies within {margin}.")


def decide_gain(difference: Interval) -> Decision:
    """Decide whether the whole interval of a paired difference is above zero."""
    if difference.low is None:
        return Decision(None, ONE_SEED)
    match significant_direction(difference):
        case "better":
            return Decision(True, "The 95% interval of the difference is above zero.")
        case "worse":
            return Decision(False, "The reverse holds: the 95% interval of the difference is below zero.")
    return Decision(False, "No gain is shown: the 95% interval of the difference includes zero.")
