"""These tests check accuracy and AUC against values worked by hand, and against MedMNIST's evaluator."""

import numpy as np
import pytest

from harness.stats.classification import auc, correctly_classified

TARGETS = np.array([[0], [0], [1], [1]])


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 0, 3, 1]])
def test_a_model_may_rank_perfectly_and_always_predict_one_class(order):
    of_class_1 = np.array([0.1, 0.2, 0.3, 0.4])
    probabilities = np.column_stack([1 - of_class_1, of_class_1])
    assert auc(probabilities[order], TARGETS[order]) == 1
    assert correctly_classified(probabilities[order], TARGETS[order]).mean() == 0.5


def test_a_perfect_model_is_always_correct():
    assert correctly_classified(np.eye(2)[[0, 1, 1, 0]], np.array([[0], [1], [1], [0]])).all()


def test_a_tie_gives_an_auc_of_one_half_and_predicts_the_first_class():
    assert auc(np.full((4, 2), 0.5), TARGETS) == 0.5
    assert list(correctly_classified(np.full((1, 2), 0.5), np.array([0]))) == [True]


@pytest.mark.parametrize(("name", "classes"), [("breastmnist", 2), ("organamnist", 11), ("retinamnist", 5)])
def test_the_metrics_agree_with_medmnists_evaluator(medmnist, name, classes):
    from medmnist.evaluator import Evaluator

    rng = np.random.default_rng(0)
    targets = rng.integers(classes, size=(200, 1))
    np.savez(f"{name}.npz", test_labels=targets)
    # Small whole numbers give many ties, and the true class gets one more vote.
    votes = rng.integers(1, 5, size=(200, classes)) + (targets == np.arange(classes))
    probabilities = votes / votes.sum(1, keepdims=True)
    official = Evaluator(name, "test", root=".").evaluate(probabilities)
    assert auc(probabilities, targets) == pytest.approx(official.AUC)
    assert correctly_classified(probabilities, targets).mean() == pytest.approx(official.ACC)
