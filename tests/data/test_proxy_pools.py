"""These tests cover the pool of images that proxy batches are drawn from."""

import hashlib
import shutil

import numpy as np
import pytest

from harness.core.errors import HarnessError
from harness.data.images.image_sets import load_pool
from harness.data.images.pool import select_pool


def test_the_pool_ignores_order_and_keeps_a_duplicates_lowest_class():
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(1200, 4, 4, 3), dtype=np.uint8)
    images = np.concatenate([images, images])
    classes = np.repeat([7, 2], 1200)
    order = rng.permutation(2400)
    pool, pool_classes = select_pool(images[order], classes[order])
    hashes = sorted({hashlib.sha256(image.tobytes()).hexdigest() for image in images})
    assert [hashlib.sha256(image.tobytes()).hexdigest() for image in pool] == hashes[:1000]
    assert set(pool_classes) == {2}


def test_a_sample_is_named_in_the_report_and_a_wrong_one_is_refused(data_folder, tmp_path, monkeypatch):
    assert "cifar10-sample.npz" in load_pool("cifar10").origin
    monkeypatch.setenv("NAS_HARNESS_DATA", str(tmp_path))
    path = tmp_path / "cifar10-sample.npz"
    shutil.copyfile(data_folder / "cifar100-sample.npz", path)
    with pytest.raises(HarnessError, match=f"{path} does not hold the pinned"):
        load_pool("cifar10")
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(HarnessError, match=f"{path} is truncated.*Replace it"):
        load_pool("cifar10")


def test_a_grey_batch_is_resized_repeated_and_scaled():
    shades = np.arange(0, 256, 51, dtype=np.uint8)
    np.savez(
        "mine.npz", train_images=np.tile(shades[:, None, None], (28, 28)), train_labels=np.arange(6)[:, None]
    )
    pool = load_pool("mine.npz")
    batch = pool.batch(6, seed=0, side=32)
    assert (batch.inputs.shape, batch.classes) == ((6, 3, 32, 32), 6)
    np.testing.assert_allclose(
        batch.inputs.reshape(6, -1).T, np.tile(batch.targets * 0.4 - 1, (3072, 1)), atol=1e-6
    )
    with pytest.raises(HarnessError, match="Lower the batch size"):
        pool.batch(7, seed=0, side=32)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"train_images": np.zeros((4, 8, 8))}, "float64"),
        ({"train_images": np.zeros((4, 8, 8, 8), np.uint8)}, r"\(4, 8, 8, 8\)"),
        ({"train_images": np.array([{}, {}], object)}, "not an .npz of images"),
        ({"train_labels": np.zeros((4, 14), int)}, "one class number"),
        ({"train_labels": np.array([0, 1, -1, 0])}, "one class number"),
    ],
)
def test_bad_image_files_are_refused(arrays, message):
    np.savez(
        "mine.npz", **{"train_images": np.zeros((4, 8, 8), np.uint8), "train_labels": np.arange(4)} | arrays
    )
    with pytest.raises(HarnessError, match=message):
        load_pool("mine.npz")
