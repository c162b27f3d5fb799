"""These tests cover the training-free rankers, and ParZC with its losses, layers and ablations."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import kendalltau
from torch.nn.functional import scaled_dot_product_attention

from harness.core.status import Status
from harness.execution.task import Result
from harness.experiments.ranking.importance import summarise_importance, with_shuffled_copies
from harness.experiments.ranking.node_spread import node_spread
from harness.experiments.sample.tasks import FitTask
from harness.proxies import Score
from harness.rankers import Evidence
from harness.rankers.fitting import diff_kendall, pairwise_loss
from harness.rankers.mixer import (
    HEADS,
    MIXERS,
    WIDTH,
    BayesianLinear,
    DifferentialAttention,
    MixerBlock,
)
from harness.rankers.parzc import Parzc
from harness.rankers.training_free import AzNas, ParzcDagger
from harness.spaces import Layout

# The networks of this made-up space differ in depth and in width.
LAYOUTS = {
    "short": Layout.from_stages([[[0], [0, 1]]], slots=2),
    "long": Layout.from_stages([[[0], [0], [0]]], slots=1),
}
SPACE = SimpleNamespace(layout=LAYOUTS.get)


def evidence_of(architectures, **node_values):
    """Return an Evidence from each proxy's node values for each architecture. None stands for a failure."""

    def score(values):
        if values is None:
            return Score(math.nan, None, Status.ERROR)
        return Score(sum(values), np.array(values, float))

    scores = {proxy: [score(values) for values in rows] for proxy, rows in node_values.items()}
    return Evidence(SPACE, architectures, scores)


def test_the_dagger_weighs_raw_sums_by_a_sine_of_the_index():
    evidence = evidence_of(["short", "long"], snip=[[2, 3, 5], None])
    weighted, failed = ParzcDagger(proxy="snip").rank(evidence, 0)
    assert weighted == pytest.approx(2 + 3 * 1.2474040 + 5 * 1.4794255)
    assert math.isnan(failed)
    assert ParzcDagger(proxy="snip", frequency=0).rank(evidence, 0)[0] == 10


def test_az_nas_by_hand():
    """A degenerate component ranks lowest, and one that broke down fails the architecture."""
    lowest, broken = (Score(math.nan, None, status) for status in (Status.DEGENERATE, Status.TIMEOUT))
    scores = {
        "az_expressivity": [Score(5), Score(7), Score(6)],
        "az_progressivity": [Score(-1), Score(-3), Score(-2)],
        "az_trainability": [lowest, Score(-1e6), broken],
        "flops": [Score(1), Score(1), Score(2)],
    }
    expected = np.log([1 * 3 * 1 * 1.5 / 81, 3 * 1 * 2 * 1.5 / 81, np.nan])
    np.testing.assert_allclose(AzNas().rank(Evidence(SPACE, ["a", "b", "c"], scores), 0), expected)


def test_encoding_by_hand_on_networks_of_different_depths():
    evidence = evidence_of(
        ["short", "long", "long"],
        grad_norm=[[1, 3, 5], [7, 7, 7], None],
        snip=[[40, 20, 20], [1, 2, 3], [1, 2, 3]],
        weight_counts=[[10, 10, 2], [1, 1, 1], [1, 1, 1]],
    )
    short, long, failed = Parzc(proxies=["grad_norm", "snip"]).encode(evidence)
    # grad_norm goes in as it is, and snip as means: 4, 2 and 10.
    np.testing.assert_allclose(short, [[0, 0.25, 0, 0], [0.5, 0, 1, 1], [0, 0, 0, 0]], atol=1e-6)
    np.testing.assert_allclose(long, [[0, 0, 0, 0], [0, 0.5, 0, 0], [0, 1, 0, 0]], atol=1e-6)
    assert np.isnan(failed).any()


def test_diff_kendall_by_hand_and_in_the_limit():
    pair = torch.tensor([0.0, 1.0])
    assert diff_kendall(pair, pair).item() == pytest.approx(-0.119970, abs=1e-6)
    x, y = torch.tensor(np.random.default_rng(0).normal(size=(2, 30)))
    assert diff_kendall(x, y, alpha=1e9).item() == pytest.approx(-2 * kendalltau(x, y).statistic)


def test_a_bayesian_layer_draws_once_a_call_and_predicts_with_its_mean():
    layer = BayesianLinear(4, 3000)
    x = torch.ones(2, 4)
    first, second = layer(x)
    assert torch.equal(first, second)
    mean = layer.eval()(x)[0]
    torch.testing.assert_close(mean, layer.mu.sum(1))
    assert (first - mean).std().item() == pytest.approx(2 * math.log1p(math.exp(-3)), rel=0.05)


@pytest.mark.parametrize("mixer", MIXERS)
def test_a_block_carries_information_between_segments_unless_it_has_no_mixer(mixer):
    hidden = torch.randn(1, 5, WIDTH, requires_grad=True)
    MixerBlock(MIXERS[mixer](5, 0))(hidden)[0, 0, 0].backward()
    reached_segments = hidden.grad[0].any(dim=1).nonzero().flatten().tolist()
    assert reached_segments == ([0] if mixer == "none" else [0, 1, 2, 3, 4])


