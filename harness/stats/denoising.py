"""Joint denoising and rewiring (Linkerhägner et al., ICLR 2025) aligns a graph with its vertex features."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator, eigsh


def denoise_jointly(
    graph: Any, features: np.ndarray, rank: int, rounds: int, feature_rate: float, graph_rate: float
) -> tuple[LinearOperator, np.ndarray]:
    """Move a graph's leading eigenvectors and its features' leading singular vectors towards each other.

    With the graph A = VΛVᵀ and the features X = UΣWᵀ, each round moves the leading columns of U towards those
    of V, and those of V towards those of U.

    Args:
        graph: The symmetric, sparse (n, n) matrix A.
        features: The (n, f) matrix X.
        rank: The number of leading columns that move.
        rounds: The number of rounds.
        feature_rate: The share of the way that the columns of U move in a round.
        graph_rate: The share of the way that the columns of V move in a round.

    Returns:
        The new A and the new X. A stays the sparse graph plus a correction of low rank, so nothing takes n²
        memory.
    """
    vertices = len(features)
    rank = min(rank, features.shape[1], vertices - 1)
    rewired = aslinearoperator(graph)
    if not rank:
        return rewired, features

    # The correction to the graph is Σ weight · vector · vectorᵀ over these columns.
    vectors = np.zeros((vertices, 0))
    weights = np.zeros(0)
    start_vector = np.random.default_rng(0).normal(size=vertices)
    for _ in range(rounds):
        eigenvalues, v = eigsh(rewired, rank, which="LA", v0=start_vector)
        u, singular_values, w_transposed = np.linalg.svd(features, full_matrices=False)
        u = u[:, :rank]
        moved_u = _move_towards(u, v, feature_rate)
        moved_v = _move_towards(v, u, graph_rate)
        features = features + (moved_u - u) * singular_values[:rank] @ w_transposed[:rank]
        # Add the terms of the moved eigenvectors, and subtract those of the unmoved ones.
        vectors = np.column_stack([vectors, moved_v, v])
        weights = np.concatenate([weights, eigenvalues, -eigenvalues])
        correction = aslinearoperator(vectors * weights) @ aslinearoperator(vectors.T)
        rewired = aslinearoperator(graph) + correction
    return rewired, features


def _move_towards(vectors: np.ndarray, targets: np.ndarray, rate: float) -> np.ndarray:
    """Move each column of `vectors` the share `rate` of the way to the target column that it overlaps most.

    An eigenvector's sign is arbitrary, so a target with a negative overlap is negated first.
    """
    overlaps = vectors.T @ targets
    nearest = np.abs(overlaps).argmax(1)
    signs = np.sign(overlaps[np.arange(len(nearest)), nearest])
    return (1 - rate) * vectors + rate * targets[:, nearest] * signs
