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
from harness.stats.paired import holm, mean_interval
from harness.stats.regret import regret


def values(scores, accuracies, held_out=True):
    tau, rho = correlate(np.array(scores, float), np.array(accuracies, float), held_out, resamples=20)
    return tau.value, rho.value


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 40), st.integers(0, 3)), min_size=1, max_size=60))
def test_counts_give_scipys_values_on_the_repeated_items(items):
    x, y, counts = np.array(items).T
    for ours, theirs in ((kendall, stats.kendalltau), (spearman, stats.spearmanr)):
        with warnings.catch_warnings(action="ignore"):
            reference = theirs(np.repeat(x, counts), np.repeat(y, counts)).statistic
        assert ours(x, y, counts[:, None].astype(float))[0] == pytest.approx(
            reference, abs=1e-12, nan_ok=True
        )


def test_the_sign_is_kept():
    assert values([4, 3, 2, 1], [1, 2, 3, 4]) == (-1, -1)


@pytest.mark.parametrize("failure", [np.nan, np.inf, -np.inf])
def test_a_failed_score_ranks_last(failure):
    assert values([1, 2, 3, 4, failure], [1, 2, 3, 4, 5])[0] == pytest.approx(0.2)


def test_ties():
    assert values([1, 1, 2, 2], [1, 2, 3, 4]) == pytest.approx((0.8165, 0.8944), abs=1e-4)


def test_constant_scores_are_undefined():
    tau, rho = correlate(np.ones(5), np.arange(5.0))
    assert np.isnan([tau.value, rho.value, *tau.interval]).all()


def test_a_tiny_sample_gets_no_interval():
    few, enough = (correlate(np.arange(n), np.arange(n))[0] for n in (9, 10))
    assert (few.value, enough.interval) == (1, (1, 1))
    assert np.isnan(few.interval).all()


def test_each_seed_is_scored_on_its_own_held_out_items():
    scores = [[9, 1, 2, 3], [3, 2, 1, 9]]
    held_out = np.array([[False, True, True, True], [True, True, True, False]])
    assert values(scores, [1, 2, 3, 4], held_out) == (0, 0)


def test_intervals_match_scipys_bootstrap():
    generator = np.random.default_rng(0)
    y = generator.normal(size=150)
    x = y + generator.normal(size=150)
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
    generator, pearson = np.random.default_rng(0), 0.7
    true_tau = 2 / np.pi * np.arcsin(pearson)
    samples = generator.multivariate_normal([0, 0], [[1, pearson], [pearson, 1]], (300, 60))
    intervals = [correlate(*sample.T, resamples=400)[0].interval for sample in samples]
    assert 0.91 < np.mean([low <= true_tau <= high for low, high in intervals]) < 0.985


@pytest.mark.parametrize("shape", [(2, 1, -1), (1, 2, -1)])
def test_disagreement_between_seeds_widens_the_interval(shape):
    y = np.arange(50.0)
    tau, _ = correlate(np.array([y, -y]).reshape(shape), y)
    assert (tau.value, tau.interval) == (0, (-1, 1))


def test_differences_are_paired():
    generator = np.random.default_rng(0)
    y = generator.normal(size=200)
    x = y + generator.normal(size=200)
    (base, _), (better, _) = correlate(x, y), correlate(x + 0.1 * y, y)
    assert better.interval[0] < base.value  # Unpaired, the two cannot be told apart.
    assert (better - base).interval[0] > 0
    assert (base - correlate(x, y)[0]).interval == (0, 0)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 40), st.integers(1, 3)), min_size=1, max_size=60))
def test_the_best_tenth_is_that_of_the_resample(items):
    x, y, counts = np.array(items).T
    xs, ys = np.repeat(x, counts), np.repeat(y, counts)
    top = ys >= np.sort(ys)[-math.ceil(len(ys) / 10)]
    with warnings.catch_warnings(action="ignore"):
        reference = stats.kendalltau(xs[top], ys[top]).statistic
    assert top_kendall(x, y, counts[:, None])[0] == pytest.approx(reference, abs=1e-12, nan_ok=True)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=1, max_size=6), st.integers(1, 7))
def test_regret_is_the_mean_over_every_way_to_break_ties(items, count):
    orders = [sorted(order, key=lambda item: -item[0]) for order in permutations(items)]
    scores, accuracies = np.array(items, float).T
    found = np.mean([max(accuracy for _, accuracy in order[:count]) for order in orders])
    assert regret(scores, accuracies, count) == pytest.approx(accuracies.max() - found, abs=1e-9)


def test_holm_by_hand():
    corrected = holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005, 0.6]))
    np.testing.assert_allclose(corrected, [0.04, 0.09, np.nan, 0.09, 0.025, 0.6])


def test_equal_methods_are_told_apart_in_about_one_table_in_twenty_and_the_partial_interval_covers(
    monkeypatch,
):
    """The true partial Spearman follows from ρ = (6/π)·asin(r/2) for a normal pair."""
    monkeypatch.setattr(metrics, "RESAMPLES", 200)
    generator, alarms, covered = np.random.default_rng(0), [], []
    xy, xz, yz = (6 / np.pi * np.arcsin(r / 2) for r in (2 / 6**0.5, 1 / 3**0.5, 1 / 2**0.5))
    true = (xy - xz * yz) / np.sqrt((1 - xz**2) * (1 - yz**2))
    for _ in range(200):
        z, own, *noises = generator.normal(size=(5, 80))
        methods = [metrics.assess("", z + own + noise, z + own, z) for noise in noises]
        alarms.append(any(pair.p_holm < 0.05 for pair in metrics.compare_pairs(methods)))
        covered += [m.row.partial_spearman.low <= true <= m.row.partial_spearman.high for m in methods]
    assert 0.005 <= np.mean(alarms) <= 0.08
    assert 0.92 < np.mean(covered) < 0.98


def test_an_accuracys_interval_is_binomial_for_one_seed():
    assert mean_interval(np.arange(400)[None] < 320) == pytest.approx((0.8 - 0.0392, 0.8 + 0.0392), abs=2e-4)


@pytest.mark.parametrize(("seeds", "spread"), [(1, 0), (2, 0.05), (3, 0), (3, 0.05), (5, 0.05)])
def test_an_accuracys_interval_covers_the_truth(seeds, spread):
    """Images differ in how hard they are, and seeds in how well they do. The true accuracy is 0.75."""
    random, covered = np.random.default_rng(0), []
    for _ in range(1000):
        chances = 0.75 + random.uniform(-0.12, 0.12, 156) + random.normal(0, spread, (seeds, 1))
        low, high = mean_interval(random.random(chances.shape) < chances)
        covered.append(low <= 0.75 <= high)
    assert np.mean(covered) > 0.93


@pytest.mark.parametrize("seeds", [1, 3])
def test_images_that_all_agree_give_the_exact_binomial_interval_and_no_certainty(seeds):
    exact = stats.binomtest(12, 12).proportion_ci(method="exact")
    assert mean_interval(np.ones((seeds, 12), bool)) == pytest.approx(tuple(exact))
    assert mean_interval(np.zeros((seeds, 12), int)) == pytest.approx((exact.low - 1, 1 - exact.low))
