"""By default, nothing that a ranker is judged on reaches it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.data.benchmarks.registry import BENCHMARKS
from harness.experiments.ranking.metrics import assess, changes_from_control
from harness.experiments.ranking.table import RankingTable
from harness.experiments.sample.experiment import draw_labelled
from harness.spaces import SPACES

ANALOG = "nb201/cifar10-analog"
NB201 = SPACES["nb201"]
GP = {"name": "gp", "proxies": []}


def test_a_learned_ranker_is_scored_on_no_equivalent_of_a_label(write_suite):
    methods = [GP, GP | {"split": "architecture"}]
    suite = write_suite(architectures=40, methods=methods, labels=[20], seeds=[0], timed_architectures=1)
    tables = harness.run(suite, workers=1, out=None)
    default_split, papers_split = tables["ranking"].iloc[:2].itertuples()

    sample = np.array(harness.sample(ANALOG, 40))
    seen = set(map(NB201.equivalence_key, sample[draw_labelled(sample, 20, 0)]))
    assert default_split.n == sum(NB201.equivalence_key(arch) not in seen for arch in sample)
    assert default_split.n < papers_split.n == 20
    assert (default_split.method, default_split.split) == ("gp[proxies=none]", "function")
    assert papers_split.method == "gp[proxies=none][split=architecture]"
    assert papers_split.control == default_split.method
    assert papers_split.kendall_change == pytest.approx(papers_split.kendall - default_split.kendall)
    assert 0.5 < default_split.coverage <= 1
    assert papers_split.method not in {*tables["pairs"].method, *tables["pairs"].other}


def test_a_ranker_gains_nothing_from_accuracies_that_are_noise_shared_by_equivalent_cells(write_suite):
    architectures = pd.Series(BENCHMARKS[ANALOG].accuracies().index[::5])
    functions = architectures.map(NB201.equivalence_key)
    common = functions.value_counts().index[:30]
    table = pd.DataFrame({"arch": architectures, "function": functions})[functions.isin(common)]
    noise = dict(zip(common, np.random.default_rng(0).uniform(10, 90, len(common)), strict=True))
    table = table.groupby("function").head(3)
    table.assign(accuracy=table.function.map(noise))[["arch", "accuracy"]].to_csv("noise.csv", index=False)

    keys = {"benchmarks": ["noise.csv"], "architectures": "all", "labels": [35], "seeds": [0]}
    suite = write_suite(**keys, timed_architectures=1, methods=[GP | {"split": "architecture"}])
    rows = harness.run(suite, out=None)["ranking"].dropna(subset="split").set_index("split")
    assert rows.kendall_low["architecture"] > 0
    assert rows.kendall_low["function"] < 0


def test_a_ranker_is_compared_with_a_proxy_on_the_same_architectures(write_suite):
    Path("by_size.py").write_text(
        "import harness\n@harness.ranker(proxies=['params'])\n"
        "def by_size(labelled, accuracies, queries):\n    return queries.params"
    )
    keys = {"architectures": 40, "labels": [20], "timed_architectures": 1}
    suite = write_suite(**keys, plugins=["by_size.py"], methods=["by_size"])
    tables = harness.run(suite, out=None)
    taus = tables["ranking"].set_index("method").kendall
    assert taus["by_size"] != pytest.approx(taus["params"], abs=0.01)
    (pair,) = (
        row for row in tables["pairs"].itertuples() if {row.method, row.other} == {"by_size", "params"}
    )
    assert [pair.difference, pair.difference_low, pair.difference_high] == pytest.approx([0, 0, 0])


def test_a_ranker_is_compared_with_its_control_on_the_same_architectures():
    rng = np.random.default_rng(0)
    accuracies = rng.random(60)
    scores = rng.random((1, 1, 1, 60))
    held_out = rng.random((1, 3, 1, 60)) < 0.5
    control = assess("control", scores, accuracies, None)
    learned = assess("learned", np.broadcast_to(scores, held_out.shape), accuracies, None, held_out, labels=5)
    assert learned.kendall.value != pytest.approx(control.kendall.value, abs=0.01)
    for change in changes_from_control(learned, control):
        assert [change.value, change.low, change.high] == pytest.approx([0, 0, 0])


def nb201_table(*rows):
    protocol = {"truth": "", "truth_checksum": "", "classes": 10, "notes": [], "seeds": [0]}
    sample = {"suite": "s", "benchmark": "nb201/cifar10", "architectures": 2000, "population": 15625}
    return RankingTable(**protocol, **sample, rows=list(rows))


def learned_row(method, n, tau, **fields):
    interval = {"value": tau, "low": tau - 0.01, "high": tau + 0.01}
    figures = {"labels": 156, "n": n, "seeds": 1, "failed": 0, "kendall": interval, "spearman": interval}
    return {"method": method, **figures, **fields}


def test_the_papers_split_stands_beside_their_figure_and_is_never_the_best():
    table = nb201_table(
        learned_row("parzc-graph", 1200, 0.7, split="function", p_against_best=1),
        learned_row("parzc-graph[split=architecture]", 1844, 0.8, split="architecture"),
        learned_row("gp", 1200, 0.5, split="function", p_against_best=0.001),
    )
    assert [row.get("published_kendall") for row in table.records()["ranking"]] == [None, 0.706, None]
    assert [method for method, *_ in table.leaders().best] == ["parzc-graph"]
    assert "parzc-graph with 156 labels" in table.section().finding


def test_a_stored_table_that_has_the_leak_says_so():
    table = nb201_table(learned_row("gp", 1844, 0.8))
    assert any("inflates" in note for note in table.section().notes)


def test_darts_cells_that_differ_only_in_their_order_are_one_function():
    def function(normal, concat):
        reduce = {"reduce": [["max_pool_3x3", 0], ["skip_connect", 1]], "reduce_concat": [2]}
        genotype = {"normal": normal, "normal_concat": concat, **reduce}
        return SPACES["nds"].equivalence_key(json.dumps({"genotype": genotype, "width": 16, "depth": 5}))

    first = [["sep_conv_3x3", 0], ["skip_connect", 1]]
    second = [["avg_pool_3x3", 1], ["none", 0]]
    original = function(first + second, [2, 3])
    assert function(first[::-1] + second, [3, 2]) == original
    assert function(second + first, [2, 3]) == original
    assert function([*first, ["avg_pool_3x3", 1], ["none", 2]], [2, 3]) == original
    assert function([*first, ["avg_pool_3x3", 2], ["none", 0]], [2, 3]) != original
    assert function(first + second, [3]) != original


def test_excluded_architectures_take_their_equivalents_out_of_the_sample(write_suite):
    developed_on = harness.sample(ANALOG, 200, sample_seed=1)
    Path("seen.txt").write_text("# A comment\n" + "\n".join(developed_on))
    suite = write_suite(architectures=30, methods=["random"], exclude="seen.txt", timed_architectures=1)
    seen = set(map(NB201.equivalence_key, developed_on))
    unseen = [arch for arch in harness.sample(ANALOG, 30) if NB201.equivalence_key(arch) not in seen]
    assert list(harness.run(suite, out=None)["scores"].arch) == unseen
    assert 3 < len(unseen) < 25

    Path("seen.txt").write_text("\n".join(harness.sample(ANALOG, 28)))
    with pytest.raises(harness.HarnessError, match="`exclude` leaves only"):
        harness.run(suite, out=None)


def test_a_benchmark_is_not_ranked_by_looking_itself_up(write_suite):
    with pytest.raises(harness.HarnessError, match="the very accuracies"):
        harness.run(write_suite(methods=[f"lookup:{ANALOG}"]), out=None)
