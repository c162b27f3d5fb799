"""These tests run suites of `kind: truth`, and check the shipped benchmark that one of them made."""

import errno
import json
import os
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest
import yaml
from blank_figures import save_blank_figures
from scipy.stats import kendalltau
from small_images import write_npz

import harness
from harness.commands.loading import load_suite
from harness.commands.report import read_results
from harness.core.files import atomic_write, shipped_folder
from harness.core.hashing import derive_seed
from harness.core.status import Status
from harness.data.benchmarks.registry import BENCHMARKS
from harness.evaluators.tasks import AccuracyTask, draw_distinct
from harness.execution.task import Result
from harness.execution.worker import Worker
from harness.experiments.truth.table import TruthTable
from harness.spaces import SPACES
from harness.spaces.nb201.cell import CANDIDATES, to_text
from harness.training.jobs import Trained


@pytest.fixture(autouse=True)
def _blank_figures(monkeypatch):
    save_blank_figures(monkeypatch)


def write_truth(**keys):
    """Write a truth suite on a tiny image set, with `keys` changed, and return its file name."""
    suite = {"kind": "truth", "datasets": [write_npz()], "architectures": 3, "retrain_epochs": 2}
    Path("own.yaml").write_text(yaml.safe_dump(suite | keys))
    return "own.yaml"


def fake_training(monkeypatch, accuracy_of):
    """Replace training by `accuracy_of(position, job)`, which returns None for a training that fails.

    `position` is the architecture's index in the default sample, or -1 if it is not in that sample.
    """
    sample = draw_distinct(SPACES["nb201"], 40)

    def work(task, context):
        position = sample.index(task.architecture) if task.architecture in sample else -1
        accuracy = accuracy_of(position, task.job)
        if accuracy is None:
            return Result(Status.ERROR, reason="planted")
        trained = Trained(parameters=1, best_epoch=1, val_accuracy=0.5, val_auc=0.5, seconds=2)
        return Result(
            Status.OK, accuracy, np.array([1 - accuracy, accuracy]), details=trained.model_dump_json()
        )

    monkeypatch.setattr(AccuracyTask, "work", work)


def noisy(position, job, noise=1.0):
    """Return an accuracy above the baseline, of which the share `noise` is luck."""
    luck = derive_seed(position, job.seed, job.epochs) % 1000 / 1000
    return 0.8 + 0.2 * ((1 - noise) * position / 40 + noise * luck)


def saved_table():
    return read_results(Path("reports/latest")).tables[0]


def test_a_table_is_trained_once_and_read_back_as_a_truth(command, monkeypatch):
    tables = harness.run(write_truth(longer=1))
    truth = tables["truth"]
    runs = tables["truth_runs"]
    header = "suite,dataset,arch,params,seconds,val_accuracy,accuracy,accuracy_2,majority\n"
    assert Path("reports/latest/tables/truth.csv").read_text(encoding="utf-8").startswith(header)
    assert list(zip(runs.seed, runs.epochs, strict=True)) == [(1, 2), (2, 2), (1, 10), *[(1, 2), (2, 2)] * 2]
    assert runs.curve.str.split().map(len).tolist() == runs.epochs.tolist()
    assert truth.accuracy_2.tolist() == runs.accuracy[runs.seed == 2].tolist()
    assert not list(Path(".nas-harness/store/_checkpoints").iterdir())

    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a stored training was done again"))
    code, printed, errors = command("run", "own.yaml", "--out", "again")
    assert code == 0
    assert "rank" in errors
    assert "recipe fast, skeleton compact" in printed
    assert command("report", "again")[:2] == (0, printed)
    assert command("compare", "reports/latest", "again", "--strict")[0] == 0


