"""Search suites with `benchmarks`, whose cells are looked up. Most use the table that needs no download."""

import json
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest
import yaml
from blank_figures import save_blank_figures
from small_images import write_npz

import harness
from harness.commands.loading import load_suite
from harness.commands.report import frames, read_results
from harness.commands.run import run_suites
from harness.core.errors import HarnessError
from harness.data.benchmarks.registry import BENCHMARKS
from harness.execution.task import result_keys
from harness.execution.worker import Worker
from harness.experiments.search.benchmark import comparisons, judge
from harness.experiments.search.benchmark.experiment import BenchmarkSearchExperiment
from harness.experiments.search.benchmark.findings import finding, headline
from harness.experiments.search.benchmark.judge import Judge
from harness.experiments.search.benchmark.measuring import TimedRun, look_up_run
from harness.experiments.search.benchmark.rows import BenchmarkRun
from harness.experiments.search.benchmark.summary import summarise
from harness.experiments.search.benchmark.table import BenchmarkSearchTable
from harness.optimizers import Darts1, ZeroCost, ZoDarts
from harness.optimizers.base import Found
from harness.optimizers.scoring import draw_cells
from harness.optimizers.sequential import rehearsal
from harness.optimizers.sequential.base import SequentialOptimizer
from harness.spaces import SPACES
from harness.spaces.nb201.cell import all_cells, to_text

ANALOG = "nb201/cifar10-analog"
ALL_SKIP = to_text(["skip_connect"] * 6)
MEAN_NETWORK_FLOPS = 7_783_040 + 3_932_160 * 6 * (9 + 1) / 5
"""The skeleton is fixed, and each of six edges has a 3 × 3 or a 1 × 1 kernel in one cell out of five."""
TINY = {"epochs": 2, "epoch_images": 8, "batch_size": 4, "cells_per_stage": 1, "stride": 2}
PLUGINS = """
import harness


@harness.optimizer
def listed(search):
    for arch in open("cells.txt").read().split():
        search.train(arch)


@harness.optimizer
def broken(search):
    raise ValueError("no idea")
"""


def write(**keys):
    suite = {"kind": "search", "benchmarks": [ANALOG], "seeds": [1001, 1002], "budget": 3} | keys
    Path("mine.yaml").write_text(yaml.safe_dump(suite))
    return "mine.yaml"


def experiment_of(benchmark=ANALOG, **keys):
    (suite,) = load_suite(write(benchmarks=[benchmark], **keys))
    return BenchmarkSearchExperiment(suite, suite.methods, benchmark, suite.images[benchmark])


@pytest.fixture(scope="module")
def analog():
    return Judge(BENCHMARKS[ANALOG].truth())


