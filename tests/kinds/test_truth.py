"""Suites of `kind: truth`, and the benchmark that one of them made."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import kendalltau
from small_images import write_npz

import harness
from harness.commands.loading import load_suite
from harness.core.files import shipped
from harness.core.hashing import derive_seed
from harness.core.status import Status
from harness.data.benchmarks import BENCHMARKS
from harness.execution.task import Result
from harness.execution.worker import Worker
from harness.kinds.images.tasks import Grading, draw_distinct
from harness.spaces import SPACES
from harness.training.jobs import Trained


def write_truth(**keys):
    suite = {"kind": "truth", "datasets": [write_npz()], "architectures": 3, "retrain_epochs": 2}
    Path("own.yaml").write_text(yaml.safe_dump(suite | keys))
    return "own.yaml"


def plant(monkeypatch, noise):
    """The first architecture diverges under seed 2."""

    def work(task, context):
        if task.architecture == draw_distinct(SPACES["nb201"], 1)[0] and task.job.seed == 2:
            return Result(Status.ERROR, reason="planted")
        own, luck = (derive_seed(task.architecture, *its) % 1000 / 4000 for its in ((), task.parameters()))
        trained = Trained(parameters=1, best_epoch=1, val_accuracy=0.5, val_auc=0.5, seconds=2)
        return Result(
            Status.OK, own + noise * luck / 4, np.array([1 - own, own]), details=trained.model_dump_json()
        )

    monkeypatch.setattr(Grading, "work", work)


def test_a_table_is_trained_once_and_read_back_as_a_truth(command, monkeypatch):
    tables = harness.run(write_truth(longer=1))
    truth, runs = tables["truth"], tables["truth_runs"]
    header = "suite,dataset,arch,params,seconds,val_accuracy,accuracy,accuracy_2\n"
    assert Path("reports/latest/tables/truth.csv").read_text(encoding="utf-8").startswith(header)
    assert list(zip(runs.seed, runs.epochs, strict=True)) == [(1, 2), (2, 2), (1, 10), *[(1, 2), (2, 2)] * 2]
    assert runs.curve.str.split().map(len).tolist() == runs.epochs.tolist()
    assert truth.accuracy_2.tolist() == runs.accuracy[runs.seed == 2].tolist()
    assert not list(Path(".nas-harness/store/_checkpoints").iterdir())

    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a stored training was done again"))
    code, printed, errors = command("run", "own.yaml", "--out", "again")
    assert (code, "rank" in errors, "recipe fast, skeleton compact" in printed) == (0, True, True)
    assert command("report", "again")[:2] == (0, printed)
    assert command("compare", "reports/latest", "again", "--strict")[0] == 0


@pytest.mark.parametrize(("noise", "warned"), [(0.2, False), (12, True)])
def test_its_reliability_is_kendalls_tau_between_the_seeds(command, monkeypatch, noise, warned):
    plant(monkeypatch, noise)
    code, printed, errors = command("run", write_truth(architectures=40, longer=20), "--strict")
    truth, runs = (pd.read_csv(f"reports/latest/tables/{name}.csv") for name in ("truth", "truth_runs"))
    second, text = truth.accuracy_2.fillna(-1), " ".join(printed.split())
    assert f"Between seeds 40 {kendalltau(truth.accuracy, second)[0]:.3f} [" in text
    longer = kendalltau(runs.accuracy[runs.epochs == 10], second[:20])[0]
    assert f"5 times as long 20 {longer:.3f} [" in text
    assert ("disagree too much" in text) == ("disagree too much" in " ".join(errors.split())) == warned
    assert (code, "Trainings that failed: 1. Reason: planted." in text) == (1, True)

    row = harness.evaluate(truth[["arch", "accuracy"]], "reports/latest/tables/truth.csv").iloc[0]
    known = truth.dropna()
    assert (row.kendall, row.ceiling) == pytest.approx((1, kendalltau(known.accuracy, known.accuracy_2)[0]))


def test_a_table_of_two_image_sets_is_not_read_as_one(monkeypatch):
    plant(monkeypatch, 1)
    truth = harness.run(write_truth(datasets=[write_npz("a.npz"), write_npz("b.npz", (9, 9, 3))]))["truth"]
    with pytest.raises(harness.HarnessError, match=r"several data sets: a\.npz, b\.npz"):
        harness.evaluate(truth[["arch", "params"]], truth)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seeds": [1]}, "list two or more"),
        ({"longer": 4}, "at most `architectures`, 3"),
        ({"space": "nb102"}, "Did you mean"),
        ({"space": "nb101", "skeleton": "compact"}, "nb101 has only paper"),
        ({"architectures": 15_300}, "distinct architectures"),
    ],
)
def test_a_mistake_exits_2_before_any_work(command, keys, message):
    code, printed, errors = command("run", write_truth(**keys))
    assert (code, printed, message in errors) == (2, "", True)


def train_own_space(width, **options):
    Path("widths.py").write_text(
        "import harness\nfrom torch import nn\n"
        "@harness.space(image_size=4)\n"
        "def widths(arch, classes):\n"
        f"    layers = nn.Linear(48, {width}), nn.Dropout(), nn.Linear({width}, classes)\n"
        "    return nn.Sequential(nn.Flatten(), *layers)\n"
    )
    suite = write_truth(plugins=["widths.py"], space="widths", architectures=[3, "resnet18"])
    return harness.run(suite, out=None, workers=1, **options)


@pytest.mark.processes
def test_a_users_space_trains_its_own_networks_on_a_real_worker():
    assert set(train_own_space("len(arch)")["truth"].params) == {51 * 1 + 2, 51 * 8 + 2}


def test_a_users_space_trains_repeatably_with_dropout_and_again_once_edited():
    first, again = (train_own_space(3, store=name)["truth_runs"] for name in ("one", "another"))
    assert (first.loss.notna().all(), first.loss.tolist()) == (True, again.loss.tolist())
    assert set(train_own_space(5, store="one")["truth"].params) == {51 * 5 + 2}


def test_the_shipped_benchmark_is_the_shipped_suites_cpu_tier():
    folder, (suite, _) = shipped("baselines") / "organamnist", load_suite("truth", "cpu")
    truth, protocol = (
        BENCHMARKS["nb201/organamnist"].truth(),
        json.loads((folder / "protocol.json").read_bytes()),
    )
    assert list(truth.accuracies.index) == draw_distinct(SPACES["nb201"], suite.settings.architectures)
    assert kendalltau(truth.accuracies, truth.second)[0] == pytest.approx(
        protocol["reliability"]["accuracy"]["value"]
    )
    keys = {"seeds", "recipe", "skeleton", "retrain_epochs", "epoch_images", "architectures"}
    assert {key: protocol[key] for key in keys} == suite.settings.model_dump(include=keys)
    runs = pd.read_csv(folder / "truth_runs.csv").query("epochs == 4 and seed == 1")
    np.testing.assert_allclose(100 * runs.accuracy, truth.accuracies)


def test_lookup_ranks_by_another_benchmark_of_the_same_space(write_suite):
    suite = write_suite(methods=["lookup:nb201/organamnist", "lookup:nb201/cifar10-analog"])
    rows = harness.run(suite, out=None)["ranking"].set_index("method")
    assert (rows.kendall["lookup:nb201/cifar10-analog"], rows.failed["lookup:nb201/organamnist"] > 5) == (
        1,
        True,
    )
    with pytest.raises(harness.HarnessError, match="has architectures of nb101"):
        harness.run(write_suite(methods=["lookup:nb101/cifar10"]))
    assert "nats_bench.csv" in harness.run(write_suite(methods=["lookup:nb201/cifar10"]))["not_run"].reason[0]


def test_scores_are_evaluated_on_the_shipped_benchmark_with_no_download():
    table = pd.read_csv(shipped("baselines") / "organamnist/truth.csv")[:50]
    rows = harness.evaluate(table[["arch", "accuracy_2"]], "nb201/organamnist").set_index("method")
    expected = kendalltau(table.accuracy, table.accuracy_2)[0]
    assert (rows.kendall["accuracy_2"], rows.ceiling["params"]) == pytest.approx((expected, expected))