@pytest.mark.parametrize(("noise", "warned"), [(0.05, False), (1, True)])
def test_its_reliability_is_kendalls_tau_on_the_networks_that_trained(command, monkeypatch, noise, warned):
    def accuracy_of(position, job):
        has_failed = position >= 22 or (position, job.seed) == (0, 2)
        return None if has_failed else noisy(position, job, noise)

    fake_training(monkeypatch, accuracy_of)
    code, printed, errors = command("run", write_truth(architectures=40, longer=30), "--strict")
    truth, runs = (pd.read_csv(f"reports/latest/tables/{name}.csv") for name in ("truth", "truth_runs"))
    trained = truth.dropna()
    text = " ".join(printed.split())
    between_seeds = kendalltau(trained.accuracy, trained.accuracy_2)[0]
    assert f"Between seeds 21 {between_seeds:.3f} [" in text
    longer = kendalltau(runs.accuracy[runs.epochs == 10][1:22], trained.accuracy_2)[0]
    assert f"5 times as long 21 {longer:.3f} [" in text
    assert ("disagree too much" in text) == ("disagree too much" in " ".join(errors.split())) == warned
    assert code == 1
    assert "45 of the trainings failed" in text
    assert "planted" in text
    assert "majority baseline 0.500" in text
    assert {*truth.majority, *runs.majority} == {0.5}

    counting_failures = {"architectures": 40, "accuracy": {"value": 0.9, "low": 0.8, "high": 1}}
    from_earlier_release = TruthTable(**saved_table().model_dump() | {"reliability": counting_failures})
    assert from_earlier_release.reliability.accuracy.value == pytest.approx(between_seeds)

    row = harness.evaluate(truth[["arch", "accuracy"]], "reports/latest/tables/truth.csv").iloc[0]
    assert (row.kendall, row.ceiling) == pytest.approx((1, between_seeds))


def test_cells_with_no_path_do_not_count_as_agreement(monkeypatch):
    fake_training(monkeypatch, lambda position, job: 0.5 if position < 0 else noisy(position, job))
    cut_off = [to_text([name, "none", "none", "none", "none", "none"]) for name in CANDIDATES]
    truth = harness.run(write_truth(architectures=draw_distinct(SPACES["nb201"], 12) + cut_off))["truth"]
    reliability = saved_table().reliability
    expected = kendalltau(truth.accuracy[:12], truth.accuracy_2[:12])
    assert reliability.architectures == 12
    assert reliability.accuracy.value == pytest.approx(expected.statistic)


@pytest.mark.parametrize(
    ("accuracy_of", "words"),
    [
        (lambda position, job: 0.5 if position >= 15 else noisy(position, job), "Among the 15 that beat"),
        (lambda position, job: 0.5 + position / 400, "No model learned anything"),
        (lambda position, job: None, "Every training failed"),
        (lambda position, job: 1.0, "all the accuracies are equal"),
    ],
)
def test_a_table_that_agrees_only_on_what_did_not_learn_should_rank_nothing(monkeypatch, accuracy_of, words):
    fake_training(monkeypatch, accuracy_of)
    harness.run(write_truth(architectures=40))
    finding = saved_table().section().finding
    assert words in finding
    assert "rank anything" in finding


@pytest.mark.parametrize("architectures", [1, [cells.MIXED]])
def test_one_architecture_makes_a_table_with_no_reliability(monkeypatch, architectures):
    fake_training(monkeypatch, noisy)
    assert len(harness.run(write_truth(architectures=architectures, longer=1))["truth"].dropna()) == 1
    assert saved_table().reliability.accuracy is None


@pytest.mark.parametrize(
    ("fault", "words"),
    [(OSError(errno.ENOSPC, "No space left on device"), "No space left"), (MemoryError(), "out of memory")],
)
def test_a_fault_of_the_machine_stops_the_run_and_is_not_stored(command, monkeypatch, fault, words):
    def accuracy_of(position, job):
        if position == 2:
            with atomic_write(Path("checkpoint.pt")):
                raise fault
        return noisy(position, job)

    fake_training(monkeypatch, accuracy_of)
    code, _, errors = command("run", write_truth(), "--workers", 1)
    assert code == 2
    assert words in " ".join(errors.split())
    assert not Path("reports/latest/results.json").exists()
    assert set(pd.read_parquet(".nas-harness/store").status) == {"ok"}
    fake_training(monkeypatch, noisy)
    assert harness.run("own.yaml", out=None)["truth"].accuracy_2.notna().all()


