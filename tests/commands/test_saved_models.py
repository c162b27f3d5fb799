"""These tests train a small model on a user's images, and check its size, report, predictions and export."""

import io
import json
from pathlib import Path

import cells
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from blank_figures import save_blank_figures
from PIL import ExifTags, Image, ImageOps
from scipy.special import log_softmax
from small_images import make_split, retraining_job, write_npz
from snapshots import snapshot
from torch.utils.flop_counter import FlopCounterMode

import harness
from harness.commands import export
from harness.commands.search import running
from harness.commands.search.folder import replace_files, search_output
from harness.commands.verdict.judging import judge
from harness.data.images.datasets import load_dataset
from harness.data.images.splits import Split
from harness.spaces.nb201.cell import to_text
from harness.spaces.sizes import Limits, Sizes
from harness.training.batches import BatchLoader
from harness.training.classifier import Classifier
from harness.training.jobs import Job
from harness.training.shrinking import shrink

QUICK = {"method": "random", "retrain_epochs": 1}
NAMES = ("=dark", "light <b>")
WIDEST = to_text(["nor_conv_3x3"] * 6)


@pytest.fixture(autouse=True)
def _blank_figures(monkeypatch):
    save_blank_figures(monkeypatch)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Train on a folder of 20 × 24 images, resized to 8 × 8. Return that folder and the search result."""
    root = tmp_path_factory.mktemp("trained")
    split = make_split(60, (20, 24, 1))
    for number, (image, target) in enumerate(zip(split.images, split.labels, strict=True)):
        (root / "scans" / NAMES[target]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(root / "scans" / NAMES[target] / f"{number:02}.png")
    settings = {"retrain_epochs": 8, "retrain_batch_size": 8, "image_size": 8, "max_params": 12_000}
    return root / "scans", harness.search(root / "scans", "random", out=root / "out", **settings)


def count_with_torch(model):
    """Count a model's parameters and multiply-adds. torch's own counter counts a multiply-add as two."""
    with FlopCounterMode(display=False) as counter:
        model.eval()(torch.zeros(1, *model.shape).movedim(-1, 1))
    params = sum(weight.numel() for weight in model.parameters())
    return Sizes(params, counter.get_total_flops() / 2)


def test_the_saved_model_keeps_to_the_limit_and_knows_its_classes(trained):
    _, result = trained
    model = harness.load_model(result.weights)
    assert count_with_torch(model) == (result.parameters, result.flops)
    assert 8000 < result.parameters <= 12_000
    assert model.class_names == NAMES
    assert model.architecture == result.cell
    assert result.latency_ms > 0


@pytest.mark.parametrize(
    ("skeleton", "params", "flops", "keeps_cell"),
    [
        ("compact", 120_000, None, True),
        ("compact", None, 1e5, False),
        ("compact", 5000, None, False),
        pytest.param("paper", 3e5, 4e6, True, marks=pytest.mark.slow),
    ],
)
def test_shrinking_meets_the_limits_and_one_more_channel_would_not(skeleton, params, flops, keeps_cell):
    limits = Limits(max_params=params, max_flops=flops)
    cell, job = shrink(WIDEST, Job(**vars(retraining_job()) | {"skeleton": skeleton}), limits)
    wider = Job(**vars(job) | {"size": (job.size[0] + 1, job.size[1])})
    assert limits.allow(count_with_torch(Classifier.for_job(cell, job)))
    assert not limits.allow(count_with_torch(Classifier.for_job(cell, wider)))
    assert (cell == WIDEST) == keeps_cell


def test_a_network_within_the_limits_is_left_as_it_is():
    job = retraining_job()
    assert shrink(cells.CONV_FREE, job, Limits(max_params=1e6)) == (cells.CONV_FREE, job)


@pytest.mark.parametrize("arguments", [["--max-params", 100], ["--method", "resnet18", "--max-flops", "1e6"]])
def test_a_limit_that_nothing_meets_is_refused_before_the_search(command, arguments):
    code, _, errors = command("search", "digits", *arguments)
    assert code == 2
    assert "the smallest network" in errors
    assert not Path("reports").exists()


def test_predictions_of_files_are_those_that_the_test_reported(trained, command):
    folder, result = trained
    code, printed, _ = command("predict", result.folder, folder, "--format", "json")
    table = pd.DataFrame(json.loads(printed))
    assert code == 0
    assert list(table) == ["image", "predicted", *NAMES]
    assert len(table) == 60
    assert (table.predicted == table.image.str.split("/").str[0]).mean() > 0.9

    data = load_dataset(str(folder), 8)
    model = harness.load_model(result.weights)
    first = folder / table.image[0]
    as_trained = np.concatenate([model.predict(split.images) for split in data.splits.values()])
    np.testing.assert_allclose(sorted(table[NAMES[1]]), sorted(as_trained[:, 1]), atol=1e-6)
    pixels = np.asarray(Image.open(first))
    forms = [
        first,
        str(first),
        [first],
        Image.open(first),
        pixels,
        pixels[None],
        np.dstack([pixels] * 3),
        [pixels],
    ]
    for form in forms:
        np.testing.assert_allclose(model.predict(form), [table.iloc[0, 2:].astype(float)], atol=1e-6)

    rows = pd.read_csv(io.StringIO(command("predict", result.weights, first, "--format", "csv")[1]))
    assert list(rows)[2] == "'=dark"
    assert rows.predicted[0] == "'=dark"
    assert rows.image[0] == first.as_posix()
    assert command("predict", result.weights, "absent.png")[0] == 2


def test_the_page_has_the_verdict_and_escapes_the_names(trained):
    _, result = trained
    page = (result.folder / "report.html").read_text(encoding="utf-8")
    for part in (
        "Majority baseline",
        "Logistic regression",
        "Balanced accuracy",
        "Specificity",
        "Confusion matrix",
        "Learning curve",
    ):
        assert part in page
        assert part in result.summary
    assert "light &lt;b&gt;" in page
    assert "<b>" not in page


def cautions_for(predicted):
    """Return the warnings about predictions for 42 malignant and 114 benign cases, as BreastMNIST has."""
    targets = np.repeat([0, 1], [42, 114])
    test = Split(make_split(156).images, targets)
    findings = judge(np.eye(2)[predicted], test, ("malignant", "benign"), 1, None).findings()
    return " ".join(finding.text for finding in findings if finding.is_caution)


def test_a_model_that_does_not_beat_the_baseline_is_called_so():
    useless = cautions_for(np.ones(156, int))
    assert "Do not trust" in useless
    assert "misses 42 of the 42 test images of malignant" in useless
    assert cautions_for(np.repeat([0, 1], [80, 76])).startswith("In plain accuracy, this model does not beat")
    assert cautions_for(np.repeat([0, 1], [44, 112])) == ""


def test_a_balanced_epoch_draws_the_classes_equally():
    targets = torch.tensor([0] * 90 + [1] * 10)
    feed = BatchLoader(torch.arange(100).view(-1, 1, 1, 1), targets, False, 0, 100, balanced=True)
    inputs, drawn = map(torch.cat, zip(*feed.epoch(32, np.random.default_rng(0)), strict=True))
    assert drawn.bincount().tolist() == [50, 50]
    assert [len(inputs[drawn == target].unique()) for target in (0, 1)] == [50, 10]


def test_another_search_keeps_the_earlier_model_unless_told_otherwise(capsys):
    def run(**arguments):
        return harness.search(write_npz(), out="out", **QUICK, **arguments).weights.read_bytes()

    first = run()
    assert run() == first
    assert not Path("out/earlier-1").exists()
    assert run(seed=2) != first
    assert Path("out/earlier-1/model.safetensors").read_bytes() == first
    assert json.loads(Path("out/earlier-1/search.json").read_bytes())["retraining"]["seed"] == 1
    assert "earlier-1" in capsys.readouterr().err
    assert run(overwrite=True) == first
    assert not Path("out/earlier-2").exists()
    # A search that fails writes only its record.
    replace_files(search_output(Path("out")), {"search.json": b"{}"}, overwrite=True)
    assert Path("out/earlier-2/model.safetensors").read_bytes() == first


def test_a_stored_latency_is_kept_only_if_it_is_processor_time(trained):
    _, result = trained
    saved, model = result.weights.read_bytes(), harness.load_model(result.weights)
    record = json.loads((result.folder / "search.json").read_bytes()) | {"latency_ms": -1}
    Path("model.safetensors").write_bytes(saved)
    Path("search.json").write_text(json.dumps(record))
    assert running._timing(model, saved, Path())["latency_ms"] == -1
    del record["latency_clock"]  # Release 0.1.0 timed by the wall clock, and did not say so.
    Path("search.json").write_text(json.dumps(record))
    assert running._timing(model, saved, Path())["latency_ms"] > 0


def preprocess_by_metadata(path, steps):
    """Turn an image file into the model's input, using only the steps that the ONNX metadata lists."""
    image = Image.open(path)
    if steps["exif_transpose"]:
        image = ImageOps.exif_transpose(image)
    if image.mode == "RGBA":
        rule = steps["transparency"]
        alpha = np.array(image)[..., 3]
        opaque_grey_levels = np.array(image.convert("L"))[alpha > alpha.max() / 2]
        threshold = int(rule["light_means"].split()[-1])
        is_light = (opaque_grey_levels > threshold).all()
        background = Image.new("RGBA", image.size, rule["light_images_on" if is_light else "composite_on"])
        image = Image.alpha_composite(background, image)
    resize = steps["resize"]
    assert steps["layout"] == "NCHW"
    assert resize["antialias"]
    assert not resize["keep_aspect_ratio"]
    image = image.convert(steps["convert"]).resize(
        (resize["width"], resize["height"]), Image.Resampling[resize["resample"].upper()]
    )
    return np.atleast_3d(image).transpose(2, 0, 1)[None].astype(steps["dtype"]) / steps["divide_by"]


