"""Search suites and single searches, through the Python API and the command."""

import contextlib
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import psutil
import pytest
import safetensors.torch
import torch
from sklearn.metrics import roc_auc_score
from small_images import SMALL, write_npz, write_search

import harness
from harness.core.hashing import derive_seed
from harness.execution import machine
from harness.execution.worker import Worker
from harness.optimizers import OPTIMIZERS, RandomCell
from harness.optimizers.base import Found
from harness.spaces import SPACES
from harness.spaces.nb201.cell import connected_cells, to_text

DEAD_CONVOLUTION = to_text(["nor_conv_3x3", "none", "none", "skip_connect", "none", "none"])


def stored(task):
    rows = pd.read_parquet(".nas-harness/store")
    return rows[rows.parameters.str.contains(f'"task": "{task}"')]


def test_a_suite_reports_what_was_measured_and_is_not_computed_twice(command, monkeypatch):
    tables = harness.run(write_search(methods=["darts1", "zo-darts+"], seeds=[1, 2, 3]))
    rows, runs = tables["search"].set_index("method"), tables["search_runs"].set_index(["method", "seed"])
    assert dict(rows.passes) == {"darts1": 30, "zo-darts+": 25, "zo-darts+[random_sign]": 0, "random": 0}
    assert rows.pass_ratio["darts1"] == 30 / 25
    assert rows.time_ratio["darts1"] == pytest.approx(
        rows.search_seconds["darts1"] / rows.search_seconds["zo-darts+"]
    )
    assert rows.time_ratio[["random", "zo-darts+[random_sign]"]].isna().all()
    by_method = runs.groupby("method")
    for column, values in {"accuracy": by_method.accuracy.mean(), "auc_std": by_method.auc.std()}.items():
        assert dict(rows[column]) == pytest.approx(dict(values))
    assert len(stored("retrain")) == len(
        runs.reset_index().query("status == 'ok'").drop_duplicates(["cell", "seed"])
    )
    assert not list(Path(".nas-harness/store/_checkpoints").iterdir())

    alone = harness.search("own.npz", "darts1", seed=2, recipe="paper", skeleton="paper", **SMALL)
    assert [alone.cell, alone.accuracy, alone.auc] == runs.loc["darts1", 2][
        ["cell", "accuracy", "auc"]
    ].tolist()

    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a stored result was computed again"))
    code, printed, _ = command("run", "small.yaml", "--strict", "--out", "again")
    assert code == 0
    assert f"{rows.accuracy['darts1']:.3f} ± {rows.accuracy_std['darts1']:.3f}" in printed
    assert all(words in " ".join(printed.split()) for words in ("4 of 5 epochs", "20%"))
    assert "published" not in printed
    assert command("report", "again")[:2] == (0, printed)
    header = "suite,dataset,method,seeds,search_seconds,passes,accuracy,accuracy_std,auc,"
    assert Path("again/tables/search.csv").read_text(encoding="utf-8").startswith(header)
    assert Path("again/tables/search.tex").read_text(encoding="ascii").count(r"\toprule") >= 3
    assert {path.stem.split("-")[-1] for path in Path("again/figures").iterdir()} == {
        "probabilities",
        "cells",
        "time",
    }


def test_a_search_has_its_own_epoch_size_and_is_not_repeated_for_another_kept_epoch():
    methods = [{"name": "darts1", "epochs": 2}]
    keys = {"methods": methods, "seeds": [1], "search_epoch_images": 2, "batch_size": 2, "retrain_epochs": 2}
    for keep_epoch in ("accuracy", "last"):
        tables = harness.run(write_search(**keys, keep_epoch=keep_epoch))
    row = tables["search"].set_index("method").loc["darts1[epochs=2]"]
    assert (row.epochs, row.passes) == (2, 4)  # Each epoch is one step of two passes.
    assert set(tables["search_runs"].best_epoch) == {2}
    assert len(stored("search")) == len(tables["search"])
    assert not stored("retrain").parameters.str.contains("epoch_images").any()


