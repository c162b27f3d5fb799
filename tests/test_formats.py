"""Files that users have stored still open. The files in stores/ are frozen, so never write them again.

In the checkpoints and the model, long tensors were replaced by a repeating pattern, so that they compress.
Each project archive holds a few tiny suites, their plug-in and data, and all that a release wrote for them.
"""

import lzma
import shutil
import tarfile
from pathlib import Path

import cells
import pytest
from small_images import context, make_split, retraining_job, search_job, write_search

import harness
from harness.commands.report import frames, read_results
from harness.execution.worker import Worker
from harness.optimizers import OPTIMIZERS
from harness.training.retraining import Retraining

FROZEN = Path(__file__).parent / "stores"


def unpack(name):
    """Decompress a frozen file into the working folder, and return its name."""
    Path(name).write_bytes(lzma.decompress((FROZEN / f"{name}.xz").read_bytes()))
    return name


def test_a_search_checkpoint_of_format_1_resumes_within_its_round():
    unpack("search-1.pt")
    found = OPTIMIZERS["zo-darts"](round_steps=4).find(search_job(2), context("search-1", stop_at=1))
    assert (found.epochs, found.passes, found.alpha_steps) == (2, 13, 1)
    # The network and its twin network start from one pattern, and stay close only if both are read correctly.
    assert found.rounds[0]["gap"] < 1e-4


def test_a_retraining_checkpoint_of_format_1_resumes():
    unpack("retraining-1.pt")
    _, trained = Retraining(cells.CONV_FREE, retraining_job(2), context("retraining-1", stop_at=1)).run()
    assert (trained.parameters, trained.val_auc) == (72_498, 1)


def test_a_model_of_format_1_predicts_as_it_did():
    model = harness.load_model(unpack("model-1.safetensors"))
    assert model.predict(make_split(2).images)[:, 1] == pytest.approx([0.530808, 0.568644], abs=1e-4)


def test_searches_in_a_store_of_format_1_are_not_run_again(monkeypatch):
    shutil.copytree(FROZEN / "format-1", "store")
    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a stored result was not found"))
    runs = harness.run(write_search(epochs=1, retrain_epochs=1), store="store", out=None)["search_runs"]
    assert list(runs.passes) == [6, 0]
    assert list(runs.parameters) == [397_746, 106_098]


def unpack_project(release):
    with tarfile.open(FROZEN / f"project-{release}.tar.xz") as archive:
        archive.extractall(filter="data")


@pytest.fixture
def computed(monkeypatch):
    """Return a list that collects the kind of each result that a worker computes."""
    kinds = []
    original = Worker.run

    def spy(worker, task):
        kinds.extend(parameters["task"] for parameters in task.parameters())
        return original(worker, task)

    monkeypatch.setattr(Worker, "run", spy)
    return kinds


@pytest.mark.parametrize("release", ["9d3b684", "d0ba0df"])
def test_a_released_report_of_each_kind_opens(release):
    unpack_project(release)
    methods = {"ranking": "mine", "selection": "bayes-opt", "search": "blend"}
    for kind, method in methods.items():
        tables = frames(read_results(Path("reports", kind)))
        assert method in set(tables[kind].method)
    if release == "d0ba0df":
        assert len(frames(read_results(Path("reports/truth")))["truth_runs"]) == 6


@pytest.mark.parametrize("release", ["9d3b684", "d0ba0df"])
def test_released_scores_of_a_users_space_cost_only_a_check(release, computed, write_suite):
    unpack_project(release)
    keys = {"benchmarks": [{"file": "mlp.csv", "space": "mlp"}], "architectures": 12, "seeds": [0]}
    suite = write_suite(plugins=["own.py"], methods=["params"], timed_architectures=1, **keys)
    harness.run(suite, out=None)
    assert computed.count("score") == 2 * 3  # The check repeats params and flops on 3 of the 12.


def test_released_trainings_in_a_users_space_are_only_rehearsed(computed):
    unpack_project("d0ba0df")
    assert len(harness.run("own-truth.yaml", out=None)["truth_runs"]) == 6
    assert computed == ["rehearsal"] * 3
