"""This module tests differences between methods that share resamples, and gives intervals of means."""

import math

import numpy as np
from scipy.stats import t as student

from harness.stats.bootstrap import Estimate


def bootstrap_p_value(difference: Estimate) -> float:
    """Return the two-sided p-value of a bootstrapped difference, or NaN if it has no interval.

    The p-value comes from the normal curve with the bootstrap's standard error. Counting resamples could give
    none below 0.002, which would not survive a correction for 25 pairs.
    """
    if math.isnan(difference.interval[0]):
        return math.nan
    standard_error = np.nanstd(difference.resampled)
    if standard_error < 1e-12:
        return 1.0 if abs(difference.value) < 1e-12 else 0.0
    return math.erfc(abs(difference.value) / standard_error / math.sqrt(2))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Correct p-values for multiple tests, by Holm's method.

    The smallest of m is multiplied by m, the next by m − 1, and so on. None ends below a smaller one's
    result, or above 1.

    Args:
        p_values: One p-value for each test. A NaN stands for no test, and does not count towards m.

    Returns:
        The corrected p-values, in the same order.

    Example:
        >>> holm(np.array([0.04, np.nan, 0.01])).tolist()
        [0.04, nan, 0.02]
    """
    tests = np.count_nonzero(~np.isnan(p_values))
    smallest_first = np.argsort(p_values)[:tests]  # NaN sorts last.
    scaled = p_values[smallest_first] * np.arange(tests, 0, -1)
    corrected = np.full(len(p_values), np.nan)
    corrected[smallest_first] = np.maximum.accumulate(scaled).clip(max=1)
    return corrected


def student_margin(values: np.ndarray) -> float:
    """Return half the width of Student's 95% interval for the mean of the values."""
    return student.ppf(0.975, len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values))


def student_interval(values: np.ndarray) -> tuple[float, float]:
    """Return Student's 95% interval for the mean of the values. A single value gives two NaNs."""
    if len(values) < 2:
        return math.nan, math.nan
    margin = student_margin(values)
    return float(values.mean() - margin), float(values.mean() + margin)


def accuracy_interval(outcomes: np.ndarray) -> tuple[float, float]:
    """Return the 95% interval of a test accuracy, or of a difference between two, over seeds and images.

    Student's margins over the images and over the seeds add in quadrature. A bootstrap over three seeds could
    never reach past the best and the worst, and would miss one time in four.

    Args:
        outcomes: An array of shape (seeds, images). It holds True where an image was classified correctly,
            or else the difference of two such arrays, as numbers from −1 to 1.
    """
    image_means = outcomes.mean(0)
    seed_means = outcomes.mean(1)
    if np.ptp(image_means) < 1e-12:
        # Images that all agree prove no certainty. Clopper and Pearson bound the share that may disagree.
        image_margin = 1 - 0.025 ** (1 / len(image_means))
    else:
        image_margin = student_margin(image_means)
    seed_margin = student_margin(seed_means) if len(seed_means) > 1 else 0
    margin = math.hypot(image_margin, seed_margin)
    mean = outcomes.mean()
    lowest_possible = 0 if outcomes.dtype == bool else -1
    return float(max(mean - margin, lowest_possible)), float(min(mean + margin, 1))
