"""These are a classifier's metrics.

`probabilities` has the shape (n, classes). `targets` holds each image's true class, as (n,) or (n, 1).
scikit-learn is slow to import, so only code that trains or tests a network imports this module.
"""

import numpy as np
from sklearn import metrics


def predicted_classes(probabilities: np.ndarray) -> np.ndarray:
    """Return each image's predicted class. With two classes, the second needs a probability above 0.5."""
    if probabilities.shape[1] == 2:
        return (probabilities[:, 1] > 0.5).astype(int)
    return probabilities.argmax(1)


def correctly_classified(probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return an (n,) mask of the images that are classified correctly. Its mean is MedMNIST's ACC."""
    return predicted_classes(probabilities) == targets.ravel()


def balanced_accuracy(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """Return the mean of the classes' accuracies. Each class must have an image."""
    return float(metrics.balanced_accuracy_score(targets.ravel(), predicted_classes(probabilities)))


def auc(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """Return MedMNIST's AUC: the mean one-against-rest ROC area or, with two classes, the second's area."""
    class_count = probabilities.shape[1]
    classes = [1] if class_count == 2 else range(class_count)
    areas = [roc_area(probabilities[:, index], targets.ravel() == index) for index in classes]
    return float(np.mean(areas))


def roc_area(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """Return the share of (positive, negative) pairs in which the positive scores higher. A tie counts half.

    scikit-learn adds up trapezoids, so two curves of equal area can differ in the last bit, and that would
    decide between a training's equal epochs. Rounding to a whole number of half pairs removes the error.
    """
    half_pairs = 2 * np.count_nonzero(is_positive) * np.count_nonzero(~is_positive)
    return float(np.rint(metrics.roc_auc_score(is_positive, scores) * half_pairs) / half_pairs)


def log_loss(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """Return the mean of −ln p(true class), in nats."""
    return float(metrics.log_loss(targets.ravel(), probabilities, labels=range(probabilities.shape[1])))
