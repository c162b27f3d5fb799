"""The correlations, intervals and tests must agree with SciPy, with counting, and with known truths."""

import math
import warnings
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.experiments.ranking import metrics
from harness.stats.bootstrap import correlate
from harness.stats.correlation import kendall, spearman, top_kendall
from harness.stats.paired import accuracy_interval, holm
from harness.stats.regret import regret


def correlations(scores, accuracies, held_out=True):
    """Return the values of Kendall's tau and Spearman's rho, without their intervals."""
    tau, rho = correlate(np.array(scores, float), np.array(accuracies, float), held_out, resamples=20)
    return tau.value, rho.value


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 40), st.integers(0, 3)), min_size=1, max_size=60))
def test_counts_give_scipys_values_on_the_repeated_items(items):
    x, y, counts = np.array(items).T
    for our_function, scipy_function in ((kendall, stats.kendalltau), (spearman, stats.spearmanr)):
        with warnings.catch_warnings(action="ignore"):
            reference = scipy_function(np.repeat(x, counts), np.repeat(y, counts)).statistic
        (correlation,) = our_function(x, y, counts[:, None].astype(float))
        assert correlation == pytest.approx(reference, abs=1e-12, nan_ok=True)


def test_the_sign_is_kept():
    assert correlations([4, 3, 2, 1], [1, 2, 3, 4]) == (-1, -1)


@pytest.mark.parametrize("failure", [np.nan, np.inf, -np.inf])
def test_a_failed_score_ranks_last(failure):
    assert correlations([1, 2, 3, 4, failure], [1, 2, 3, 4, 5])[0] == pytest.approx(0.2)


def test_tied_scores_give_the_hand_worked_values():
    assert correlations([1, 1, 2, 2], [1, 2, 3, 4]) == pytest.approx((0.8165, 0.8944), abs=1e-4)


def test_constant_scores_are_undefined():
    tau, rho = correlate(np.ones(5), np.arange(5.0))
    assert np.isnan([tau.value, rho.value, *tau.interval]).all()


def test_a_tiny_sample_gets_no_interval():
    tau_of_nine, _ = correlate(np.arange(9), np.arange(9))
    tau_of_ten, _ = correlate(np.arange(10), np.arange(10))
    assert tau_of_nine.value == 1
    assert np.isnan(tau_of_nine.interval).all()
    assert tau_of_ten.interval == (1, 1)


def test_each_seed_is_scored_on_its_own_held_out_items():
    scores = [[9, 1, 2, 3], [3, 2, 1, 9]]
    held_out = np.array([[False, True, True, True], [True, True, True, False]])
    assert correlations(scores, [1, 2, 3, 4], held_out) == (0, 0)


def test_intervals_match_scipys_bootstrap():
    rng = np.random.default_rng(0)
    y = rng.normal(size=150)
    x = y + rng.normal(size=150)
    reference = stats.bootstrap(
        (x, y),
        lambda a, b: stats.kendalltau(a, b).statistic,
        paired=True,
        method="percentile",
        n_resamples=2000,
        rng=1,
    )
    assert correlate(x, y)[0].interval == pytest.approx(tuple(reference.confidence_interval), abs=0.012)


def test_intervals_cover_the_true_value_about_95_times_in_100():
    rng = np.random.default_rng(0)
    pearson = 0.7
    true_tau = 2 / np.pi * np.arcsin(pearson)
    samples = rng.multivariate_normal([0, 0], [[1, pearson], [pearson, 1]], (300, 60))
    intervals = [correlate(*sample.T, resamples=400)[0].interval for sample in samples]
    assert 0.91 < np.mean([low <= true_tau <= high for low, high in intervals]) < 0.985


@pytest.mark.parametrize("shape", [(2, 1, -1), (1, 2, -1)])
def test_disagreement_between_seeds_widens_the_interval(shape):
    y = np.arange(50.0)
    tau, _ = correlate(np.array([y, -y]).reshape(shape), y)
    assert (tau.value, tau.interval) == (0, (-1, 1))


def test_differences_are_paired():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    x = y + rng.normal(size=200)
    base, _ = correlate(x, y)
    better, _ = correlate(x + 0.1 * y, y)
    assert better.interval[0] < base.value  # Unpaired, the two cannot be told apart.
    assert (better - base).interval[0] > 0
    assert (base - correlate(x, y)[0]).interval == (0, 0)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 40), st.integers(1, 3)), min_size=1, max_size=60))
