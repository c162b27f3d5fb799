"""These tests cover the graph features, equivalent architectures, and the Gaussian process."""

from collections import defaultdict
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
from harness.rankers.gp import Gp, gap_targets, rank_targets, suits_gap_targets
from harness.spaces import SPACES
from harness.spaces.nb201.cell import CANDIDATES, EDGES, KERNEL_SIZES, parse, to_text
from harness.spaces.nb201.flow import amplitudes
from harness.spaces.nb201.network import Cell
from harness.spaces.paths import NO_PATH, route_features, subset_features

NB201 = SPACES["nb201"]


@given(st.dictionaries(st.sampled_from(list(combinations(range(5), 2))), st.sampled_from("ab")))
def test_path_features_equal_a_listing_of_every_path(operation_by_edge):
    edges = [(*edge, operation) for edge, operation in sorted(operation_by_edge.items())]
    paths = []
    for inner_count in range(4):
        paths += [list(pairwise([0, *inner, 4])) for inner in combinations((1, 2, 3), inner_count)]
    expected = [list(operation_by_edge.values()).count(operation) for operation in "ab"]
    for subset in ("a", "b", "ab"):
        allowed = {edge for edge, operation in operation_by_edge.items() if operation in subset}
        lengths = [len(path) for path in paths if set(path) <= allowed]
        expected += [min(lengths, default=NO_PATH), max(lengths, default=-1), len(lengths)]
        input_degree = sum(source == 0 for source, _ in allowed)
        output_degree = sum(target == 4 for _, target in allowed)
        expected += [input_degree, output_degree]
    assert subset_features(edges, "ab", output=4) == expected


def test_route_features_by_hand():
    """The paths are (pool), with half of the output, and (conv, conv) and (conv), with a quarter each."""
    edges = [(0, 1, "conv"), (0, 2, None), (1, 2, None), (0, 3, "pool"), (2, 3, "conv")]
    features = route_features(edges, ["conv", "pool"], 3)
    minima, maxima, means, weighted_means, successions = np.split(features, [4, 8, 24, 40])
    assert list(minima) == [0, 0, 0, 1]
    assert list(maxima) == [2, 1, 2, 2]
    assert means[:4] == pytest.approx([1, 2 / 3, 2 / 3, 2 / 3])
    assert weighted_means[:4] == pytest.approx([0.75, 0.5, 0.5, 0.5])
    assert successions == pytest.approx([1 / 3, 0, 0, 0])


def test_the_quick_kernel_is_scikit_learns():
    a, b = np.random.default_rng(0).normal(size=(2, 20, 9))
    np.testing.assert_allclose(QuickMatern(3, nu=2.5)(a, b), Matern(3, nu=2.5)(a, b), atol=1e-12)


def test_a_dead_edge_leaves_no_trace():
    dead = to_text(["nor_conv_3x3", "none", "none", "skip_connect", "none", "nor_conv_1x1"])
    bare = to_text(["none", "none", "none", "skip_connect", "none", "none"])
    assert NB201.features(dead) == NB201.features(bare)
    assert NB201.equivalence_key(dead) == "x"


def test_cells_are_one_function_exactly_when_their_outputs_are_equal():
    """All convolutions of one kernel size share their weights, so equivalent cells give equal outputs."""
    images = torch.randn(2, 3, 5, 5, dtype=torch.float64)
    convolutions = {name: Cell([name, *["none"] * 5], 3).operations[0].double() for name in KERNEL_SIZES}
    outputs_by_function = defaultdict(set)
    sample = draw_architectures(cells.ALL, 300, 0, False)
    for arch in sample:
        cell = Cell(parse(arch), 3)
        present = [name for name in parse(arch) if name != "none"]
        for position, name in enumerate(present):
            if name in convolutions:
                cell.operations[position] = convolutions[name]
        outputs_by_function[NB201.equivalence_key(arch)].add(round(cell(images).sin().sum().item(), 7))
    assert len(outputs_by_function) < 0.9 * len(sample)
    assert all(len(outputs) == 1 for outputs in outputs_by_function.values())
    # Pooling is linear, so a few more cells are equal than their expressions show.
    assert len(set.union(*outputs_by_function.values())) > 0.95 * len(outputs_by_function)


