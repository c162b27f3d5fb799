"""The one test of "tied with the best", which ranking, selection and search tables share.

Every pair of a table's methods gets a two-sided test of its difference, and Holm's correction runs over all
the pairs. A method is tied with the best if the corrected p-value of their difference is above 5%.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from itertools import combinations
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.stats import t as student

from harness.stats.paired import holm

SIGNIFICANCE_LEVEL = 0.05
Method = TypeVar("Method", bound=Hashable)


class Leaders(NamedTuple, Generic[Method]):
    """The methods with the highest value, and the methods that they are not shown to beat."""

    best: list[Method]
    tied: list[Method]


def find_leaders(values: Mapping[Method, float], p_values: Mapping[Method, float | None]) -> Leaders[Method]:
    """Decide which methods are the best, and which are tied with them.

    Args:
        values: The figure of each competing method. Higher is better.
        p_values: The corrected p-value of each method's difference from the best. A method that could not be
            tested is missing here, or has None or NaN, and counts as tied.

    Returns:
        Both groups, in falling order of value. They are empty unless the best is shown to beat some method.

    Example:
        >>> find_leaders({"a": 0.7, "b": 0.69, "c": 0.2}, {"b": 0.6, "c": 0.001})
        Leaders(best=['a'], tied=['b'])
    """
    best_first = sorted(values, key=values.__getitem__, reverse=True)
    best, tied, beaten = [], [], []
    for method in best_first:
        p_value = p_values.get(method)
        if math.isclose(values[method], values[best_first[0]]):
            best.append(method)
        elif p_value is not None and p_value <= SIGNIFICANCE_LEVEL:
            beaten.append(method)
        else:
            tied.append(method)
    return Leaders(best, tied) if beaten else Leaders(best=[], tied=[])


def leaders_by_pairs(
    values: Mapping[Method, float], test: Callable[[Method, Method], float]
) -> Leaders[Method]:
    """Test every pair of methods, correct the p-values, and find the leaders.

    Args:
        values: The figure of each competing method. Higher is better.
        test: Returns the uncorrected p-value of two methods' difference, or NaN if there is no test.

    Example:
        >>> leaders_by_pairs({"a": 3, "b": 2, "c": 1}, lambda x, y: 0.001 if "c" in (x, y) else 0.5)
        Leaders(best=['a'], tied=['b'])
    """
    best_first = sorted(values, key=values.__getitem__, reverse=True)
    pairs = list(combinations(best_first, 2))
    corrected = holm(np.array([test(*pair) for pair in pairs], float))
    against_best = {
        lower: p_value
        for (higher, lower), p_value in zip(pairs, corrected, strict=True)
        if higher == best_first[0]
    }
    return find_leaders(values, against_best)


def student_p_value(difference: float, margin: float, runs: int) -> float:
    """Return the two-sided p-value of a difference whose 95% Student interval is `difference` ± `margin`.

    Args:
        difference: The mean difference between two methods.
        margin: Half the width of its interval.
        runs: The number of runs behind the interval. With fewer than two there is no test, and p is NaN.

    Example:
        >>> round(student_p_value(1.0, 1.0, runs=5), 3)
        0.05
    """
    if runs < 2:
        return math.nan
    if margin == 0:
        return float(difference == 0)
    statistic = abs(difference) / margin * student.ppf(0.975, runs - 1)
    return float(2 * student.sf(statistic, runs - 1))