def test_the_export_gives_torchs_logits_for_any_batch_and_says_how_to_prepare_images(trained, command):
    _, result = trained
    Path("model.onnx").write_text("someone else's")
    code, _, errors = command("export", result.folder, "--out", "model.onnx")
    assert code == 2
    assert "--overwrite" in errors
    assert Path("model.onnx").read_text() == "someone else's"
    assert command("export", result.folder, "--out", "model.onnx", "--overwrite")[0] == 0
    session = onnxruntime.InferenceSession("model.onnx")
    model = harness.load_model(result.folder)
    for images in (torch.rand(count, 1, 8, 8) for count in (1, 7)):
        np.testing.assert_allclose(
            session.run(None, {"images": images.numpy()})[0], model(images).detach(), atol=1e-4
        )
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata["class_names"] == list(NAMES)

    sideways = Image.Exif()
    sideways[ExifTags.Base.Orientation] = 6
    noise = np.random.default_rng(0).integers(256, size=(50, 37, 4), dtype=np.uint8)
    Image.fromarray(noise[..., :3]).save("photo.jpg", exif=sideways)
    Image.fromarray(noise).save("transparent.png")
    Image.fromarray(noise[:5, :6, 0]).save("small.png")
    Image.fromarray(noise | np.uint8([192, 192, 192, 0])).save("light.png")
    for name in ("photo.jpg", "transparent.png", "light.png", "small.png"):
        (logits,) = session.run(None, {"images": preprocess_by_metadata(name, metadata["preprocessing"])})
        expected = np.log(model.predict(name))
        np.testing.assert_allclose(log_softmax(logits, axis=1), expected, atol=1e-4)

    # onnxruntime 1.20 counts the part of a window that overhangs an odd side as padding.
    exported = onnx.load("model.onnx")
    pools = [node for node in exported.graph.node if node.op_type == "AveragePool"]
    options = [{option.name: option.i for option in node.attribute} for node in pools]
    assert {pool["count_include_pad"] for pool in options if pool["ceil_mode"]} == {0}

    # Release 0.1.0 kept no record, and wrote only the names of the classes.
    assert export._recognise_export(Path(), "model.onnx", model) == []
    onnx.helper.set_model_props(exported, {"class_names": json.dumps(NAMES)})
    onnx.save(exported, "old.onnx")
    assert export._recognise_export(Path(), "old.onnx", model) == ["old.onnx"]


