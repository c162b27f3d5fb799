"""How well a classifier tells the classes apart, with 95% intervals that hold for few images.

Images of one group are not independent, so an interval counts each group once. That errs on the wide side.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel
from scipy.optimize import brentq
from sklearn.metrics import confusion_matrix, recall_score

from harness.stats.classification import auc, roc_area
from harness.stats.interval import Interval, Z, ends, wilson


class Diagnosis(BaseModel):
    accuracy: Interval
    balanced_accuracy: Interval
    auc: Interval
    sensitivities: list[Interval]
    specificities: list[Interval]
    confusion: list[list[int]]
    """By true class, then by predicted class."""


def diagnose(probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray | None = None) -> Diagnosis:
    """`probabilities` is (n, classes), and `labels` and `groups` are (n,)."""
    predicted, classes = probabilities.argmax(1), range(probabilities.shape[1])
    units = np.arange(len(labels)) if groups is None else groups

    def count(among: np.ndarray) -> int:
        return len(set(units[among]))

    sensitivities, specificities, areas = [], [], []
    for label in classes:
        is_member = labels == label
        members, others = count(is_member), count(~is_member)
        specificity, sensitivity = recall_score(is_member, predicted == label, average=None)
        sensitivities.append(wilson(sensitivity, members))
        specificities.append(wilson(specificity, others))
        if len(classes) > 2 or label == 1:
            areas.append(auc_interval(roc_area(probabilities[:, label], is_member), members, others))
    # The classes' areas share their images, so their errors are taken to add in full.
    low, high = np.mean(list(map(ends, areas)), axis=0)
    return Diagnosis(
        accuracy=wilson(np.mean(predicted == labels), len(set(units))),
        balanced_accuracy=_independent_mean(sensitivities),
        auc=Interval(value=auc(probabilities, labels), low=low, high=high),
        sensitivities=sensitivities,
        specificities=specificities,
        confusion=confusion_matrix(labels, predicted, labels=classes).tolist(),
    )


def auc_interval(area: float, members: int, others: int) -> Interval:
    """Newcombe's (2006, method 5): as Wilson's, with Hanley and McNeil's variance at the mean size."""

    def excess(true: float) -> float:
        shared = ((members + others) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
        return (area - true) ** 2 - Z**2 * true * (1 - true) * (1 + shared) / (members * others)

    inside = np.clip(area, 1e-12, 1 - 1e-12)
    low, high = (end if area == end else brentq(excess, inside, end) for end in (0, 1))
    return Interval(value=area, low=low, high=high)


def _independent_mean(parts: Sequence[Interval]) -> Interval:
    """The margins on each side add in quadrature."""
    values = np.array([part.value for part in parts])
    below, above = np.linalg.norm(np.array(list(map(ends, parts))).T - values, axis=1) / len(parts)
    return Interval(value=values.mean(), low=values.mean() - below, high=values.mean() + above).clipped(0, 1)
