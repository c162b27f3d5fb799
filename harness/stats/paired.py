"""Tests between methods that share their resamples, and the interval of a mean over seeds."""

import math

import numpy as np
from scipy.stats import t as student

from harness.stats.bootstrap import Estimate


def p_value(difference: Estimate) -> float:
    """Two-sided, from the normal curve with the bootstrap's standard error. NaN without an interval.

    Counting resamples could give no p below 0.002, which would not survive a correction for 25 pairs.
    """
    if math.isnan(difference.interval[0]):
        return math.nan
    error = np.nanstd(difference.resampled)
    if error < 1e-12:
        return float(abs(difference.value) < 1e-12)
    return math.erfc(abs(difference.value) / error / math.sqrt(2))


def holm(p_values: np.ndarray) -> np.ndarray:
    """The k-th smallest of m, from k = 0, times m − k, and never below an earlier one. NaN is no test."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    corrected = np.full(len(p_values), np.nan)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


def student_margin(values: np.ndarray) -> float:
    """Half the width of their mean's 95% interval."""
    return student.ppf(0.975, len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values))


def student_interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% interval of their mean. NaN for a single value."""
    if len(values) < 2:
        return math.nan, math.nan
    margin = student_margin(values)
    return float(values.mean() - margin), float(values.mean() + margin)
