"""These tests check the scores of every cell: the script that makes them, and the pick that reads them."""

import importlib.util
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cifar_copies import BINARY, batch_files, pin_tiny_cifar10, write_files
from small_images import context, search_job, write_search

import harness
from harness.core.errors import HarnessError
from harness.core.options import check_arguments
from harness.data.images.datasets import load_dataset
from harness.data.images.image_sets import load_pool
from harness.data.images.splits import Split
from harness.data.space_scores import NB201_PROXIES, NB201_SCORES, SpaceScores, read_space_scores
from harness.experiments.sample.tasks import ScoreTask, ScoringConditions
from harness.optimizers import ZeroCost
from harness.optimizers.base import SearchJob
from harness.optimizers.whole_space import WholeSpace
from harness.proxies import PROXIES
from harness.spaces import SPACES
from harness.spaces.nb201.cell import all_cells, connected_cells, to_text
from harness.training.jobs import Job

SPACE = SPACES["nb201"]
LARGEST_CELL = to_text(["nor_conv_3x3"] * 6)
FEW_CELLS = (all_cells()[0], *connected_cells()[:2])


@pytest.fixture
def tiny_cifar(monkeypatch, tmp_path):
    split_file = pin_tiny_cifar10(monkeypatch)["cifar-split.txt"]
    write_files("data", batch_files(BINARY) | {"cifar-split.txt": split_file})
    monkeypatch.setenv("NAS_HARNESS_DATA", str(tmp_path / "data"))


