"""A training keeps its best epoch by these metrics, so they must be right to the last bit."""

import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from harness.stats.classification import auc, balanced_accuracy, log_loss


def share_of_pairs(scores, is_member):
    signs = np.sign(scores[is_member][:, None] - scores[~is_member])
    return (signs + 1).sum() / (2 * signs.size)


def test_equal_areas_tie_exactly_where_trapezoids_would_not():
    random, labels, trapezoids = np.random.default_rng(0), np.arange(21) % 3 == 0, defaultdict(set)
    for _ in range(60):
        second = random.integers(12, size=21) / 12
        area = auc(np.column_stack([1 - second, second]), labels)
        assert area == share_of_pairs(second, labels)
        trapezoids[area].add(roc_auc_score(labels, second))
    assert max(map(len, trapezoids.values())) > 1


@pytest.mark.parametrize("classes", [2, 3, 11])
def test_the_metrics_equal_plain_counts(classes):
    random = np.random.default_rng(0)
    probabilities, labels = random.dirichlet(np.ones(classes), 203), random.integers(classes, size=203)
    members = [labels == label for label in range(classes)]
    areas = list(map(share_of_pairs, probabilities.T, members))
    assert auc(probabilities, labels[:, None]) == (areas[1] if classes == 2 else np.mean(areas))
    right = probabilities.argmax(1) == labels
    assert balanced_accuracy(probabilities, labels) == np.mean([right[mask].mean() for mask in members])
    assert log_loss(probabilities, labels) == pytest.approx(-np.log(probabilities[range(203), labels]).mean())


def test_commands_start_without_scikit_learn():
    code = "import sys, harness.cli, harness.commands.run; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
