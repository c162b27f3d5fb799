"""These tests run whole suites and commands, through the Python API and the command line."""

import io
import json
import subprocess
import sys
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest
import torch
import typer
from blank_figures import save_blank_figures
from scipy import stats
from snapshots import snapshot

import harness
from harness.cli import app
from harness.commands.report import read_results
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.images.image_sets import load_pool
from harness.execution import machine
from harness.execution.worker import Worker
from harness.experiments.ranking.suite import RankingSuite
from harness.experiments.sample.experiment import draw_architectures
from harness.experiments.suite.includes import shipped_suites

SMALL_PARZC = {"name": "parzc", "steps": 2, "members": 1, "proxies": ["snip"]}


@pytest.fixture(autouse=True)
def _blank_figures(monkeypatch):
    save_blank_figures(monkeypatch)


def score_directly(arch, names, seed=0):
    """Score a NAS-Bench-201 cell through the public API, on the batch of four digits that a suite draws."""
    batch = load_pool("digits").batch(4, seed, 32)
    inputs, targets = torch.tensor(batch.inputs), torch.tensor(batch.targets)
    return harness.score_model(harness.build("nb201", arch, seed=seed), inputs, targets, names, seed=seed)


def test_a_run_gives_scipys_correlations_and_is_not_computed_twice(write_suite, command, monkeypatch):
    methods = ["parzc-dagger:snip", SMALL_PARZC]
    suite = write_suite(
        architectures=12, timed_architectures=1, proxy_seeds=[0, 3], methods=methods, labels=[4, 6]
    )
    table = harness.run(suite)["ranking"]
    rows = table.set_index("method")

    sample = draw_architectures(cells.ALL, 12, 0, False)
    truth = BENCHMARKS["nb201/cifar10-analog"].accuracies()[sample]
    nodes = [[score_directly(arch, "snip", seed=seed)["snip"].nodes for arch in sample] for seed in (0, 3)]
    weightings = {"snip": np.ones(98), "parzc-dagger:snip": np.sin(0.25 * np.arange(98)) + 1}
    for method, weights in weightings.items():
        runs = [[values @ weights[: len(values)] for values in run] for run in nodes]
        for column, measure in (("kendall", stats.kendalltau), ("spearman", stats.spearmanr)):
            assert rows[column][method] == pytest.approx(
                np.mean([measure(run, truth).statistic for run in runs])
            )
    dagger = rows.loc["parzc-dagger:snip"]
    assert dagger.kendall_change == pytest.approx(dagger.kendall - rows.kendall["snip"])
    assert dagger.kendall_change_low <= dagger.kendall_change <= dagger.kendall_change_high
    # Under one seed, two of the twelve cells are equivalent to a label, and are not scored.
    (parzc,) = {method for method in rows.index if method.startswith("parzc[")}
    assert rows.loc[parzc, ["labels", "n", "seeds"]].to_numpy().tolist() == [[4, 6, 4], [6, 4, 4]]
    assert (rows.seconds_per_arch.drop("random") > 0).all()
    assert list(rows.index[rows.fit_seconds > 0]) == [parzc, parzc]

    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a stored result was computed again"))
    code, printed, _ = command("run", suite, "--strict", "--out", "again")
    assert code == 0
    assert f"{dagger.kendall:.3f} [{dagger.kendall_low:.3f}, {dagger.kendall_high:.3f}]" in printed
    assert all(
        word in printed for word in ("AnalogNAS-Bench", "digits, resized", "tier full", "12 of 15,625")
    )
    saved = pd.read_csv("again/tables/ranking.csv")
    pd.testing.assert_frame_equal(saved.iloc[:, :15], table.iloc[:, :15], check_dtype=False)
    assert command("report", "again")[:2] == (0, printed)


