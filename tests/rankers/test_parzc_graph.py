"""These tests cover the token graphs, and the ranker that reads them."""

import numpy as np
from architectures import CONV3, POOL, nb101
from scipy.stats import kendalltau

from harness.data.benchmarks.registry import BENCHMARKS
from harness.experiments.sample.experiment import draw_architectures
from harness.proxies import Score
from harness.rankers import Evidence, Parzc, ParzcGraph
from harness.spaces import SPACES

CELL = "|nor_conv_3x3~0|+|none~0|skip_connect~1|+|avg_pool_3x3~0|none~1|nor_conv_1x1~2|"


def test_tokens_by_hand():
    assert SPACES["nb201"].token_graph(CELL) == ([3, 0, 1, 4, 0, 2], [(0, 2), (2, 5)])
    chain = SPACES["nb101"].token_graph(nb101("01 12 23 03", [CONV3, POOL]))
    assert chain.operations == [3, 0, 2, 4, 4, 4, 5]
    assert set(chain.links) == {(0, 1), (1, 2), (2, 6), (0, 6)}
    assert SPACES["macro"].token_graph("20101200") == SPACES["macro"].token_graph("20110200")


def test_the_features_hold_the_graph_and_then_those_of_parzc():
    nodes = np.arange(38.0)
    scores = {name: [Score(1, nodes + 1)] for name in ("grad_norm", "synflow_bn", "weight_counts")}
    evidence = Evidence(SPACES["nb201"], [CELL], scores)
    (features,) = ParzcGraph().encode(evidence)
    assert list(features[:6, 0]) == [4, 1, 2, 5, 1, 3]
    assert np.argwhere(features[:6, 1:]).tolist() == [[0, 2], [2, 5]]
    np.testing.assert_array_equal(features[6:, 1:], Parzc().encode(evidence)[0])


def test_each_half_is_paired_with_the_complete_model():
    complete = ParzcGraph(members=1)
    assert complete.control() == Parzc(members=1)
    assert ParzcGraph(members=1, proxies=[]).control() == complete
    assert ParzcGraph(members=1, loss="mse").control() == complete


def test_the_graph_alone_ranks_real_cells():
    truth = BENCHMARKS["nb201/cifar10-analog"].accuracies()
    sample = draw_architectures(truth.index, 300, 0, development=True)
    accuracies = truth[sample].to_numpy()
    ranker = ParzcGraph(proxies=[], members=1, steps=80)
    features = ranker.encode(Evidence(SPACES["nb201"], sample, {}))
    scores = ranker.predict(features[:150], accuracies[:150], features[150:], seed=0)
    assert kendalltau(scores, accuracies[150:]).statistic > 0.5