def test_the_best_tenth_is_that_of_the_resample(items):
    x, y, counts = np.array(items).T
    resampled_x = np.repeat(x, counts)
    resampled_y = np.repeat(y, counts)
    is_top = resampled_y >= np.sort(resampled_y)[-math.ceil(len(resampled_y) / 10)]
    with warnings.catch_warnings(action="ignore"):
        reference = stats.kendalltau(resampled_x[is_top], resampled_y[is_top]).statistic
    assert top_kendall(x, y, counts[:, None])[0] == pytest.approx(reference, abs=1e-12, nan_ok=True)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=1, max_size=6), st.integers(1, 7))
def test_regret_is_the_mean_over_every_way_to_break_ties(items, count):
    orders = [sorted(order, key=lambda item: -item[0]) for order in permutations(items)]
    scores, accuracies = np.array(items, float).T
    mean_best = np.mean([max(accuracy for _, accuracy in order[:count]) for order in orders])
    assert regret(scores, accuracies, count) == pytest.approx(accuracies.max() - mean_best, abs=1e-9)


def test_holm_by_hand():
    corrected = holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005, 0.6]))
    np.testing.assert_allclose(corrected, [0.04, 0.09, np.nan, 0.09, 0.025, 0.6])


@pytest.mark.parametrize("tables", [80, pytest.param(200, marks=pytest.mark.slow)])
def test_equal_methods_are_rarely_told_apart_and_the_partial_interval_covers(monkeypatch, tables):
    """Accuracy is size plus quality, and each of three equal methods scores it with independent noise.

    The true partial Spearman, given size, follows from ρ = (6/π)·asin(r/2) for a normal pair.
    """
    monkeypatch.setattr(metrics, "RESAMPLES", 200)
    pearsons = np.array([2 / 6**0.5, 1 / 3**0.5, 1 / 2**0.5])
    score_accuracy, score_size, accuracy_size = 6 / np.pi * np.arcsin(pearsons / 2)
    unexplained = (1 - score_size**2) * (1 - accuracy_size**2)
    true_partial = (score_accuracy - score_size * accuracy_size) / np.sqrt(unexplained)

    rng = np.random.default_rng(0)
    false_alarms, covered = [], []
    for _ in range(tables):
        sizes, qualities, *noises = rng.normal(size=(5, 80))
        accuracies = sizes + qualities
        methods = [metrics.assess("", accuracies + noise, accuracies, sizes) for noise in noises]
        false_alarms.append(any(pair.p_holm < 0.05 for pair in metrics.compare_pairs(methods)))
        for method in methods:
            partial = method.row.partial_spearman
            covered.append(partial.low <= true_partial <= partial.high)
    assert 0.005 <= np.mean(false_alarms) <= 0.08
    assert 0.92 < np.mean(covered) < 0.98


def test_an_accuracys_interval_is_binomial_for_one_seed():
    assert accuracy_interval(np.arange(400)[None] < 320) == pytest.approx(
        (0.8 - 0.0392, 0.8 + 0.0392), abs=2e-4
    )


@pytest.mark.parametrize(("seeds", "spread"), [(1, 0), (2, 0.05), (3, 0), (3, 0.05), (5, 0.05)])
@pytest.mark.parametrize("repeats", [400, pytest.param(1000, marks=pytest.mark.slow)])
def test_an_accuracys_interval_covers_the_truth(seeds, spread, repeats):
    """Images differ in how hard they are, and seeds in how well they do. The true accuracy is 0.75."""
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(repeats):
        chances = 0.75 + rng.uniform(-0.12, 0.12, 156) + rng.normal(0, spread, (seeds, 1))
        low, high = accuracy_interval(rng.random(chances.shape) < chances)
        covered.append(low <= 0.75 <= high)
    assert np.mean(covered) > 0.93


@pytest.mark.parametrize("seeds", [1, 3])
def test_images_that_all_agree_give_the_exact_binomial_interval_and_no_certainty(seeds):
    exact = stats.binomtest(12, 12).proportion_ci(method="exact")
    assert accuracy_interval(np.ones((seeds, 12), bool)) == pytest.approx(tuple(exact))
    assert accuracy_interval(np.zeros((seeds, 12), int)) == pytest.approx((exact.low - 1, 1 - exact.low))
