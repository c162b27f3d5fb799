"""These tests run `evaluate` on users' scores and ground truth."""

import io
import json
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest
from blank_figures import save_blank_figures
from scipy import stats

import harness
from harness.data.benchmarks.registry import BENCHMARKS
from harness.spaces import SPACES


def test_every_figure_equals_a_plain_computation(command):
    truth = BENCHMARKS["nb201/cifar10-analog"].accuracies().sample(200, random_state=0)
    noise = np.random.default_rng(0).normal(size=(2, 200))
    scores = pd.DataFrame({"good": truth + noise[0], "=poor": noise[1], "note": "text"})
    scores.iloc[5, 0] = np.nan
    scores.to_csv("scores.csv")
    code, printed, errors = command(
        "evaluate", "scores.csv", "--truth", "nb201/cifar10-analog", "--format", "csv"
    )
    table = harness.evaluate(scores.sample(frac=1, random_state=1), "nb201/cifar10-analog").set_index(
        "method"
    )
    assert code == 0
    assert "note holds no numbers" in errors
    assert list(table.index) == ["good", "=poor", "params", "flops", "random"]
    from_file = pd.read_csv(io.StringIO(printed))
    assert from_file.method[1] == "'=poor"
    assert list(from_file.kendall_low) == pytest.approx(list(table.kendall_low))

    row = table.loc["good"]
    good = scores.good.fillna(-1e9)  # A failed score ranks last.
    top = truth >= truth.nlargest(20).iloc[-1]
    size_ranks = stats.rankdata([SPACES["nb201"].sizes(arch, 10).params for arch in truth.index])
    residuals = []
    for ranks in (stats.rankdata(good), stats.rankdata(truth)):
        residuals.append(ranks - np.polyval(np.polyfit(size_ranks, ranks, 1), size_ranks))
    expected = {
        "failed": 1,
        "kendall": stats.kendalltau(good, truth).statistic,
        "spearman": stats.spearmanr(good, truth).statistic,
        "top_kendall": stats.kendalltau(good[top], truth[top]).statistic,
        "partial_spearman": stats.pearsonr(*residuals).statistic,
        "regret_top1": truth.max() - truth[good.idxmax()],
        "regret_top10": truth.max() - truth[good.nlargest(10).index].max(),
        "p_against_best": 1,
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, abs=1e-12)
    assert np.isnan(table.partial_spearman["params"])
    assert table.p_against_best["=poor"] < 1e-6


def test_absent_architectures_are_left_out_with_a_warning_and_names_need_no_space(command, monkeypatch):
    save_blank_figures(monkeypatch)
    truth = pd.DataFrame({"arch": list("abcd"), "acc": [1, 2, 3, 4], "accuracy_2": [1, 2, 4, 3]})
    truth.to_csv("truth.csv", index=False)
    pd.DataFrame({"arch": list("dcbaz"), "<b>x": [4, 3, 2, 1, 9]}).to_csv("scores.csv")
    _, printed, errors = command(
        "evaluate", "scores.csv", "--truth", "truth.csv", "--format", "json", "--out", "o"
    )
    row, _ = json.loads(printed)
    assert row["n"] == 4
    assert row["kendall"] == 1
    assert row["ceiling"] == pytest.approx(2 / 3)
    assert row["batch_size"] is None
    assert "lacks 1 of the 5" in errors
    assert "<b>" not in Path("o/report.html").read_text(encoding="utf-8")
    with pytest.raises(harness.HarnessError, match="only 0 of the 2"):
        harness.evaluate(pd.Series([1, 2], [cells.MIXED, cells.EMPTY]), truth)


def test_the_official_table_has_its_noise_ceiling(data_folder):
    sample = BENCHMARKS["nb201/cifar10-analog"].accuracies().sample(500, random_state=0)
    row = harness.evaluate(sample, "nb201/cifar10").iloc[0]
    assert row.ceiling == pytest.approx(row.kendall)
    assert row.ceiling_low < 0.926 < row.ceiling_high


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
@pytest.mark.parametrize("pairs", [(), ("--pairs",)])
def test_every_format_names_the_truths_column(command, output_format, pairs):
    Path("t.csv").write_text("arch,acc,delay\na,1,400\nb,2,300\nc,3,200\nd,4,100")
    Path("s.csv").write_text("arch,mine\na,1\nb,2\nc,3\nd,4")
    code, printed, _ = command(
        "evaluate", "s.csv", "--truth", "t.csv", "--column", "-delay", "--format", output_format, *pairs
    )
    assert code == 0
    assert "delay" in printed
    assert harness.evaluate("s.csv", "t.csv", column="-delay").kendall[0] == 1


@pytest.mark.parametrize("key", ["arch", "index", "arch_index", "id"])
def test_the_official_index_is_a_key(command, data_file, key):
    official = pd.read_csv(data_file("nats_bench.csv")).CIFAR10TestAccuracy200Epochs.sample(
        20, random_state=0
    )
    official.rename("same").rename_axis(key).to_csv("s.csv")
    _, printed, errors = command("evaluate", "s.csv", "--truth", "nb201/cifar10", "--format", "json")
    assert json.loads(printed)[0]["kendall"] == pytest.approx(1)
    assert "official index" in errors


def test_a_users_column_of_sizes_stands_for_the_baseline_in_any_case():
    truth = pd.Series([50, 70, 60, 80], cells.ALL[-4:])
    scores = pd.DataFrame({"mine": [1, 2, 3, 4], "Params": [4, 3, 1, 2], "FLOPs": [1, 3, 2, 4]}, truth.index)
    assert list(harness.evaluate(scores, truth).method) == ["mine", "Params", "FLOPs", "random"]


@pytest.mark.parametrize(("scale", "decimals"), [(1, 1), (1, 2), (0.01, 4)])
def test_the_true_accuracies_beside_the_scores_are_not_ranked_as_a_method(command, scale, decimals):
    truth = BENCHMARKS["nb201/cifar10-analog"].accuracies().sample(30, random_state=0)
    noise = np.random.default_rng(0).normal(size=(2, 30))
    scores = pd.DataFrame({"ours": truth + 5 * noise[0], "val_acc": truth + noise[1]})
    scores.to_csv("clean.csv")
    scores.assign(**{"Test Acc": (scale * truth).round(decimals)}).to_csv("authors.csv")
    options = ["--truth", "nb201/cifar10-analog", "--format", "csv"]
    _, clean, _ = command("evaluate", "clean.csv", *options)
    _, printed, errors = command("evaluate", "authors.csv", *options)
    assert printed == clean.replace("clean", "authors")
    assert "Test Acc repeats the accuracies" in errors
    assert "val_acc is ranked as a method" in errors


def test_a_note_explains_why_constant_scores_have_no_correlation(command):
    truth = BENCHMARKS["nb201/cifar10-analog"].accuracies().sample(12, random_state=0)
    pd.DataFrame({"flat": 0.25, "ours": truth}).to_csv("scores.csv")
    _, printed, _ = command("evaluate", "scores.csv", "--truth", "nb201/cifar10-analog")
    assert " ".join(printed.split()).count("gave every architecture") == 1
    assert "flat gave every architecture the score 0.25," in printed
