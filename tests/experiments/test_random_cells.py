"""Percentiles among random cells, and the random search of equal seconds."""

import json
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, percentileofscore
from small_images import write_search
from tables import search_row

import harness
from harness.core.hashing import derive_seed
from harness.core.status import Status
from harness.evaluators.tasks import TrainTask, draw_distinct
from harness.execution.task import Result
from harness.experiments.search.rows import SearchRow
from harness.optimizers import OPTIMIZERS, RandomCell
from harness.optimizers.base import Found
from harness.spaces import SPACES
from harness.stats.interval import mean_with_interval
from harness.stats.percentiles import percentile, wins
from harness.training.jobs import Trained

SEEDS = [1, 2, 3, 4, 5, 6]


def planted_figure(cell, name):
    """Return an accuracy on 12 images. Most are clear of the majority baseline, as percentiles need."""
    return [7, 9, 10, 10, 11, 11, 11, 12][derive_seed(name, cell) % 8] / 12


@pytest.fixture
def planted(monkeypatch):
    """Each training takes 2 s. Of three methods that search for 7 s, one is perfect, and one fails once."""

    def work(task, context):
        accuracy = 1 if task.architecture == cells.MIXED else planted_figure(task.architecture, "test")
        right = np.arange(len(task.test)) < round(12 * accuracy)
        validation = planted_figure(task.architecture, "val")
        trained = Trained(parameters=1, best_epoch=1, val_accuracy=validation, val_auc=0.5, seconds=2)
        predicted = np.eye(2)[np.where(right, task.test.labels, 1 - task.test.labels)]
        return Result(Status.OK, 0.5, predicted.ravel(), details=trained.model_dump_json())

    def method(name, choose):
        def find(_, job, context):
            return Found(architecture=choose(job.seed), seconds=7, candidates=1)

        monkeypatch.setitem(OPTIMIZERS, name, RandomCell.variant(name=name, find=find))

    monkeypatch.setattr(TrainTask, "work", work)
    method("perfect", lambda _: cells.MIXED)
    method("unlucky", lambda seed: cells.EMPTY if seed == 1 else cells.MIXED)
    method("broken", lambda _: cells.EMPTY)
    return harness.run(write_search(methods=["perfect", "unlucky", "broken"], seeds=SEEDS, random_cells=18))


def graded():
    rows = pd.read_parquet(".nas-harness/store")
    rows = rows[rows.parameters.str.contains('"task": "grade"')]
    return pd.DataFrame(map(json.loads, rows.parameters)).assign(accuracy=rows.value.to_numpy())


def test_percentiles_are_scipys_and_a_failed_search_is_the_lowest(planted):
    runs, rows = planted["search_runs"], planted["search"].set_index("method")
    (sample,) = (
        table["random_cells"]
        for table in json.loads(Path("reports/latest/results.json").read_bytes())["searches"]
    )
    expected = [0 if np.isnan(x) else percentileofscore(sample, x, "mean") for x in runs.accuracy]
    assert (len(sample), runs.percentile.tolist()) == (18, pytest.approx(expected))
    assert dict(rows.percentile) == pytest.approx(dict(runs.groupby("method").percentile.mean()))
    assert rows.percentile["unlucky"] == pytest.approx(rows.percentile["perfect"] * 5 / 6)
    by_seed = runs.pivot(index="seed", columns="method", values="accuracy")
    assert rows.over_random["unlucky"] == pytest.approx((by_seed.unlucky - by_seed.random).mean())
    assert rows.percentile_low.between(0, rows.percentile).all()
    assert rows.percentile_high.between(rows.percentile, 100).all()


def test_the_random_search_spends_the_seconds_and_chooses_on_validation(planted):
    drawn = draw_distinct(SPACES["nb201"], 24)
    assert sorted(graded().architecture) == sorted(drawn)  # Four of 2 s each are begun within 7 s.
    sample = [planted_figure(cell, "test") for cell in drawn[:18]]
    picks = [max(drawn[turn::6], key=lambda cell: planted_figure(cell, "val")) for turn in range(6)]
    expected = np.mean([percentileofscore(sample, planted_figure(cell, "test"), "mean") for cell in picks])
    row = planted["search"].iloc[0]
    assert (row.random_search, row.over_random_search) == pytest.approx((expected, row.percentile - expected))


def test_the_report_says_which_beat_random_and_at_what_cost(planted):
    report = Path("reports/latest/report.md").read_text(encoding="utf-8").replace("\\", "")
    assert (
        f"perfect (percentile {planted['search'].percentile[0]:.0f}, in 7 s) can be shown to beat" in report
    )
    assert "random cell beats the cells found by broken" in report
    assert {"distribution", "percentile"} < {
        p.stem.split("-")[-1] for p in Path("reports/latest/figures").iterdir()
    }


def test_the_fast_recipe_places_real_searches_and_keeps_no_checkpoint():
    training = {"retrain_epochs": 6, "retrain_batch_size": 4}
    suite = write_search(recipe="fast", skeleton="compact", epochs=1, random_cells=3, **training)
    rows = harness.run(suite, out=None)["search"]
    assert rows.percentile.between(0, 100).all()
    assert rows.percentile_low.isna().all()  # One seed.
    assert not list(Path(".nas-harness/store/_checkpoints").iterdir())


@pytest.mark.parametrize("lead", [0, 0.8])
def test_the_interval_covers_the_true_percentile(lead):
    rng, truth = np.random.default_rng(0), 100 * norm.cdf(lead / np.sqrt(2))
    intervals = [percentile(wins(rng.normal(lead, size=16), rng.normal(size=160))) for _ in range(300)]
    assert 0.92 < np.mean([interval.low <= truth <= interval.high for interval in intervals]) < 0.99


def test_a_shares_interval_stays_between_zero_and_one():
    share = mean_with_interval(np.array([0, 0, 0.1]))
    assert share.low < 0 == SearchRow(**dict(search_row("zo-darts+", 0.8)) | {"zeros": share}).zeros.low
