"""A paper's comparison: its table, its scores, scores from elsewhere, and the spread over seeds."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import kendalltau

import harness
from harness.data.benchmarks.registry import BENCHMARKS

ANALOG, ORGANS = "nb201/cifar10-analog", "nb201/organamnist"


def own_scores(architectures):
    """`oracle` wins on one benchmark, with `near` tied, and `loser` never does."""
    accuracies = BENCHMARKS[ANALOG].accuracies()[architectures].to_numpy()
    noise = np.random.default_rng(0).normal(size=len(architectures))
    columns = {"oracle_&": accuracies, "near": accuracies + 0.02 * noise, "loser": -accuracies}
    return pd.DataFrame({"arch": architectures, **columns})


def test_the_papers_table_has_every_method_on_every_truth(command):
    own_scores(harness.sample(ORGANS, 60)).to_csv("mine.csv", index=False)
    code, printed, _ = command(
        "evaluate", "mine.csv", "--truth", ANALOG, "--truth", ORGANS, "--out", "out", "--format", "csv"
    )
    rows = pd.read_csv(io.StringIO(printed)).set_index(["method", "benchmark"])
    tex, markdown, html = (
        Path(f"out/tables/paper.{its}").read_text(encoding="utf-8") for its in ("tex", "md", "html")
    )
    loser = [
        "{0.kendall:.3f} [{0.kendall_low:.3f}, {0.kendall_high:.3f}]".format(rows.loc["loser", its])
        for its in (ANALOG, ORGANS)
    ]
    assert (code, tex.count(r"\toprule"), r"\label{tab:ranking}" in tex) == (0, 1, True)
    assert f"| Method | {ANALOG} | {ORGANS} |" in markdown
    assert "| loser | {} | {} |".format(*loser) in markdown.replace("\\", "").replace("*", "")
    assert (r"oracle\_\& & \textbf{1.000" in tex, r"near & \underline{" in tex) == (True, True)
    assert ("| **1.000" in markdown, "| near | *0." in markdown) == (True, True)
    assert 'oracle_&amp;</th><td class="best">1.000' in html


def test_nothing_is_best_without_an_interval():
    harness.evaluate(own_scores(harness.sample(ANALOG, 6)), ANALOG, out="out")
    report = Path("out/report.md").read_text(encoding="utf-8")
    assert ("too few for intervals" in report, "**1.000" in report, "| best |" in report) == (
        True,
        False,
        False,
    )


def test_scores_from_elsewhere_join_a_suite_whose_scores_give_its_figures(write_suite):
    own_scores(harness.sample(ANALOG, 20)).rename(columns={"near": "params"}).to_csv("mine.csv")
    methods = ["l2_norm", "mine.csv", {"name": "gp", "proxies": []}]
    tables = harness.run(write_suite(architectures=14, methods=methods, labels=[4], seeds=[0]))
    rows, scores = tables["ranking"].set_index("method"), pd.read_csv("reports/latest/tables/scores.csv")
    assert list(scores) == ["suite", "benchmark", "arch", "accuracy", *rows.index]
    assert list(scores.arch) == harness.sample(ANALOG, 14)
    assert scores["gp[proxies=none]"].isna().sum() == 5  # The four labels, and a cell equivalent to one.
    for method, kendall in rows.kendall.items():
        assert kendall == pytest.approx(kendalltau(scores[method], scores.accuracy, nan_policy="omit")[0])
    for pair in tables["pairs"].itertuples():
        assert pair.agreement == pytest.approx(
            kendalltau(scores[pair.method], scores[pair.other], nan_policy="omit")[0]
        )
    assert (rows.kendall["loser"], np.isnan(rows.seconds_per_arch["params (mine.csv)"])) == (-1, True)
    assert {"scores", "agreement"} <= {
        path.stem.split("-")[-1] for path in Path("reports/latest/figures").iterdir()
    }

    with pytest.raises(harness.HarnessError, match=r"lacks 5 of the 25 .* harness.sample"):
        harness.run(write_suite(architectures=25, methods=[{"file": "mine.csv", "column": "loser"}]))


def test_a_file_may_have_other_scores_for_each_benchmark():
    scores = own_scores(harness.sample(ORGANS, 10))[["arch", "loser"]]
    both = pd.concat([scores.assign(benchmark=ORGANS), scores.assign(benchmark=ANALOG, loser=-scores.loser)])
    assert harness.evaluate(both, [ANALOG, ORGANS]).kendall[0] == pytest.approx(1)


def test_the_weights_seed_is_apart_from_the_batchs(write_suite):
    keys = {"architectures": 6, "methods": ["l2_norm", "nwot"], "batch_size": 2, "timed_architectures": 1}
    tables = harness.run(write_suite(**keys, proxy_seeds=[0, 1], batch_seeds=[0, 1]))
    runs = tables["seeds"].query("method in ('l2_norm', 'nwot')")
    taus = runs.set_index(["method", "proxy_seed", "batch_seed"]).kendall
    assert taus["l2_norm"].groupby("proxy_seed").nunique().tolist() == [1, 1]
    row = tables["ranking"].set_index("method").loc["nwot"]
    assert (row.seeds, row.kendall, row.kendall_std) == pytest.approx(
        (4, taus["nwot"].mean(), taus["nwot"].std())
    )
    spreads = [taus["nwot"].groupby(fixed).var().mean() ** 0.5 for fixed in ("batch_seed", "proxy_seed")]
    assert "| {:.3f} | {:.3f} |".format(*spreads) in Path("reports/latest/report.md").read_text(
        encoding="utf-8"
    )

    stored = len(pd.read_parquet(".nas-harness/store"))
    together = harness.run(write_suite(**keys, proxy_seeds=[0, 1]), out=None)["seeds"].query(
        "method == 'nwot'"
    )
    assert together.kendall.tolist() == [taus["nwot", 0, 0], taus["nwot", 1, 1]]
    assert len(pd.read_parquet(".nas-harness/store")) == stored


def test_the_initialisation_is_an_option_with_its_own_results(write_suite, command):
    keys = {"architectures": 3, "methods": ["l2_norm"], "timed_architectures": 1}
    usual, other = (
        harness.run(write_suite(**keys, init=its), out=its)["scores"] for its in ("default", "kaiming_normal")
    )
    # The variance goes from 1/3 to 2, over the fan-in.
    assert (other.l2_norm / usual.l2_norm).tolist() == pytest.approx([6**0.5] * 3, rel=0.03)
    model = harness.build("nb201", other.arch[0], init="kaiming_normal")
    norms = [
        its.weight.norm() for its in model.modules() if isinstance(its, torch.nn.Conv2d | torch.nn.Linear)
    ]
    assert sum(norms).item() == pytest.approx(other.l2_norm[0], rel=1e-5)
    assert "the runs differ in init" in " ".join(command("compare", "default", "kaiming_normal")[1].split())


def test_a_repeated_option_accumulates_or_is_refused(command):
    Path("a.txt").write_text("(0,0,0,0,0,0)")
    arguments = "score nb201 --proxies params --proxies flops --from a.txt --from a.txt --format csv"
    assert pd.read_csv(io.StringIO(command(*arguments.split())[1])).shape == (2, 3)
    for line in (
        "run nb201 --tier cpu --tier=quick",
        "data status --format csv --format json",
        "search digits --seed 1 --seed 2",
    ):
        code, _, errors = command(*line.split())
        assert (code, "is given 2 times" in errors) == (2, True)
    assert "two values" in command("search", "digits", "--option", "stop=1", "--option", "stop=0.5")[2]


def test_a_key_that_is_like_no_other_gets_no_guess(write_suite):
    with pytest.raises(harness.HarnessError, match=r"unknown key 'max_params'\. Valid"):
        harness.run(write_suite(max_params=5))