def test_augmenting_the_retraining_repeats_no_search():
    keys = {"methods": ["darts1"], "seeds": [1], "epochs": 1, "retrain_epochs": 1, "random_cells": 0}
    for shift_and_mix in (False, True):
        tables = harness.run(write_search(**keys, recipe="fast", shift_and_mix=shift_and_mix))
    assert len(stored("search")) == len(tables["search"])
    augmented = stored("retrain").parameters.str.contains("shift_and_mix")
    assert augmented.sum() == (~augmented).sum() > 0
    assert "augmented by shift_and_mix" in next(Path("reports").rglob("report.md")).read_text("utf-8")


def test_the_paper_recipe_refuses_the_fast_recipes_augmentation():
    with pytest.raises(harness.HarnessError, match=r"shift_and_mix.*set `recipe: fast`"):
        harness.run(write_search(recipe="paper", shift_and_mix=True))


def test_methods_take_turns_so_that_drift_slows_them_alike():
    suite = write_search(methods=["darts1", "milenas"], seeds=[1, 2], epochs=1, retrain_epochs=1)
    harness.run(suite, workers=1, out=None)
    order = stored("search").parameters.str.extract(r'"seed": (\d)')[0]
    assert order.tolist() == list("111222")


def test_searches_timed_under_different_conditions_get_no_time_ratio(monkeypatch):
    harness.run(write_search(methods=["zo-darts+"]), workers=1, device="cpu", out=None)
    monkeypatch.setattr(machine, "_processor_name", lambda: "Another")
    row = harness.run(write_search(methods=["darts1", "zo-darts+"]), workers=1, device="cpu")["search"].iloc[
        0
    ]
    assert (np.isnan(row.time_ratio), row.pass_ratio) == (True, 1.2)
    assert "different conditions" in Path("reports/latest/report.md").read_text(encoding="utf-8")


def test_searches_under_unequal_load_get_a_warning(command):
    rows = harness.run(write_search(methods=["darts1", "zo-darts+"]), workers=1, device="cpu")["search"]
    assert (rows.busy_cores[:2] > 0).all()
    path = Path("reports/latest/results.json")
    results = json.loads(path.read_bytes())
    first, second = (row["runs"][0]["found"] for row in results["searches"][0]["rows"][:2])
    for cores, warned in ((2.2, False), (4, True)):
        first["busy_core_seconds"], second["busy_core_seconds"] = (
            cores * first["seconds"],
            2 * second["seconds"],
        )
        path.write_text(json.dumps(results))
        assert (f"from 2.0 to {cores:.1f} busy cores" in " ".join(command("report")[1].split())) == warned


def test_a_diverged_run_is_recorded_and_the_suite_goes_on(command):
    code, printed, _ = command("run", write_search(learning_rate=1e30), "--strict")
    rows = pd.read_csv("reports/latest/tables/search.csv").set_index("method")
    assert (code, dict(rows.failed), list(rows.accuracy.isna())) == (
        1,
        {"darts1": 1, "random": 0},
        [True, False],
    )
    assert "diverged in epoch 1; lower `learning_rate`" in " ".join(printed.split())
    assert harness.run(write_search(retrain_learning_rate=1e30))["search"].failed.tolist() == [1, 1]


class Planted(RandomCell):
    name = "planted"

    def find(self, job, context):
        return Found(architecture={1: cells.EMPTY, 2: DEAD_CONVOLUTION}[job.seed])


def test_a_cell_without_a_path_is_reported_and_one_without_convolutions_is_flagged(command, monkeypatch):
    monkeypatch.setitem(OPTIMIZERS, "planted", Planted)
    code, printed, _ = command("run", write_search(methods=["planted"], seeds=[1, 2]), "--strict")
    row, runs = (pd.read_csv(f"reports/latest/tables/{name}.csv").iloc for name in ("search", "search_runs"))
    assert (code, runs[0].cell, runs[0].status, runs[1].cell) == (
        0,
        cells.EMPTY,
        "degenerate",
        DEAD_CONVOLUTION,
    )
    assert (row[0].seeds, row[0].failed, row[0].accuracy) == (2, 1, runs[1].accuracy)
    text = " ".join(printed.split())
    assert re.search("not retrained.*planted seed 1", text)
    assert re.search("no convolution.*planted seed 2; random seed 2", text)

    options = ["--method", "planted", "--retrain-epochs", 1, "--out", "one", "--seed"]
    assert command("search", "own.npz", *options, 2)[0] == 0
    code, printed, errors = command("search", "own.npz", *options, 1)
    assert (code, cells.EMPTY in printed, "no path" in errors) == (1, True, True)
    assert [path.parent.name for path in Path("one").rglob("model.safetensors")] == ["earlier-1"]


