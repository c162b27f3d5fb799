"""Selection suites, and the searches that train one architecture at a time."""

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
from harness.experiments.selection.tasks import Querying
from harness.optimizers.sequential import SEQUENTIAL, Sequential
from harness.optimizers.sequential.evolution import Evolution
from harness.rankers import Evidence
from harness.spaces import SPACES
from harness.spaces.nb201.cell import parse


def course(method, features, accuracies, budget, seed=0):
    (result,) = Querying(method, features, accuracies, "", budget, seed).run("cpu")
    return result.values.astype(int).tolist()


@pytest.mark.parametrize("name", [name for name, its in SEQUENTIAL.items() if issubclass(its, Sequential)])
def test_a_search_climbs_a_smooth_hill_and_reads_only_what_it_trains(name):
    features = np.array(np.meshgrid(*[np.arange(5.0)] * 4)).reshape(4, -1).T
    heights, method = -np.abs(features - [1, 4, 2, 0]).sum(1), SEQUENTIAL[name]()
    trained = course(method, features, heights, 50)
    assert len(set(trained)) == 50
    assert (heights[trained] >= -2).sum() > 3 * 50 * (heights >= -2).mean()  # Three times chance.
    hidden = np.where(np.isin(np.arange(len(heights)), trained[:20]), heights, 99)
    assert (
        course(method, features, hidden, 20) == trained[:20] != course(method, features, heights, 20, seed=1)
    )


def test_on_the_whole_space_a_child_differs_from_a_living_parent_in_one_edge():
    genes = Evolution().encode(Evidence(SPACES["nb201"], cells.ALL, {}))
    trained = [parse(cells.ALL[n]) for n in course(Evolution(), genes, np.arange(len(genes)), 30)]
    for age, child in enumerate(trained[10:]):
        assert 1 in (np.array(trained[age : age + 10]) != child).sum(1)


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
        ({"kind": "selection", "limits": {"params": 0}}, "greater than 0"),
    ],
)
def test_mistakes(command, write_suite, keys, message):
    code, _, errors = command("validate", write_suite(**keys))
    assert (code, message in errors) == (2, True)
