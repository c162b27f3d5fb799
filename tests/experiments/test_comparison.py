"""These tests cover a paper's comparison: its table, scores from elsewhere, and the spread over seeds."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import kendalltau

import harness
from harness.commands.report import read_results
from harness.data.benchmarks.registry import BENCHMARKS
from harness.experiments.ranking import overview, scatters
from harness.experiments.ranking.table import RankingTable

ANALOG = "nb201/cifar10-analog"
ORGANS = "nb201/organamnist"


@pytest.fixture
def no_figures(monkeypatch):
    """Skip a report's figures, which are slow to draw, in the tests that read only its text."""
    monkeypatch.setattr(RankingTable, "figures", lambda table, stem: [])
    monkeypatch.setattr(overview, "draw", lambda tables: [])


def users_scores(architectures):
    """Return scores of which, on ANALOG, `oracle_&` is perfect, `near` ties it and `loser` is reversed."""
    accuracies = BENCHMARKS[ANALOG].accuracies()[architectures].to_numpy()
    noise = np.random.default_rng(0).normal(size=len(architectures))
    columns = {"oracle_&": accuracies, "near": accuracies + 0.02 * noise, "loser": -accuracies}
    return pd.DataFrame({"arch": architectures, **columns})


def read(path):
    return Path(path).read_text(encoding="utf-8")


def test_the_papers_table_has_every_method_on_every_truth(command, no_figures):
    users_scores(harness.sample(ORGANS, 60)).to_csv("mine.csv", index=False)
    code, printed, _ = command(
        "evaluate", "mine.csv", "--truth", ANALOG, "--truth", ORGANS, "--out", "out", "--format", "csv"
    )
    assert code == 0
    rows = pd.read_csv(io.StringIO(printed)).set_index(["method", "benchmark"])
    loser_entries = []
    for benchmark in (ANALOG, ORGANS):
        row = rows.loc["loser", benchmark]
        loser_entries.append(f"{row.kendall:.3f} [{row.kendall_low:.3f}, {row.kendall_high:.3f}]")

    markdown = read("out/tables/paper.md")
    assert f"| Method | {ANALOG} | {ORGANS} |" in markdown
    assert f"| loser | {' | '.join(loser_entries)} |" in markdown.replace("\\", "").replace("*", "")
    assert "| **1.000" in markdown
    assert "| near | *0." in markdown

    latex = read("out/tables/paper.tex")
    assert latex.count(r"\toprule") == 1
    assert r"\label{tab:ranking}" in latex
    assert r"oracle\_\& & \textbf{1.000" in latex
    assert r"near & \underline{" in latex

    assert 'oracle_&amp;</th><td class="best">1.000' in read("out/tables/paper.html")


def test_nothing_is_best_without_an_interval(no_figures):
    harness.evaluate(users_scores(harness.sample(ANALOG, 6)), ANALOG, out="out")
    report = read("out/report.md")
    assert "too few for intervals" in report
    assert "**1.000" not in report
    assert "| best |" not in report


def test_scores_from_elsewhere_join_a_suite_whose_scores_give_its_figures(write_suite):
    users_scores(harness.sample(ANALOG, 20)).rename(columns={"near": "params"}).to_csv("mine.csv")
    methods = ["l2_norm", "mine.csv", {"name": "gp", "proxies": []}]
    suite = write_suite(architectures=14, methods=methods, labels=[4], seeds=[0], timed_architectures=1)
    tables = harness.run(suite)
    rows = tables["ranking"].set_index("method")
    scores = pd.read_csv("reports/latest/tables/scores.csv")

    def tau(first, second):
        return pytest.approx(kendalltau(scores[first], scores[second], nan_policy="omit").statistic)

    assert list(scores) == ["suite", "benchmark", "arch", "accuracy", *rows.index]
    assert list(scores.arch) == harness.sample(ANALOG, 14)
    assert (
        scores["gp[proxies=none]"].isna().sum() == 5
    )  # Four are labelled, and one is equivalent to a label.
    for method, kendall in rows.kendall.items():
        assert kendall == tau(method, "accuracy")
    for pair in tables["pairs"].itertuples():
        assert pair.agreement == tau(pair.method, pair.other)
    assert rows.kendall["loser"] == -1
    assert np.isnan(rows.seconds_per_arch["params (mine.csv)"])
    figure_kinds = {path.stem.split("-")[-1] for path in Path("reports/latest/figures").iterdir()}
    assert {"scores", "agreement"} <= figure_kinds

    with pytest.raises(harness.HarnessError, match=r"lacks 5 of the 25 .* harness.sample"):
        harness.run(write_suite(architectures=25, methods=[{"file": "mine.csv", "column": "loser"}]))