@pytest.mark.processes
def test_a_killed_suite_resumes_from_its_last_epoch():
    suite = write_search(epochs=20)  # With few epochs, a fast machine ends the search before the kill.
    arguments = [sys.executable, "-m", "harness", "run", suite, "--workers", "1"]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not list(Path(".nas-harness/store/_checkpoints").glob("*.pt")) and process.poll() is None:
            time.sleep(0.02)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for worker in workers:  # They would follow their parent, but might search on until they notice.
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.kill()
    assert process.returncode == (1 if sys.platform == "win32" else -signal.SIGKILL)
    resumed = harness.run(suite, workers=2)["search_runs"]
    # Only a search that went on from the checkpoint has both conditions on record.
    (timed_on,) = (
        found["timed_on"] for found in map(json.loads, stored("search").details) if found["passes"]
    )
    assert [conditions.split(", ")[-1] for conditions in timed_on] == [
        "up to 1 at a time",
        "up to 2 at a time",
    ]
    unbroken = harness.run(suite, store="other")["search_runs"]
    pd.testing.assert_frame_equal(*(runs.drop(columns="search_seconds") for runs in (resumed, unbroken)))


def test_an_official_set_stands_beside_its_published_figures(data_file, command):
    data_file("breastmnist.npz")
    caps = {"train_images": 12, "val_images": 4, "test_images": 10, "epochs": 1, "batch_size": 2}
    methods = ["darts2", "zo-darts+"]
    code, printed, _ = command(
        "run", write_search(datasets=["breastmnist"], methods=methods, **caps | {"epochs": 4})
    )
    text = " ".join(printed.split())
    assert (code, "12 of 546 train, 4 of 78 val, 10 of 156 test" in text) == (0, True)
    assert "ResNet-18 at 28 px, published (1) 0.863 0.901" in text
    assert "Google AutoML Vision, published (1) 0.861 0.919" in text
    assert " 3.00 (2)" in text


def test_a_missing_set_is_not_run(command):
    code, printed, _ = command("run", "octmnist")
    assert (code, "octmnist: not run" in printed, "octmnist.npz?download=1" in printed) == (2, True, True)


@pytest.mark.parametrize(
    ("shape", "method"), [((8, 8, 1), "zo-darts+"), ((10, 9, 3), "darts1"), ((8, 8, 3), "resnet18")]
)
def test_one_search_saves_a_model_that_gives_the_printed_metrics(command, shape, method):
    arguments = ["search", write_npz(shape=shape), "--method", method, "--epochs", 5, "--retrain-epochs", 2]
    code, printed, _ = command(*arguments, "--batch-size", 4)
    folder, arrays = Path(f"reports/search/own-{method}-1"), np.load("own.npz")
    model, record = harness.load_model(folder), json.loads((folder / "search.json").read_bytes())
    probabilities, labels = model.predict(arrays["test_images"]), arrays["test_labels"].ravel()
    assert (code, printed.splitlines()[0]) == (0, model.architecture)
    assert f"Test accuracy   {(probabilities.argmax(1) == labels).mean():.3f}" in printed
    assert record["auc"] == pytest.approx(roc_auc_score(labels, probabilities[:, 1]))
    assert (folder / "cell.svg").exists() == ("input (0)" in printed) == (method != "resnet18")
    inputs = torch.tensor(arrays["test_images"]).view(-1, *shape).permute(0, 3, 1, 2) / 255
    np.testing.assert_allclose(model(inputs).softmax(1).detach(), probabilities, atol=1e-5)
    assert command(*arguments, "--batch-size", 4)[:2] == (0, printed)
    with pytest.raises(harness.HarnessError, match="takes uint8"):
        model.predict(inputs)


