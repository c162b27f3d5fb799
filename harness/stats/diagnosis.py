"""A diagnosis says how well a classifier tells the classes apart, with 95% intervals that suit few images.

Images of one group, such as a patient, are not independent, so an interval counts each group once. That errs
on the wide side.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel
from scipy.optimize import brentq
from scipy.stats import t as student

from harness.stats.classification import roc_area
from harness.stats.interval import Z_95, Interval, interval_ends, wilson_interval


class Diagnosis(BaseModel):
    """A Diagnosis holds a classifier's test figures. Each list has one entry for each class.

    A figure is None if the test images lack the classes that it needs. Balanced accuracy and AUC are means
    over the classes that have images.
    """

    accuracy: Interval
    balanced_accuracy: Interval
    auc: Interval | None
    sensitivities: list[Interval | None]
    specificities: list[Interval | None]
    confusion: list[list[int]]
    """The counts of images have a row for each true class and a column for each predicted class."""


class PairedDifferences(BaseModel):
    """PairedDifferences are one classifier's figures minus another's, on the same images."""

    accuracy: Interval
    balanced_accuracy: Interval


def diagnose(probabilities: np.ndarray, targets: np.ndarray, groups: np.ndarray | None = None) -> Diagnosis:
    """Compute a classifier's figures, each with its 95% interval.

    Args:
        probabilities: The predictions, with the shape (n, classes).
        targets: Each image's true class, with the shape (n,).
        groups: Each image's group, such as its patient. By default, every image is a group of its own.

    Returns:
        The overall figures, and each class's sensitivity and specificity against the other classes.

    Example:
        >>> probabilities = np.array([[0.9, 0.1], [0.4, 0.6], [0.2, 0.8], [0.3, 0.7]])
        >>> diagnosis = diagnose(probabilities, np.array([0, 0, 1, 1]))
        >>> diagnosis.accuracy.value, diagnosis.confusion
        (0.75, [[1, 1], [0, 2]])
    """
    predicted = probabilities.argmax(1)
    classes = probabilities.shape[1]
    if groups is None:
        groups = np.arange(len(targets))

    sensitivities, specificities, areas = [], [], []
    for index in range(classes):
        is_positive = targets == index
        positive_groups = len(set(groups[is_positive]))
        negative_groups = len(set(groups[~is_positive]))
        sensitivities.append(_share(predicted[is_positive] == index, positive_groups))
        specificities.append(_share(predicted[~is_positive] != index, negative_groups))
        counts_for_auc = classes > 2 or index == 1  # With two classes, the AUC is the second's area alone.
        if counts_for_auc and positive_groups and negative_groups:
            area = roc_area(probabilities[:, index], is_positive)
            areas.append(auc_interval(area, positive_groups, negative_groups))
    confusion = np.zeros((classes, classes), int)
    np.add.at(confusion, (targets, predicted), 1)
    return Diagnosis(
        accuracy=wilson_interval(np.mean(predicted == targets), len(set(groups))),
        balanced_accuracy=_mean_of_independent_shares([share for share in sensitivities if share]),
        auc=_mean_of_areas(areas),
        sensitivities=sensitivities,
        specificities=specificities,
        confusion=confusion.tolist(),
    )


def paired_differences(
    first: np.ndarray, second: np.ndarray, targets: np.ndarray, groups: np.ndarray | None = None
) -> PairedDifferences:
    """Compare two classifiers image by image. One is shown to be better if an interval excludes zero.

    Args:
        first: One classifier's predictions, with the shape (n, classes).
        second: The other's, for the same images.
        targets: Each image's true class, with the shape (n,).
        groups: Each image's group, such as its patient. By default, every image is a group of its own.

    Returns:
        The first's accuracy and balanced accuracy minus the second's, with 95% intervals.

    Example:
        >>> targets = np.arange(40) % 2
        >>> always_right, always_zero = np.eye(2)[targets], np.eye(2)[0 * targets]
        >>> difference = paired_differences(always_right, always_zero, targets).accuracy
        >>> difference.value, difference.low > 0
        (0.5, True)
    """
    gains = (first.argmax(1) == targets).astype(int) - (second.argmax(1) == targets)
    _, group_numbers = np.unique(np.arange(len(targets)) if groups is None else groups, return_inverse=True)
    return PairedDifferences(
        accuracy=_mean_gain(gains, np.ones(len(targets)), group_numbers),
        balanced_accuracy=_mean_gain(gains, 1 / np.bincount(targets)[targets], group_numbers),
    )


def _mean_gain(gains: np.ndarray, weights: np.ndarray, group_numbers: np.ndarray) -> Interval:
    """Return the weighted mean of the images' gains, each −1, 0 or 1, with its 95% interval.

    For independent images of equal weight, this is Bonett and Price's interval (2012) of a difference between
    paired proportions, with Student's quantile. They add one imagined pair that each side wins, since a few
    disagreements would otherwise seem certain. Here the unit is a group, and the two imagined groups weigh as
    much as the heaviest real one, so that neither one patient nor a rare class's few images can decide.
    """
    value = float(np.average(gains, weights=weights))
    group_weights = np.bincount(group_numbers, weights)
    group_count, heaviest = len(group_weights), group_weights.max()
    if group_count < 2:
        return Interval(value=value, low=None, high=None)
    group_gains = np.append(np.bincount(group_numbers, weights * gains), [heaviest, -heaviest])
    group_weights = np.append(group_weights, [heaviest, heaviest])
    centre = group_gains.sum() / group_weights.sum()
    standard_error = np.linalg.norm(group_gains - centre * group_weights) / group_weights.sum()
    margin = student.ppf(0.975, group_count - 1) * standard_error
    return Interval(value=value, low=centre - margin, high=centre + margin).clipped(-1, 1)


def auc_interval(area: float, positives: int, negatives: int) -> Interval:
    """Return Newcombe's 95% interval (2006, method 5) of a ROC area, given the numbers of cases behind it.

    Like Wilson's interval, it holds each true area from which the observed one is at most z standard errors
    away. The variance is Hanley and McNeil's, with both sample sizes replaced by their mean.
    """

    def excess(true_area: float) -> float:
        """Return (area − true_area)² − z²·variance, which is zero at both ends of the interval.

        `area` is the observed ROC area, and the variance is what its estimate would have at `true_area`.
        """
        mean_size = (positives + negatives) / 2
        covariance = (mean_size - 1) * ((1 - true_area) / (2 - true_area) + true_area / (1 + true_area))
        squared_margin = Z_95**2 * true_area * (1 - true_area) * (1 + covariance) / (positives * negatives)
        return (area - true_area) ** 2 - squared_margin

    inside = np.clip(area, 1e-12, 1 - 1e-12)
    low = 0 if area == 0 else brentq(excess, inside, 0)
    high = 1 if area == 1 else brentq(excess, inside, 1)
    return Interval(value=area, low=low, high=high)


def _share(is_hit: np.ndarray, group_count: int) -> Interval | None:
    """Return the share of hits with Wilson's interval for this many groups, or None if there is no image."""
    return wilson_interval(is_hit.mean(), group_count) if group_count else None


def _mean_of_areas(areas: Sequence[Interval]) -> Interval | None:
    """Return the mean of the classes' ROC areas. They share their images, so their errors add in full."""
    if not areas:
        return None
    low, high = np.mean([interval_ends(area) for area in areas], axis=0)
    return Interval(value=float(np.mean([area.value for area in areas])), low=low, high=high)


def _mean_of_independent_shares(shares: Sequence[Interval]) -> Interval:
    """Return the mean of independent shares. Their margins add in quadrature, on each side separately.

    Each share is a proportion with its 95% interval, such as one class's sensitivity.
    """
    values = np.array([share.value for share in shares])
    margins = (
        np.array([interval_ends(share) for share in shares]).T - values
    )  # Row 0 is below, and row 1 above.
    margin_below, margin_above = np.linalg.norm(margins, axis=1) / len(shares)
    mean = values.mean()
    return Interval(value=mean, low=mean - margin_below, high=mean + margin_above).clipped(0, 1)
