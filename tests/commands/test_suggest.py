"""A ranker on one's own labels, and its suggestions."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau

import harness
from harness.data.benchmarks import BENCHMARKS
from harness.spaces import SPACES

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


def test_suggestions_are_new_distinct_within_the_limits_and_good(accuracies, command):
    accuracies[:78].rename("accuracy").to_csv("trained.csv")
    code, printed, _ = command(
        "suggest", "trained.csv", "--count", 20, "--max-params", "5e5", "--format", "csv"
    )
    table, space = pd.read_csv(io.StringIO(printed)), SPACES["nb201"]
    assert (code, list(table), table.score.is_monotonic_decreasing) == (0, ["arch", "score"], True)
    assert len(set(map(space.function, table.arch)) - set(map(space.function, accuracies.index[:78]))) == 20
    assert (
        max(sum(its.numel() for its in harness.build("nb201", arch).parameters()) for arch in table.arch)
        <= 5e5
    )
    assert BENCHMARKS[ANALOG].accuracies()[table.arch].median() > accuracies.quantile(0.8)


def test_ones_own_ranker_reads_its_proxies(accuracies):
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