def test_a_suite_looks_its_cells_up_reports_compares_and_resumes(command, monkeypatch):
    save_blank_figures(monkeypatch)
    few_cells = [cells.EMPTY, ALL_SKIP, cells.MIXED]
    monkeypatch.setattr(rehearsal, "all_cells", lambda: few_cells)
    monkeypatch.setattr(SequentialOptimizer, "encode", lambda *_: None)  # The plug-ins read no features.
    Path("mine.py").write_text(PLUGINS)
    Path("cells.txt").write_text("\n".join(few_cells))
    methods = [{"name": "zo-darts", "round_steps": 2}, "listed", "broken", "given:cells.txt"]
    keys = TINY | {"images": write_npz(shape=(8, 8, 3))}
    tables = harness.run(write(methods=methods, plugins=["mine.py"], **keys), out="base")
    truth = BENCHMARKS[ANALOG].accuracies()
    runs, rows = tables["search_runs"], tables["search"].set_index("method")
    for run in runs[runs.status == "ok"].itertuples():
        assert run.accuracy == pytest.approx(truth[run.cell] / 100)
        beaten = (truth < truth[run.cell]).mean() + (truth == truth[run.cell]).mean() / 2
        assert run.percentile == pytest.approx(100 * beaten)
    assert set(rows.dataset) == {ANALOG}
    assert runs.query("method == 'given:cells.txt'").cell.tolist() == few_cells
    assert rows.collapsed["given:cells.txt"] == 2
    assert (rows.failed["broken"], rows.percentile["broken"]) == (2, 0)
    assert set(runs.query("method == 'listed'").cell) == {cells.MIXED}
    listed_cost = sum(SPACES["nb201"].sizes(cell, 10).flops for cell in few_cells) / MEAN_NETWORK_FLOPS
    assert rows.cost_trainings["listed"] == pytest.approx(listed_cost)

    zo_darts = rows.loc["zo-darts[round_steps=2]"]
    assert zo_darts.random_search_accuracy == pytest.approx(truth.mean() / 100)
    assert zo_darts.over_control == pytest.approx(zo_darts.accuracy - rows.accuracy[zo_darts.control])
    assert "torch" in zo_darts.timed_on
    assert rows.verdict_random_search.dropna().index.tolist() == [zo_darts.name, "listed"]

    results = read_results(Path("base"))
    pd.testing.assert_frame_equal(frames(results)["search"], tables["search"])
    for run in results.tables[0].rows[0].runs:
        assert (len(run.leading_cells), run.leading_cells[-1]) == (2, run.found)
    assert Path("base/results.json").stat().st_size < 20_000
    assert "only one accuracy" in Path("base/report.md").read_text(encoding="utf-8")

    write(methods=methods[:1], **keys)
    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a stored search ran again"))
    pd.testing.assert_series_equal(
        harness.run("mine.yaml", out=None)["search"].accuracy[:1], tables["search"].accuracy[:1]
    )
    assert command("compare", "base", "base")[0] == 0
    shutil.copytree("base", "new")
    pd.read_csv("new/tables/search.csv").eval("passes = passes + 1").to_csv("new/tables/search.csv")
    assert command("compare", "base", "new")[0] == 1
    provenance = json.loads(Path("new/provenance.json").read_text())
    provenance["benchmark_searches"][0]["search"]["stride"] = 1
    Path("new/provenance.json").write_text(json.dumps(provenance))
    assert "the runs differ in search" in command("compare", "base", "new")[1]


def test_random_search_is_the_mean_over_every_set_of_cells_with_the_pick_made_on_validation(monkeypatch):
    names = list(all_cells()[:6])
    monkeypatch.setattr(judge, "all_cells", lambda: names)
    test, validation = np.array([10.0, 94, 90, 91, 85, 90]), np.array([9.0, 88, 89, 88, 91, 80])
    truth = replace(
        BENCHMARKS[ANALOG].truth(),
        accuracies=pd.Series(test, names),
        measures={"validation": lambda: pd.Series(validation, names)},
    )

    def plain(count):
        return np.mean(
            [test[max(drawn, key=validation.__getitem__)] for drawn in combinations(range(6), count)]
        )

    expected = {0.01: plain(1), 1: plain(1), 3: plain(3), 2.25: 0.75 * plain(2) + 0.25 * plain(3), 50: 85}
    assert {cost: Judge(truth).random_search(cost).accuracy for cost in expected} == pytest.approx(expected)


def test_a_small_supernet_is_counted_at_its_own_size_against_the_benchmarks_training():
    experiment = experiment_of(methods=["darts1"], **TINY)
    # The stem halves the 8 grey pixels, so the stages have 16, 4 and 1 positions. An edge has 9 + 1 weights.
    stem = 16 * 9 * 16
    cell_stages = 6 * 10 * (16 * 16**2 + 4 * 32**2 + 1 * 64**2)
    reductions = 4 * (10 * 16 * 32 + 9 * 32**2) + 1 * (10 * 32 * 64 + 9 * 64**2)
    supernet = stem + cell_stages + reductions + 64 * 10
    cost = experiment.cost_trainings(Darts1(), 1001, Found(architecture=ALL_SKIP, passes=8))
    assert cost == pytest.approx(8 * 4 * supernet / (200 * 25_000 * MEAN_NETWORK_FLOPS))