def planted_rule(count):
    """Return random features of four segments, and accuracies that follow the last minus the first."""
    features = np.random.default_rng(0).random((count, 4, 2), np.float32)
    return features, 90 + features[:, 3, 0] - features[:, 0, 0]


def fit_parzc(features, accuracies, labels, seed=0, steps=5):
    """Return the result of a task that fits two members to the first `labels` architectures."""
    labelled = np.arange(len(features)) < labels
    task = FitTask(Parzc(members=2, steps=steps), features, labelled, accuracies[labelled], seed)
    (result,) = task.run("cpu")
    return result


def test_parzc_learns_a_rule_that_depends_on_depth():
    features, accuracies = planted_rule(300)
    scores = fit_parzc(features, accuracies, labels=100, steps=100).values
    assert kendalltau(scores[100:], accuracies[100:]).statistic > 0.85


def test_a_fit_depends_on_its_seed_alone():
    features, accuracies = planted_rule(40)
    first, again, other = (fit_parzc(features, accuracies, 20, seed).values for seed in (0, 0, 1))
    assert list(first) == list(again) != list(other)


def test_failed_features_cost_only_the_prediction_of_their_architecture():
    features, accuracies = planted_rule(40)
    features[[3, 30], 0, 0] = np.nan
    scores = fit_parzc(features, accuracies, labels=20).values
    assert list(np.flatnonzero(np.isnan(scores))) == [3, 30]
    features[1:20] = np.nan
    assert fit_parzc(features, accuracies, labels=20).status == Status.DEGENERATE


def test_the_pairwise_loss_by_hand():
    loss = pairwise_loss(torch.tensor([0.0, 1, 3]), torch.tensor([5.0, 7, 6]))
    assert loss.item() == pytest.approx(np.log1p(np.exp([-1, -3, 2])).mean())


def test_differential_attention_head_by_head():
    layer = DifferentialAttention(depth=1)
    hidden = torch.randn(2, 5, WIDTH)
    lambda_init = 0.8 - 0.6 * math.exp(-0.3)
    (lambda_q1, lambda_k1), (lambda_q2, lambda_k2) = layer.lambda_vectors
    lambda_full = (lambda_q1 @ lambda_k1).exp() - (lambda_q2 @ lambda_k2).exp() + lambda_init
    queries, keys, values = (part.chunk(HEADS, dim=2) for part in layer.qkv(hidden).chunk(3, dim=2))
    heads = []
    for query, key, value in zip(queries, keys, values, strict=True):
        first_query, second_query = query.chunk(2, dim=2)
        first_key, second_key = key.chunk(2, dim=2)
        first = scaled_dot_product_attention(first_query, first_key, value)
        second = scaled_dot_product_attention(second_query, second_key, value)
        difference = first - lambda_full * second
        root_mean_square = (difference.square().mean(2, keepdim=True) + 1e-5).sqrt()
        heads.append((1 - lambda_init) * difference / root_mean_square)
    torch.testing.assert_close(layer(hidden), layer.projection(torch.cat(heads, dim=2)))


def held_out_tau(ranker):
    features, accuracies = planted_rule(150)
    scores = ranker.predict(features[:60], accuracies[:60], features[60:], seed=0)
    return kendalltau(scores, accuracies[60:]).statistic


@pytest.fixture(scope="module")
def tau_of_complete_parzc():
    return held_out_tau(Parzc(members=1, steps=100))


@pytest.mark.parametrize(
    "option",
    [{"loss": "mse"}, {"loss": "pairwise"}, {"mixer": "none"}, {"mixer": "attention"}, {"bayesian": False}],
)
def test_each_ablation_learns_differs_and_is_paired_with_the_complete_model(option, tau_of_complete_parzc):
    variant = Parzc(members=1, steps=100, **option)
    tau = held_out_tau(variant)
    assert tau > 0.4
    assert tau != tau_of_complete_parzc
    assert variant.control() == Parzc(members=1, steps=100)
    assert variant.parameters() == {"proxies": variant.proxies, "members": 1, "steps": 100} | option


def test_importance_finds_the_one_segment_that_matters():
    features, _ = planted_rule(200)
    labelled = np.arange(200) < 80
    fits = []
    for seed in (0, 1):
        task = FitTask(Parzc(members=1, steps=100), features, labelled, features[labelled, 2, 0], seed)
        fits += with_shuffled_copies(task).run("cpu")
    importance = summarise_importance("parzc", labels=80, segment_count=4, fits=fits)
    shares = [share.value for share in importance.shares]
    assert sum(shares) == pytest.approx(1)
    assert shares[2] > 0.7
    assert importance.deep_less_shallow.value == pytest.approx(sum(shares[2:]) - sum(shares[:2]))


def test_node_spreads_by_hand():
    """Two draws of 1 and 3 have the spread √2/2, and equal values have none. Zeros are left out."""

    def result(*node_values):
        return Result(Status.OK, sum(node_values), np.array(node_values, float))

    results_by_draw = [[result(1, 5, 0), result(1, 1, 1)], [result(3, 5, 0), Result(Status.ERROR)]]
    spread = node_spread("snip", [LAYOUTS["long"]] * 2, results_by_draw)
    assert [share and share.value for share in spread.by_depth] == [pytest.approx(2**0.5 / 2), 0, None]
    assert spread.overall.value == pytest.approx(2**0.5 / 4)
