"""Joint denoising and rewiring (Linkerhägner et al., ICLR 2025) of a graph and its vertices' features."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator, eigsh


def denoise_jointly(
    graph: Any, features: np.ndarray, rank: int, rounds: int, feature_rate: float, graph_rate: float
) -> tuple[LinearOperator, np.ndarray]:
    """The new symmetric (n, n) graph A and (n, f) features X.

    With A = VΛVᵀ and X = UΣWᵀ, each round moves the `rank` leading columns of U towards those of V, and of V
    towards those of U. A stays the sparse graph plus a correction of low rank, so nothing takes n² memory.
    """
    count, rank = len(features), min(rank, features.shape[1], len(features) - 1)
    current, columns, weights = aslinearoperator(graph), np.zeros((count, 0)), np.zeros(0)
    start = np.random.default_rng(0).normal(size=count)
    for _ in range(rounds if rank else 0):
        eigenvalues, v = eigsh(current, rank, which="LA", v0=start)
        u, singular, w = np.linalg.svd(features, full_matrices=False)
        u = u[:, :rank]
        features = features + (_towards(u, v, feature_rate) - u) * singular[:rank] @ w[:rank]
        columns = np.column_stack([columns, _towards(v, u, graph_rate), v])
        weights = np.concatenate([weights, eigenvalues, -eigenvalues])
        current = aslinearoperator(graph) + aslinearoperator(columns * weights) @ aslinearoperator(columns.T)
    return current, features


def _towards(own: np.ndarray, others: np.ndarray, rate: float) -> np.ndarray:
    """Each column, moved towards the other one that it overlaps most, or towards its negative."""
    overlaps = own.T @ others
    nearest = np.abs(overlaps).argmax(1)
    return (1 - rate) * own + rate * others[:, nearest] * np.sign(overlaps[np.arange(len(nearest)), nearest])
