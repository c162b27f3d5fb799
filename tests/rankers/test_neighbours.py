"""These tests cover jdr, and its control smoothed."""

import cells
import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import kendalltau

from harness.core.status import Status
from harness.experiments.sample.experiment import draw_architectures
from harness.proxies import Score
from harness.rankers import Evidence, Jdr, Smoothed
from harness.rankers.neighbours import nearest_graph
from harness.spaces import SPACES
from harness.spaces.nb201.cell import parse
from harness.stats.denoising import denoise_jointly

NB201 = SPACES["nb201"]


def block_model(seed, count=400):
    """Return the graph, features and ±1 communities of a contextual stochastic block model.

    The mean degree is subtracted from the graph, so that its leading eigenvector follows the communities.
    """
    rng = np.random.default_rng(seed)
    communities = np.resize([1, -1], count)
    edge_probabilities = (10 + 6 * np.outer(communities, communities)) / count
    upper = np.triu(rng.random((count, count)) < edge_probabilities, 1)
    features = rng.normal(size=(count, 60)) + 0.2 * np.outer(communities, rng.choice([-1, 1], 60))
    return upper + upper.T - 10 / count, features, communities


def move_towards(vectors, targets, rank, rate):
    """Move each of the first `rank` columns towards the best-aligned of the first `rank` target columns."""
    moved = vectors.copy()
    for column in range(rank):
        overlaps = targets[:, :rank].T @ vectors[:, column]
        partner = np.abs(overlaps).argmax()
        pull = np.sign(overlaps[partner]) * targets[:, partner]
        moved[:, column] = (1 - rate) * vectors[:, column] + rate * pull
    return moved


def dense_round(graph, features, rank, feature_rate, graph_rate):
    """Run one round of JDR with full decompositions, as the paper writes it."""
    eigenvalues, eigenvectors = np.linalg.eigh(graph)
    eigenvalues, eigenvectors = eigenvalues[::-1], eigenvectors[:, ::-1]
    left, singular_values, right = np.linalg.svd(features, full_matrices=False)
    new_left = move_towards(left, eigenvectors, rank, feature_rate)
    new_eigenvectors = move_towards(eigenvectors, left, rank, graph_rate)
    return new_eigenvectors * eigenvalues @ new_eigenvectors.T, new_left * singular_values @ right


def test_the_truncated_form_equals_the_dense_one():
    graph, features, _ = block_model(0, count=60)
    new_graph, new_features = denoise_jointly(csr_array(graph), features, 3, 4, 0.2, 0.3)
    for _ in range(4):
        graph, features = dense_round(graph, features, 3, 0.2, 0.3)
    np.testing.assert_allclose(new_graph @ np.eye(60), graph, atol=1e-8)
    np.testing.assert_allclose(new_features, features, atol=1e-8)


def alignment_and_accuracies(graph, features, communities):
    """Return how well the graph's and the features' leading vectors align, and how well each one clusters."""

    def clustering_accuracy(vector):
        agreement = np.mean(np.sign(vector) == communities)
        return max(agreement, 1 - agreement)

    graph_vector = np.linalg.eigh(graph).eigenvectors[:, -1]
    feature_vector = np.linalg.svd(features, full_matrices=False).U[:, 0]
    alignment = abs(graph_vector @ feature_vector)
    return np.array([alignment, clustering_accuracy(graph_vector), clustering_accuracy(feature_vector)])


def test_alignment_and_spectral_clustering_improve_on_a_block_model():
    gains = []
    for seed in range(3):
        graph, features, communities = block_model(seed)
        new_graph, new_features = denoise_jointly(graph, features, 1, 10, 0.05, 0.05)
        before = alignment_and_accuracies(graph, features, communities)
        after = alignment_and_accuracies(new_graph @ np.eye(len(communities)), new_features, communities)
        gains.append(after - before)
    assert (np.mean(gains, axis=0) > [0.2, 0.02, 0.02]).all()


def test_neighbours_are_the_nearest_by_edits(monkeypatch):
    monkeypatch.setattr("harness.rankers.neighbours.DISTANCE_BATCH_SIZE", 7)
    sample = draw_architectures(cells.ALL, 30, 0, False)
    operations = np.array([parse(arch) for arch in sample])
    edit_counts = (operations[:, None] != operations).sum(axis=2)
    expected = np.zeros((30, 30))
    for row, distances in enumerate(edit_counts):
        nearest = np.argsort(distances, kind="stable")[1:4]
        expected[row, nearest] = expected[nearest, row] = 1
    np.testing.assert_array_equal(nearest_graph(Evidence(NB201, sample, {}), 3).toarray(), expected)


@pytest.mark.parametrize(
    "ranker", [Smoothed(proxy="snip"), Jdr(proxy="snip", proxies=["zen", "meco", "dss"], feature_rate=0.1)]
)
def test_noise_on_a_smooth_truth_is_reduced_and_failures_stay_failures(ranker):
    rng = np.random.default_rng(0)
    sample = draw_architectures(cells.ALL, 800, 0, False)
    truth = np.array([arch.count("conv") for arch in sample])
    scores = {name: list(map(Score, truth + rng.normal(0, 2, 800))) for name in ("snip", "zen", "meco")}
    scores["dss"] = [Score(np.nan, None, Status.NOT_APPLICABLE)] * 800
    scores["snip"][0] = Score(np.nan, None, Status.TIMEOUT)
    raw = [score.value for score in scores["snip"]]
    denoised = ranker.rank(Evidence(NB201, sample, scores), 0)
    assert np.flatnonzero(np.isnan(denoised)).tolist() == [0]
    assert kendalltau(denoised[1:], truth[1:]).statistic > kendalltau(raw[1:], truth[1:]).statistic + 0.05


def test_jdr_can_do_without_any_proxy_but_the_one_that_it_denoises():
    assert Jdr(proxy="nwot", proxies=["nwot", "snip"]).optional() == {"snip"}
