"""Folders of images, and sets that lack a split."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import harness
from harness.data.images import image_files
from harness.data.images.datasets import load_dataset
from harness.data.images.image_sets import load_pool

IMAGES = np.random.default_rng(0).integers(256, size=(50, 10, 12), dtype=np.uint8)
LABELS = np.repeat([0, 1], [40, 10])


def save(folder, images=IMAGES, labels=LABELS):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(folder, "ab"[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path(folder, "ab"[label], f"{number:02}.PNG"))


def test_a_folder_equals_its_npz_and_the_drawn_splits_are_stratified_and_disjoint():
    save("own")
    Path("own/a/Thumbs.db").touch()
    Path("own/a/._00.png").touch()
    Path("own/.ipynb_checkpoints").mkdir()
    np.savez("own.npz", train_images=IMAGES, train_labels=LABELS)
    folder, file = load_dataset("own"), load_dataset("own.npz")
    assert [s.digest for s in folder.splits.values()] == [s.digest for s in file.splits.values()]
    assert load_pool("own").digest == load_pool("own.npz").digest
    assert [np.bincount(split.labels).tolist() for split in folder.splits.values()] == [
        [28, 7],
        [4, 1],
        [8, 2],
    ]
    assert len({image.tobytes() for split in folder.splits.values() for image in split.images}) == 50
    assert (folder.class_names, len(file.notes)) == (("a", "b"), 2)


def test_a_given_split_is_kept_and_the_report_names_the_drawn_one():
    save("own/Train")
    save("own/test", IMAGES[38:42], LABELS[38:42])
    np.testing.assert_array_equal(load_dataset("own").test.images[..., 0], IMAGES[38:42])
    Path("own.yaml").write_text(
        "{kind: search, datasets: [own], methods: [random], retrain_epochs: 1, seeds: [1]}"
    )
    harness.run("own.yaml", workers=1)
    report = Path("reports/latest/report.md").read_text(encoding="utf-8")
    assert ("has no val split, so 5 training" in report, "no test split" in report) == (True, False)


def test_mixed_sizes_and_colours_become_one_shape():
    save("own")
    Image.new("RGBA", (300, 200), (255, 0, 0, 255)).save("own/b/red.png")
    assert [load_dataset("own", side).shape for side in (None, 16)] == [(32, 32, 3), (16, 16, 3)]
    assert "resized to 32 × 32" in " ".join(load_dataset("own").notes)
    assert load_dataset("digits", 16).shape == (16, 16, 1)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("own/a/bad.jpg").write_text("no image"), "bad.jpg cannot be read"),
        (lambda: Image.fromarray(IMAGES[0].astype(np.uint16)).save("own/a/deep.png"), "over 8 bits"),
        (lambda: Image.fromarray(IMAGES[0]).save("own/loose.png"), "in no class"),
        (lambda: Path("own/c").mkdir(), "c has no image"),
        (lambda: save("own/train"), "beside its splits"),
        (lambda: [path.unlink() for path in sorted(Path("own/b").iterdir())[2:]], "too few to draw"),
    ],
)
def test_a_faulty_folder_is_refused_with_the_cause(spoil, message):
    save("own")
    spoil()
    with pytest.raises(harness.HarnessError, match=message):
        load_dataset("own")


def test_too_many_images_are_refused_before_any_is_read(monkeypatch):
    save("own")
    monkeypatch.setattr(image_files, "MAX_IMAGES", 45)
    monkeypatch.setattr(Image, "open", lambda *_: pytest.fail("an image was read"))
    with pytest.raises(harness.HarnessError, match="limit of 45 images"):
        load_dataset("own")