def test_the_command_and_the_function_both_search_with_zero_cost_by_default(command):
    arguments = {"options": {"cells": 3}, "retrain_epochs": 1}
    result = harness.search(write_npz(), **arguments)
    assert (result.status, result.folder.name) == ("ok", "own-zero-cost-1")
    code, printed, _ = command("search", "own.npz", "--option", "cells=3", "--retrain-epochs", 1)
    assert (code, result.cell in printed) == (0, True)
    assert list(result.folder.parent.iterdir()) == [result.folder]


def test_a_sequential_search_spends_its_budget_and_prints_its_cost(command):
    options = ["--method", "random-search", "--budget", 2, "--retrain-epochs", 1, "--out", "out"]
    code, printed, _ = command("search", write_npz(), *options)
    record = json.loads(Path("out/search.json").read_bytes())
    assert code == 0
    assert len(record["found"]["trials"]) == 2
    assert f"{record['cost_trainings']:.3g} full trainings" in printed
    assert "passes" not in printed


def test_a_search_under_the_papers_recipe_resumes_after_one_under_the_default(monkeypatch):
    def run(**arguments):
        return harness.search(write_npz(), out="out", **QUICK, **arguments).weights.read_bytes()

    first = run(recipe="paper", skeleton="paper")
    checkpoints = snapshot("out/checkpoints")
    assert run() != first
    assert checkpoints.items() < snapshot("out/checkpoints").items()
    monkeypatch.setattr(BatchLoader, "epoch", lambda *_: pytest.fail("it trained again"))
    assert run(recipe="paper", skeleton="paper") == first


def test_an_export_without_its_packages_says_how_to_get_them(trained, command, monkeypatch):
    monkeypatch.setattr(export, "find_spec", lambda name: name != "onnxscript")
    code, _, errors = command("export", trained[1].folder, "--out", "model.onnx")
    assert code == 2
    assert "needs onnxscript" in errors
    assert "[export]" in errors