def test_the_defaults_are_the_reference_protocol_and_only_a_sequential_key_depends_on_the_table(monkeypatch):
    def keys(experiment):
        return [
            result_keys(experiment.search_tasks(method, [1], Path())[0]) for method in experiment.methods[:2]
        ]

    monkeypatch.setattr(SequentialOptimizer, "encode", lambda *_: None)
    experiment = experiment_of(methods=["darts1", "random-search"])
    job = experiment.search_job(1)
    assert (job.epochs, job.batch_size, job.learning_rate, job.augment) == (50, 64, 0.025, True)
    assert (job.protocol, job.supernet_shape()) == ("nb201", (5, 1))
    other_truth = replace(experiment.judge.truth, accuracies=experiment.judge.truth.accuracies / 2)
    monkeypatch.setattr(type(BENCHMARKS[ANALOG]), "truth", lambda _: other_truth)
    other = experiment_of(methods=["darts1", "random-search"], stride=1)
    assert [first == second for first, second in zip(keys(experiment), keys(other), strict=True)] == [
        True,
        False,
    ]


def table_of(analog, percentiles_by_method):
    """Make a table in which each method's runs find the cells at these percentiles, or fail at None."""
    rising = analog.cells[np.argsort(analog.accuracies)]
    rows = []
    for optimizer, percentiles in percentiles_by_method.items():
        runs = []
        for seed, percentile in enumerate(percentiles):
            if percentile is None:
                runs.append(BenchmarkRun(seed=seed, status="error"))
                continue
            runs.append(look_up_run(analog, seed, rising[int(percentile / 100 * len(rising))], 0.1))
            runs[-1].passes = int(optimizer.relative_cost() > 0)
        rows.append(summarise(optimizer, [TimedRun(run) for run in runs]))
    comparisons.compare_with_random_search(rows, analog)
    comparisons.compare_with_controls(rows)
    curve = [analog.random_search(1)]
    return BenchmarkSearchTable.model_construct(
        rows=rows, random_search=curve, seeds=list(range(10)), best_accuracy=94.0
    )


def test_the_verdicts_and_their_sentences(analog):
    high, chance = np.linspace(90, 99, 10), np.linspace(5, 95, 10)
    good, collapsing, erratic, crashing = (Darts1(alpha_rate=rate) for rate in (1, 2, 3, 4))
    table = table_of(
        analog,
        {
            good: high,
            collapsing: np.linspace(0, 1, 10),
            erratic: [0, *high[1:] / 10 + 90],  # It wins by rank, and has the lower mean accuracy.
            crashing: [None] * 5 + [*high[:5]],
            ZoDarts(): chance,
            ZoDarts().control(): chance[::-1],
            ZoDarts(round_steps=2): high - 1,
            ZoDarts(round_steps=2).control(): chance * 0.9,
        },
    )
    verdicts = [row.over_random_search and row.over_random_search.verdict for row in table.rows]
    assert verdicts == ["better", "worse", "unclear", "unclear", "unclear", None, "better", None]
    assert table.rows[2].over_random_search.p_value < 0.05
    text = finding(table)
    assert f"{good.label} and zo-darts[round_steps=2] beat random search" in text
    assert f"Random search beats {collapsing.label}." in text
    assert "zo-darts is not shown to beat its random-sign control" in text
    assert "zo-darts[round_steps=2] beats its random-sign control" in text
    assert f"{collapsing.label} (10 of 10)" in text
    assert "beaten by 2 of 6 methods" in headline(table)
    assert "zo-darts[round_steps=2] beats its random-sign control" in headline(table)
    best, tied = comparisons.leaders(table.rows)
    assert best == [good.label]
    assert {erratic.label, "zo-darts[round_steps=2]"} <= set(tied)
    assert collapsing.label not in tied


