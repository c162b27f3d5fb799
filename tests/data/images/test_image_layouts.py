"""These tests read folders in the layouts of public image sets. Every file must be used, or be counted.

A function such as `ham10000` or `isic` writes 24 small images in the layout of the set of that name.
"""

import os
import re
import shutil
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from small_images import write_image

import harness
from harness.commands.predict import predict_files
from harness.data.images.datasets import load_dataset
from harness.data.images.image_sets import load_pool
from harness.data.images.inputs import prepare_images
from harness.training.classifier import Classifier

NUMBERS = range(24)
needs_links = pytest.mark.skipif(sys.platform == "win32", reason="links need privileges on Windows")


def class_of(number):
    return ("cat", "dog")[number % 2]


def split_of(number):
    return "train" if number < 16 else "val" if number < 20 else "test"


def write_images(pattern, numbers=NUMBERS):
    """Write an image for each number, which also seeds its pixels, at a path made from the pattern."""
    for n in numbers:
        write_image("set/" + pattern.format(n=n, label=class_of(n), split=split_of(n), part=n // 12 + 1), n)


def write_masks(pattern, **options):
    for n in NUMBERS:
        mask = np.zeros((8, 8), np.uint8)
        mask[n % 5 :, 2:] = 255
        write_image("set/" + pattern.format(n=n, label=class_of(n)), pixels=mask, **options)


def write_table(path, numbers=NUMBERS, **columns):
    """Write a CSV file with a row for each number. Each column is a function from number to entry."""
    table = pd.DataFrame({header: list(map(entry_of, numbers)) for header, entry_of in columns.items()})
    table.to_csv(f"set/{path}", index=False)


def one_hot(class_name, number_type=int):
    """Return a column for `write_table` that is 1 for the images of this class, and 0 for the others."""
    return lambda n: number_type(class_of(n) == class_name)


def ham10000():
    write_images("HAM10000_images_part_{part}/ISIC_{n}.png")
    shutil.copytree("set/HAM10000_images_part_1", "set/lower_images_part_1")
    write_table("metadata.csv", lesion_id="HAM_{}".format, image_id="ISIC_{}".format, dx=class_of, age=int)
    write_table("hmnist_8_8_L.csv", pixel0000=int, label=lambda n: n % 2)


def roboflow():
    write_images("{split}/{n}_jpg.rf.0123abcd.png")
    for split in ("train", "val", "test"):
        numbers = [n for n in NUMBERS if split_of(n) == split]
        columns = {
            "filename": "{}_jpg.rf.0123abcd.png".format,
            " cat": one_hot("cat"),
            " dog": one_hot("dog"),
        }
        write_table(f"{split}/_classes.csv", numbers, **columns)
    Path("set/val").rename("set/valid")


def isic():
    write_images("ISIC_2019_Training_Input/ISIC_{n}.png")
    classes = {name: one_hot(name, float) for name in ("cat", "dog", "UNK")}
    write_table("ISIC_2019_Training_GroundTruth.csv", image="ISIC_{}".format, **classes)
    write_table("ISIC_2019_Training_Metadata.csv", image="ISIC_{}".format, sex=lambda n: "fm"[n % 2])


def aptos():
    write_images("train_images/id{n}.png")
    write_images("test_images/id{n}.png", range(50, 55))
    write_table("train.csv", id_code="id{}".format, diagnosis=class_of)
    write_table("test.csv", range(50, 55), id_code="id{}".format)
    write_table("sample_submission.csv", range(50, 55), id_code="id{}".format, diagnosis=lambda n: "cat")


def chest_xrays():
    write_images("chest_xray/{split}/{label}/{n}.png")
    write_images("chest_xray/chest_xray/{split}/{label}/{n}.png")
    write_images("chest_xray/__MACOSX/chest_xray/{split}/{label}/{n}.png")


def busi():
    write_images("Dataset_BUSI_with_GT/{label}/{label} ({n}).png")
    write_masks("Dataset_BUSI_with_GT/{label}/{label} ({n})_mask.png")
    write_masks("Dataset_BUSI_with_GT/{label}/{label} ({n})_mask_1.png")


def radiography():
    write_images("{label}/images/{n}.png")
    write_masks("{label}/masks/{n}.png")


def masks_beside_the_classes():
    write_images("{label}/scan{n}.png")
    write_masks("seg/outline{n}.jpg", quality=95)


def intel():
    write_images("seg_{split}/seg_{split}/{label}/{n}.png")
    write_images("seg_pred/seg_pred/{n}.png", range(50, 53))
    write_images("preview.png", [60])


def a_table_of_patients():
    write_images("scans/P{n}/front.png")
    write_table("clinical.csv", PatientID="P{}".format, Diagnosis=class_of)


def numbers_that_name_no_image():
    for n in NUMBERS:
        write_image(f"set/{class_of(n)}/{n // 2}.png", n)
    Path("set/labels.csv").write_text("0,cat\n1,dog")
    write_table("log.csv", epoch=int, loss=float, accuracy=float)
    write_table("sizes.csv", file=lambda n: f"{n // 2}.png", width=lambda n: 8)


def names_that_repeat():
    def number_within_split(n):
        return n - {"train": 0, "val": 16, "test": 20}[split_of(n)]

    for n in NUMBERS:
        write_image(f"set/{split_of(n)}/{number_within_split(n)}.png", n)
    for split in ("train", "val", "test"):
        numbers = [n for n in NUMBERS if split_of(n) == split]
        write_table(f"{split}.csv", numbers, id=number_within_split, label=class_of)


@pytest.mark.parametrize(
    ("write_layout", "has_splits", "expected_note"),
    [
        (ham10000, False, "copies of files of the same name are left out: 12"),
        (roboflow, True, "label ← cat | dog"),
        (isic, False, "add no class, split or patient are left out: 1"),
        (aptos, False, "with no label are left out: 5, such as test_images/id50.png"),
        (chest_xrays, True, "copies of files of the same name are left out: 24"),
        (busi, False, "masks are left out: 48"),
        (radiography, False, "masks are left out: 24"),
        (masks_beside_the_classes, False, "masks are left out: 24"),
        (intel, True, "with no label are left out: 4"),
        (a_table_of_patients, False, "group ← PatientID"),
        (numbers_that_name_no_image, False, "left out: 2, such as labels.csv, log.csv"),
        (names_that_repeat, True, "The columns of test.csv"),
        (lambda: write_images("wrapper/{split}/{label}/{n}.png"), True, ""),
        (lambda: write_images("{label}/{split}/{n}.png"), True, ""),
    ],
)
def test_a_public_layout_is_read_as_it_is(write_layout, has_splits, expected_note):
    write_layout()
    dataset = load_dataset("set")
    number_of = {write_image("one.png", n).tobytes(): n for n in NUMBERS}
    rows = []
    for split_name, split in dataset.splits.items():
        for image, target in zip(split.images, split.labels, strict=True):
            rows.append((number_of[image.tobytes()], dataset.names[target], split_name))
    numbers, class_names, split_names = zip(*sorted(rows), strict=True)
    assert numbers == tuple(NUMBERS)
    assert class_names == tuple(map(class_of, NUMBERS))
    if has_splits:
        assert split_names == tuple(map(split_of, NUMBERS))
    assert expected_note in " ".join(dataset.notes)
    assert len(load_pool("set").images) == (16 if has_splits else 24)


@pytest.mark.parametrize("classes", [("mask", "nomask"), ("with_mask", "without_mask"), ("bus", "train")])
def test_a_class_may_be_named_like_masks_or_a_split(classes):
    for n in NUMBERS:
        write_image(f"set/{classes[n % 2]}/{n // 2}.png")
    dataset = load_dataset("set")
    assert (dataset.names, sum(map(len, dataset.splits.values()))) == (classes, 24)


@pytest.mark.parametrize(
    ("pattern", "columns", "message"),
    [
        ("site{part}/{label}/{n}.png", {}, "two ways: its classes are site1, site2, or .* cat, dog"),
        ("site{part}/{n}.png", {"dx": class_of}, "two ways: .* folders site1, site2, or they are cat, dog"),
        ("site{part}/{n}.png", {"Befund": class_of}, "two ways: .* from Befund in metadata.csv"),
        ("{label}/{n}.png", {"label": lambda n: class_of(n + 1)}, "two ways: .* They differ for"),
        ("{split}/{label}/{n}.png", {"split": lambda n: "train"}, "two ways: where it lies makes it"),
        ("part{part}/x{n}.png", {"dx": class_of}, "metadata.csv names no image .* part1/x0.png"),
        ("{label}/{n}.png", {"file": "{}.jpg".format, "patient": int}, "names no image"),
        ("{split}/{n}.png", {}, "needs two or more classes"),
        ("images_part_{part}/{n}.png", {}, "needs two or more classes"),
    ],
)
def test_a_folder_with_two_readings_or_none_is_refused(pattern, columns, message):
    write_images(pattern)
    if columns:
        write_table("metadata.csv", **({"file": "{}.png".format} | columns))
    with pytest.raises(harness.HarnessError, match=message):
        load_dataset("set")


def add_random_file(rng, folder, number):
    """Add a file of a random kind. Return its pixels if it is an image that should be read."""
    name = f"{folder}/file{number}x"
    match rng.integers(11):
        case 0:
            write_image(f"{name}.jfif", format="JPEG")
            return np.asarray(Image.open(f"{name}.jfif"))
        case 1:
            return write_image(f"{name}{rng.choice(['.jp2', '.TIF', '.tga', '.pcx', '.bmp'])}")
        case 2:
            return write_image(name, format="PNG")
        case 3:
            return write_image(f"{folder}/__file{number}x.png")
        case 4:
            pixels = write_image(f"elsewhere/{number}/file{number}x.png")
            Path(f"{folder}/link{number}").symlink_to(Path(f"elsewhere/{number}").resolve())
            return pixels
        case 5:
            write_image(f"{folder}/{rng.choice(['.', '.cache/', '__MACOSX/'])}file{number}x.png")
        case 6 | 7:
            Path(f"{name}{rng.choice(['.dcm', '.txt', '.csv', '.json', '.jp2', ''])}").write_bytes(b"a\0b")
        case 8:
            Path(f"{name}.png").symlink_to("nowhere")
        case 9:
            Path(name).symlink_to(Path(rng.choice([folder, "set", "."])).resolve())
        case 10:
            write_image(f"{name}_mask.png")
            return write_image(f"{name}.png")
    return None


def assert_every_file_is_used_or_counted(files, used_count, notes):
    """Require that the notes count all files that are not used, and that their examples exist."""
    left_out_count = 0
    for count, examples in re.findall(r"left out: (\d+), such as (.*)\.", notes):
        left_out_count += int(count)
        for name in examples.split(" and ")[0].split(", "):
            assert Path("set", name) in files
    assert used_count + left_out_count == len(files)


@needs_links
@pytest.mark.parametrize("seed", range(12))
def test_every_file_of_a_random_folder_is_used_or_counted(seed, capsys):
    rng = np.random.default_rng(seed)
    pattern = rng.choice(["{label}", "wrapper/{label}", "{split}/{label}", "{label}/images"])
    folders = [f"set/{pattern.format(label=class_of(n), split=split_of(n))}" for n in NUMBERS]
    images = [write_image(f"{folder}/{n}.png") for n, folder in enumerate(folders)]
    images += [add_random_file(rng, rng.choice(folders), number) for number in range(10)]
    images = sorted(image.tobytes() for image in images if image is not None)
    entries = [Path(root, name) for root, inner, names in os.walk("set") for name in inner + names]
    files = [path for path in entries if path.is_symlink() or path.is_file()]

    dataset = load_dataset("set")
    assert sorted(image.tobytes() for split in dataset.splits.values() for image in split.images) == images
    assert_every_file_is_used_or_counted(files, len(images), "\n".join(dataset.notes))

    pool = load_pool("set")
    assert len(pool.images) > 0
    assert_every_file_is_used_or_counted(files, len(pool.images), capsys.readouterr().err)

    assert sorted(image.tobytes() for image in prepare_images("set", (8, 8, 1))) == images
    assert_every_file_is_used_or_counted(files, len(images), capsys.readouterr().err)


def write_deep_png(path, colour_type, channels):
    """Write a colour PNG with 16 bits a channel, byte by byte, since Pillow cannot save one."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + np.full(8 * channels, 500 * row, ">u2").tobytes() for row in range(8))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, 16, colour_type, 0, 0, 0))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    )


def write_deep_jpeg2000(path):
    """Write an 8-bit JPEG 2000 file, and change its header to say 12 bits."""
    Image.new("RGB", (8, 8)).save(path)
    path.write_bytes(path.read_bytes().replace(b"\x07\x01\x01", b"\x0b\x01\x01"))


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("a.png", lambda path: write_deep_png(path, 2, 3), "over 8 bits"),
        ("a.png", lambda path: write_deep_png(path, 4, 2), "over 8 bits"),
        ("a.ppm", lambda path: path.write_bytes(b"P6 8 8 65535 " + bytes(384)), "over 8 bits"),
        ("a.jp2", write_deep_jpeg2000, "over 8 bits"),
        ("a.png", lambda path: Image.new("RGBA", (8, 8), (9, 9, 9, 0)).save(path), "a.png is blank"),
        (
            "a.tif",
            lambda path: write_image(path, save_all=True, append_images=[Image.new("L", (8, 8))]),
            "2 frames",
        ),
    ],
)
def test_an_image_that_would_lose_its_picture_is_refused(name, save, message):
    save(Path(name))
    with pytest.raises(harness.HarnessError, match=message):
        prepare_images(name, (8, 8, 1))


@pytest.mark.parametrize("channels", [1, 3])
def test_a_picture_in_the_alpha_channel_is_seen(channels):
    alpha = write_image("one.png")
    for ink, expected in ((0, 255 - alpha), (255, alpha)):
        write_image("ink.png", pixels=np.dstack([np.full_like(alpha, ink)] * channels + [alpha]))
        np.testing.assert_allclose(prepare_images("ink.png", (8, 8, 1))[0, ..., 0], expected, atol=1)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_names_that_are_not_utf8_become_text():
    folder = os.fsdecode(b"set\xff")
    name = os.fsdecode(b"caf\xe9")
    for n in NUMBERS:
        write_image(f"{folder}/{(name, 'tea')[n % 2]}/{name}{n}.png")
    Path(folder, f"{name}.dcm").touch()
    dataset = load_dataset(folder)
    assert dataset.names == (r"caf\xe9", "tea")
    assert rb"such as caf\xe9.dcm" in " ".join([dataset.name, *dataset.notes]).encode()
    table = predict_files(Classifier("resnet18", (8, 8, 1), 2), [Path(folder, "tea", f"{name}1.png")])
    assert table.image[0] == r"set\xff/tea/caf\xe9" + "1.png"
