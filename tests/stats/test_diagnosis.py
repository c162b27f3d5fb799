"""A classifier's figures must equal scikit-learn's and SciPy's, and their intervals must cover the truth."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest, norm
from sklearn import metrics

from harness.stats.classification import balanced_accuracy
from harness.stats.diagnosis import diagnose
from harness.stats.interval import interval_ends, wilson_interval


@pytest.mark.parametrize(("hits", "count"), [(0, 42), (42, 42), (23, 29), (1, 2)])
def test_wilsons_interval_is_scipys(hits, count):
    expected = binomtest(hits, count).proportion_ci(method="wilson")
    assert interval_ends(wilson_interval(hits / count, count)) == pytest.approx(tuple(expected), abs=1e-6)


def test_the_figures_are_scikit_learns():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(4), 200)
    targets = rng.choice(4, 200, p=[0.1, 0.2, 0.3, 0.4])
    predicted = probabilities.argmax(1)
    diagnosis = diagnose(probabilities, targets)

    assert diagnosis.confusion == metrics.confusion_matrix(targets, predicted).tolist()
    expected_accuracy = metrics.balanced_accuracy_score(targets, predicted)
    assert diagnosis.balanced_accuracy.value == pytest.approx(expected_accuracy)
    assert balanced_accuracy(probabilities, targets) == pytest.approx(expected_accuracy)
    expected_auc = metrics.roc_auc_score(targets, probabilities, multi_class="ovr")
    assert diagnosis.auc.value == pytest.approx(expected_auc)
    for index, specificity in enumerate(diagnosis.specificities):
        assert specificity.value == pytest.approx(metrics.recall_score(targets != index, predicted != index))


@pytest.mark.parametrize("images_per_patient", [pytest.param(1, marks=pytest.mark.slow), 4])
def test_the_intervals_cover_the_truth_with_few_patients(images_per_patient):
    """The two classes' logits are normal, with means of −1 and 1, so the true figures are known."""
    rng = np.random.default_rng(0)
    true_accuracy = norm.cdf(1)
    true_auc = norm.cdf(2**0.5)
    patient_classes = np.repeat([0, 1], [12, 40])
    patients = np.arange(52).repeat(images_per_patient)
    covered = []
    for _ in range(150):
        positive_chances = expit(rng.normal(2 * patient_classes - 1))[patients]
        probabilities = np.column_stack([1 - positive_chances, positive_chances])
        diagnosis = diagnose(probabilities, patient_classes[patients], patients)
        accuracy, area = diagnosis.balanced_accuracy, diagnosis.auc
        covered.append([accuracy.low <= true_accuracy <= accuracy.high, area.low <= true_auc <= area.high])
    assert np.mean(covered, axis=0) == pytest.approx([0.955] * 2, abs=0.035)


def test_copies_of_a_patients_image_do_not_narrow_the_intervals():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(2), 30)
    targets = np.arange(30) % 2
    patients = np.arange(30).repeat(4)
    with_copies = diagnose(probabilities[patients], targets[patients], patients)
    without_copies = diagnose(probabilities, targets)
    assert with_copies.auc == without_copies.auc
    assert with_copies.balanced_accuracy == without_copies.balanced_accuracy
