"""Image sets for searches, and the metrics on them."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_images import write_npz

from harness.core.errors import HarnessError
from harness.data.images.datasets import load_dataset, locate_dataset
from harness.data.images.medmnist import MEDMNIST, UNSUPPORTED
from harness.data.images.splits import Split
from harness.optimizers.base import SearchJob
from harness.stats.classification import auc, correct


def test_the_pinned_sets_are_those_of_the_medmnist_package(medmnist):
    info = medmnist.INFO
    assert {entry.name: (entry.file.url, entry.md5, entry.class_names) for entry in MEDMNIST} == {
        name: (
            info[name]["url"],
            info[name]["MD5"],
            tuple(its.split("(")[0] for its in info[name]["label"].values()),
        )
        for name in info.keys() - UNSUPPORTED.keys()
    }
    assert UNSUPPORTED.keys() == {
        name for name in info if name.endswith("3d") or "multi-label" in info[name]["task"]
    }


@pytest.mark.parametrize(
    ("name", "sizes", "classes", "steps", "flip"),
    [
        ("breastmnist", [546, 78, 156], 2, 20, True),
        ("pneumoniamnist", [4708, 524, 624], 2, 82, True),
        ("organamnist", [34_561, 6491, 17_778], 11, 81, False),
    ],
)
def test_the_official_files(data_file, name, sizes, classes, steps, flip):
    data_file(f"{name}.npz")
    data = load_dataset(name)
    assert ([len(split) for split in data.splits.values()], data.classes, data.shape) == (
        sizes,
        classes,
        (28, 28, 1),
    )
    job = SearchJob(data.train, data.val, classes, data.defaults.flip, 50, data.defaults.batch_size, 0.1, 1)
    assert (job.steps_per_epoch, job.flip) == (steps, flip)


def test_the_digits_splits_share_no_image():
    images = [image.tobytes() for split in load_dataset("digits").splits.values() for image in split.images]
    assert len(images) == len(set(images)) == 1797


@given(st.lists(st.integers(1, 60), min_size=2, max_size=6), st.floats(0, 1), st.integers(0, 9))
def test_a_cut_is_a_stratified_partition(sizes, share, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    count = max(len(sizes), int(share * len(labels)))
    first, second = Split(np.arange(len(labels)), labels).cut(count, seed)
    assert sorted([*first.images, *second.images]) == list(range(len(labels)))
    assert np.array_equal(labels[first.images], first.labels)
    drawn = np.bincount(first.labels)
    assert (drawn.sum(), len(drawn), drawn.min() > 0) == (count, len(sizes), True)
    assert np.abs(drawn - np.array(sizes) * count / len(labels)).max() <= len(sizes)


@pytest.mark.parametrize(
    ("replaced", "message"),
    [
        ({"val_images": None}, "val_images is not a file"),
        ({"train_labels": np.zeros((16, 14), np.uint8)}, "Multi-label sets are not supported"),
        ({"train_images": np.zeros((16, 28, 28, 28), np.uint8)}, "3D images"),
        ({"test_images": np.zeros((12, 8, 8))}, "test_images is float64"),
        ({"test_images": np.zeros((12, 9, 9), np.uint8)}, "Resize them to one shape"),
        ({"shape": (4, 4, 1)}, "at least 8 pixels"),
        ({"val_labels": np.zeros(8, int)}, "val split of own.npz has no image of class 1"),
        ({"val_labels": np.zeros(7, int)}, "one class number for each image"),
        ({"val_labels": np.array([None] * 8)}, "not an .npz of images"),
    ],
)
def test_a_file_that_cannot_be_searched_is_refused(replaced, message):
    with pytest.raises(HarnessError, match=message):
        load_dataset(locate_dataset(write_npz(**replaced)))


def test_a_users_file_never_takes_an_official_name():
    Path("folder").mkdir()
    Path(write_npz()).rename("folder/breastmnist")
    assert load_dataset(locate_dataset("folder/breastmnist")).name == "breastmnist.npz"


def test_the_metrics_by_hand():
    second = np.array([0.1, 0.2, 0.3, 0.4])
    probabilities, labels = np.column_stack([1 - second, second]), np.array([[0], [0], [1], [1]])
    for order in ([0, 1, 2, 3], [2, 0, 3, 1]):
        assert (
            auc(probabilities[order], labels[order]),
            correct(probabilities[order], labels[order]).mean(),
        ) == (1, 0.5)
    assert correct(np.eye(2)[[0, 1, 1, 0]], np.array([[0], [1], [1], [0]])).mean() == 1
    assert (auc(np.full((4, 2), 0.5), labels), list(correct(np.full((1, 2), 0.5), np.array([0])))) == (
        0.5,
        [True],
    )


@pytest.mark.parametrize(("name", "classes"), [("breastmnist", 2), ("organamnist", 11), ("retinamnist", 5)])
def test_the_metrics_agree_with_medmnists_evaluator(medmnist, name, classes):
    from medmnist.evaluator import Evaluator

    random = np.random.default_rng(0)
    labels = random.integers(classes, size=(200, 1))
    np.savez(f"{name}.npz", test_labels=labels)
    votes = random.integers(1, 5, size=(200, classes)) + (labels == np.arange(classes))  # With many ties.
    probabilities = votes / votes.sum(1, keepdims=True)
    theirs = Evaluator(name, "test", root=".").evaluate(probabilities)
    assert (auc(probabilities, labels), correct(probabilities, labels).mean()) == pytest.approx(
        (theirs.AUC, theirs.ACC)
    )
