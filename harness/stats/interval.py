"""A figure with its interval, as tables hold it."""

import math

import numpy as np
from pydantic import BaseModel

from harness.stats.bootstrap import Estimate
from harness.stats.paired import student_interval

Z = 1.959964
"""The half width of a 95% interval, in standard errors."""


class Interval(BaseModel):
    """A value and its 95% interval."""

    value: float
    low: float | None
    high: float | None

    @classmethod
    def of(cls, value: float, ends: tuple[float, float]) -> "Interval | None":
        """None stands for NaN, which JSON lacks."""
        low, high = (None if math.isnan(end) else end for end in ends)
        return None if math.isnan(value) else cls(value=value, low=low, high=high)

    def clipped(self, lowest: float, highest: float) -> "Interval":
        """Student's interval knows nothing of the bounds of a share."""
        if self.low is None or self.high is None:
            return self
        return Interval(value=self.value, low=max(lowest, self.low), high=min(highest, self.high))

    def __sub__(self, number: float) -> "Interval":
        value, low, high = (None if end is None else end - number for _, end in self)
        return self.model_validate({"value": value, "low": low, "high": high})

    def __neg__(self) -> "Interval":
        low, high = (None if end is None else -end for end in (self.high, self.low))
        return Interval(value=-self.value, low=low, high=high)


def ends_of(name: str) -> list[str]:
    """The columns that an interval fills."""
    return [name, f"{name}_low", f"{name}_high"]


def interval(estimate: Estimate) -> Interval | None:
    return Interval.of(estimate.value, estimate.interval)


def mean_over(values: np.ndarray) -> Interval | None:
    """The mean of independent values, with Student's interval."""
    return Interval.of(float(values.mean()), student_interval(values)) if len(values) else None


def wilson(share: float, count: int) -> Interval:
    """Return Wilson's interval: the shares p for which |share − p| ≤ z·√(p(1 − p)/count)."""
    pull = Z**2 / count
    centre, margin = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (centre - margin) / (1 + pull), (centre + margin) / (1 + pull)
    return Interval(value=share, low=low, high=high).clipped(0, 1)


def defined(value: float) -> float | None:
    return None if math.isnan(value) else value


def ends(interval: Interval) -> tuple[float, float]:
    if interval.low is None or interval.high is None:
        return interval.value, interval.value
    return interval.low, interval.high


def direction(change: Interval | None) -> str:
    match change:
        case Interval(low=float(low)) if low > 0:
            return "better"
        case Interval(high=float(high)) if high < 0:
            return "worse"
    return "unclear"