@pytest.fixture
def script(tiny_cifar):
    """Return the script, cut down to three cells and a batch of two."""
    path = Path(harness.__file__).parents[1] / "tools/score_nb201.py"
    specification = importlib.util.spec_from_file_location("score_nb201", path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    module.all_cells = lambda: FEW_CELLS
    module.BATCH_SIZE = 2
    return module


def run_script(script, arguments, out):
    script.main(f"--workers 1 --device cpu --proxies params nwot --out {out} {arguments}".split())
    return read_space_scores(Path(out))


@cache
def sizes_of_all_cells():
    return pd.DataFrame([SPACE.sizes(cell, 10) for cell in all_cells()], all_cells(), dtype=float)


@pytest.fixture
def ship(tiny_cifar, monkeypatch, tmp_path):
    """Return a function that ships every cell's params and flops, from their closed form."""
    monkeypatch.setattr("harness.data.downloads.sources.shipped_folder", lambda _: tmp_path)
    sizes = sizes_of_all_cells()
    scores = SpaceScores(
        values=sizes,
        statuses=pd.DataFrame("ok", sizes.index, sizes.columns),
        image_set="cifar10",
        conditions=ScoringConditions.draw(SPACE, load_pool("cifar10"), 2, seed=0).parameters,
        versions={name: PROXIES[name].version for name in sizes},
        machines=["another machine"],
    )

    def write(**changes):
        replace(scores, **changes).write(NB201_SCORES.obtain())

    write.scores = scores
    return write


def cifar_job(seed=1001):
    dataset = load_dataset("cifar10", 8).capped(20, 20, None)
    return SearchJob(dataset.train, dataset.val, 10, True, 1, 4, 0.1, seed)


def test_the_script_resumes_and_merges_to_the_scores_of_a_plain_task(script, monkeypatch, capsys):
    first = run_script(script, "--cells 2 --store one", "first.parquet")
    assert first.statuses.nwot.tolist() == ["degenerate", "ok", ""]
    assert "INCOMPLETE" in capsys.readouterr().out
    assert run_script(script, "--seconds 0 --store empty", "none.parquet").values.isna().all(axis=None)
    whole = run_script(script, "--merge first.parquet --store two", "whole.parquet")
    assert "1 of 1 cells" in capsys.readouterr().out
    assert whole.is_done.all(axis=None)
    assert whole.values.params.tolist() == [SPACE.sizes(cell, 10).params for cell in FEW_CELLS]
    conditions = ScoringConditions.draw(SPACE, load_pool("cifar10"), 2, seed=0)
    (nwot,) = ScoreTask(conditions, FEW_CELLS[2], (PROXIES["nwot"],), 60).run("cpu")
    assert whole.values.nwot.iloc[2] == pytest.approx(nwot.value, rel=1e-7)
    assert "(cpu, torch" in whole.machines[0]

    Path("two").rename("one/two")
    monkeypatch.delattr(ScoringConditions, "score")
    packed = run_script(script, "--cells 0 --store one", "packed.parquet")
    pd.testing.assert_frame_equal(packed.values, whole.values)

    replace(whole, versions=whole.versions | {"nwot": -1}).write(Path("old.parquet"))
    renewed = run_script(script, "--cells 0 --store empty", "old.parquet")
    assert renewed.is_done.sum().to_dict() == {"params": 3, "nwot": 0}
    script.SEED = 1
    with pytest.raises(HarnessError, match="other conditions"):
        run_script(script, "--merge whole.parquet", "other.parquet")


def test_scores_beyond_the_range_of_float32_are_kept():
    values = pd.DataFrame({"huge": [1e50, np.nan], "tiny": [1e-60, 0], "usual": [0.1, -3]}, ["a", "b"])
    statuses = pd.DataFrame("ok", values.index, values.columns)
    SpaceScores(values, statuses, "cifar10", {}, dict.fromkeys(values, 1), []).write(Path("scores.parquet"))
    np.testing.assert_allclose(read_space_scores(Path("scores.parquet")).values, values, rtol=1e-7)


def test_the_pick_is_the_best_of_all_cells_and_costs_a_pass_of_each(ship):
    ship()
    optimizer = ZeroCost(cells="all", proxies=["params", "flops"])
    found = optimizer.find(cifar_job(), context())
    assert (found.architecture, found.candidates) == (LARGEST_CELL, 15_625)
    assert "every seed picks the same cell" in optimizer.caveat
    images = Split(np.broadcast_to(np.uint8(0), (25_000, 32, 32, 3)), np.zeros(25_000, int))
    training = Job(images, images, 10, True, 200, 256, 0.1, seed=0, size=(16, 5))
    cost = optimizer.cost_trainings(found, cifar_job(), training)
    assert cost == pytest.approx(15_625 * 2 / (200 * 25_000))


def test_shipped_scores_that_this_machine_does_not_reproduce_are_refused(ship):
    optimizer = ZeroCost(cells="all", proxies=["params"])
    ship(values=-ship.scores.values)
    key_before = optimizer.parameters()
    with pytest.raises(HarnessError, match=r"scores of params disagree.*another machine"):
        optimizer.find(cifar_job(), context())
    ship(conditions=ship.scores.conditions | {"batch": "another"})
    assert optimizer.parameters() != key_before
    with pytest.raises(HarnessError, match="another batch"):
        optimizer.find(cifar_job(), context())


def test_what_was_not_shipped_is_refused_before_any_work(ship):
    statuses = ship.scores.statuses.copy()
    statuses.iloc[7, 1] = ""
    ship(statuses=statuses, versions=ship.scores.versions | {"params": -1})
    for proxy in ("params", "flops", "snip"):
        with pytest.raises(HarnessError, match=f"none for this version of {proxy}.*Set `cells` to a number"):
            ZeroCost(cells="all", proxies=[proxy]).check(cifar_job())
    with pytest.raises(HarnessError, match="shipped only for cifar10"):
        ZeroCost(cells="all").check(search_job())
    NB201_SCORES.obtain().write_bytes(b"PAR1")
    with pytest.raises(HarnessError, match=r"damaged.*score_nb201"):
        ZeroCost(cells="all").check(cifar_job())


@pytest.mark.parametrize("cells", ["every", 1, 15_625, 10.0, True])
def test_another_number_of_cells_is_refused(cells):
    with pytest.raises(HarnessError, match="cells: must be `all` or a number from 2 to 15,000"):
        check_arguments(ZeroCost, {"cells": cells})


def test_a_benchmark_gives_the_shipped_scores_as_columns(ship):
    ship()
    table = harness.benchmark("nb201/cifar10-analog", measures="shipped_flops").table()
    assert list(table) == ["accuracy", "shipped_flops", "params", "flops"]
    assert table.shipped_flops.tolist() == table.flops.tolist()


def test_the_shipped_file_is_complete_and_current():
    advice = "Run `python tools/score_nb201.py`, and commit its output."
    scores = read_space_scores(NB201_SCORES.obtain())
    assert scores.versions == {name: PROXIES[name].version for name in NB201_PROXIES}, advice
    assert scores.conditions["space_version"] == SPACE.version, advice
    assert scores.is_done.all(axis=None), advice
    np.testing.assert_array_equal(scores.values[["params", "flops"]], sizes_of_all_cells())
    assert NB201_SCORES.obtain().stat().st_size < 10**6


@pytest.mark.slow
def test_this_machine_reproduces_every_shipped_proxy(data_file):
    data_file("cifar10-sample.npz")
    job = search_job()
    job = replace(job, train=replace(job.train, image_set="cifar10"))
    whole_space = WholeSpace([PROXIES[name] for name in NB201_PROXIES], job)
    for cell in connected_cells()[::1000]:
        whole_space.check(cell, "cpu")  # This raises if a score disagrees.


@pytest.mark.slow
def test_a_suites_table_says_that_the_pick_rests_on_shipped_scores(ship, command):
    ship()
    method = {"name": "zero-cost", "cells": "all", "proxies": ["params"]}
    suite = write_search(datasets=["cifar10"], image_size=8, seeds=[1001, 1002], methods=[method])
    code, printed, _ = command("run", suite, "--workers", 1, "--out", "report")
    assert code == 0
    assert "reads shipped scores of all 15,625 cells" in " ".join(printed.split())
    runs = pd.read_csv("report/tables/search_runs.csv")
    assert runs[runs.method.str.startswith("zero-cost")].cell.tolist() == [LARGEST_CELL] * 2
