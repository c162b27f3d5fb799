"""A diagnosis says how well a classifier tells the classes apart, with 95% intervals that suit few images.

Images of one group, such as a patient, are not independent, so an interval counts each group once. That errs
on the wide side.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel
from scipy.optimize import brentq
from sklearn.metrics import confusion_matrix, recall_score

from harness.stats.classification import auc, roc_area
from harness.stats.interval import Z_95, Interval, interval_ends, wilson_interval


class Diagnosis(BaseModel):
    """A Diagnosis holds a classifier's test figures. Each list has one entry for each class."""

    accuracy: Interval
    balanced_accuracy: Interval
    auc: Interval
    sensitivities: list[Interval]
    specificities: list[Interval]
    confusion: list[list[int]]
    """The counts of images have a row for each true class and a column for each predicted class."""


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
    classes = range(probabilities.shape[1])
    if groups is None:
        groups = np.arange(len(targets))

    sensitivities, specificities, areas = [], [], []
    for index in classes:
        is_positive = targets == index
        positive_groups = len(set(groups[is_positive]))
        negative_groups = len(set(groups[~is_positive]))
        specificity, sensitivity = recall_score(is_positive, predicted == index, average=None)
        sensitivities.append(wilson_interval(sensitivity, positive_groups))
        specificities.append(wilson_interval(specificity, negative_groups))
        if len(classes) > 2 or index == 1:  # With two classes, the AUC is the second's area alone.
            area = roc_area(probabilities[:, index], is_positive)
            areas.append(auc_interval(area, positive_groups, negative_groups))
    # The classes' areas share their images, so their errors are taken to add in full.
    auc_low, auc_high = np.mean([interval_ends(area_interval) for area_interval in areas], axis=0)
    return Diagnosis(
        accuracy=wilson_interval(np.mean(predicted == targets), len(set(groups))),
        balanced_accuracy=_mean_of_independent_shares(sensitivities),
        auc=Interval(value=auc(probabilities, targets), low=auc_low, high=auc_high),
        sensitivities=sensitivities,
        specificities=specificities,
        confusion=confusion_matrix(targets, predicted, labels=classes).tolist(),
    )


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
