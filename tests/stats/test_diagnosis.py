"""A classifier's figures against scikit-learn and SciPy, and their intervals against a known truth."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest, norm
from sklearn import metrics

from harness.stats.classification import balanced_accuracy
from harness.stats.diagnosis import diagnose
from harness.stats.interval import ends, wilson


@pytest.mark.parametrize(("hits", "count"), [(0, 42), (42, 42), (23, 29), (1, 2)])
def test_wilsons_interval_is_scipys(hits, count):
    expected = binomtest(hits, count).proportion_ci(method="wilson")
    assert ends(wilson(hits / count, count)) == pytest.approx(tuple(expected), abs=1e-6)


def test_the_figures_are_scikit_learns():
    random = np.random.default_rng(0)
    probabilities, labels = random.dirichlet(np.ones(4), 200), random.choice(4, 200, p=[0.1, 0.2, 0.3, 0.4])
    found, predicted = diagnose(probabilities, labels), probabilities.argmax(1)
    assert found.confusion == metrics.confusion_matrix(labels, predicted).tolist()
    expected = metrics.balanced_accuracy_score(labels, predicted)
    assert [found.balanced_accuracy.value, balanced_accuracy(probabilities, labels)] == pytest.approx(
        [expected] * 2
    )
    assert found.auc.value == pytest.approx(metrics.roc_auc_score(labels, probabilities, multi_class="ovr"))
    for label, specificity in enumerate(found.specificities):
        assert specificity.value == pytest.approx(metrics.recall_score(labels != label, predicted != label))


@pytest.mark.parametrize("copies", [1, 4])
def test_the_intervals_cover_the_truth_with_few_cases_and_with_several_images_a_patient(copies):
    random, labels, covered = np.random.default_rng(0), np.repeat([0, 1], [12, 40]), []
    for _ in range(150):
        second = expit(random.normal(2 * labels - 1)).repeat(copies)
        found = diagnose(
            np.column_stack([1 - second, second]), labels.repeat(copies), np.arange(52).repeat(copies)
        )
        truths = {norm.cdf(1): found.balanced_accuracy, norm.cdf(2**0.5): found.auc}
        covered.append([its.low <= truth <= its.high for truth, its in truths.items()])
    assert np.mean(covered, axis=0) == pytest.approx([0.955] * 2, abs=0.035)
