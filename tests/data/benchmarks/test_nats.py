"""The official NATS-Bench folder as ground truth."""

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
def test_the_real_records_equal_the_export(official, data_folder, task):
    own = read(None if task == "cifar10" else task, official).accuracies
    assert len(own) == 2
    np.testing.assert_allclose(own, BENCHMARKS[f"nb201/{task}"].accuracies()[own.index], atol=1e-6)


def test_their_validation_and_seconds_equal_the_other_exports(official, data_folder, data_file):
    data_file("metric_vals.pkl"), data_file("nb2_cf10_hp12_info.p")
    own, exported = read(folder=official).measures, BENCHMARKS["nb201/cifar10"].truth().measures
    for name in ("validation", "validation_12", "seconds", "seconds_12"):
        np.testing.assert_allclose(own[name](), exported[name]()[own[name]().index], rtol=1e-6, err_msg=name)
    assert read("12, Valid", official).accuracies.equals(own["validation_12"]())


def test_a_part_of_the_folder_serves_evaluate_and_a_changed_record_is_read_again():
    for index in range(4):
        write_record(index, 80 + index)
    scores = pd.DataFrame({"arch": cells.ALL[:4], "mine": range(4)})
    row = harness.evaluate(scores, "nats").set_index("method").loc["mine"]
    assert (row.benchmark, row.kendall, row.truth_column) == ("nats", 1, "cifar10/test/200")
    write_record(0, 90)
    assert read().accuracies[cells.ALL[0]] == 90.5
    assert "4 of the 15,625" in read().notes[0]


def test_a_suite_takes_it(write_suite, data_folder):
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
def test_a_wrong_choice(column, message):
    write_record(0, 80)
    with pytest.raises(harness.HarnessError, match=message):
        read(column)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    "data",
    [b"", b"BZh9", *(bz2.compress(pickle.dumps(its)) for its in ({}, [1], MakesAFolder()))],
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