def test_another_machine_times_the_proxies_again_and_says_whose_fit_times_it_shows(write_suite, monkeypatch):
    suite = write_suite(methods=[SMALL_PARZC], labels=[4], architectures=8, seeds=[0], timed_architectures=1)
    tables = []
    for processor in ("First", "Second"):
        monkeypatch.setattr(machine, "_processor_name", lambda name=processor: name)
        tables.append(harness.run(suite, workers=1, device="cpu")["ranking"].iloc[0])
    assert tables[0].seconds_per_arch != tables[1].seconds_per_arch
    assert "were measured on First" in Path("reports/latest/report.md").read_text(encoding="utf-8")


def test_a_new_batch_size_or_pixel_is_a_new_result(write_suite):
    images = np.random.default_rng(0).integers(256, size=(6, 8, 8), dtype=np.uint8)

    def count_stored_scores(**keys):
        np.savez("own.npz", train_images=images, train_labels=np.arange(6))
        suite = write_suite(architectures=3, timed_architectures=1, images="own.npz", **keys)
        harness.run(suite, out=None, store="store", workers=1)
        return pd.read_parquet("store").parameters.str.contains('"proxy": "snip"').sum()

    assert [count_stored_scores(), count_stored_scores(), count_stored_scores(batch_size=5)] == [3, 3, 6]
    images[0, 0, 0] ^= 1
    assert count_stored_scores() == 9


def test_the_official_benchmarks_name_their_images_and_published_figures(write_suite, data_folder, command):
    benchmarks = ["nb201/cifar10", "nb201/cifar100", "nb201/imagenet16"]
    suite = write_suite(benchmarks=benchmarks, architectures=3, timed_architectures=1)
    code, printed, _ = command("run", suite, "--strict")
    rows = pd.read_csv("reports/latest/tables/ranking.csv").query("method == 'snip'")
    assert code == 0
    assert list(rows.published_spearman) == [0.58, 0.63, 0.57]
    assert [origin.split()[-1] for origin in rows.images] == [f"cifar{n}-sample.npz" for n in (10, 100, 10)]
    assert "3 of 15,625" in printed
    assert "All 15,625 cells" in " ".join(printed.split())
    assert "reproduced" not in printed


def test_missing_data_is_not_run_and_says_how_to_get_it(command, write_suite):
    small = write_suite(methods=["params"], architectures=3, timed_architectures=1, tiers={"quick": {}})
    suites = ["nb201", small]
    code, printed, _ = command("run", *suites)
    assert code == 0
    assert printed.count(": not run") == 2
    assert "nas-harness data fetch" in " ".join(printed.split())
    assert set(pd.read_csv("reports/latest/tables/ranking.csv").suite) == {"small"}
    reasons = pd.read_csv("reports/latest/tables/not_run.csv").reason
    assert reasons.str.endswith(". Then run `nas-harness run nb201 --tier quick`.").tolist() == [True] * 2
    assert command("run", *suites, "--strict")[0] == 1

    report = snapshot("reports")
    for arguments in (["octmnist"], ["nb201", "--keep"]):
        code, printed, errors = command("run", *arguments)
        assert code == 2
        assert "not run" in printed
        assert "no report was written" in errors
    assert len(harness.run("nb201")["not_run"]) == 2
    assert snapshot("reports") == report


def test_a_table_is_printed_once_and_before_the_next_is_begun(command, write_suite, monkeypatch):
    first, second = (
        write_suite(f"{name}.yaml", methods=["params"], architectures=3, timed_architectures=1)
        for name in ("one", "two")
    )
    assert command("run", first, second)[1].count("one: nb201/cifar10-analog") == 1
    tabulate = RankingSuite.tabulate

    def stop_at_two(experiment, executor):
        if experiment.suite.name == "two":
            raise KeyboardInterrupt
        return tabulate(experiment, executor)

    monkeypatch.setattr(RankingSuite, "tabulate", stop_at_two)
    code, printed, _ = command("run", first, second)
    assert code == 130
    assert "one: nb201/cifar10-analog" in printed


