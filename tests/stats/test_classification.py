"""A training keeps its best epoch by these metrics, so they must be right to the last bit."""

import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from harness.stats.classification import auc, balanced_accuracy, log_loss


def share_of_pairs(scores, is_positive):
    """Compute a ROC area by comparing every positive with every negative. A tie counts half."""
    signs = np.sign(scores[is_positive][:, None] - scores[~is_positive])
    return (signs + 1).sum() / (2 * signs.size)


def test_equal_areas_tie_exactly_where_trapezoids_would_not():
    rng = np.random.default_rng(0)
    targets = np.arange(21) % 3 == 0
    trapezoid_areas = defaultdict(set)
    for _ in range(60):
        positive_chances = rng.integers(12, size=21) / 12
        area = auc(np.column_stack([1 - positive_chances, positive_chances]), targets)
        assert area == share_of_pairs(positive_chances, targets)
        trapezoid_areas[area].add(roc_auc_score(targets, positive_chances))
    assert any(len(roundings) > 1 for roundings in trapezoid_areas.values())


@pytest.mark.parametrize("classes", [2, 3, 11])
def test_the_metrics_equal_plain_counts(classes):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(classes), 203)
    targets = rng.integers(classes, size=203)
    class_masks = [targets == index for index in range(classes)]

    areas = [share_of_pairs(probabilities[:, index], mask) for index, mask in enumerate(class_masks)]
    assert auc(probabilities, targets[:, None]) == (areas[1] if classes == 2 else np.mean(areas))

    is_correct = probabilities.argmax(1) == targets
    class_accuracies = [is_correct[mask].mean() for mask in class_masks]
    assert balanced_accuracy(probabilities, targets) == np.mean(class_accuracies)

    true_class_chances = probabilities[range(203), targets]
    assert log_loss(probabilities, targets) == pytest.approx(-np.log(true_class_chances).mean())


def test_commands_start_without_scikit_learn():
    code = "import sys, harness.cli, harness.commands.run; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
