"""The baseline must be scikit-learn's logistic regression at its best penalty, and decide the verdict."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight
from small_images import make_split

from harness.commands.verdict import logistic
from harness.commands.verdict.judging import judge
from harness.commands.verdict.logistic import LogisticBaseline, fit_logistic
from harness.data.images.splits import Split


def faint_classes(class_sizes, seed):
    """Make noisy images in which each class has one row that is a little brighter."""
    targets = np.repeat(range(len(class_sizes)), class_sizes)
    images = np.random.default_rng(seed).integers(200, size=(len(targets), 8, 8, 1))
    images[np.arange(len(targets)), targets] += 35
    return Split(images.astype(np.uint8), targets)


@pytest.mark.parametrize(("class_sizes", "balanced"), [((90, 30), True), ((60, 40, 20), False)])
def test_the_baseline_is_scikit_learns_at_the_penalty_that_is_best_on_validation(class_sizes, balanced):
    train, val = (faint_classes(class_sizes, seed) for seed in range(2))
    pixels, val_pixels = (split.images.reshape(len(split), -1).astype(float) for split in (train, val))
    mean, scale = pixels.mean(0), np.sqrt(pixels.var(0).sum())
    class_weight = "balanced" if balanced else None
    predictions = [
        LogisticRegression(C=c, class_weight=class_weight, tol=1e-7)
        .fit((pixels - mean) / scale, train.labels)
        .predict_proba((val_pixels - mean) / scale)
        for c in logistic.INVERSE_PENALTIES
    ]
    weights = compute_sample_weight(class_weight, val.labels)
    best = np.argmin([log_loss(val.labels, each, sample_weight=weights) for each in predictions])
    baseline = fit_logistic(train, val, balanced)
    assert 0 < best < len(predictions) - 1
    assert baseline.inverse_penalty == pytest.approx(logistic.INVERSE_PENALTIES[best], rel=0.01)
    np.testing.assert_allclose(baseline.predict(val.images), predictions[best], atol=0.01)


@pytest.mark.parametrize(("balanced", "rare_share"), [(True, 0.5), (False, 0.03)])
def test_a_sample_keeps_a_rare_class_and_its_weight(monkeypatch, balanced, rare_share):
    """On blank images, the best prediction is each class's share of the weight."""
    monkeypatch.setattr(logistic, "MAX_IMAGES", 10)
    blank = Split(np.zeros((100, 8, 8, 1), np.uint8), np.repeat([0, 1], [97, 3]))
    baseline = fit_logistic(blank, blank, balanced)
    assert baseline.train_images == 10
    assert baseline.predict(blank.images[:1])[0, 1] == pytest.approx(rare_share, abs=0.001)


def test_large_images_are_shrunk():
    train, val, test = (make_split(8, (70, 24, 3), seed) for seed in range(3))
    baseline = fit_logistic(train, val, balanced=True)
    assert baseline.weights.shape == (2, 32, 24, 3)
    assert list(baseline.predict(test.images).argmax(1)) == list(test.labels)


def finding_on_logistic(network_errors, logistic_errors):
    """Judge two models that err on these of 40 + 160 images. The baseline answers 1 for a white image."""
    targets = np.repeat([0, 1], [40, 160])
    network, answers = (targets ^ np.isin(range(200), errors) for errors in (network_errors, logistic_errors))
    images = np.broadcast_to(255 * answers[:, None, None, None], (200, 8, 8, 1)).astype(np.uint8)
    baseline = LogisticBaseline(np.stack([np.zeros((8, 8, 1)), np.ones((8, 8, 1))]), np.array([1, 0]), 1, 9)
    return judge(np.eye(2)[network], Split(images, targets), ("a", "b"), 1, baseline).findings()[1]


@pytest.mark.parametrize(
    ("network_errors", "logistic_errors", "words", "is_caution"),
    [
        (range(3), range(3), "is no better than", True),
        (range(1), range(4), "is no better than", True),
        (range(1), range(15), "beats logistic", False),
        (range(15), range(1), "is worse than", True),
        (range(40, 80), range(22), "In plain accuracy, it is worse", True),
    ],
)
def test_the_verdict_says_how_the_network_compares(network_errors, logistic_errors, words, is_caution):
    finding = finding_on_logistic(network_errors, logistic_errors)
    assert words in finding.text
    assert finding.is_caution == is_caution
