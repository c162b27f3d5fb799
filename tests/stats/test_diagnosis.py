"""A classifier's figures must equal scikit-learn's and SciPy's, and their intervals must cover the truth."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest, norm
from scipy.stats import t as student
from sklearn import metrics

from harness.stats.classification import balanced_accuracy
from harness.stats.diagnosis import diagnose, paired_differences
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


def test_a_class_without_images_is_left_out_of_the_means():
    rng = np.random.default_rng(0)
    probabilities, targets = rng.dirichlet(np.ones(3), 50), rng.choice([0, 2], 50)
    diagnosis = diagnose(probabilities, targets)
    recall = metrics.recall_score(targets, probabilities.argmax(1), labels=[0, 2], average="macro")
    areas = [metrics.roc_auc_score(targets == index, probabilities[:, index]) for index in (0, 2)]
    assert diagnosis.balanced_accuracy.value == pytest.approx(recall)
    assert diagnosis.auc.value == pytest.approx(np.mean(areas))
    assert diagnosis.sensitivities[1] is None
    assert diagnosis.specificities[1].value == np.mean(probabilities.argmax(1) != 1)


def differences_of(first_is_right, second_is_right, targets, groups=None):
    first, second = (
        np.eye(2)[np.where(right, targets, 1 - targets)] for right in (first_is_right, second_is_right)
    )
    return paired_differences(first, second, targets, groups)


def test_the_paired_interval_is_bonett_and_prices_and_counts_a_patient_once():
    wins, losses, count = 16, 6, 161
    first_is_right, second_is_right = np.arange(count) >= losses, np.arange(count) < count - wins
    targets = np.arange(count) % 2
    win_share, loss_share = (wins + 1) / (count + 2), (losses + 1) / (count + 2)
    centre = win_share - loss_share
    margin = student.ppf(0.975, count - 1) * np.sqrt((win_share + loss_share - centre**2) / (count + 2))
    for patients in (np.arange(count), np.arange(count).repeat(3)):
        outcomes = first_is_right[patients], second_is_right[patients], targets[patients]
        difference = differences_of(*outcomes, patients).accuracy
        assert difference.value == pytest.approx((wins - losses) / count)
        assert interval_ends(difference) == pytest.approx((centre - margin, centre + margin))


@pytest.mark.parametrize("count", [7, 120])
@pytest.mark.parametrize("wins", range(1, 8))
def test_a_few_wins_are_significant_only_when_mcnemars_exact_test_says_so(wins, count):
    difference = differences_of(np.ones(count, bool), np.arange(count) >= wins, np.arange(count) % 2).accuracy
    assert (difference.low > 0) == (binomtest(wins, wins).pvalue < 0.05)


@pytest.mark.parametrize(("patients_by_class", "max_coverage"), [((6, 60), 1), ((30, 90), 0.99)])
def test_the_paired_interval_covers_the_true_difference_in_balanced_accuracy(patients_by_class, max_coverage):
    """A patient has one to four images, which each model gets all right or all wrong."""
    rng = np.random.default_rng(0)
    classes = np.repeat([0, 1], patients_by_class)
    first_sensitivities, second_sensitivities = np.array([0.9, 0.8]), np.array([0.6, 0.9])
    covered = []
    for _ in range(400):
        patients = np.arange(len(classes)).repeat(rng.integers(1, 5, len(classes)))
        first_is_right = rng.random(len(classes)) < first_sensitivities[classes]
        second_is_right = rng.random(len(classes)) < second_sensitivities[classes]
        outcomes = first_is_right[patients], second_is_right[patients], classes[patients]
        difference = differences_of(*outcomes, patients).balanced_accuracy
        covered.append(difference.low <= 0.1 <= difference.high)
    assert 0.93 <= np.mean(covered) <= max_coverage
