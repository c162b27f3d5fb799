"""A classifier's metrics. `probabilities` is (n, classes), and `labels` is (n,) or (n, 1).

scikit-learn is slow to import, so only code that trains or tests a network imports this module.
"""

import numpy as np
from sklearn import metrics


def predicted_classes(probabilities: np.ndarray) -> np.ndarray:
    """Return the class named for each image. Of two, the second needs a probability above one half."""
    return (probabilities[:, 1] > 0.5).astype(int) if probabilities.shape[1] == 2 else probabilities.argmax(1)


def correct(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return (n,) booleans, whose mean is MedMNIST's ACC."""
    return predicted_classes(probabilities) == labels.ravel()


def balanced_accuracy(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean of the classes' accuracies. Each class must have an image."""
    return float(metrics.balanced_accuracy_score(labels.ravel(), predicted_classes(probabilities)))


def auc(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return MedMNIST's AUC: the mean one-against-rest ROC area or, of two classes, the second's."""
    classes = [1] if probabilities.shape[1] == 2 else range(probabilities.shape[1])
    return float(np.mean([roc_area(probabilities[:, label], labels.ravel() == label) for label in classes]))


def roc_area(scores: np.ndarray, is_member: np.ndarray) -> float:
    """Return the share of (member, other) pairs in which the member scores higher, with a tie as half.

    scikit-learn adds up trapezoids, so two curves of equal area can differ in the last bit, and that would
    decide between a training's equal epochs. Rounding to a whole number of half pairs removes the error.
    """
    half_pairs = 2 * np.count_nonzero(is_member) * np.count_nonzero(~is_member)
    return float(np.rint(metrics.roc_auc_score(is_member, scores) * half_pairs) / half_pairs)


def log_loss(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean of −ln p(label), in nats."""
    return float(metrics.log_loss(labels.ravel(), probabilities, labels=range(probabilities.shape[1])))
