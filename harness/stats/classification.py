"""MedMNIST's two metrics, and the loss. `probabilities` is (n, classes), and `labels` is (n,) or (n, 1)."""

import numpy as np
from scipy.stats import mannwhitneyu

from harness.stats.paired import student_margin


def correct(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n,) booleans, whose mean is ACC. Of two classes, the second needs a probability above one half."""
    predicted = probabilities[:, 1] > 0.5 if probabilities.shape[1] == 2 else probabilities.argmax(1)
    return predicted == labels.ravel()


def balanced_accuracy(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean of the classes' accuracies. Each class must have an image."""
    labels = labels.ravel()
    return float(np.mean(np.bincount(labels, correct(probabilities, labels)) / np.bincount(labels)))


def auc(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean of the one-against-rest ROC areas; of two classes, the second's alone. Ties count half."""
    areas = []
    for label in [1] if probabilities.shape[1] == 2 else range(probabilities.shape[1]):
        members, others = (probabilities[(labels.ravel() == label) == side, label] for side in (True, False))
        # U is a count, so equal areas are equal to the last bit, which the choice of the best epoch needs.
        areas.append(
            mannwhitneyu(members, others, method="asymptotic").statistic / (len(members) * len(others))
        )
    return float(np.mean(areas))


def log_loss(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean of −ln p(label), in nats."""
    return float(-np.log(np.take_along_axis(probabilities, labels.reshape(-1, 1), 1).clip(1e-300)).mean())


def mean_interval(outcomes: np.ndarray) -> tuple[float, float]:
    """The 95% interval of the mean of `outcomes` (seeds, images): booleans, or differences of them.

    Student's margins over the images and over the seeds add in quadrature. A bootstrap over
    three seeds could never reach past the best and the worst, and would miss one time in four.
    """
    margins = [student_margin(means) for means in (outcomes.mean(0), outcomes.mean(1)) if len(means) > 1]
    mean, margin = outcomes.mean(), np.linalg.norm(margins)
    return float(max(mean - margin, 0 if outcomes.dtype == bool else -1)), float(min(mean + margin, 1))