def test_no_official_equivalence_class_is_split(data_file):
    table = pd.read_csv(data_file("nats_bench.csv"))
    assert (
        table.ArchitectureString.map(NB201.equivalence_key).groupby(table.UniqueString).nunique().max() == 1
    )


def test_gp_ranks_real_cells_and_its_intervals_cover_them():
    truth = BENCHMARKS["nb201/cifar10-analog"].accuracies()
    sample = draw_architectures(truth.index, 600, 0, development=True)
    accuracies = truth[sample].to_numpy()
    labelled = draw_labelled(sample, 78, 0)
    ranker = Gp(proxies=[])
    features = ranker.encode(Evidence(NB201, sample, {}))
    scores, low, high = ranker.forecast(features[labelled], accuracies[labelled], features[~labelled], seed=0)
    held_out = accuracies[~labelled]
    assert kendalltau(scores, held_out).statistic > 0.72
    assert 0.88 < np.mean((low <= held_out) & (held_out <= high)) < 0.995


def test_a_degenerate_score_is_the_lowest_and_a_breakdown_fails_its_architecture():
    scores = [Score(2), Score(1), Score(np.nan, None, Status.DEGENERATE), Score(np.nan, None, Status.TIMEOUT)]
    arch = to_text([CANDIDATES[1]] * len(EDGES))
    features = Gp(proxies=["zen"]).encode(Evidence(NB201, [arch] * 4, {"zen": scores}))
    assert features[0, -1] > features[1, -1] > features[2, -1]
    assert np.isnan(features).any(1).tolist() == [False, False, False, True]


def test_flows_by_hand():
    """Vertex 2 is 2x. The output is that pooled, and a convolution of x."""
    cell = ("skip_connect", "skip_connect", "skip_connect", "nor_conv_3x3", "none", "avg_pool_3x3")
    assert amplitudes(cell) == {(("nor_conv_3x3", 3),): 1, (("avg_pool_3x3", None),): 1.6}
    # Half of the output is a pooled convolution, and half the convolution alone.
    flow = SPACES["nb101"].flow(nb101("01 12 13 23", [CONV3, POOL]))
    assert flow[:16] == [1, 0, 0.5, 0.5, 0.5, *[0] * 5, 1, 0, 0.5, 0.5, 0.5, 1.5]


def test_gap_targets_map_back_to_the_accuracies():
    accuracies = np.random.default_rng(0).normal(-5, 3, 30)
    targets = gap_targets(accuracies)
    np.testing.assert_allclose(targets.to_accuracies(targets.values), accuracies)


@pytest.mark.parametrize(
    ("accuracies", "uses_gaps"),
    [
        (np.linspace(80, 94, 40), True),
        (np.linspace(80, 94, 10), False),
        (np.r_[[10] * 14, np.linspace(90, 94, 26)], False),
        (np.r_[np.linspace(10, 12, 39), 90], False),
        (np.r_[1, [50] * 39], False),
    ],
)
def test_labels_that_gaps_would_squeeze_together_are_ranked(accuracies, uses_gaps):
    assert suits_gap_targets(accuracies) == uses_gaps


def test_predictions_in_batches_equal_those_made_at_once(monkeypatch):
    rng = np.random.default_rng(0)
    fitted = gaussian_process.fit_process(rng.random((20, 3)), rng.random(20))
    queries = rng.random((50, 3))
    monkeypatch.setattr(gaussian_process, "MAX_KERNEL_ENTRIES", 20 * 7)
    at_once = fitted.predict(queries, return_std=True)
    np.testing.assert_allclose(gaussian_process.predict_in_batches(fitted, queries), at_once)


@pytest.mark.parametrize("truth", [[40, 90, 60], [-2, -0.5, -1], [200, 500, 300]])
def test_an_interval_past_the_labels_ranks_lies_past_their_values(truth):
    low, middle, high = rank_targets(np.array(truth, float)).to_accuracies(np.array([0, 2, 4]))
    assert low < min(truth)
    assert middle == truth[2]
    assert high > max(truth)
