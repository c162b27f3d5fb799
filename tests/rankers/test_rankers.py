import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import kendalltau
from torch.nn.functional import scaled_dot_product_attention

from harness.core.status import Status
from harness.experiments.ranking.importance import summarise, with_shuffled_copies
from harness.experiments.sample.tasks import FitTask
from harness.proxies import Score
from harness.rankers import Evidence
from harness.rankers.fitting import diff_kendall, pairwise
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

# A made-up space, whose networks differ in depth and in width.
LAYOUTS = {
    "short": Layout.of([[[0], [0, 1]]], slots=2),
    "long": Layout.of([[[0], [0], [0]]], slots=1),
}
SPACE = SimpleNamespace(layout=LAYOUTS.get)


def evidence(architectures, **nodes):
    def score(values):
        return (
            Score(math.nan, None, Status.ERROR)
            if values is None
            else Score(sum(values), np.array(values, float))
        )

    return Evidence(SPACE, architectures, {name: list(map(score, rows)) for name, rows in nodes.items()})


def test_the_dagger_weighs_raw_sums_by_a_sine_of_the_index():
    known = evidence(["short", "long"], snip=[[2, 3, 5], None])
    weighted, failed = ParzcDagger(proxy="snip").rank(known, 0)
    assert weighted == pytest.approx(2 + 3 * 1.2474040 + 5 * 1.4794255)
    assert math.isnan(failed)
    assert ParzcDagger(proxy="snip", frequency=0).rank(known, 0)[0] == 10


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
    known = evidence(
        ["short", "long", "long"],
        grad_norm=[[1, 3, 5], [7, 7, 7], None],
        snip=[[40, 20, 20], [1, 2, 3], [1, 2, 3]],
        weight_counts=[[10, 10, 2], [1, 1, 1], [1, 1, 1]],
    )
    short, long, failed = Parzc(proxies=["grad_norm", "snip"]).encode(known)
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
    torch.manual_seed(0)
    layer, x = BayesianLinear(4, 3000), torch.ones(2, 4)
    first, second = layer(x)
    assert torch.equal(first, second)
    mean = layer.eval()(x)[0]
    torch.testing.assert_close(mean, layer.mu.sum(1))
    assert (first - mean).std().item() == pytest.approx(2 * math.log1p(math.exp(-3)), rel=0.05)


@pytest.mark.parametrize("mixer", MIXERS)
def test_a_block_carries_information_between_segments_unless_it_has_no_mixer(mixer):
    torch.manual_seed(0)
    h = torch.randn(1, 5, WIDTH, requires_grad=True)
    MixerBlock(MIXERS[mixer](5, 0))(h)[0, 0, 0].backward()
    assert (h.grad[0].abs().sum(1) > 0).tolist() == [True] + [mixer != "none"] * 4


def planted(count):
    features = np.random.default_rng(0).random((count, 4, 2), np.float32)
    return features, 90 + features[:, 3, 0] - features[:, 0, 0]


def fit(features, accuracies, labels, seed=0, steps=150):
    labelled = np.arange(len(features)) < labels
    (result,) = FitTask(Parzc(members=2, steps=steps), features, labelled, accuracies[labelled], seed).run(
        "cpu"
    )
    return result


def test_parzc_learns_a_rule_that_depends_on_depth():
    features, accuracies = planted(300)
    assert kendalltau(fit(features, accuracies, 100).values[100:], accuracies[100:]).statistic > 0.85


def test_a_fit_depends_on_its_seed_alone():
    first, again, other = (fit(*planted(40), 20, seed, steps=5).values for seed in (0, 0, 1))
    assert list(first) == list(again) != list(other)


def test_failed_features_cost_only_their_own_prediction():
    features, accuracies = planted(40)
    features[[3, 30], 0, 0] = np.nan
    assert list(np.flatnonzero(np.isnan(fit(features, accuracies, 20, steps=5).values))) == [3, 30]
    features[1:20] = np.nan
    assert fit(features, accuracies, 20).status == Status.DEGENERATE


def test_the_pairwise_loss_by_hand():
    loss = pairwise(torch.tensor([0.0, 1, 3]), torch.tensor([5.0, 7, 6]))
    assert loss.item() == pytest.approx(np.log1p(np.exp([-1, -3, 2])).mean())


def test_differential_attention_head_by_head():
    layer, h = DifferentialAttention(depth=1), torch.randn(2, 5, WIDTH)
    start, size, heads = 0.8 - 0.6 * math.exp(-0.3), WIDTH // HEADS, []
    (q1, k1), (q2, k2) = layer.lambdas
    weight = (q1 @ k1).exp() - (q2 @ k2).exp() + start
    for q, k, v in zip(*(part.split(size, 2) for part in layer.qkv(h).chunk(3, 2)), strict=True):
        first, second = map(scaled_dot_product_attention, q.chunk(2, 2), k.chunk(2, 2), (v, v))
        out = first - weight * second
        heads.append((1 - start) * out / (out.square().mean(2, keepdim=True) + 1e-5).sqrt())
    torch.testing.assert_close(layer(h), layer.projection(torch.cat(heads, 2)))


@pytest.mark.parametrize(
    "option",
    [{"loss": "mse"}, {"loss": "pairwise"}, {"mixer": "none"}, {"mixer": "attention"}, {"bayesian": False}],
)
def test_each_ablation_learns_differs_and_is_paired_with_the_whole(option):
    (features, accuracies), variant = planted(150), Parzc(members=1, steps=100, **option)
    own, whole = (
        r.predict(features[:60], accuracies[:60], features[60:], 0) for r in (variant, variant.control())
    )
    assert 0.4 < kendalltau(own, accuracies[60:]).statistic != kendalltau(whole, accuracies[60:]).statistic
    assert variant.parameters() == {"proxies": variant.proxies, "members": 1, "steps": 100} | option


def test_importance_finds_the_one_segment_that_matters():
    features, _ = planted(200)
    labelled, ranker = np.arange(200) < 80, Parzc(members=1, steps=100)
    tasks = [FitTask(ranker, features, labelled, features[labelled, 2, 0], seed) for seed in (0, 1)]
    importance = summarise("", 80, 4, [with_shuffled_copies(task).run("cpu")[0] for task in tasks])
    shares = [share.value for share in importance.shares]
    assert (sum(shares), shares[2] > 0.7) == (pytest.approx(1), True)
    assert importance.deep_less_shallow.value == pytest.approx(sum(shares[2:]) - sum(shares[:2]))
