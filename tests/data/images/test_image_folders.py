"""These tests read plain class folders, and sets that lack a split."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from small_images import write_image

import harness
from harness.data.images import image_files
from harness.data.images.datasets import load_dataset
from harness.data.images.image_sets import load_pool

IMAGES = np.random.default_rng(0).integers(256, size=(50, 10, 12), dtype=np.uint8)
TARGETS = np.repeat([0, 1], [40, 10])


def write_class_folders(folder, images=IMAGES, targets=TARGETS):
    """Write the images into the class folders a/ and b/."""
    for number, (image, target) in enumerate(zip(images, targets, strict=True)):
        write_image(Path(folder, "ab"[target], f"{number:02}.PNG"), pixels=image)


def split_digests(dataset):
    return [split.digest for split in dataset.splits.values()]


def test_a_folder_equals_its_npz_and_the_drawn_splits_are_stratified_and_disjoint():
    write_class_folders("set")
    Path("set/a/Thumbs.db").touch()
    Path("set/a/._00.png").touch()
    Path("set/.ipynb_checkpoints").mkdir()
    np.savez("set.npz", train_images=IMAGES, train_labels=TARGETS)
    folder, file = load_dataset("set"), load_dataset("set.npz")
    assert split_digests(folder) == split_digests(file)
    assert load_pool("set").digest == load_pool("set.npz").digest
    class_sizes = [np.bincount(split.labels).tolist() for split in folder.splits.values()]
    assert class_sizes == [[28, 7], [4, 1], [8, 2]]
    assert len({image.tobytes() for split in folder.splits.values() for image in split.images}) == 50
    assert (folder.class_names, len(file.notes)) == (("a", "b"), 2)


def test_a_given_split_is_kept_and_the_report_names_the_drawn_one():
    write_class_folders("set/Train")
    write_class_folders("set/test", IMAGES[38:42], TARGETS[38:42])
    np.testing.assert_array_equal(load_dataset("set").test.images[..., 0], IMAGES[38:42])
    Path("set.yaml").write_text(
        "{kind: search, datasets: [set], methods: [random], retrain_epochs: 1, seeds: [1]}"
    )
    harness.run("set.yaml", workers=1)
    report = Path("reports/latest/report.md").read_text(encoding="utf-8")
    assert "no val split, so 5 training" in report
    assert "no test split" not in report


def test_mixed_sizes_and_colours_become_one_shape():
    write_class_folders("set")
    Image.new("RGBA", (300, 200), (255, 0, 0, 255)).save("set/b/red.png")
    dataset = load_dataset("set")
    assert dataset.shape == (32, 32, 3)
    assert "resized to 32 × 32" in " ".join(dataset.notes)
    assert load_dataset("set", 16).shape == (16, 16, 3)
    assert load_dataset("digits", 16).shape == (16, 16, 1)


def keep_two_images_of_class_b():
    for path in sorted(Path("set/b").iterdir())[2:]:
        path.unlink()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("set/a/bad.jpg").write_text("no image"), "bad.jpg cannot be read"),
        (lambda: Image.fromarray(IMAGES[0].astype(np.uint16)).save("set/a/deep.png"), "over 8 bits"),
        (lambda: Image.fromarray(IMAGES[0]).save("set/loose.png"), "in no class"),
        (lambda: Path("set/c").mkdir(), "c has no image"),
        (lambda: write_class_folders("set/train"), "beside its splits"),
        (keep_two_images_of_class_b, "too few to draw"),
    ],
)
def test_a_faulty_folder_is_refused_with_the_cause(spoil, message):
    write_class_folders("set")
    spoil()
    with pytest.raises(harness.HarnessError, match=message):
        load_dataset("set")


def test_too_many_images_are_refused_before_any_is_read(monkeypatch):
    write_class_folders("set")
    monkeypatch.setattr(image_files, "MAX_IMAGES", 45)
    monkeypatch.setattr(Image, "open", lambda *_: pytest.fail("an image was read"))
    with pytest.raises(harness.HarnessError, match="limit of 45 images"):
        load_dataset("set")