def test_a_wrong_data_file_stops_the_run_before_any_work(command, monkeypatch, tmp_path):
    Path("nats_bench.csv").write_text("truncated")
    monkeypatch.setenv("NAS_HARNESS_DATA", str(tmp_path))
    for arguments in (["run", "quickstart", "nb201"], ["data", "status"], ["data", "fetch"]):
        code, _, errors = command(*arguments)
        assert code == 2
        assert f"{tmp_path / 'nats_bench.csv'} is truncated" in errors
    assert not Path(".nas-harness").exists()


@pytest.mark.processes
def test_score_equals_the_python_api_in_any_order(command):
    Path("cells.txt").write_text(f"# mine\r\n{cells.EMPTY}\r\n\r\n{cells.MIXED}\r\n", encoding="utf-8-sig")
    options = ["--proxies", "snip,zen", "--batch-size", 4, "--seed", 5, "--format", "csv"]
    code, printed, errors = command("score", "nb201", cells.MIXED, "--from", "cells.txt", *options)
    table = pd.read_csv(io.StringIO(printed))
    assert code == 0
    assert list(table.columns) == ["arch", "snip", "zen"]
    assert list(table.arch) == [cells.MIXED, cells.EMPTY, cells.MIXED]
    direct = [score.value for score in score_directly(cells.MIXED, ["snip", "zen"], seed=5).values()]
    assert list(table.iloc[0, 1:]) == list(table.iloc[2, 1:]) == pytest.approx(direct, rel=1e-12)
    assert f"zen failed on {cells.EMPTY} (degenerate" in errors


def test_a_failed_score_is_null_in_json(command):
    options = ["--proxies", "snip,zen", "--batch-size", 4, "--format", "json"]
    printed = command("score", "nb201", cells.EMPTY, *options)[1]
    assert json.loads(printed) == [{"arch": cells.EMPTY, "snip": 0, "zen": None}]


def test_list_validate_and_data_know_what_is_shipped(command):
    names = {record["name"] for record in json.loads(command("list", "--format", "json")[1])}
    assert names >= {"quickstart", "nb201", "nb201/imagenet16", "digits", "epe_nas", "parzc", "parzc-dagger"}
    assert command("validate")[1].count("valid") == len(shipped_suites())
    states = {
        row["name"]: row["status"] for row in json.loads(command("data", "status", "--format", "json")[1])
    }
    assert states["nb201/cifar10-analog"] == "ready"
    assert states["nb201/cifar10"] == "missing"
    assert states["cifar10"] == "missing"
    assert command("data", "fetch", "nb201/cifar10-analog")[:2] == (0, "nb201/cifar10-analog: ready\n")


def test_sequential_optimizers_are_listed_as_methods_and_all_optimizers_as_searches(command):
    def listed_names(kind):
        return {record["name"] for record in json.loads(command("list", kind, "--format", "json")[1])}

    assert listed_names("searches") >= {"evolution", "random-search", "darts2"}
    assert listed_names("methods") >= {"evolution", "random-search", "snip", "gp"}
    assert "darts2" not in listed_names("methods")


