"""These tests check that no patient, and no copy of a picture, is on both sides of any split."""

import io
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_digits
from small_images import write_image

import harness
from harness.data.images import copies, similarity
from harness.data.images.datasets import load_dataset
from harness.data.images.splits import Split
from harness.optimizers.base import SearchJob

# The set has 60 images, three of each of 20 patients. All images of a patient have one class.
PATIENTS = np.repeat(np.arange(20), 3)
TARGETS = np.random.default_rng(1).integers(2, size=20)[PATIENTS]
DISTINCT = np.random.default_rng(0).integers(256, size=(60, 16, 16), dtype=np.uint8)
TEXTURES = ndimage.zoom(DISTINCT[:, :8, :8], (1, 4, 4), order=1)


def shot(image, rng):
    """Return another shot of the picture: shifted, in another brightness, with noise, and compressed."""
    moved = ndimage.shift(image.astype(float), rng.integers(-1, 2, 2), order=0, mode="nearest")
    pixels = moved * rng.uniform(0.9, 1.1) + rng.normal(0, 4, image.shape)
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=85)
    return np.asarray(Image.open(file))


def shots(images):
    rng = np.random.default_rng(0)
    return np.stack([shot(image, rng) for image in images])


def write_set(pattern, images=DISTINCT):
    """Write the images under set/, at paths made from the pattern, and return the files' names."""
    names = [pattern.format(n=n, patient=PATIENTS[n], label="ab"[TARGETS[n]]) for n in range(60)]
    for name, image in zip(names, images, strict=True):
        write_image(f"set/{name}", pixels=image)
    return [Path(name).name for name in names]


def split_sizes(dataset):
    return [len(split) for split in dataset.splits.values()]


def search_job(train, val):
    return SearchJob(train, val, 2, False, 1, 4, 0.1, 1)


def assert_patients_stay_apart(dataset, images, used=60):
    """Require `used` images in all, and no patient in two splits or in both halves of a search."""
    patient_of = {image.tobytes(): patient for image, patient in zip(images, PATIENTS, strict=True)}
    job = search_job(dataset.train, dataset.val)
    for splits in (dataset.splits.values(), [*job.halves(), dataset.test]):
        patient_sets = [{patient_of[image.tobytes()] for image in split.images} for split in splits]
        for first, second in combinations(patient_sets, 2):
            assert first.isdisjoint(second)
        assert sum(map(len, splits)) == used
    assert job.weight_images == len(job.halves()[0])


@pytest.mark.parametrize(
    "pattern",
    [
        "{label}/patient{patient}/{n}.png",
        "{label}/images/{patient:03}/day{n}/scan.png",
        "{label}/person{patient}_virus_{n}.png",
        "{label}/sub-{patient:02}_run-{n}.png",
        "{label}/A{patient}_slice{n}.png",
        "{label}/{patient}_png.rf.{n:08}.png",
        "{label}/CNV-{patient}77-{n}.png",
        "{label}/OAS1_{patient:04}_MR1_mpr-{n}.png",
        "{label}/C{patient}P61ThinF_IMG_20150918_cell_{n}.png",
        "{label}/photo{patient} ({n}).png",
    ],
)
def test_subfolders_and_names_keep_a_patient_in_one_split(pattern):
    write_set(pattern)
    assert_patients_stay_apart(load_dataset("set"), DISTINCT)


@pytest.mark.parametrize(
    ("pattern", "table", "header"),
    [
        ("{n}.png", "labels.csv", "patient_identifier"),
        ("{n}.png", "labels.csv", "Anonymized Subject No."),
        ("{label}/{n}.png", "metadata.csv", "donorID"),
        ("{label}/{n}.png", "labels.csv", "StudyInstanceUID"),
    ],
)
def test_a_column_keeps_a_patient_in_one_split(pattern, table, header):
    names = [f"{'pP'[n % 2]}{patient}" for n, patient in enumerate(PATIENTS)]
    rows = pd.DataFrame({"file": write_set(pattern), header: names})
    if "label" not in pattern:
        rows["label"] = TARGETS
    rows.to_csv(f"set/{table}")
    assert_patients_stay_apart(load_dataset("set"), DISTINCT)


def test_augmented_versions_stay_with_the_image_that_they_are_named_after():
    for n, image in enumerate(DISTINCT):
        name = ["im_{}", "rotated_15_im_{}", "im_{}_zoom"][n % 3].format(PATIENTS[n])
        write_image(f"set/{TARGETS[n]}/{name}.png", pixels=image)
    assert_patients_stay_apart(load_dataset("set"), DISTINCT)


