"""Sequential optimizers, plug-ins and given cells in searches that really train."""

import json
import shutil
from pathlib import Path

import cells
import pandas as pd
import pytest
import torch
from small_images import write_npz, write_search

import harness
from harness.commands.report import frames
from harness.commands.run import run_suites
from harness.optimizers.scoring import draw_cells
from harness.optimizers.sequential import base, rehearsal
from harness.spaces import SPACES
from harness.spaces.nb201.cell import to_text

QUICK = {"recipe": "fast", "skeleton": "compact", "retrain_epochs": 2, "random_cells": 0}
ALL_SKIP = to_text(["skip_connect"] * 6)
LISTED = """
import os

import harness


@harness.optimizer
def listed(search):
    for arch in open("cells.txt").read().split()[int(os.getenv("SKIPPED", 0)) :]:
        search.train(arch, short=True)
        search.train(arch)
"""


@pytest.fixture
def listed(monkeypatch):
    """Write a plug-in that trains the cells of a file, first briefly and then in full."""
    for module in (base, rehearsal):
        monkeypatch.setattr(module, "all_cells", lambda: [cells.EMPTY, ALL_SKIP, cells.MIXED])
    Path("listed.py").write_text(LISTED)
    Path("cells.txt").write_text(f"{cells.EMPTY} {ALL_SKIP} {cells.MIXED}")

    def run(**keys):
        suite = write_search(methods=["listed"], plugins=["listed.py"], **QUICK | {"budget": 4} | keys)
        return harness.run(suite, out=None)

    return run


def test_a_search_returns_the_cell_that_its_trainings_favour_and_counts_their_cost(listed):
    tables = listed()
    trials, run = tables["search_trials"], tables["search_runs"].iloc[0]
    assert trials.arch.tolist() == [cells.EMPTY] * 2 + [ALL_SKIP] * 2 + [cells.MIXED] * 2
    assert trials.val_accuracy[:2].tolist() == [0, 0]  # A cell with no path is not trained.
    full = trials[~trials.short].set_index("arch").val_accuracy
    assert 100 * run.val_accuracy == pytest.approx(full[run.cell]) == full.max()

    def flops(cell):
        Path("one.txt").write_text(cell)
        return harness.search("own.npz", "given:one.txt", retrain_epochs=1, overwrite=True).flops

    # Each edge holds each operation equally often, and FLOPs add up over the edges.
    uniform_cells = [to_text([name] * 6) for name in ("nor_conv_1x1", "nor_conv_3x3")]
    mean_flops = (3 * flops(ALL_SKIP) + sum(map(flops, uniform_cells))) / 5
    epochs = (1 + 2) / 2  # A short training of 1 epoch, and a full one of 2.
    assert run.cost_trainings == pytest.approx(epochs * (flops(ALL_SKIP) + flops(cells.MIXED)) / mean_flops)


def test_a_stored_search_is_stale_once_its_plugin_behaves_differently(listed, monkeypatch):
    def stored_searches():
        return pd.read_parquet(".nas-harness/store").parameters.str.contains('"method": "listed"').sum()

    first = listed()["search_trials"]
    pd.testing.assert_frame_equal(listed()["search_trials"], first)
    assert stored_searches() == 1
    Path("cells.txt").write_text(f"{ALL_SKIP} {cells.MIXED}")
    assert len(listed()["search_trials"]) == 4
    monkeypatch.setenv("SKIPPED", "1")
    assert len(listed()["search_trials"]) == 2


def test_a_rehearsal_leaves_nothing_in_a_plugins_global_variables(listed):
    Path("caching.py").write_text(
        "import harness\nSEEN = {}\n@harness.optimizer\ndef caching(search):\n"
        "    for arch in search.architectures:\n"
        "        if arch not in SEEN:\n"
        "            SEEN[arch] = search.train(arch)\n"
    )
    result = harness.search(write_npz(), "caching", plugins=["caching.py"], retrain_epochs=1)
    assert len(json.loads((result.folder / "search.json").read_bytes())["found"]["trials"]) == 3


