"""Users' scores and ground truth, as people really save them."""

import io
import json
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import harness
from harness.data.benchmarks import BENCHMARKS
from harness.data.tables import sheet
from harness.data.tables.scores import read_scores
from harness.data.tables.truth import read_truth
from harness.spaces import SPACES
from harness.spaces.nb201.cell import from_naslib

CODES = [(4, 0, 3, 1, 4, 3), (2, 2, 0, 2, 2, 3), (3, 1, 0, 2, 1, 4), (0, 0, 1, 1, 4, 0)]
CLEAN = pd.DataFrame({"arch": list(map(from_naslib, CODES)), "accuracy": [88.5, 94.25, 91.0, 9.75]})
CSV = CLEAN.to_csv(index=False, lineterminator="\n")
TUPLES = CLEAN.assign(arch=CODES)


def saved(content, name="table.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return sheet.read_sheet(Path(name))


SPELLINGS = {
    "bom and crlf": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CSV.replace("\n", "\r"),
    "utf-16 with tabs": CSV.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "three decimals": CLEAN.to_csv(index=False, sep=";", decimal=",", float_format="%.3f"),
    "quoted commas": CLEAN.to_csv(index=False, decimal=","),
    "excel's hint": "sep=;\n" + CSV.replace(",", ";"),
    "header": CSV.replace("arch,accuracy", " Architecture , Test Accuracy (%) "),
    "title": f"Architecture\nMy runs, 2026;\n\n{CSV}",
    "empty rows and columns": CSV.replace("\n", ",,\n,,,\n\n"),
    "index": CLEAN.to_csv(),
    "index twice": pd.read_csv(io.StringIO(CLEAN.to_csv())).to_csv(),
    "unnamed index": CLEAN.set_index("arch").rename_axis(None).to_csv(),
    "percent signs": CLEAN.assign(accuracy=[f"{a} %" for a in CLEAN.accuracy]).to_csv(index=False),
    "fractions": CLEAN.assign(accuracy=CLEAN.accuracy / 100).to_csv(index=False),
    "joined twice": CSV + CSV,
    "tuples": TUPLES.to_csv(index=False),
    "two spellings": pd.concat([CLEAN, TUPLES]).to_csv(index=False),
    "other columns": CLEAN.assign(seed=1, loss=0.5, note="a, b").to_csv(index=False),
    "t.jsonl": TUPLES.to_json(orient="records", lines=True),
    "t.parquet": TUPLES.to_parquet(),
    "index.parquet": CLEAN.set_index("arch").to_parquet(),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_clean_table(name):
    truth = read_truth(saved(SPELLINGS[name], name if "." in name else "table.csv"))
    assert truth.space.name == "nb201"
    assert truth.accuracies.to_dict() == pytest.approx(CLEAN.set_index("arch").accuracy.to_dict(), rel=1e-14)


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (['"1,234.5"', "999", "−2e-3"], ",", [1234.5, 999, -0.002]),
        (["1.234,5", "999", "1.000"], ";", [1234.5, 999, 1000]),
        (["1,234,567", "1,234", "N/A"], "\t", [1234567, 1234, np.nan]),
        (["1.234", "-inf", "0.30000000000000004"], ";", [1.234, -np.inf, 0.1 + 0.2]),
    ],
)
def test_numbers(cells, delimiter, expected):
    rows = [f"{name}{delimiter}{cell}" for name, cell in zip("abc", cells, strict=True)]
    scores, _ = read_scores(saved("\n".join([f"arch{delimiter}x", *rows])), str, "")
    np.testing.assert_array_equal(scores.x, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        (CSV.partition("\n")[2], "no header"),
        ("arch,accuracy\n", "no rows"),
        (CSV.replace("94.25", "94,25"), "line 3: 3 cells under 2 headers"),
        (CSV.replace("94.25", "high"), "line 3: 'high' is not a number"),
        (CSV.replace("94.25", "0.9425"), "line 3: 0.9425 looks like a fraction"),
        (CSV.replace("94.25", "94.25%"), "percent sign"),
        (CSV.replace("94.25", "942.5"), "line 3: 942.5 is no accuracy"),
        (CSV.replace("accuracy", "error"), "no one column of accuracies"),
        (CLEAN.assign(val_acc=1, test_acc=2).drop(columns="accuracy").to_csv(), "--column"),
        (CSV + f'"{CODES[1]}",90\n', "line 6: the architecture of line 3 again"),
        (CSV + '"(1, 2, 3, 4, 5, 0)",90\n', "line 6: a NASLib tuple"),
        (CSV + ",90\n", "line 6: the architecture is missing"),
        ('arch,acc\na,"1,234"\nb,12\n', "could be a decimal mark"),
        ("arch,acc,acc\na,1,2\n", "'acc' twice"),
        ("arch,acc\n" + "\n" * 1_100_000, "limit of 1,000,000 rows"),
        ("arch" + ",x" * 300 + "\n", "limit of 200 columns"),
        (CSV.replace("arch", "ärch").encode("cp1252"), "Save it as UTF-8"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_an_ambiguous_table_is_refused_with_the_cause(content, message):
    with pytest.raises(harness.HarnessError) as refusal:
        read_truth(saved(content))
    assert message in str(refusal.value)


def test_chance_on_many_classes_is_not_taken_for_a_fraction():
    assert list(read_truth(saved("arch,acc\na,0.83\nb,46.5\n")).accuracies) == [0.83, 46.5]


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
