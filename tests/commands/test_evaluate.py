"""`evaluate`, on users' scores and ground truth."""

import io
import json
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest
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
    assert (code, "note holds no numbers" in errors) == (0, True)
    assert list(table.index) == ["good", "=poor", "params", "flops", "random"]
    from_file = pd.read_csv(io.StringIO(printed))
    assert (from_file.method[1], list(from_file.kendall_low)) == (
        "'=poor",
        pytest.approx(list(table.kendall_low)),
    )

    row, good = table.loc["good"], scores.good.fillna(-1e9)
    top = truth >= truth.nlargest(20).iloc[-1]
    sizes = stats.rankdata([SPACES["nb201"].sizes(arch, 10).params for arch in truth.index])
    residuals = [r - np.polyval(np.polyfit(sizes, r, 1), sizes) for r in map(stats.rankdata, (good, truth))]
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
    assert (np.isnan(table.partial_spearman["params"]), table.p_against_best["=poor"] < 1e-6) == (True, True)


def test_absent_architectures_are_left_out_aloud_and_names_need_no_space(command):
    truth = pd.DataFrame({"arch": list("abcd"), "acc": [1, 2, 3, 4], "accuracy_2": [1, 2, 4, 3]})
    truth.to_csv("truth.csv", index=False)
    pd.DataFrame({"arch": list("dcbaz"), "<b>x": [4, 3, 2, 1, 9]}).to_csv("scores.csv")
    _, printed, errors = command(
        "evaluate", "scores.csv", "--truth", "truth.csv", "--format", "json", "--out", "o"
    )
    own, _ = json.loads(printed)
    assert (own["n"], own["kendall"], own["ceiling"], own["batch_size"]) == (4, 1, pytest.approx(2 / 3), None)
    assert "lacks 1 of the 5" in errors
    assert "<b>" not in Path("o/report.html").read_text(encoding="utf-8")
    with pytest.raises(harness.HarnessError, match="only 0 of the 2"):
        harness.evaluate(pd.Series([1, 2], [cells.MIXED, cells.EMPTY]), truth)


def test_the_official_table_has_its_noise_ceiling(data_folder):
    sample = BENCHMARKS["nb201/cifar10-analog"].accuracies().sample(1000, random_state=0)
    row = harness.evaluate(sample, "nb201/cifar10").iloc[0]
    assert row.ceiling == pytest.approx(row.kendall)
    assert row.ceiling_low < 0.926 < row.ceiling_high


@pytest.mark.parametrize("style", ["table", "csv", "json"])
@pytest.mark.parametrize("pairs", [(), ("--pairs",)])
def test_every_format_names_the_truths_column(command, style, pairs):
    Path("t.csv").write_text("arch,acc,delay\na,1,400\nb,2,300\nc,3,200\nd,4,100")
    Path("s.csv").write_text("arch,mine\na,1\nb,2\nc,3\nd,4")
    code, printed, _ = command(
        "evaluate", "s.csv", "--truth", "t.csv", "--column", "-delay", "--format", style, *pairs
    )
    assert (code, "delay" in printed) == (0, True)
    assert harness.evaluate("s.csv", "t.csv", column="-delay").kendall[0] == 1


@pytest.mark.parametrize("key", ["arch", "index", "arch_index", "id"])
def test_the_official_index_is_a_key(command, data_file, key):
    official = pd.read_csv(data_file("nats_bench.csv")).CIFAR10TestAccuracy200Epochs.sample(
        20, random_state=0
    )
    official.rename("same").rename_axis(key).to_csv("s.csv")
    _, printed, errors = command("evaluate", "s.csv", "--truth", "nb201/cifar10", "--format", "json")
    assert (json.loads(printed)[0]["kendall"], "official index" in errors) == (pytest.approx(1), True)


def test_a_users_column_of_sizes_stands_for_the_baseline_in_any_case():
    truth = pd.Series([50, 70, 60, 80], cells.ALL[-4:])
    scores = pd.DataFrame({"mine": [1, 2, 3, 4], "Params": [4, 3, 1, 2], "FLOPs": [1, 3, 2, 4]}, truth.index)
    assert list(harness.evaluate(scores, truth).method) == ["mine", "Params", "FLOPs", "random"]
