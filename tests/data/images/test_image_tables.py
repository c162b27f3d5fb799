"""These tests read a flat folder whose classes are in a table, however the table is written."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from small_images import write_image

import harness
from harness.data.images.datasets import load_dataset

IMAGES = np.random.default_rng(0).integers(256, size=(60, 8, 8), dtype=np.uint8)
TABLE = pd.DataFrame(
    {"file": [f"{n:02}.png" for n in range(60)], "label": ["gesund", "bösartig", "gesund"] * 20}
)


def write_class_folders(folder):
    for image, (file, class_name) in zip(IMAGES, TABLE.to_numpy(), strict=True):
        write_image(folder / class_name / file, pixels=image)


@pytest.fixture(scope="module")
def class_folder_digests(tmp_path_factory):
    """Return the digests of the set when its images lie in class folders."""
    folder = tmp_path_factory.mktemp("nested")
    write_class_folders(folder)
    return digests(load_dataset(str(folder)))


@pytest.fixture(scope="module")
def flat_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flat")
    for image, file in zip(IMAGES, TABLE.file, strict=True):
        write_image(folder / file, pixels=image)
    return folder


@pytest.fixture(autouse=True)
def _copy_of_the_flat_folder(flat_folder, tmp_path):
    shutil.copytree(flat_folder, tmp_path / "flat")


def load_with_table(table, path="flat/labels.csv", **options):
    """Write the table with pandas' `options`, and load the flat folder."""
    table.to_csv(path, **({"index": False} | options))
    return load_dataset("flat")


def digests(dataset):
    """Return what two readings of the same set must have in common."""
    return dataset.class_names, [split.digest for split in dataset.splits.values()]


def test_any_common_labels_file_equals_the_class_folders(class_folder_digests):
    expected = class_folder_digests
    forms = [
        (TABLE, {"header": False}),
        (TABLE[::-1], {"index": True}),
        (TABLE[["label", "file"]], {"header": False, "sep": "\t", "encoding": "utf-16"}),
        (
            TABLE.set_axis(["Bild", "Befund"], axis=1),
            {"sep": ";", "encoding": "cp1252", "lineterminator": "\r\n"},
        ),
        (
            TABLE.assign(age=50, patient_age=range(60)).rename(columns={"label": "Diagnosis"}),
            {"encoding": "utf-8-sig"},
        ),
        (TABLE.assign(file=TABLE.file.str[:2]).rename(columns={"file": "image_id"}), {}),
        (TABLE.assign(file="C:\\scans\\" + TABLE.file), {}),
        (pd.concat([TABLE, TABLE[:3]]), {}),
        (TABLE.assign(other_view="./" + TABLE.file[::-1].to_numpy()), {}),
        (TABLE.assign(x=1, y=2), {}),
    ]
    for number, (table, options) in enumerate(forms):
        assert digests(load_with_table(table, **options)) == expected, f"form {number}"


PATIENTS = TABLE.assign(patient=[f"p{n // 3}" for n in range(60)])
BODY = PATIENTS.to_csv(index=False, header=False)


@pytest.fixture(scope="module")
def patient_digests(flat_folder, tmp_path_factory):
    """Return the digests of the set when PATIENTS is a plain labels.csv."""
    folder = shutil.copytree(flat_folder, tmp_path_factory.mktemp("patients") / "flat")
    PATIENTS.to_csv(folder / "labels.csv", index=False)
    return digests(load_dataset(str(folder)))


@pytest.mark.parametrize(
    "top",
    [
        "Scans of 2024\n\nfile,label,patient",
        "sep=,\nfile,label,patient",
        "Study:,Lungs,\nPatient,all,\nfile,label,patient",
        "file,label,patient\nDatei,Befund,Nummer",
        "Datei,Befund,Nummer\nfile,label,patient",
        "Image,Clinical,Clinical\nfile,label,patient",
        "file,,\n,label,patient",
        "file,label,patient\n(name),,(id)\nlost.png,gesund,p99",
    ],
)
def test_titles_and_second_headers_change_nothing(top, patient_digests):
    Path("flat/labels.csv").write_text(f"{top}\n{BODY}", encoding="utf-8")
    assert digests(load_dataset("flat")) == patient_digests


@pytest.mark.parametrize(
    "save",
    [
        lambda: PATIENTS.to_excel("flat/labels.xlsx", startrow=2, startcol=1),
        lambda: PATIENTS.set_index("file").to_parquet("flat/labels.parquet"),
        lambda: PATIENTS.to_json("flat/metadata.jsonl", orient="records", lines=True),
        lambda: PATIENTS.set_index("file").to_json("flat/labels.json", orient="index"),
        lambda: PATIENTS.assign(file=range(60)).to_csv("flat/data.tsv", sep="\t"),
        lambda: PATIENTS.assign(file=TABLE.file.str.upper()).to_json("flat/labels.json"),
        lambda: pd.get_dummies(PATIENTS, columns=["label"], prefix="", prefix_sep="").to_csv("flat/a.csv"),
    ],
)
def test_every_format_of_table_gives_the_same_set(save, patient_digests):
    save()
    assert digests(load_dataset("flat")) == patient_digests


