import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.stats.bootstrap import correlate
from harness.stats.correlation import kendall, spearman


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