def test_a_verdict_allows_for_the_number_of_methods(analog):
    fair = {Darts1(): np.linspace(60, 82, 10)}
    others = {Darts1(alpha_rate=rate): np.linspace(5, 95, 10) for rate in range(1, 6)}
    alone, among_six = (
        table_of(analog, methods).rows[0].over_random_search for methods in (fair, fair | others)
    )
    assert (alone.verdict, among_six.verdict) == ("better", "unclear")
    assert among_six.p_value == pytest.approx(6 * alone.p_value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"datasets": ["digits"]}, "takes no `datasets`"),
        ({"tiers": {"quick": {"retrain_epochs": 2}}}, "takes no `retrain_epochs`"),
        ({"benchmarks": ["nb101/cifar10"]}, r"benchmarks\[0\].*kind: selection"),
        ({"benchmarks": ["nb201/cifar100"]}, "images: cifar10"),
        ({"methods": ["darts1", "resnet18"]}, r"methods\[1\].*only cells"),
        ({"methods": ["successive-halving"]}, "no short trainings"),
        ({"methods": [f"lookup:{ANALOG}"]}, "very accuracies"),
        ({"methods": ["zo-darts"], **TINY}, "no architecture step"),
        ({"stride": 2, "epoch_images": 17, "batch_size": 16}, "a batch of one image"),
    ],
)
def test_a_mistake_is_refused_before_any_work(keys, message):
    with pytest.raises(HarnessError, match=message):
        harness.run(write(**{"methods": ["darts1"]} | keys))


def test_missing_images_or_a_missing_table_are_not_run_with_the_remedy():
    suite = write(benchmarks=[ANALOG, "nb201/cifar10"], methods=["darts1"], images="cifar10")
    reasons = harness.run(suite, out=None)["not_run"].set_index("benchmark").reason
    assert "cifar-10" in reasons[ANALOG]
    assert "nats_bench.csv" in reasons["nb201/cifar10"]


@pytest.mark.slow
def test_the_official_table_gives_the_published_accuracies_of_the_all_skip_cell(data_file):
    for name in ("nats_bench.csv", "metric_vals.pkl", "nb2_cf10_hp12_info.p"):
        data_file(name)
    Path("cells.txt").write_text(ALL_SKIP)
    suite = write(
        benchmarks=["nb201/cifar10"], methods=["given:cells.txt", "successive-halving"], seeds=[1001]
    )
    given, halving, _ = harness.run(suite, out=None)["search"].itertuples()
    accuracies = given.accuracy, given.val_accuracy, given.accuracy_cifar100, given.accuracy_imagenet16
    assert accuracies == pytest.approx(
        (0.5430, 0.3977, 0.1561, 0.1632), abs=1e-4
    )  # Dong and Yang's DARTS row.
    assert "benchmark's own" in halving.timed_on


@pytest.mark.slow
def test_a_method_that_reads_proxies_scores_images_and_asks_the_table():
    suite = write(methods=["snip"], scored_cells=4, budget=4, seeds=[1001], skeleton="compact")
    results = run_suites([suite], None, None, Path("store"), workers=1, device="cpu")
    assert results.tables[0].provenance()["scored_cells"] == 4
    run = frames(results)["search_runs"].iloc[0]
    assert run.cell == BENCHMARKS[ANALOG].accuracies()[draw_cells(4, 1001)].idxmax()


def test_a_pick_by_shipped_scores_is_marked_and_counts_as_one_run(monkeypatch):
    found = Found(architecture=cells.MIXED, candidates=15_625, seconds=1, timed_on=["here"])
    monkeypatch.setattr(ZeroCost, "check", lambda *_: None)
    monkeypatch.setattr(ZeroCost, "parameters", lambda _: {})
    monkeypatch.setattr(ZeroCost, "cost_trainings", lambda *_: 0.2)
    monkeypatch.setattr(ZeroCost, "find", lambda *_: found)
    suite = write(methods=[{"name": "zero-cost", "cells": "all"}], seeds=list(range(1001, 1011)))
    (table,) = run_suites([suite], None, None, Path("store"), workers=1, device="cpu").tables
    record = table.records()["search"][0]
    assert (record["seeds"], record["shipped"], record["verdict_random_search"]) == (1, True, "unclear")
    assert table.section().grids[0].rows[0][0] == "zero-cost[cells=all]*"
    assert "has one run" in table.section().finding