def test_the_layout_of_medmnists_save_keeps_its_splits():
    splits = np.repeat(["TRAIN", "VALIDATION", "TEST"], [42, 6, 12])
    table = pd.DataFrame({"split": splits, "file": TABLE.file, "label": [10, 2, 10] * 20})
    dataset = load_with_table(table, "flat.csv", header=False)
    assert (dataset.class_names, list(map(len, dataset.splits.values()))) == (("2", "10"), [42, 6, 12])
    assert {image.tobytes() for image in dataset.test.images} == {image.tobytes() for image in IMAGES[48:]}


def test_an_index_is_not_taken_for_the_files():
    table = TABLE[10:].sample(frac=1, random_state=0).set_axis(range(10, 60))
    expected = digests(load_with_table(table[1:]))
    assert digests(load_with_table(table.replace({table.file[10]: "lost.png"}), index=True)) == expected


def test_folders_keep_their_splits_and_classes_beside_a_labels_file(class_folder_digests):
    write_class_folders(Path("nested"))
    Path("nested/labels.csv").write_text("id,name\n100,gesund\n101,bösartig", encoding="utf-8")
    assert digests(load_dataset("nested")) == class_folder_digests
    for number, file in enumerate(TABLE.file):
        folder = Path("flat", "train" if number < 45 else "test")
        folder.mkdir(exist_ok=True)
        Path("flat", file).rename(folder / file)
    dataset = load_with_table(TABLE.replace({"00.png": "test/00.png"}).assign(site=1))
    assert len(dataset.test) == 15
    assert "lacks are left out: 1" in str(dataset.notes)
    assert "Not used: site" in str(dataset.notes)


def test_a_patient_stays_within_one_split():
    patients = np.random.default_rng(0).integers(25, size=60)
    dataset = load_with_table(TABLE.assign(**{"Patient ID": patients}))
    patient_of = {image.tobytes(): patient for image, patient in zip(IMAGES, patients, strict=True)}
    patient_counts = []
    for split in dataset.splits.values():
        patient_counts.append(len({patient_of[image.tobytes()] for image in split.images}))
    assert sum(patient_counts) == len(set(patients))
    assert sum(map(len, dataset.splits.values())) == 60


def test_files_on_one_side_only_are_reported():
    notes = " ".join(load_with_table(TABLE.replace({"07.png": "lost.png"})[:-1]).notes)
    assert "that the folder lacks are left out: 1, such as lost.png" in notes
    assert "with no label are left out: 2, such as 07.png" in notes


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.assign(label=["", *TABLE.label[1:]]), "line 2: the label is missing"),
        (TABLE.assign(label=["Gesund", *TABLE.label[1:]]), "'Gesund' and 'gesund'"),
        (pd.concat([TABLE, TABLE[:1].assign(label="x")]), "line 62: this image is listed before"),
        (TABLE.rename(columns={"label": "a"}).assign(b=1), "no single column of labels among: file, a, b"),
        (
            TABLE.assign(split=["train", "test"] * 30, patient=np.arange(60) // 2),
            "0 has images in two splits",
        ),
        (TABLE.assign(subset=["train", "holdout"] * 30), "not 'holdout'"),
        (TABLE.assign(label=["NA", *TABLE.label[1:]]), "line 2: the label is missing"),
        (
            TABLE[["file"]].assign(a=[1, 0, 1] * 20, b=[0, 1, 1] * 20),
            "line 4: not exactly one of the columns",
        ),
        (PATIENTS.assign(patient=["p1", "", ""] * 20), "the patient is missing for 40 of 60"),
        (TABLE.assign(label=["#REF!", *TABLE.label[1:]]), "line 2: the label is missing"),
        (TABLE.assign(label=["bo\u0308sartig", *TABLE.label[1:]]), "If they are one class"),
        (TABLE.assign(label="", sex=["f", "m"] * 30), "no single column of labels"),
        (TABLE.assign(label="x"), "one class"),
        (TABLE.assign(split="test"), "no image the split train"),
        (TABLE[["file", "label", "label"]], "header 'label' twice"),
        (TABLE.assign(split="trian"), "must be train, val or test"),
        (TABLE.assign(file="x" + TABLE.file), "names no image"),
        (TABLE.assign(patient=np.arange(60) % 3), "too few to draw"),
    ],
)
def test_a_faulty_labels_file_is_refused_with_the_cause(table, message):
    with pytest.raises(harness.HarnessError, match=message):
        load_with_table(table)


def test_a_name_that_fits_two_different_images_is_refused():
    Path("flat/a").mkdir()
    Path("flat/00.png").rename("flat/a/00.png")
    write_image("flat/b/00.png")
    with pytest.raises(harness.HarnessError, match=r"line 2: 00\.png could be .* whole path"):
        load_with_table(TABLE)
