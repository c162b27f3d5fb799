"""These tests look figures up from Python, with `harness.benchmark`."""

import json
import shutil
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest
from architectures import pit

import harness
from harness.spaces import SPACES

NB201_FILES = ("nats_bench.csv", "metric_vals.pkl", "nb2_cf10_hp12_info.p", "mini-bench-arch-cell-accs.pd")


@pytest.mark.parametrize(
    ("task", "columns_of_some_tasks"),
    [("cifar10", {"seconds_12", "flops"}), ("cifar100", {"flops"}), ("imagenet16", set())],
)
def test_nb201s_table_equals_the_official_figures(task, columns_of_some_tasks, expected, data_file, capsys):
    for name in NB201_FILES:
        data_file(name)
    official, validation = expected("nb201").set_index("arch_str"), expected("nb201_validation")
    benchmark = harness.benchmark(f"nb201/{task}")
    table = benchmark.table()
    always = {"accuracy", "val_accuracy", "val_accuracy_12", "seconds", "params"}
    assert set(table) == always | columns_of_some_tasks
    assert len(table) == 15_625
    assert table.notna().all(axis=None)
    np.testing.assert_allclose(table.accuracy[official.index], official[f"{task}_test_acc"], rtol=1e-12)
    np.testing.assert_allclose(table.val_accuracy[validation.arch], validation[f"{task}_valid"], atol=1e-3)
    np.testing.assert_array_equal(table.params[official.index], official[f"{task}_params"])
    assert "warning" not in capsys.readouterr().err

    arch, naslib_tuple = official.index[1], official.naslib_tuple.iloc[1]
    for spelling in (arch, f" {arch} ", naslib_tuple, (2, 2, 0, 4, 2, 0), 1, np.int64(1)):
        pd.testing.assert_series_equal(benchmark.query(spelling), table.loc[arch])
    assert capsys.readouterr().err.count("official index") == 1


def nb101_cell(row):
    """Return a row of the official sample as NAS-Bench-101's own API gives a cell."""
    matrix = np.array(list(row.adjacency), int).reshape(row.num_vertices, -1)
    return {"matrix": matrix, "ops": row.ops.split(",")}


def test_a_query_of_nb101_counts_the_size_of_one_cell(expected, data_file, monkeypatch):
    data_file("nasbench101_accuracies.pkl.gz")
    official = expected("nb101_sample").iloc[::250]
    space_class, counted = type(SPACES["nb101"]), []
    count_sizes = space_class.sizes

    def recording_sizes(space, arch, classes):
        counted.append(arch)
        return count_sizes(space, arch, classes)

    monkeypatch.setattr(space_class, "sizes", recording_sizes)
    benchmark = harness.benchmark("nb101/cifar10")
    for cell in official.itertuples():
        row = benchmark.query(nb101_cell(cell))
        assert row.accuracy == pytest.approx(cell.test_acc, rel=1e-12)
        assert row.params == cell.trainable_params
    assert len(counted) == len(official)


def test_a_vits_parameters_follow_the_classes_of_its_task(expected, data_file):
    data_file("gt_pit.pth")
    official = expected("vitbench101_pit").iloc[1]
    arch = json.loads(pit(official.depth.tolist(), official.num_heads.tolist(), int(official.base_dim)))
    arch["mlp_ratio"] = int(official.mlp_ratio)
    cifar100, flowers = (harness.benchmark(f"pit/{task}").query(arch) for task in ("cifar100", "flowers"))
    assert (cifar100.accuracy, flowers.accuracy) == (official.c100_base_acc, official.flower_base_acc)
    assert cifar100.params == official.derived_params_c100
    head_width = official.base_dim * official.num_heads[-1]
    assert flowers.params - cifar100.params == (102 - 100) * (head_width + 1)


