"""A ranker that is fitted to a user's labels, and the suggestions of what to train next."""

import io
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau

import harness
from harness.commands.sources import load_truths
from harness.commands.suggest import suggest
from harness.data.benchmarks.registry import BENCHMARKS
from harness.spaces import SPACES
from harness.spaces.sizes import Limits

ANALOG = "nb201/cifar10-analog"


@pytest.fixture
def accuracies():
    return BENCHMARKS[ANALOG].accuracies()[harness.sample(ANALOG, 400)]


def test_a_fit_ranks_unseen_cells_and_each_alone_as_in_company(accuracies):
    ranker, unseen = harness.fit(accuracies[:78].rename("accuracy")), accuracies[78:]
    predicted = ranker.predict(unseen.index)
    assert kendalltau(predicted, unseen)[0] > 0.7
    np.testing.assert_allclose([ranker.predict(arch)[0] for arch in unseen.index[:3]], predicted[:3])
    assert ranker.predict((2, 2, 0, 2, 2, 3)) == ranker.predict([(2, 2, 0, 2, 2, 3)])


def test_the_memory_of_a_prediction_does_not_grow_with_the_queries(accuracies, monkeypatch):
    monkeypatch.setattr("harness.commands.fit.QUERIES_AT_ONCE", 100)
    ranker, peaks = harness.fit(accuracies[:200].rename("accuracy")), []
    few = list(accuracies.index[200:300])
    expected = ranker.predict(few)
    for copies in (1, 8):
        tracemalloc.start()
        predicted = ranker.predict(few * copies)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        np.testing.assert_allclose(predicted, np.tile(expected, copies))
    assert peaks[1] < 1.5 * peaks[0]


def test_a_method_may_be_a_dictionary_of_a_name_and_options(accuracies):
    labels, queries = accuracies[:20].rename("accuracy"), accuracies.index[20:25]
    by_name = harness.fit(labels).predict(queries)
    assert harness.fit(labels, {"name": "gp", "proxies": []}).predict(queries).tolist() == by_name.tolist()
    assert harness.fit(labels, {"name": "gp", "proxies": ["params"]}).predict(queries)[0] != by_name[0]


@pytest.mark.parametrize(
    ("method", "message"),
    [({"proxies": []}, "is a name"), (["gp"], "is a name"), ({"name": "gp", "proxy": []}, "unknown key")],
)
def test_a_mistake_in_such_a_dictionary_is_named(accuracies, method, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.fit(accuracies[:20].rename("accuracy"), method)


@pytest.mark.parametrize("count", [1, 2, np.int64(2)])
def test_a_sample_may_be_of_any_size(accuracies, count):
    assert harness.sample(ANALOG, count) == list(accuracies.index[:count])


def test_suggestions_are_new_distinct_within_the_limits_and_good(accuracies, command):
    accuracies[:78].rename("accuracy").to_csv("trained.csv")
    code, printed, _ = command(
        "suggest", "trained.csv", "--count", 20, "--max-params", "5e5", "--format", "csv"
    )
    table, space = pd.read_csv(io.StringIO(printed)), SPACES["nb201"]
    assert (code, list(table), table.score.is_monotonic_decreasing) == (0, ["arch", "score"], True)
    assert (
        len(
            set(map(space.equivalence_key, table.arch))
            - set(map(space.equivalence_key, accuracies.index[:78]))
        )
        == 20
    )
    assert (
        max(
            sum(weight.numel() for weight in harness.build("nb201", arch).parameters()) for arch in table.arch
        )
        <= 5e5
    )
    assert BENCHMARKS[ANALOG].accuracies()[table.arch].median() > accuracies.quantile(0.8)


@pytest.mark.parametrize("method", ["bayes-opt", "local-search"])
def test_an_optimizer_goes_on_from_the_trained_architectures(accuracies, method):
    truth = load_truths([accuracies[:40].rename("accuracy")], None, None)[0]
    suggested = suggest(truth, method, 5, Limits(), None).arch
    functions = set(map(truth.space.equivalence_key, suggested))
    assert len(functions - set(map(truth.space.equivalence_key, truth.accuracies.index))) == 5
    assert BENCHMARKS[ANALOG].accuracies()[suggested].median() > accuracies.quantile(0.7)


def test_a_plugin_ranker_reads_its_proxies(accuracies):
    Path("mine.py").write_text(
        "import harness\n@harness.ranker(proxies=['params'])\n"
        "def mine(labelled, accuracies, queries):\n    return queries.params + len(labelled)"
    )
    ranker, queries = harness.fit(accuracies[:4], "mine", plugins=["mine.py"]), accuracies.index[4:6]
    assert ranker.predict(queries).tolist() == [
        SPACES["nb201"].sizes(arch, 10).params + 4 for arch in queries
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--method", "snip"], "unknown method that learns"), (["--max-flops", 0], "greater than 0")],
)
def test_a_mistake_is_named(accuracies, command, arguments, message):
    accuracies[:5].rename("accuracy").to_csv("trained.csv")
    code, _, errors = command("suggest", "trained.csv", *arguments)
    assert (code, message in errors) == (2, True)


def test_a_fitted_ranker_still_has_a_plugins_proxy_when_it_predicts():
    Path("mine.py").write_text(
        "import harness\n\n@harness.proxy\ndef size(model, inputs, targets):\n"
        "    return sum(weight.numel() for weight in model.parameters())\n"
    )
    table = harness.benchmark("nb201/organamnist").table()
    ranker = harness.fit(table[:4], {"name": "gp", "proxies": ["size"]}, images="digits", plugins=["mine.py"])
    assert np.isfinite(ranker.predict(table.index[4:5])).tolist() == [True]