def test_a_file_that_is_no_model_is_refused():
    safetensors.torch.save_file({"weight": torch.ones(1)}, "other.safetensors")
    safetensors.torch.save_file({}, "later.safetensors", {"nas-harness": '{"format": 2}'})
    files = {
        "other.safetensors": "not a model",
        write_npz(): "not a model",
        "later.safetensors": "Upgrade",
        ".": "no file",
    }
    for path, message in files.items():
        with pytest.raises(harness.HarnessError, match=message):
            harness.load_model(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search", "chestmnist"], "is a multi-label set"),
        (["search", "VesselMNIST3D"], "is a 3D set"),
        (["search", "breastmnist"], "`nas-harness data fetch breastmnist`"),
        (["search", "digits", "--retrain-batch-size", 10**9], "MB are free"),
        (["search", "digits", "--method", "zo-darts++"], "Did you mean 'zo-darts+'"),
        (
            ["search", "digits", "--method", "zo-darts+", "--epochs", 1, "--batch-size", 100],
            "no architecture step",
        ),
        (["search", "digits", "--train-images", 9], "10 classes"),
        (
            ["search", "digits", "--method", "zo-darts+", "--option", "twin=author"],
            "twin: must be 'matched' or 'authors'",
        ),
        (["search", "digits", "--method", "snip", "--option", "refit_every=2"], "does not learn"),
        (["search", "digits", "--option", "twin"], "KEY=VALUE"),
        (["search", "digits", "--option", "cels=300"], "Did you mean 'cells'"),
        (["run", "small.yaml"], "on own.npz, zo-darts would take no architecture step"),
    ],
)
def test_a_mistake_exits_2_before_any_work(command, arguments, message):
    write_search(methods=["darts1", "zo-darts"], epochs=3)
    code, printed, errors = command(*arguments)
    assert (code, printed, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert not Path("reports").exists()


def test_zero_cost_keeps_the_best_cell_and_stands_on_the_same_clock(command):
    methods = [{"name": "zero-cost", "cells": 12, "proxies": ["params"]}, "zo-darts+"]
    tables = harness.run(write_search(methods=methods), workers=1)
    (zero_cost, reference), run = tables["search"].iloc[:2].itertuples(), tables["search_runs"].iloc[0]
    drawn = sorted(connected_cells(), key=lambda cell: derive_seed("zero-cost", run.seed, cell))[:12]
    assert run.cell == max(drawn, key=lambda cell: SPACES["nb201"].sizes(cell, 2).params)
    assert zero_cost.time_ratio == pytest.approx(zero_cost.search_seconds / reference.search_seconds)
    assert (zero_cost.passes, np.isnan(zero_cost.pass_ratio), zero_cost.failed) == (0, True, 0)
    assert "Cells scored" in command("report")[1]
    with pytest.raises(harness.HarnessError, match="no cell has a score under dss"):
        harness.search("own.npz", "zero-cost", options={"cells": 2, "proxies": ["dss"]}, **SMALL)


@pytest.mark.parametrize("method", ["darts1", "random"])
def test_the_command_is_fast_and_compact_unless_told_otherwise(method):
    def protocol(**arguments):
        result = harness.search(write_npz(), method, epochs=1, retrain_epochs=1, **arguments)
        job = json.loads((result.folder / "search.json").read_bytes())["retraining"]
        return job.get("recipe", "paper"), harness.load_model(result.folder).skeleton

    assert protocol(out="new") == protocol(out="new") == ("fast", "compact")
    assert protocol(out="old", recipe="paper", skeleton="paper") == ("paper", "paper")
    assert protocol(out="old", recipe="fast") == ("fast", "compact")


def test_a_suite_without_controls_trains_none_and_names_none():
    keys = {"recipe": "fast", "skeleton": "compact", "retrain_epochs": 1, "random_cells": 2}
    rows = harness.run(write_search(methods=["zo-darts"], controls=False, **keys))["search"]
    assert rows.method.tolist() == ["zo-darts", "random"]
    assert rows.control.isna().all()
    assert len(stored("search")) == 2


def test_a_report_from_before_recipes_is_not_compared_with_a_fast_one(command):
    keys = {"methods": ["random"], "retrain_batch_size": 4, "retrain_learning_rate": 0.01, "random_cells": 0}
    harness.run(write_search(**keys), out="old")
    harness.run(write_search(**keys, recipe="fast"), out="new")
    provenance = json.loads(Path("old/provenance.json").read_bytes())
    del provenance["searches"][0]["recipe"]
    Path("old/provenance.json").write_text(json.dumps(provenance))
    assert "the runs differ in recipe" in " ".join(command("compare", "old", "new")[1].split())
