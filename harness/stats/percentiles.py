"""The one way to place a result among random architectures.

A result's percentile is the share of those architectures that it beats, with a tie counted as half.
"""

from collections.abc import Sequence

import numpy as np

from harness.stats.interval import Interval
from harness.stats.paired import accuracy_interval


def wins(accuracies: Sequence[float | None], population: np.ndarray) -> np.ndarray:
    """Compare each run with each architecture of a population.

    Args:
        accuracies: The accuracy of each run, or None for a run that failed.
        population: The accuracies of random architectures, or of all architectures, under the same training.

    Returns:
        A (runs, architectures) array with 1 for a win, ½ for a tie and 0 for a loss. A failed run beats none.

    Example:
        >>> wins([0.8, None], np.array([0.7, 0.8, 0.9])).tolist()
        [[1.0, 0.5, 0.0], [0.0, 0.0, 0.0]]
    """
    runs = np.array([-np.inf if accuracy is None else accuracy for accuracy in accuracies])
    return (1 + np.sign(runs[:, None] - population)) / 2


def percentile(outcomes: np.ndarray, lowest: float = 0) -> Interval:
    """Return the mean percentile, with its 95% interval over the runs and the random architectures.

    Args:
        outcomes: An array from `wins`, or the difference of two for a paired comparison.
        lowest: The interval is cut off below this value. It is −100 for a difference.
    """
    value = 100 * outcomes.mean()
    if len(outcomes) < 2:
        return Interval(value=value, low=None, high=None)
    low, high = accuracy_interval(outcomes)
    return Interval(value=value, low=max(lowest, 100 * low), high=100 * high)
