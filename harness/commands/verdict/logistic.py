"""Logistic regression on the pixels is the baseline that a network must beat to be worth having.

It learns from the network's training images, and its penalty is chosen on the network's validation images.
Large images are shrunk and large sets are sampled, so that its time and memory have a bound.
"""

import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from harness.data.images.image_files import to_pil_image, to_pixels
from harness.data.images.similarity import chunks
from harness.data.images.splits import Split

MAX_SIDE = 32
MAX_IMAGES = 10_000
MAX_ITERATIONS = 100
TOLERANCE = 1e-5
"""The features are small, so scikit-learn's default tolerance would stop a warm start too early."""
INVERSE_PENALTIES = np.logspace(-2, 4, 13)
"""These are the values of scikit-learn's C that are tried, for features whose variances sum to 1."""
PATIENCE = 2
"""The penalty stops being weakened once this many values in a row have not lowered the validation loss."""


class LogisticBaseline(NamedTuple):
    """A LogisticBaseline is a fitted logistic regression on pixel values from 0 to 255.

    Attributes:
        weights: The weight of each pixel for each class, with the shape (classes, H, W, C).
        intercepts: The intercept of each class.
        inverse_penalty: The value of C that was chosen.
        train_images: The number of images that it learned from.
    """

    weights: np.ndarray
    intercepts: np.ndarray
    inverse_penalty: float
    train_images: int

    def predict(self, images: np.ndarray) -> np.ndarray:
        """Return the class probabilities (N, classes) of uint8 images (N, H, W, C) of any size."""
        classes, *shape = self.weights.shape
        weights = self.weights.reshape(classes, -1)
        logits = [_features(chunk, shape) @ weights.T + self.intercepts for chunk in chunks(images)]
        return softmax(np.concatenate(logits), axis=1)

    def describe(self) -> str:
        """Say what it learned from, for a report."""
        _, height, width, _ = self.weights.shape
        return (
            f"logistic regression on {height} × {width} pixels of {self.train_images:,} training images, "
            f"with the L2 penalty that was best on the validation images (C = {self.inverse_penalty:g})"
        )


def fit_logistic(train: Split, val: Split, balanced: bool) -> LogisticBaseline:
    """Fit logistic regression under ever weaker penalties, and keep the one with the lowest validation loss.

    Args:
        train: The training images, which have every class.
        val: The validation images, which have every class.
        balanced: True if all classes weigh the same, as they do for a network that draws them equally often.

    Returns:
        The fitted baseline.

    Example:
        >>> from harness.data.images.datasets import load_dataset
        >>> digits = load_dataset("digits")
        >>> baseline = fit_logistic(digits.train, digits.val, balanced=True)
        >>> bool(np.mean(baseline.predict(digits.test.images).argmax(1) == digits.test.labels) > 0.9)
        True
    """
    height, width, channels = train.images.shape[1:]
    shape = [min(height, MAX_SIDE), min(width, MAX_SIDE), channels]
    features, targets, image_weights = _weighted_sample(train, shape, balanced)
    val_features, val_targets, val_weights = _weighted_sample(val, shape, balanced)
    # All pixels share one scale. A scale for each would magnify the noise of those that hardly vary.
    mean = features.mean(0, dtype=np.float64)
    scale = float(np.sqrt(features.var(0).sum())) or 1.0
    for array in (features, val_features):
        array -= mean
        array /= scale

    regression = LogisticRegression(tol=TOLERANCE, max_iter=MAX_ITERATIONS, warm_start=True)
    fits, losses = [], []
    for inverse_penalty in INVERSE_PENALTIES:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regression.set_params(C=inverse_penalty).fit(features, targets, sample_weight=image_weights)
        weights, intercepts = _coefficients_by_class(regression)
        probabilities = softmax(val_features @ weights.T.astype(np.float32) + intercepts, axis=1)
        losses.append(log_loss(val_targets, probabilities, sample_weight=val_weights))
        fits.append((weights / scale, intercepts - weights @ mean / scale))
        if len(losses) - 1 - np.argmin(losses) >= PATIENCE:
            break
    best = int(np.argmin(losses))
    weights, intercepts = fits[best]
    chosen_value = float(f"{INVERSE_PENALTIES[best]:.3g}")
    return LogisticBaseline(weights.reshape(-1, *shape), intercepts, chosen_value, len(targets))


def _weighted_sample(
    split: Split, shape: list[int], balanced: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features, the classes and the weights of at most `MAX_IMAGES` of the split's images.

    The sample takes from the classes in turn, so a rare class keeps all its images. The weights have a mean
    of 1. They give each class its share of the whole split or, if `balanced`, an equal share.
    """
    class_sizes = np.bincount(split.labels)
    shuffled = np.random.RandomState(0).permutation(len(split))
    turns = pd.Series(shuffled).groupby(split.labels[shuffled]).cumcount().to_numpy()
    drawn = np.sort(shuffled[np.argsort(turns, kind="stable")[: max(MAX_IMAGES, len(class_sizes))]])
    targets = split.labels[drawn]
    class_shares = np.ones(len(class_sizes)) if balanced else class_sizes
    weights = (class_shares / np.bincount(targets))[targets]
    return _features((split.images[index] for index in drawn), shape), targets, weights / weights.mean()


def _features(images: Iterable[np.ndarray], shape: list[int]) -> np.ndarray:
    """Resize each image to this height, width and channels, and return a float32 row of pixels for each."""
    height, width, channels = shape
    rows = [to_pixels(to_pil_image(image), (width, height), channels == 1).ravel() for image in images]
    return np.array(rows, np.float32)


def _coefficients_by_class(regression: LogisticRegression) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and the intercept of every class. Of two, scikit-learn gives only the second's."""
    weights, intercepts = regression.coef_.astype(float), regression.intercept_.astype(float)
    if len(weights) == 1:
        return np.vstack([np.zeros_like(weights), weights]), np.append(0, intercepts)
    return weights, intercepts