def test_every_argument_and_option_has_a_help_sentence():
    commands = dict(typer.main.get_command(app).commands)
    commands |= commands.pop("data").commands
    for name, subcommand in commands.items():
        for parameter in subcommand.params:
            sentences = parameter.help.partition(" [default")[0]
            assert sentences[0].isupper() and sentences.endswith("."), (name, parameter.name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score", "nb210", cells.MIXED, "--proxies", "snip"], "Did you mean 'nb201'"),
        (["score", "nb201", cells.MIXED, "--proxies", "snip,nwt"], "Did you mean 'nwot'"),
        (["score", "nb201", cells.MIXED, "--proxies", "snip", "--images", "digit"], "Did you mean 'digits'"),
        (["score", "nb201", "--from", "cells.txt", "--proxies", "snip"], "cells.txt, line 2: edge 0→1"),
        (["score", "nb201", "--from", "absent.txt", "--proxies", "snip"], "cannot read absent.txt"),
        (["score", "nb201", "--proxies", "snip"], "no architecture"),
        (["score", "nb201", cells.MIXED, "--proxies", "parzc-dagger:snip"], "is a ranker"),
        (["validate", "x" * 300], "unknown suite"),
        (["run", "absent.yaml"], "no suite file"),
        (["run", "quickstart", "--device", "gpu"], "unknown device"),
        (["run", "quickstart", "--out", "cells.txt"], "cannot make the folder"),
        (["report"], "results.json"),
        (["score", "nb201", cells.MIXED, "--proxies", "snip", "--seed", 10**30], str(2**63 - 1)),
        (["score", "nb201", cells.MIXED, "--proxies", "snip", "--batch-seed", 2**63], "--batch-seed must"),
        (["discover", "--seed", 10**30], str(2**63 - 1)),
        (["search", "digits", "--seed", -1], "--seed must be from 0"),
        (["search", "digits", "--method", "darts1", "--budget", 3], "no budget"),
        (["list", "method"], "Did you mean 'methods'"),
        (["data", "fetch", "cifar10"], "NAS_HARNESS_OFFLINE"),
        pytest.param(
            ["run", "quickstart", "--device", "cuda"],
            "finds no GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU"),
        ),
    ],
)
def test_a_mistake_exits_2_with_one_message(command, arguments, message):
    Path("cells.txt").write_text(f"{cells.MIXED}\n{cells.MIXED.replace('3x3~0', '3x4~0')}\n")
    code, printed, errors = command(*arguments)
    assert code == 2
    assert printed == ""
    assert errors.count("\n") == 1
    assert message in errors


def test_the_command_starts_without_importing_torch():
    script = (
        "import sys, harness.cli; from harness.commands import run, score, search; "
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_worker_that_scores_imports_nothing_of_the_report():
    script = "import sys, harness.experiments.sample.tasks; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_node_spread_is_the_plain_coefficient_of_variation(write_suite):
    keys = {"proxy_seeds": [0, 1, 2], "node_spread": True, "methods": ["snip", "nwot"]}
    harness.run(write_suite(architectures=3, timed_architectures=1, **keys))
    (spread,) = read_results(Path("reports/latest")).tables[0].node_spreads
    nodes_by_arch = [
        np.array([score_directly(arch, "snip", seed=seed)["snip"].nodes for seed in range(3)])
        for arch in draw_architectures(cells.ALL, 3, 0, False)
    ]
    # Each array has the shape (seeds, nodes). A node that is always zero has no coefficient of variation.
    variations = [stats.variation(nodes[:, nodes.any(0)], ddof=1) for nodes in nodes_by_arch]
    assert spread.overall.value == pytest.approx(np.mean([by_node.mean() for by_node in variations]))
    assert len(spread.by_depth) == 19
    assert spread.by_depth[-1].value == pytest.approx(np.mean([by_node[-1] for by_node in variations]))
    with pytest.raises(harness.HarnessError, match="two or more `proxy_seeds`"):
        harness.run(write_suite(node_spread=True))


def test_keep_gathers_suites_in_one_report_as_one_run_would(write_suite, command):
    suites = [
        write_suite(f"{name}.yaml", methods=[name], architectures=3, timed_architectures=1)
        for name in ("l2_norm", "params")
    ]
    for arguments in ([*suites, "--out", "together"], [suites[0], "--keep"], [suites[1], "--keep"]):
        assert command("run", *arguments)[0] == 0
    tables = [Path(folder, "tables/ranking.csv").read_bytes() for folder in ("together", "reports/latest")]
    assert tables[0] == tables[1]
    Path("together/results.json").write_text("{")
    code, _, error = command("run", suites[0], "--keep", "--out", "together")
    assert code == 2
    assert "damaged" in error
    assert Path("together/tables/ranking.csv").read_bytes() == tables[0]


def test_python_expands_a_tilde_as_the_shell_would(write_suite, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    suite = write_suite(methods=["params"], architectures=3, timed_architectures=1)
    harness.run(suite, out="~/report", store="~/store")
    assert {"report", "store"} <= {path.name for path in Path("home").iterdir()}