def test_a_plugins_torch_settings_change_no_training(listed):
    Path("cells.txt").write_text(cells.MIXED)
    plain = listed()["search_runs"].drop(columns="search_seconds")
    settings = "torch.set_default_dtype(torch.float64); torch.set_grad_enabled(False)"
    Path("listed.py").write_text(LISTED.replace("(search):", f"(search):\n    import torch; {settings}"))
    shutil.rmtree(".nas-harness")
    pd.testing.assert_frame_equal(listed()["search_runs"].drop(columns="search_seconds"), plain)
    assert (torch.get_default_dtype(), torch.is_grad_enabled()) == (torch.float32, True)


def test_a_plugin_that_crashes_is_a_failed_run_with_its_line(listed):
    Path("cells.txt").write_text("no-cell")
    run = listed()["search_runs"].iloc[0]
    assert (run.status, "listed.py, line 10" in run.reason) == ("crashed", True)


def test_on_a_table_a_plugin_is_computed_again_once_it_behaves_differently(write_suite, monkeypatch):
    Path("listed.py").write_text(LISTED.replace("search.train(arch, short=True)", "pass"))
    Path("cells.txt").write_text(" ".join(cells.ALL[:3]))
    pd.DataFrame({"arch": cells.ALL[:3], "accuracy": [93, 92, 91]}).to_csv("truth.csv")
    keys = {"benchmarks": ["truth.csv"], "architectures": "all", "budgets": [1], "plugins": ["listed.py"]}
    suite = write_suite(kind="selection", methods=["listed"], **keys)
    for skipped, accuracy in enumerate([93, 92]):
        monkeypatch.setenv("SKIPPED", str(skipped))
        assert harness.run(suite, out=None)["selection"].set_index("method").accuracy["listed"] == accuracy


def test_given_cells_are_dealt_out_to_the_seeds():
    pd.DataFrame({"arch": [cells.MIXED, ALL_SKIP], "note": ["a", "b"]}).to_csv("found.csv", index=False)
    keys = QUICK | {"methods": [{"name": "given", "file": "found.csv"}], "retrain_epochs": 1}
    runs = harness.run(write_search(seeds=[4, 2], **keys), out=None)["search_runs"][:2]
    assert dict(zip(runs.seed, runs.cell, strict=True)) == {4: cells.MIXED, 2: ALL_SKIP}
    assert (runs.accuracy.notna().all(), runs.cost_trainings.isna().all()) == (True, True)
    with pytest.raises(harness.HarnessError, match="list 2 `seeds`"):
        harness.run(write_search(seeds=[1, 2, 3], **keys))
    Path("found.csv").write_text(f"arch\n{cells.MIXED}\nwrong\n")
    with pytest.raises(harness.HarnessError, match=r"found.csv, \w+ 3"):
        harness.run(write_search(seeds=[1, 2], **keys))


def test_the_command_trains_its_trials_within_the_limits(command, monkeypatch):
    monkeypatch.setattr(base, "all_cells", lambda: cells.ALL[-3:])
    options = ["--method", "random-search", "--budget", 2, "--retrain-epochs", 1, "--max-params", 70_000]
    assert command("search", write_npz(), *options)[0] == 0
    record = json.loads(Path("reports/search/own-random-search-1/search.json").read_bytes())
    accuracies = [trial["val_accuracy"] for trial in record["found"]["trials"]]
    assert (len(accuracies), record["parameters"] <= 70_000) == (2, True)
    assert max(accuracies) == pytest.approx(100 * record["trained"]["val_accuracy"])
    code, _, errors = command("search", "own.npz", "--method", "darts1", "--budget", 2)
    assert (code, "takes no budget" in errors) == (2, True)


def test_a_plugin_rankers_favourites_are_trained_and_its_scoring_is_charged():
    Path("mine.py").write_text(
        "import harness\n@harness.ranker(proxies=['params'])\ndef largest(scores):\n    return scores.params"
    )
    suite = write_search(methods=["largest"], plugins=["mine.py"], budget=1, scored_cells=4, **QUICK)
    results = run_suites([suite], None, None, Path("store"), workers=1, device="cpu")
    assert results.tables[0].provenance()["scored_cells"] == 4
    tables = frames(results)
    (trial,), run = tables["search_trials"].itertuples(), tables["search_runs"].iloc[0]
    assert trial.arch == max(draw_cells(4, seed=1), key=lambda cell: SPACES["nb201"].sizes(cell, 2).params)
    assert run.cost_trainings > trial.cost_trainings > 0
