"""Tests between methods that share their resamples, and the intervals of means over seeds."""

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


def mean_interval(outcomes: np.ndarray) -> tuple[float, float]:
    """Return the 95% interval of the mean of `outcomes` (seeds, images): booleans, or differences of them.

    Student's margins over the images and over the seeds add in quadrature. A bootstrap over
    three seeds could never reach past the best and the worst, and would miss one time in four.
    """
    by_image, by_seed = outcomes.mean(0), outcomes.mean(1)
    # Images that all agree prove no certainty. This is Clopper and Pearson's bound on the share that may not.
    all_agree = np.ptp(by_image) < 1e-12
    image_margin = 1 - 0.025 ** (1 / len(by_image)) if all_agree else student_margin(by_image)
    seed_margin = student_margin(by_seed) if len(by_seed) > 1 else 0
    mean, margin = outcomes.mean(), math.hypot(image_margin, seed_margin)
    return float(max(mean - margin, 0 if outcomes.dtype == bool else -1)), float(min(mean + margin, 1))
