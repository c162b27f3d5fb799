"""JDR, and its control."""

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


def two_blocks(seed, count=400):
    """A contextual stochastic block model, with the mean degree taken out of its graph."""
    random, sides = np.random.default_rng(seed), np.resize([1, -1], count)
    upper = np.triu(random.random((count, count)) < (10 + 6 * np.outer(sides, sides)) / count, 1)
    features = random.normal(size=(count, 60)) + 0.2 * np.outer(sides, random.choice([-1, 1], 60))
    return upper + upper.T - 10 / count, features, sides


def dense_round(graph, features, rank, feature_rate, graph_rate):
    """With whole decompositions, as the paper writes it."""
    (values, v), (u, singular, w) = np.linalg.eigh(graph), np.linalg.svd(features, full_matrices=False)
    values, v = values[::-1], v[:, ::-1]
    new_u, new_v = u.copy(), v.copy()
    for new, own, other, rate in ((new_u, u, v, feature_rate), (new_v, v, u, graph_rate)):
        for i in range(rank):
            partner = max(other.T[:rank], key=lambda column: abs(column @ own[:, i]))
            new[:, i] = (1 - rate) * own[:, i] + rate * np.sign(partner @ own[:, i]) * partner
    return new_v * values @ new_v.T, new_u * singular @ w


def test_the_truncated_form_equals_the_dense_one():
    graph, features, _ = two_blocks(0, count=60)
    new_graph, new_features = denoise_jointly(csr_array(graph), features, 3, 4, 0.2, 0.3)
    for _ in range(4):
        graph, features = dense_round(graph, features, 3, 0.2, 0.3)
    np.testing.assert_allclose(new_graph @ np.eye(60), graph, atol=1e-8)
    np.testing.assert_allclose(new_features, features, atol=1e-8)


def test_alignment_and_spectral_clustering_improve_on_a_block_model():
    def measure(graph, features, sides):
        v, u = np.linalg.eigh(graph)[1][:, -1], np.linalg.svd(features, full_matrices=False)[0][:, 0]
        return abs(v @ u), *(0.5 + abs(np.mean(np.sign(its) == sides) - 0.5) for its in (v, u))

    gains = []
    for graph, features, sides in map(two_blocks, range(3)):
        new_graph, new_features = denoise_jointly(graph, features, 1, 10, 0.05, 0.05)
        after = measure(new_graph @ np.eye(len(sides)), new_features, sides)
        gains.append(np.subtract(after, measure(graph, features, sides)))
    assert (np.mean(gains, 0) > [0.2, 0.02, 0.02]).all()


def test_neighbours_are_the_nearest_by_edits(monkeypatch):
    monkeypatch.setattr("harness.rankers.neighbours.ROWS_AT_ONCE", 7)
    sample = draw_architectures(cells.ALL, 30, 0, False)
    edits = np.array([[np.not_equal(parse(a), parse(b)).sum() for b in sample] for a in sample])
    expected = np.zeros((30, 30))
    for row, distances in enumerate(edits):
        nearest = np.argsort(distances, kind="stable")[1:4]
        expected[row, nearest] = expected[nearest, row] = 1
    np.testing.assert_array_equal(nearest_graph(Evidence(NB201, sample, {}), 3).toarray(), expected)


@pytest.mark.parametrize(
    "ranker", [Smoothed(proxy="snip"), Jdr(proxy="snip", proxies=["zen", "meco", "dss"], feature_rate=0.1)]
)
def test_noise_on_a_smooth_truth_is_reduced_and_failures_stay_failures(ranker):
    sample, random = draw_architectures(cells.ALL, 800, 0, False), np.random.default_rng(0)
    truth = np.array([cell.count("conv") for cell in sample])
    scores = {name: list(map(Score, truth + random.normal(0, 2, 800))) for name in ("snip", "zen", "meco")}
    scores["dss"] = [Score(np.nan, None, Status.NOT_APPLICABLE)] * 800
    scores["snip"][0] = Score(np.nan, None, Status.TIMEOUT)
    raw, denoised = [score.value for score in scores["snip"]], ranker.rank(Evidence(NB201, sample, scores), 0)
    assert np.flatnonzero(np.isnan(denoised)).tolist() == [0]
    assert kendalltau(denoised[1:], truth[1:]).statistic > kendalltau(raw[1:], truth[1:]).statistic + 0.05