def test_a_file_may_have_other_scores_for_each_benchmark():
    scores = users_scores(harness.sample(ORGANS, 10))[["arch", "loser"]]
    both = pd.concat([scores.assign(benchmark=ORGANS), scores.assign(benchmark=ANALOG, loser=-scores.loser)])
    assert harness.evaluate(both, [ANALOG, ORGANS]).kendall[0] == pytest.approx(1)


def test_the_seed_of_the_weights_is_apart_from_that_of_the_batch(write_suite, no_figures):
    keys = {"architectures": 6, "methods": ["l2_norm", "nwot"], "batch_size": 2, "timed_architectures": 1}
    tables = harness.run(write_suite(**keys, proxy_seeds=[0, 1], batch_seeds=[0, 1]))
    runs = tables["seeds"].query("method in ('l2_norm', 'nwot')")
    taus = runs.set_index(["method", "proxy_seed", "batch_seed"]).kendall
    assert taus["l2_norm"].groupby("proxy_seed").nunique().tolist() == [1, 1]  # It reads no batch.
    row = tables["ranking"].set_index("method").loc["nwot"]
    assert row.seeds == 4
    assert row.kendall == pytest.approx(taus["nwot"].mean())
    assert row.kendall_std == pytest.approx(taus["nwot"].std())
    std_from_weights = taus["nwot"].groupby("batch_seed").var().mean() ** 0.5
    std_from_batch = taus["nwot"].groupby("proxy_seed").var().mean() ** 0.5
    assert f"| {std_from_weights:.3f} | {std_from_batch:.3f} |" in read("reports/latest/report.md")

    # Without batch_seeds, one seed fixes both the weights and the batch. Those draws are already stored.
    stored_count = len(pd.read_parquet(".nas-harness/store"))
    joint_runs = harness.run(write_suite(**keys, proxy_seeds=[0, 1]), out=None)["seeds"]
    assert joint_runs.query("method == 'nwot'").kendall.tolist() == [taus["nwot", 0, 0], taus["nwot", 1, 1]]
    assert len(pd.read_parquet(".nas-harness/store")) == stored_count


def test_each_initialisation_has_separate_results(write_suite, command, no_figures):
    keys = {"architectures": 3, "methods": ["l2_norm"], "timed_architectures": 1}
    default = harness.run(write_suite(**keys, init="default"), out="default")["scores"]
    kaiming = harness.run(write_suite(**keys, init="kaiming_normal"), out="kaiming")["scores"]
    # The variance of a weight goes from 1/3 to 2, over the fan-in.
    assert (kaiming.l2_norm / default.l2_norm).tolist() == pytest.approx([6**0.5] * 3, rel=0.03)
    model = harness.build("nb201", kaiming.arch[0], init="kaiming_normal")
    layers = [module for module in model.modules() if isinstance(module, torch.nn.Conv2d | torch.nn.Linear)]
    assert sum(layer.weight.norm() for layer in layers).item() == pytest.approx(kaiming.l2_norm[0], rel=1e-5)
    _, printed, _ = command("compare", "default", "kaiming")
    assert "differ in init" in " ".join(printed.split())


def test_a_repeated_list_option_accumulates(command):
    Path("a.txt").write_text("(0,0,0,0,0,0)")
    line = "score nb201 --proxies params --proxies flops --from a.txt --from a.txt --format csv"
    _, printed, _ = command(*line.split())
    assert pd.read_csv(io.StringIO(printed)).shape == (2, 3)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run nb201 --tier cpu --tier=quick", "2 times"),
        ("data status --format csv --format json", "2 times"),
        ("search digits --seed 1 --seed 2", "2 times"),
        ("search digits --option stop=1 --option stop=0.5", "two values"),
    ],
)
def test_a_repeated_option_with_one_value_is_refused(command, line, words):
    code, _, errors = command(*line.split())
    assert code == 2
    assert words in errors


def test_a_key_that_is_like_no_other_gets_no_guess(write_suite):
    with pytest.raises(harness.HarnessError, match=r"unknown key 'max_params'\. Valid"):
        harness.run(write_suite(max_params=5))


def test_importance_is_measured_for_parzc_at_its_largest_label_count_and_drawn(write_suite, monkeypatch):
    monkeypatch.setattr(scatters, "draw", lambda table, stem: [])  # They are slow, and tested elsewhere.
    parzc = {"name": "parzc", "proxies": ["l2_norm"], "members": 1, "steps": 2}
    keys = {"labels": [3, 4], "seeds": [0], "timed_architectures": 1, "importance": True}
    harness.run(write_suite(methods=[parzc, parzc | {"loss": "mse"}], **keys))
    (table,) = read_results(Path("reports/latest")).tables
    (importance,) = table.importances  # The ablation has none.
    assert importance.labels == 4
    assert "mse" not in importance.method
    assert sum(share.value for share in importance.shares) == pytest.approx(1)
    assert len(list(Path("reports/latest/figures").glob("*-importance-1.svg"))) == 1
