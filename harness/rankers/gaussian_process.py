"""scikit-learn's Gaussian process, set up for many features."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.metrics import euclidean_distances

MAX_KERNEL_ENTRIES = 2**21
"""The most entries of the queries × labels kernel matrix that are held at once."""


class QuickMatern(Matern):  # type: ignore[misc]
    """For ν = 5/2: (1 + r + r²/3)·exp(−r), with r = √5·distance/length. It predicts by a matrix product."""

    def __call__(self, X: np.ndarray, Y: np.ndarray | None = None, eval_gradient: bool = False) -> Any:
        if Y is None:
            return super().__call__(X, Y, eval_gradient)
        r = euclidean_distances(X, Y) * (5**0.5 / self.length_scale)
        return (1 + r + r**2 / 3) * np.exp(-r)


def fit_process(features: np.ndarray, targets: np.ndarray, kernel: Any = None) -> GaussianProcessRegressor:
    """By the marginal likelihood, unless a fitted `kernel` is given.

    The length scale starts at √features. From 1, its gradient would vanish (Xu et al., ICLR 2025).
    """
    start = ConstantKernel() * QuickMatern(features.shape[1] ** 0.5, nu=2.5) + WhiteKernel(0.05, (1e-4, 1))
    process = GaussianProcessRegressor(
        kernel or start, optimizer=None if kernel else "fmin_l_bfgs_b", normalize_y=True
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # A bound may well be best.
        return process.fit(features, targets)


def predict_in_batches(
    process: GaussianProcessRegressor, queries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's mean and standard deviation, in memory that does not grow with the queries."""
    batch_size = max(1, MAX_KERNEL_ENTRIES // len(process.X_train_))
    batches = [
        process.predict(queries[start : start + batch_size], return_std=True)
        for start in range(0, len(queries), batch_size)
    ]
    means, deviations = zip(*batches, strict=True)
    return np.concatenate(means), np.concatenate(deviations)