@pytest.mark.parametrize(
    "pattern",
    [
        "{label}/{label}_{n:03}.png",
        "{label}/img ({n}).png",
        "{label}/IMG_202401{day:02}_{n}.png",
        "{label}/cam1_frame{n}.png",
        "{label}/case1_{n}.png",
        "{label}/{label}_day{half}/{n}.png",
        "{label}/batch{half}/{n}.png",
    ],
)
def test_ordinary_names_and_a_few_subfolders_make_no_groups(pattern):
    for n, image in enumerate(DISTINCT):
        name = pattern.format(label="ab"[n % 2], n=n // 2, day=n // 6 + 1, half=n // 30)
        write_image(f"set/{name}", pixels=image)
    dataset = load_dataset("set")
    assert dataset.train.groups is None
    assert split_sizes(dataset) == [42, 6, 12]


def test_too_few_named_patients_are_refused():
    for n, image in enumerate(DISTINCT):
        write_image(f"set/{n % 2}/patient{n % 4}/{n}.png", pixels=image)
    with pytest.raises(harness.HarnessError, match="2 training groups"):
        load_dataset("set")


@pytest.mark.parametrize(("test_images", "used"), [(range(47, 60), 58), (range(0, 60, 3), 60)])
def test_an_id_in_a_name_takes_only_a_minority_out_of_a_users_training_split(test_images, used):
    for n, image in enumerate(DISTINCT):
        split = "test" if n in test_images else "train"
        write_image(f"set/{split}/{TARGETS[n]}/{PATIENTS[n]}_{n}.png", pixels=image)
    dataset = load_dataset("set")
    assert sum(split_sizes(dataset)) == used
    assert ("inflate the test" in str(dataset.notes)) == (used == 60)


def test_a_few_patients_who_each_have_every_class_fill_all_splits():
    np.savez("set.npz", train_images=DISTINCT, train_labels=np.arange(60) % 6, train_patients=PATIENTS // 2)
    assert split_sizes(load_dataset("set.npz")) == [42, 6, 12]


def test_lists_named_after_splits_divide_class_folders():
    names = write_set("{label}/scan{n}.png")
    Path("set/train.txt").write_text("\n".join(names[:30]))
    Path("set/test.txt").write_text("\n".join(names[30:]))
    tested = {image.tobytes() for image in load_dataset("set").test.images}
    assert tested == {image.tobytes() for image in DISTINCT[30:]}


def test_flat_colours_are_no_copies_but_a_wholly_blank_set_is_refused():
    flat = np.zeros_like(DISTINCT) + 200 * TARGETS[:, None, None].astype(np.uint8)
    write_set("{label}/{n}.png", flat)
    assert split_sizes(load_dataset("set")) == [42, 6, 12]
    write_set("{label}/{n}.png", flat * 0)
    with pytest.raises(harness.HarnessError, match=r"every image .* is blank"):
        load_dataset("set")


@pytest.mark.parametrize(("is_textured", "pictures"), [(False, 60), (True, 6)])
def test_a_square_in_many_places_is_one_picture_only_if_it_has_a_texture(is_textured, pictures):
    rng = np.random.default_rng(0)
    kinds = np.arange(60) % 6
    images = rng.normal(30, 3, (60, 32, 32))
    for image, kind in zip(images, kinds, strict=True):
        top, left = rng.integers(5, 10, 2)
        side = 8 + 2 * kind
        texture = TEXTURES[kind, :side, :side] / 4 if is_textured else 0
        image[top : top + side, left : left + side] += 150 + texture
    assert len(set(copies.find_copies(images.astype(np.uint8), kinds % 2))) == pictures


def test_a_column_of_lesions_does_not_part_a_patients_subfolder():
    table = pd.DataFrame({"file": write_set("{label}/p{patient}/{n}.png"), "lesion_id": range(60)})
    table.to_csv("set/metadata.csv")
    assert_patients_stay_apart(load_dataset("set"), DISTINCT)


def test_a_table_with_a_row_for_each_patient_labels_the_files_that_begin_with_the_id():
    write_set("K{patient}_{n}.png")
    pd.DataFrame({"subject": [f"K{n}" for n in range(20)], "dx": TARGETS[::3]}).to_csv("set/clinical.csv")
    assert_patients_stay_apart(load_dataset("set"), DISTINCT)


@pytest.mark.parametrize("header", ["Fall", "cage_ref"])
def test_a_column_that_may_hold_patients_is_refused_with_the_name_to_give_it(header):
    pd.DataFrame({"file": write_set("{label}/{n}.png"), header: PATIENTS}).to_csv("set/metadata.csv")
    with pytest.raises(harness.HarnessError, match=f"column {header} .* rename it patient"):
        load_dataset("set")


def test_an_image_of_an_unknown_patient_is_left_out():
    pd.DataFrame({"file": write_set("{label}/{n}.png"), "patient": PATIENTS})[1:].to_csv("set/metadata.csv")
    dataset = load_dataset("set")
    assert_patients_stay_apart(dataset, DISTINCT, used=59)
    assert "does not give are left out: 1" in " ".join(dataset.notes)


@pytest.mark.parametrize(
    "images",
    [
        DISTINCT[PATIENTS],
        shots(TEXTURES[PATIENTS]),
        np.stack([np.rot90(TEXTURES[patient, ::-1], n) for n, patient in enumerate(PATIENTS)]),
    ],
    ids=["copies", "shots", "turned"],
)
def test_copies_stay_in_one_split_of_a_folder_or_an_npz(images):
    write_set("{label}/{n}.png", images)
    np.savez("set.npz", train_images=images, train_labels=TARGETS)
    from_folder = load_dataset("set")
    from_npz = load_dataset("set.npz")
    for dataset in (from_folder, load_dataset("set", 32), from_npz):
        assert "60 images are copies or near-copies, of 20 pictures" in " ".join(dataset.notes)
    assert_patients_stay_apart(from_folder, images)
    assert_patients_stay_apart(from_npz, images)


def test_an_npz_may_name_its_patients():
    np.savez("set.npz", train_images=DISTINCT, train_labels=TARGETS, train_patient_ids=PATIENTS)
    assert_patients_stay_apart(load_dataset("set.npz"), DISTINCT)


@pytest.mark.parametrize(
    ("name", "images"), [("{n}", shots(TEXTURES[PATIENTS])), ("patient{patient}/{n}", DISTINCT)]
)
def test_a_given_split_keeps_its_test_and_loses_what_leaks_into_it(name, images):
    for n, image in enumerate(images):
        file = name.format(n=n, patient=PATIENTS[n])
        write_image(f"set/{'train' if n < 47 else 'test'}/{'ab'[TARGETS[n]]}/{file}.png", pixels=image)
    dataset = load_dataset("set")
    assert_patients_stay_apart(dataset, images, used=58)
    assert len(dataset.test) == 13
    assert "later split are left out: 2, such as train/" in str(dataset.notes)


def test_a_validation_split_that_repeats_the_test_is_drawn_anew():
    arrays = {"train": slice(40), "val": slice(40, 60), "test": slice(40, 60)}
    images = {f"{name}_images": DISTINCT[part] for name, part in arrays.items()}
    np.savez("set.npz", **images, **{f"{name}_labels": TARGETS[part] for name, part in arrays.items()})
    assert split_sizes(load_dataset("set.npz")) == [36, 4, 20]


def test_only_a_search_with_groups_gets_new_halves_and_a_new_key():
    def job(groups):
        whole = Split(DISTINCT[..., None], TARGETS, groups)
        return search_job(whole.take(np.arange(48)), whole.take(np.arange(48, 60)))

    ungrouped = job(None)
    one_image_per_group = job(np.arange(60)[::-1])
    assert one_image_per_group.parameters() == ungrouped.parameters()
    assert job(PATIENTS).parameters() != ungrouped.parameters()
    expected_half, _ = (ungrouped.train + ungrouped.val).cut(30, 1)
    assert ungrouped.halves()[0].digest == expected_half.digest
    assert one_image_per_group.halves()[0].digest == expected_half.digest


def test_distinct_digits_are_not_grouped():
    digits = load_digits()
    images = np.round(digits.images[:600] * 255 / 16).astype(np.uint8)
    assert len(set(copies.find_copies(images, digits.target[:600]))) == 600


def test_drawn_shapes_that_differ_only_by_noise_are_not_one_picture():
    noise = np.random.default_rng(0).integers(20, size=(60, 32, 32), dtype=np.uint8)
    assert len(set(copies.find_copies(TEXTURES[TARGETS] // 2 + noise, TARGETS))) == 60


def test_shots_of_real_x_rays_are_found_in_the_leaves_of_a_large_set(data_file, monkeypatch):
    monkeypatch.setattr(similarity, "LEAF_SIZE", 128)
    images = np.load(data_file("pneumoniamnist.npz"))["val_images"][:400]
    patients = np.concatenate([np.repeat(np.arange(40), 4), np.arange(40, 400)])
    picture_ids = copies.find_copies(shots(images[patients]), patients % 2)
    ids_of_repeated_patients = picture_ids[:160].reshape(40, 4)
    all_shots_are_grouped = (ids_of_repeated_patients == ids_of_repeated_patients[:, :1]).all(1)
    assert all_shots_are_grouped.mean() >= 0.85
    wrongly_joined_patients = len(set(zip(picture_ids, patients, strict=True))) - len(set(picture_ids))
    assert wrongly_joined_patients <= 2