def test_a_table_of_two_image_sets_is_not_read_as_one(monkeypatch):
    fake_training(monkeypatch, noisy)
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
    assert code == 2
    assert printed == ""
    assert message in errors


def train_plugin_space(width, **options):
    """Run a truth suite on a plug-in's space, whose hidden layer's size is the Python expression `width`."""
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
    assert set(train_plugin_space("len(arch)")["truth"].params) == {51 * 1 + 2, 51 * 8 + 2}


def test_a_users_space_trains_repeatably_with_dropout_and_again_once_edited():
    first, again = (train_plugin_space(3, store=name)["truth_runs"] for name in ("one", "another"))
    assert first.loss.notna().all()
    assert first.loss.tolist() == again.loss.tolist()
    assert set(train_plugin_space(5, store="one")["truth"].params) == {51 * 5 + 2}


def test_a_users_network_that_raises_is_a_failed_training_and_the_suite_goes_on():
    runs = train_plugin_space("int(arch)")["truth_runs"]
    assert runs.accuracy.isna().tolist() == [False, False, True, True]


def test_a_full_disk_under_a_users_network_is_not_taken_for_its_failure(monkeypatch):
    def fsync(descriptor):
        if list(Path(".nas-harness/store/_checkpoints").glob(".*")):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(harness.HarnessError, match=r"_checkpoints.*No space left"):
        train_plugin_space(3)


def test_the_shipped_benchmark_is_the_shipped_suites_cpu_tier():
    folder = shipped_folder("baselines") / "organamnist"
    suite, _ = load_suite("truth", "cpu")
    truth = BENCHMARKS["nb201/organamnist"].truth()
    protocol = json.loads((folder / "protocol.json").read_bytes())
    assert list(truth.accuracies.index) == draw_distinct(SPACES["nb201"], suite.settings.architectures)
    assert kendalltau(truth.accuracies, truth.second_accuracies)[0] == pytest.approx(
        protocol["reliability"]["accuracy"]["value"]
    )
    keys = {"seeds", "recipe", "skeleton", "retrain_epochs", "epoch_images", "architectures"}
    keys |= {"keep_epoch", "shift_and_mix"}
    assert {key: protocol[key] for key in keys} == suite.settings.model_dump(include=keys)
    runs = pd.read_csv(folder / "truth_runs.csv").query("seed == 1")
    np.testing.assert_allclose(100 * runs.accuracy, truth.accuracies)


def test_lookup_ranks_by_another_benchmark_of_the_same_space(write_suite):
    suite = write_suite(methods=["lookup:nb201/organamnist"], timed_architectures=1)
    rows = harness.run(suite, out=None)["ranking"].set_index("method")
    assert rows.failed["lookup:nb201/organamnist"] > 5
    with pytest.raises(harness.HarnessError, match="has architectures of nb101"):
        harness.run(write_suite(methods=["lookup:nb101/cifar10"]))
    assert "nats_bench.csv" in harness.run(write_suite(methods=["lookup:nb201/cifar10"]))["not_run"].reason[0]


def test_scores_are_evaluated_on_the_shipped_benchmark_with_no_download():
    table = pd.read_csv(shipped_folder("baselines") / "organamnist/truth.csv")[:50]
    rows = harness.evaluate(table[["arch", "accuracy_2"]], "nb201/organamnist").set_index("method")
    expected = kendalltau(table.accuracy, table.accuracy_2)[0]
    assert (rows.kendall["accuracy_2"], rows.ceiling["params"]) == pytest.approx((expected, expected))
