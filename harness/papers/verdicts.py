"""This module defines claims and verdicts, and the tests that decide whether a claim is reproduced."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from harness.report.layout import joined_with_and
from harness.stats.interval import Interval, interval_ends, significant_direction

TIME_TOLERANCE = 0.1
"""A time ratio may differ by this share of the published ratio."""
NO_FIGURE = "no figure known"


class VerdictKind(StrEnum):
    REPRODUCED = "reproduced"
    EXCEEDED = "exceeded"
    DIFFERS = "differs"
    INCONCLUSIVE = "inconclusive"
    NOT_COMPARABLE = "not comparable"
    NOT_RUN = "not run"

    @property
    def is_decided(self) -> bool:
        """Say whether our results confirm or refute the claim."""
        return self in (VerdictKind.REPRODUCED, VerdictKind.EXCEEDED, VerdictKind.DIFFERS)


class Decision(NamedTuple):
    """A Decision is the outcome of testing one claim against our numbers."""

    outcome: VerdictKind
    reason: str


ONE_SEED = Decision(
    VerdictKind.INCONCLUSIVE, "A single seed gives no interval, so it cannot decide the claim."
)


class Margins(NamedTuple):
    """These limits on a figure are in its own unit, and are fixed before any result is seen."""

    tolerance: float
    """Our figure may differ from the published one by this much."""
    max_width: float = math.inf
    """An interval that is wider than this would hold almost any figure, so it decides nothing."""


DEFAULT_MARGINS = Margins(tolerance=0.03, max_width=0.1)
"""These margins apply to a correlation, and to an accuracy that is a fraction."""
NB201_MARGINS = {
    "nb201/cifar10": Margins(tolerance=0.3, max_width=1),
    "nb201/cifar100": Margins(tolerance=1, max_width=3),
    "nb201/imagenet16": Margins(tolerance=1, max_width=3),
}
"""These margins apply to a found cell's accuracy, in percentage points.

Good searches differ by tenths of a point on CIFAR-10, so the default of three points would accept them all.
Their published deviations are about three times as large on the other two tasks.
"""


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
        if obstacle:
            return self.not_comparable(measured, obstacle, protocol)
        return Verdict(self, measured, decision.outcome, decision.reason, protocol)


@dataclass(frozen=True)
class Verdict:
    """A Verdict says how our results bear on one claim, and why."""

    claim: Claim
    measured: str
    outcome: VerdictKind
    reason: str
    protocol: str = ""
    """This describes how our figure was measured."""


def decide_figure(ours: Interval, published: float, margins: Margins = DEFAULT_MARGINS) -> Decision:
    """Decide whether our figure agrees with a published one, of a quantity in which higher is better.

    An interval that is too wide is inconclusive wherever it lies. Otherwise the two agree if the published
    figure lies in our interval, or within the tolerance of our estimate.

    Example:
        >>> outcome, reason = decide_figure(Interval(value=0.70, low=0.69, high=0.71), published=0.58)
        >>> outcome.value, reason
        ('exceeded', 'Our figure is 0.12 above the published one.')
    """
    if imprecise := decide_precision(ours, margins):
        return imprecise
    low, high = interval_ends(ours)
    if low <= published <= high:
        return Decision(VerdictKind.REPRODUCED, "The published figure lies in our 95% interval.")
    distance = abs(ours.value - published)
    if round(distance, 9) <= margins.tolerance:  # Rounding keeps a distance of exactly the tolerance inside.
        reason = f"Our figure is within {margins.tolerance:.2g} of the published one."
        return Decision(VerdictKind.REPRODUCED, reason)
    outcome = VerdictKind.EXCEEDED if ours.value > published else VerdictKind.DIFFERS
    return Decision(outcome, describe_distance(ours.value, published))


def describe_distance(ours: float, published: float) -> str:
    """Say in one sentence how far our figure is from the published one."""
    side = "above" if ours > published else "below"
    return f"Our figure is {round(abs(ours - published), 3):g} {side} the published one."


def describe_margins(margins: Margins) -> str:
    """State the margins of an accuracy in percent, for the notes of a report."""
    return (
        f"In percentage points, the tolerance is {margins.tolerance:g}, and an interval wider than "
        f"{margins.max_width:g} is inconclusive."
    )


def decide_precision(ours: Interval, margins: Margins = DEFAULT_MARGINS) -> Decision | None:
    """Return an inconclusive decision if our figure has no interval or too wide a one, and otherwise None."""
    if ours.low is None or ours.high is None:
        return ONE_SEED
    if round(ours.high - ours.low, 9) > margins.max_width:
        reason = f"Our 95% interval is wider than {margins.max_width:g}, which is too wide for a verdict."
        return Decision(VerdictKind.INCONCLUSIVE, reason)
    return None


def decide_equivalence(method: str, differences: dict[str, Interval]) -> Decision:
    """Decide whether `method` matches its rivals, given its paired difference from each, by the rival's name.

    The claim holds if every interval lies within the default tolerance of zero, and fails if one lies wholly
    below that margin. It is exceeded if one lies wholly above the margin and none reaches below it.
    """
    if any(difference.low is None for difference in differences.values()):
        return ONE_SEED
    tolerance = DEFAULT_MARGINS.tolerance
    margin = f"the margin of ±{tolerance}"
    bounds = {rival: interval_ends(difference) for rival, difference in differences.items()}
    better_rivals = [rival for rival, (_, high) in bounds.items() if high < -tolerance]
    if better_rivals:
        reason = f"{method} is behind {joined_with_and(better_rivals)} by more than {margin}."
        return Decision(VerdictKind.DIFFERS, reason)
    worse_rivals = [rival for rival, (low, _) in bounds.items() if low > tolerance]
    if worse_rivals and all(low >= -tolerance for low, _ in bounds.values()):
        reason = f"{method} is ahead of {joined_with_and(worse_rivals)} by more than {margin}."
        return Decision(VerdictKind.EXCEEDED, reason)
    unclear_rivals = [
        rival
        for rival, (low, high) in bounds.items()
        if rival not in worse_rivals and (low < -tolerance or high > tolerance)
    ]
    if unclear_rivals:
        reason = (
            f"Against {joined_with_and(unclear_rivals)}, the difference's interval reaches past {margin}."
        )
        return Decision(VerdictKind.INCONCLUSIVE, reason)
    return Decision(VerdictKind.REPRODUCED, f"The interval of every difference lies within {margin}.")


def decide_gain(difference: Interval) -> Decision:
    """Decide whether the whole interval of a paired difference is above zero, below it, or on both sides."""
    if difference.low is None:
        return ONE_SEED
    match significant_direction(difference):
        case "better":
            return Decision(VerdictKind.REPRODUCED, "The 95% interval of the difference is above zero.")
        case "worse":
            reason = "The reverse holds: the 95% interval of the difference is below zero."
            return Decision(VerdictKind.DIFFERS, reason)
    reason = "No gain is shown: the 95% interval of the difference includes zero."
    return Decision(VerdictKind.INCONCLUSIVE, reason)


def decide_all(decisions: Iterable[Decision]) -> Decision:
    """Decide a claim that must hold in every case, by its first refuted case, or else its first open one."""
    return min(decisions, key=lambda case: (case.outcome is not VerdictKind.DIFFERS, case.outcome.is_decided))
