"""Graph features, equivalent cells, and the Gaussian process."""

from itertools import combinations, pairwise

import cells
import numpy as np
import pandas as pd
import pytest
import torch
from architectures import CONV3, POOL, nb101
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau
from sklearn.gaussian_process.kernels import Matern

from harness.core.status import Status
from harness.data.benchmarks.registry import BENCHMARKS
from harness.experiments.sample.experiment import draw_architectures, draw_labelled
from harness.proxies import Score
from harness.rankers import Evidence, gaussian_process
from harness.rankers.gaussian_process import QuickMatern
from harness.rankers.gp import Gp, by_gaps, by_ranks, gaps_suit
from harness.spaces import SPACES
from harness.spaces.nb201.cell import CANDIDATES, EDGES, KERNEL_SIZES, parse, to_text
from harness.spaces.nb201.flow import amplitudes
from harness.spaces.nb201.network import Cell
from harness.spaces.paths import NO_PATH, route_features, subset_features

NB201 = SPACES["nb201"]


@given(st.dictionaries(st.sampled_from(list(combinations(range(5), 2))), st.sampled_from("ab")))
def test_path_features_equal_a_listing_of_every_path(names):
    edges = [(*edge, name) for edge, name in sorted(names.items())]
    routes = [list(pairwise([0, *inner, 4])) for n in range(4) for inner in combinations((1, 2, 3), n)]
    expected = [list(names.values()).count(name) for name in "ab"]
    for subset in ("a", "b", "ab"):
        allowed = {edge for edge, name in names.items() if name in subset}
        lengths = [len(route) for route in routes if set(route) <= allowed]
        expected += [min(lengths, default=NO_PATH), max(lengths, default=-1), len(lengths)]
        expected += [sum(x == 0 for x, _ in allowed), sum(y == 4 for _, y in allowed)]
    assert subset_features(edges, "ab", output=4) == expected


def test_route_features_by_hand():
    """The paths are (pool), with half of the output, and (conv, conv) and (conv), with a quarter each."""
    edges = [(0, 1, "conv"), (0, 2, None), (1, 2, None), (0, 3, "pool"), (2, 3, "conv")]
    fewest, most, even, weighted, in_a_row = np.split(
        route_features(edges, ["conv", "pool"], 3), [4, 8, 24, 40]
    )
    assert (list(fewest), list(most)) == ([0, 0, 0, 1], [2, 1, 2, 2])
    assert (even[:4], weighted[:4]) == (
        pytest.approx([1, *[2 / 3] * 3]),
        pytest.approx([0.75, 0.5, 0.5, 0.5]),
    )
    assert in_a_row == pytest.approx([1 / 3, 0, 0, 0])


def test_the_quick_kernel_is_scikit_learns():
    a, b = np.random.default_rng(0).normal(size=(2, 20, 9))
    np.testing.assert_allclose(QuickMatern(3, nu=2.5)(a, b), Matern(3, nu=2.5)(a, b), atol=1e-12)


def test_a_dead_edge_leaves_no_trace():
    dead = to_text(["nor_conv_3x3", "none", "none", "skip_connect", "none", "nor_conv_1x1"])
    bare = to_text(["none", "none", "none", "skip_connect", "none", "none"])
    assert (NB201.features(dead), NB201.function(dead)) == (NB201.features(bare), "x")


def test_cells_are_one_function_exactly_when_their_outputs_are_equal():
    """With one weight for each kind of convolution, and a bias so that none is homogeneous."""
    torch.manual_seed(0)
    x, by_function, by_output = torch.randn(2, 3, 5, 5, dtype=torch.float64), {}, {}
    kinds = {name: Cell([name, *["none"] * 5], 3).operations[0].double() for name in KERNEL_SIZES}
    for text in draw_architectures(cells.ALL, 600, 0, False):
        cell, present = Cell(parse(text), 3), [name for name in parse(text) if name != "none"]
        for position, name in enumerate(present):
            cell.operations[position] = kinds.get(name, cell.operations[position])
        by_function.setdefault(NB201.function(text), set()).add(text)
        by_output.setdefault(round(cell(x).sin().sum().item(), 7), set()).add(text)
    # Pooling is linear, so a few more cells are equal than their expressions show.
    assert all(any(twins <= same for same in by_output.values()) for twins in by_function.values())
    assert 0.95 * len(by_function) < len(by_output) <= len(by_function) < 500


