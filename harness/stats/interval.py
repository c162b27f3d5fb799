"""Tables hold each figure together with its 95% interval."""

import math

import numpy as np
from pydantic import BaseModel

from harness.stats.bootstrap import Estimate
from harness.stats.paired import student_interval

Z_95 = 1.959964
"""A 95% interval reaches this many standard errors to each side."""


class Interval(BaseModel):
    """An Interval holds a value and the ends of its 95% interval, which are None if it has no interval."""

    value: float
    low: float | None
    high: float | None

    @classmethod
    def from_ends(cls, value: float, bounds: tuple[float, float]) -> "Interval | None":
        """Return the Interval, or None if the value is NaN. A NaN end becomes None, since JSON has no NaN."""
        if math.isnan(value):
            return None
        low, high = bounds
        return cls(value=value, low=nan_to_none(low), high=nan_to_none(high))

    def clipped(self, lowest: float, highest: float) -> "Interval":
        """Cut the ends back to the figure's possible range, which Student's interval can overshoot."""
        if self.low is None or self.high is None:
            return self
        return Interval(value=self.value, low=max(lowest, self.low), high=min(highest, self.high))

    def __sub__(self, number: float) -> "Interval":
        """Shift the value and both ends down by a constant."""
        low = None if self.low is None else self.low - number
        high = None if self.high is None else self.high - number
        return Interval(value=self.value - number, low=low, high=high)

    def __neg__(self) -> "Interval":
        """Mirror the value and its interval about zero."""
        low = None if self.high is None else -self.high
        high = None if self.low is None else -self.low
        return Interval(value=-self.value, low=low, high=high)


def interval_column_names(name: str) -> list[str]:
    """Return the names of the three CSV columns that hold a figure and the ends of its interval."""
    return [name, f"{name}_low", f"{name}_high"]


def bootstrap_interval(estimate: Estimate) -> Interval | None:
    """Return a bootstrap estimate's value with its percentile interval, or None if it is undefined."""
    return Interval.from_ends(estimate.value, estimate.interval)


def mean_with_interval(values: np.ndarray) -> Interval | None:
    """Return the mean of independent values with Student's interval, or None if there are no values."""
    if len(values) == 0:
        return None
    return Interval.from_ends(float(values.mean()), student_interval(values))


def wilson_interval(share: float, count: int) -> Interval:
    """Return Wilson's interval of a share of `count` cases: each p with |share − p| ≤ z·√(p(1 − p)/count)."""
    shrinkage = Z_95**2 / count
    centre = share + shrinkage / 2
    margin = math.sqrt(shrinkage * share * (1 - share) + shrinkage**2 / 4)
    low = (centre - margin) / (1 + shrinkage)
    high = (centre + margin) / (1 + shrinkage)
    return Interval(value=share, low=low, high=high).clipped(0, 1)


def nan_to_none(value: float) -> float | None:
    """Return the value, or None if it is NaN, which JSON cannot hold."""
    return None if math.isnan(value) else value


def interval_ends(figure: Interval) -> tuple[float, float]:
    """Return the low and the high end of a figure's interval. Without an interval, both are the value."""
    if figure.low is None or figure.high is None:
        return figure.value, figure.value
    return figure.low, figure.high


def significant_direction(change: Interval | None) -> str:
    """Return "better" if the whole interval is above zero, "worse" if it is below, and else "unclear"."""
    match change:
        case Interval(low=float(low)) if low > 0:
            return "better"
        case Interval(high=float(high)) if high < 0:
            return "worse"
    return "unclear"
