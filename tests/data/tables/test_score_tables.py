"""These tests read users' scores, and tell architectures from row numbers."""

import json

import pandas as pd
import pytest
from table_files import CLEAN, NASLIB_TUPLES, save_and_read

import harness
from harness.data.tables.scores import read_scores
from harness.data.tables.sheet import sheet_from_frame
from harness.data.tables.truth import read_truth
from harness.spaces import SPACES


@pytest.mark.parametrize(
    ("header", "numbers"), [("id", [0, 1, 2, 3]), ("index", [4, 0, 3, 1]), ("model", [101, 102, 103, 104])]
)
def test_row_numbers_are_not_taken_for_the_official_index(header, numbers):
    table = pd.DataFrame({header: numbers, "accuracy": CLEAN.accuracy})
    space = SPACES["nb201"]
    with pytest.raises(
        harness.HarnessError, match=f"{header} of scores may only number its rows.*arch_index"
    ):
        read_scores(sheet_from_frame(table, "scores"), space.canonical, "nb201/cifar10")
    assert set(read_truth(sheet_from_frame(table, "names")).accuracies.index) == set(map(str, numbers))
    named = read_truth(sheet_from_frame(table.rename(columns={header: "arch_index"}), "truth"), "nb201")
    assert named.accuracies[space.canonical(str(numbers[0]))] == CLEAN.accuracy[0]


def test_a_loop_over_the_whole_official_index_is_no_row_counter():
    assert not sheet_from_frame(
        pd.DataFrame({"index": range(15625), "score": 1.0}), "scores"
    ).row_counter_header


def test_each_benchmark_gets_its_own_rows():
    sheet = save_and_read("Arch,Benchmark,x\na,NB201/CIFAR-10,1\na,nb201/cifar100,2")
    assert read_scores(sheet, str, "nb201/cifar10")[0].to_dict() == {"x": {"a": 1}}


def test_an_empty_column_is_no_method_but_one_of_failures_is():
    scores, notes = read_scores(save_and_read("arch,x,note,y\na,1,,nan\nb,2,,nan"), str, "")
    assert (list(scores), notes) == (["x", "y"], ["The column note holds no numbers, and is left out."])


def test_suite_zeros_nesting_gives_each_benchmark_its_task():
    def task(sign):
        """Return one task's entries. Their scores rise or fall with the row, as `sign` says."""
        return {
            str(codes): {"id": n, "snip": {"score": sign * n, "time": 9}, "val_accuracy": 50 + sign * n}
            for n, codes in enumerate(NASLIB_TUPLES)
        }

    sheet = save_and_read(json.dumps({"cifar10": task(1), "ImageNet16-120": task(-1)}), "zc.json")
    for benchmark, sign in (
        ("nb201/cifar10", 1),
        ("nb201/imagenet16", -1),
        ("zc.json:cifar10/val_accuracy", 1),
    ):
        scores, _ = read_scores(sheet, SPACES["nb201"].canonical, benchmark)
        assert scores.to_dict() == {"snip": {arch: sign * n for n, arch in enumerate(CLEAN.arch)}}
    with pytest.raises(harness.HarnessError, match="nb201/cifar100 is none of them"):
        read_scores(sheet, str, "nb201/cifar100")
    assert read_truth(sheet, column="ImageNet16-120/val_accuracy").accuracies[CLEAN.arch[3]] == 47


def test_a_dataframes_row_numbers_are_not_taken_for_the_official_index():
    with pytest.raises(harness.HarnessError, match="no column named arch"):
        save_and_read(CLEAN[["accuracy"]].to_csv())
    assert read_truth(save_and_read("arch,acc\n0,50\n1,60")).space is None
