"""What users have stored still opens. The files in stores/ are frozen: never write them again.

In the checkpoints and the model, long tensors were replaced by a repeating pattern, so that they compress.
"""

import lzma
import shutil
from pathlib import Path

import cells
import pytest
from small_images import context, make_split, retraining_job, search_job, write_search

import harness
from harness.execution.worker import Worker
from harness.searchers import SEARCHERS
from harness.training.retraining import Retraining

FROZEN = Path(__file__).parent / "stores"


def unpack(name):
    Path(name).write_bytes(lzma.decompress((FROZEN / f"{name}.xz").read_bytes()))
    return name


def test_a_search_checkpoint_of_format_1_resumes_within_its_round():
    unpack("search-1.pt")
    found = SEARCHERS["zo-darts"](round_steps=4).find(search_job(2), context("search-1", stop_at=1))
    assert (found.epochs, found.passes, found.alpha_steps) == (2, 13, 1)
    # The twins start from one pattern, and stay close only if both are read as they were written.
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
    assert (list(runs.passes), list(runs.parameters)) == ([6, 0], [397_746, 106_098])
