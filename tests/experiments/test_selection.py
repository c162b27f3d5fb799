"""Selection suites, from their keys to their tables."""

import json
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import harness
from harness.core.hashing import derive_seed
from harness.data.benchmarks.registry import BENCHMARKS
from harness.experiments.sample.experiment import draw_architectures, draw_labelled


def test_a_selection_table_equals_a_plain_computation(write_suite, command):
    Path("mine.py").write_text(
        "import harness\n@harness.ranker()\ndef by_text(labelled, accuracies, queries):\n"
        "    return queries.index.to_series().rank()"
    )
    methods = ["by_text", "evolution", "bayes-opt"]
    suite = write_suite(
        kind="selection",
        plugins=["mine.py"],
        architectures=40,
        methods=methods,
        budgets=[1, 6, 40],
        seeds=[0, 1, 2],
    )
    rows = harness.run(suite, workers=1)["selection"].set_index(["method", "budget"])
    truth = BENCHMARKS["nb201/cifar10-analog"].accuracies()[draw_architectures(cells.ALL, 40, 0, False)]

    drawn = [
        truth[sorted(truth.index, key=lambda a: derive_seed("random", s, a))[-6:]].max() for s in range(3)
    ]
    row = rows.loc["random", 6]
    assert (row.accuracy, row.regret) == pytest.approx((np.mean(drawn), truth.max() - np.mean(drawn)))
    ends = np.minimum(stats.ttest_1samp(drawn, 0).confidence_interval(), truth.max())
    assert [row.accuracy_low, row.accuracy_high] == pytest.approx(ends)
    masks = [draw_labelled(truth.index, 3, seed) for seed in range(3)]
    picks = [max(*truth[mask], *truth[~mask].sort_index()[-3:]) for mask in masks]
    assert rows.accuracy["by_text", 6] == pytest.approx(np.mean(picks))
    assert ("by_text", 1) not in rows.index
    assert rows.regret[:, 40].to_dict() == pytest.approx(dict.fromkeys([*methods, "random"], 0), abs=1e-9)

    assert "the very accuracy that judges a pick" in command("report")[1]
    assert "Proxy batch" not in command("report")[1]
    assert json.loads(Path("reports/latest/provenance.json").read_bytes())["figures"][0].endswith(
        "regret.svg"
    )
    command("report", "--out", "worse")
    pd.read_csv("worse/tables/selection.csv").eval("accuracy = accuracy - 5").to_csv(
        "worse/tables/selection.csv"
    )
    assert [command("compare", "reports/latest", new)[0] for new in ("reports/latest", "worse")] == [0, 1]


def test_a_selection_by_proxy_names_its_batch(write_suite, command):
    suite = write_suite(kind="selection", architectures=6, methods=["l2_norm"], budgets=[1])
    assert "Proxy batch" in command("run", suite, "--workers", "1")[1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"methods": ["evolution"]}, "`kind: selection`"),
        ({"kind": "selection", "budgets": [11]}, "a budget of 11 needs more than 10"),
        ({"kind": "selection", "budgets": [3], "methods": ["gp"]}, "4 or more"),
        ({"kind": "selection", "budgets": [4], "methods": [{"name": "gp", "labels": [2]}]}, "`budgets` sets"),
        ({"kind": "selection", "methods": ["darts1"]}, "`kind: search`"),
        ({"kind": "selection", "limits": {"params": 0}}, "greater than 0"),
    ],
)
def test_mistakes(command, write_suite, keys, message):
    code, _, errors = command("validate", write_suite(**keys))
    assert (code, message in errors) == (2, True)