def test_no_official_equivalence_class_is_split(data_file):
    table = pd.read_csv(data_file("nats_bench.csv"))
    assert table.ArchitectureString.map(NB201.function).groupby(table.UniqueString).nunique().max() == 1


def test_it_ranks_real_cells_and_its_intervals_cover_them():
    truth = BENCHMARKS["nb201/cifar10-analog"].accuracies()
    sample = draw_architectures(truth.index, 600, 0, development=True)
    accuracies, labelled, ranker = truth[sample].to_numpy(), draw_labelled(sample, 78, 0), Gp(proxies=[])
    features = ranker.encode(Evidence(NB201, sample, {}))
    scores, low, high = ranker.forecast(features[labelled], accuracies[labelled], features[~labelled], seed=0)
    held_out = accuracies[~labelled]
    assert kendalltau(scores, held_out).statistic > 0.72
    assert 0.88 < np.mean((low <= held_out) & (held_out <= high)) < 0.995


def test_a_degenerate_score_is_the_lowest_and_a_breakdown_fails_its_architecture():
    scores = [Score(2), Score(1), Score(np.nan, None, Status.DEGENERATE), Score(np.nan, None, Status.TIMEOUT)]
    features = Gp(proxies=["zen"]).encode(
        Evidence(NB201, [to_text(CANDIDATES[1:2] * len(EDGES))] * 4, {"zen": scores})
    )
    assert features[0, -1] > features[1, -1] > features[2, -1]
    assert np.isnan(features).any(1).tolist() == [False, False, False, True]


def test_flows_by_hand():
    """Vertex 2 is 2x. The output is that pooled, and a convolution of x."""
    cell = ("skip_connect", "skip_connect", "skip_connect", "nor_conv_3x3", "none", "avg_pool_3x3")
    assert amplitudes(cell) == {(("nor_conv_3x3", 3),): 1, (("avg_pool_3x3", None),): 1.6}
    # Half of the output is a pooled convolution, and half the convolution alone.
    flow = SPACES["nb101"].flow(nb101("01 12 13 23", [CONV3, POOL]))
    assert flow[:16] == [1, 0, 0.5, 0.5, 0.5, *[0] * 5, 1, 0, 0.5, 0.5, 0.5, 1.5]


def test_the_gaps_lead_back_to_the_accuracies():
    accuracies = np.random.default_rng(0).normal(-5, 3, 30)
    targets, back, _ = by_gaps(accuracies)
    np.testing.assert_allclose(back(targets), accuracies)


@pytest.mark.parametrize(
    ("accuracies", "suit"),
    [
        (np.linspace(80, 94, 40), True),
        (np.linspace(80, 94, 10), False),
        (np.r_[[10] * 14, np.linspace(90, 94, 26)], False),
        (np.r_[np.linspace(10, 12, 39), 90], False),
        (np.r_[1, [50] * 39], False),
    ],
)
def test_labels_that_gaps_would_squeeze_together_are_ranked(accuracies, suit):
    assert gaps_suit(accuracies) == suit


def test_predictions_in_batches_equal_those_made_at_once(monkeypatch):
    random = np.random.default_rng(0)
    fitted, queries = (
        gaussian_process.fit_process(random.random((20, 3)), random.random(20)),
        random.random((50, 3)),
    )
    monkeypatch.setattr(gaussian_process, "MAX_KERNEL_ENTRIES", 20 * 7)
    at_once = fitted.predict(queries, return_std=True)
    np.testing.assert_allclose(gaussian_process.predict_in_batches(fitted, queries), at_once)


@pytest.mark.parametrize("truth", [[40, 90, 60], [-2, -0.5, -1], [200, 500, 300]])
def test_an_interval_past_the_labels_ranks_lies_past_their_values(truth):
    low, middle, high = by_ranks(np.array(truth, float)).back(np.array([0, 2, 4]))
    assert (low < min(truth), middle, high > max(truth)) == (True, truth[2], True)
