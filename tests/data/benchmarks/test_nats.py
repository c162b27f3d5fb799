"""These tests read the official NATS-Bench folder as ground truth."""

import bz2
import os
import pickle
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest

import harness
from harness.commands.sources import load_truths
from harness.data.benchmarks.registry import BENCHMARKS


def write_record(index, accuracy):
    """Write a cell's record with two CIFAR-10 runs, whose mean test accuracy is `accuracy` + 0.5."""
    runs = {
        ("cifar10", seed): {"eval_acc1es": {"ori-test@199": np.float64(accuracy + seed)}, "train_times": None}
        for seed in (0, 1)
    }
    record = {"200": {"arch_str": cells.ALL[index], "all_results": runs}}
    Path("nats").mkdir(exist_ok=True)
    Path(f"nats/{index:06}.pickle.pbz2").write_bytes(bz2.compress(pickle.dumps(record)))


def read(column=None, folder="nats"):
    return load_truths([folder], None, column)[0]


@pytest.fixture
def official(data_file):
    return data_file("NATS-tss-v1_0-3ffb9-simple/meta.pickle.pbz2").parent


@pytest.mark.parametrize("task", ["cifar10", "cifar100", "imagenet16"])
def test_the_real_records_equal_the_exports(official, data_file, task):
    for name in ("nats_bench.csv", "metric_vals.pkl", "nb2_cf10_hp12_info.p", "mini-bench-arch-cell-accs.pd"):
        data_file(name)
    records = read(None if task == "cifar10" else task, official)
    exported = BENCHMARKS[f"nb201/{task}"].truth()
    architectures = records.accuracies.index
    assert len(architectures) == 2
    np.testing.assert_allclose(records.accuracies, exported.accuracies[architectures], atol=1e-6)
    assert records.training_images == exported.training_images
    assert ("seconds_12" in exported.measures) == (task == "cifar10")
    for name in records.measures.keys() & exported.measures.keys():
        # The other tasks' validation accuracy is derived from a mean, and rounded to four decimals.
        rounding = 1e-4 if name == "validation" and task != "cifar10" else 0
        from_export = exported.measures[name]()[architectures]
        np.testing.assert_allclose(records.measures[name](), from_export, 1e-6, rounding, err_msg=name)


def test_the_column_chooses_the_split_and_the_schedule(official):
    short = read("12, Valid", official)
    assert short.accuracies.equals(read(folder=official).measures["validation_12"]())
    assert short.training_images == 12 * 25_000


def test_a_part_of_the_folder_serves_evaluate_and_a_changed_record_is_read_again():
    for index in range(4):
        write_record(index, 80 + index)
    scores = pd.DataFrame({"arch": cells.ALL[:4], "mine": range(4)})
    row = harness.evaluate(scores, "nats").set_index("method").loc["mine"]
    assert (row.benchmark, row.kendall, row.truth_column) == ("nats", 1, "cifar10/test/200")
    write_record(0, 90)
    assert read().accuracies[cells.ALL[0]] == 90.5
    assert "4 of the 15,625" in read().notes[0]


def test_a_suite_takes_the_folder_as_a_benchmark(write_suite, data_folder):
    for index in range(3):
        write_record(index, 80 + index)
    suite = write_suite(benchmarks=["nats"], architectures="all", methods=["random"], timed_architectures=1)
    assert sorted(harness.run(suite, out=None)["scores"].accuracy) == [80.5, 81.5, 82.5]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("cifar100", "no record .* has cifar100/test/200"),
        ("tset", "Did you mean 'test'"),
        ("12/200", "more than one schedule"),
    ],
)
def test_a_column_that_the_records_lack_or_that_is_unclear_is_refused(column, message):
    write_record(0, 80)
    with pytest.raises(harness.HarnessError, match=message):
        read(column)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    "data",
    [b"", b"BZh9", *(bz2.compress(pickle.dumps(record)) for record in ({}, [1], MakesAFolder()))],
    ids=range(5),
)
def test_a_bad_record_is_named_and_never_run(data):
    Path("nats").mkdir()
    with pytest.raises(harness.HarnessError, match="no NATS-Bench record"):
        read()
    Path("nats/000007.pickle.pbz2").write_bytes(data)
    with pytest.raises(harness.HarnessError, match=r"000007\.pickle\.pbz2 is damaged"):
        read()
    assert not Path("made").exists()