def test_missing_optional_files_cost_their_columns_and_one_warning(data_file, monkeypatch, capsys):
    shutil.copy(data_file("nats_bench.csv"), ".")
    monkeypatch.setenv("NAS_HARNESS_DATA", str(Path.cwd()))
    benchmark = harness.benchmark("nb201/cifar100")
    assert (
        list(benchmark.query(cells.MIXED).index) == list(benchmark.table()) == ["accuracy", "params", "flops"]
    )
    errors = capsys.readouterr().err
    assert errors.count("warning") == 1
    assert all(word in errors for word in ("val_accuracy_12", "metric_vals.pkl", "data fetch"))

    Path("metric_vals.pkl").write_bytes(b"cut short")
    with pytest.raises(harness.HarnessError, match="truncated"):
        harness.benchmark("nb201/cifar100").table()


def test_the_shipped_table_gives_its_recorded_figures_and_refuses_a_cell_that_it_lacks():
    recorded = pd.read_csv(Path(harness.__file__).parents[1] / "baselines/organamnist/truth.csv").iloc[0]
    benchmark = harness.benchmark("nb201/organamnist", measures="curve")
    row = benchmark.query(recorded.arch)
    assert list(row.index) == ["accuracy", "val_accuracy", "seconds", "params", "curve"]
    assert (row.accuracy, row.params) == (pytest.approx(100 * recorded.accuracy), recorded.params)
    assert len(row.curve) == 8
    absent = next(arch for arch in cells.ALL if arch not in benchmark.table().index)
    with pytest.raises(harness.HarnessError, match=r"does not have the architecture.*300"):
        benchmark.query(absent)
    with pytest.raises(harness.HarnessError, match="Did you mean 'curve'"):
        harness.benchmark("nb201/organamnist", measures=["curv"])


def test_a_users_table_is_looked_up_in_percent_and_seconds():
    columns = {"test_acc": [0.5, 0.75], "val_acc": [0.25, 0.5], "validation_12": [0.125, 0.25]}
    pd.DataFrame({"arch": [cells.MIXED, cells.DEEP], **columns, "train_minutes": [1, 2]}).to_csv("mine.csv")
    benchmark = harness.benchmark("mine.csv", column="test_acc")
    table = benchmark.table()
    table["accuracy"] = 0  # The caller's copy is not the benchmark's.
    row = benchmark.query(cells.DEEP)
    recorded = {"accuracy": 75, "val_accuracy": 50, "seconds": 120, "val_accuracy_12": 25}
    assert row.drop(["params", "flops"]).to_dict() == recorded
    assert row.params == sum(weights.numel() for weights in harness.build("nb201", cells.DEEP).parameters())


def test_a_users_own_sizes_are_kept_and_an_unclear_column_is_left_out(capsys):
    table = pd.DataFrame({"arch": [cells.MIXED], "acc": 90, "FLOPs": 5, "val_acc": 80, "best_val_acc": 81})
    assert harness.benchmark(table).query(cells.MIXED).to_dict() == {"accuracy": 90, "flops": 5}
    assert "val_acc or best_val_acc" in capsys.readouterr().err


def test_architectures_that_are_only_names_are_found_and_rows_without_accuracy_are_reported(capsys):
    benchmark = harness.benchmark(pd.DataFrame({"arch": ["wide", "deep", "thin"], "acc": [90, 80, None]}))
    assert "left out: 1" in capsys.readouterr().err
    assert "2 architectures" in repr(benchmark)
    assert benchmark.query("deep").to_dict() == {"accuracy": 80}
    with pytest.raises(harness.HarnessError, match="does not have the architecture thin"):
        benchmark.query("thin")


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_nb101s_table_has_the_official_parameter_counts(whole, expected, data_file):
    official = expected("nb101_sample") if whole else expected("nb101_sample").iloc[::100]
    architectures = [SPACES["nb101"].canonical(str(nb101_cell(row))) for row in official.itertuples()]
    if whole:
        data_file("nasbench101_accuracies.pkl.gz")
        benchmark = harness.benchmark("nb101/cifar10")
    else:
        benchmark = harness.benchmark(official[["test_acc"]].assign(arch=architectures))
    table = benchmark.table().loc[architectures]
    assert list(table.params) == list(official.trainable_params)
    assert list(table.flops[:50]) == [benchmark.query(arch).flops for arch in architectures[:50]]
