"""`harness.score`, and `harness.run` with a dictionary."""

import io
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import harness
from harness.commands.loading import load_suite, load_tiers
from harness.commands.score import list_architectures
from harness.spaces import SPACES

SUITE = {"benchmarks": ["nb201/cifar10-analog"], "architectures": 5, "methods": ["snip"]}


def test_score_gives_the_commands_table(command):
    def weights(model, inputs, targets):
        return sum(weight.numel() for weight in model.parameters())

    archs = [cells.CONV_FREE, cells.EMPTY]
    scores = harness.score("nb201", pd.Index(archs), ["l2_norm", weights], batch_size=2, seed=3)
    options = ["--proxies=l2_norm,params", "--batch-size=2", "--seed=3", "--format=csv"]
    printed = pd.read_csv(io.StringIO(command("score", "nb201", *archs, *options)[1]))
    pd.testing.assert_frame_equal(scores, printed.rename(columns={"params": "weights"}), check_dtype=False)


def test_score_tells_one_architecture_from_several():
    space = SPACES["nb201"]
    codes = (2, 2, 0, 3, 2, 2)
    cell, first, second = (space.canonical(str(arch)) for arch in (codes, 0, 1))
    Path("cells.txt").write_text(f"{first}\n{second}")
    for one in (cell, codes, [codes], iter([cell])):
        assert list_architectures(space, one) == [cell]
    for two in ((first, second), range(2), np.arange(2), pd.Series([first, second]), Path("cells.txt")):
        assert list_architectures(space, two) == [first, second]
    with pytest.raises(harness.HarnessError, match="naslib"):  # These must not pass for six indices.
        list_architectures(space, list(codes))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"archs": []}, "no architecture"),
        ({"archs": pd.DataFrame({"arch": [cells.EMPTY]})}, "column or index"),
        ({"proxies": []}, "no proxy"),
        ({"proxies": None}, "a name or a function"),
        ({"proxies": [lambda m, x, y: 1, lambda m, x, y: 2]}, "two columns"),
        ({"batch_size": 1}, "batch_size"),
        ({"seed": -1}, "seed"),
        ({"precision": "half"}, "bf16"),
    ],
)
def test_score_refuses_bad_arguments(arguments, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.score(**{"space": "nb201", "archs": cells.EMPTY, "proxies": "params"} | arguments)


def test_a_dictionary_loads_like_the_file_with_its_keys(write_suite):
    keys = {"name": "mine", "include": "quickstart", "tiers": {"tiny": {"architectures": 500}}}
    from_file = load_tiers(write_suite(**SUITE | keys | {"architectures": 900}, seeds=[0, 1], batch_size=4))
    in_python_types = {"architectures": np.int64(900), "seeds": range(2), "methods": ("snip",)}
    assert load_tiers(SUITE | keys | in_python_types | {"batch_size": 4}) == from_file
    assert {"full", "quick", "tiny"} <= set(from_file)


def test_a_dictionary_may_choose_any_kind():
    (suite,) = load_suite({"kind": "search", "datasets": ["digits"], "methods": ["darts1"]})
    assert (suite.name, suite.kind) == ("suite", "search")


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        (SUITE | {"methods": ["snip", "nwt"]}, r"^the suite \(methods\[1\]\): .*Did you mean 'nwot'"),
        (SUITE | {"architecture": 5}, "Did you mean 'architectures'"),
        (SUITE | {"methods": [lambda model, inputs, targets: 1]}, "put @harness.proxy"),
        (SUITE | {"seeds": {0, 1}}, r"\(seeds\): .* not a set"),
        (SUITE | {"seeds": range(10**12)}, "limit"),
        (SUITE | {"benchmarks": [pd.DataFrame()]}, "from files"),
        ({}, "list at least one"),
        ([SUITE, dict(SUITE)], "another `name`"),
        (None, "a name, a path or a dictionary"),
    ],
)
def test_a_faulty_dictionary_is_refused_with_its_key(suite, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.run(suite)


def test_a_runs_tables_display_with_users_text_as_text():
    name = "<img src=x> $a$ & b"
    archs = harness.sample("nb201/cifar10-analog", 5)
    pd.DataFrame({"arch": archs, "accuracy": [50, 60, 70, 80, 90]}).to_csv("truth.csv", index=False)
    pd.DataFrame({"arch": archs, name: [1, 2, 3, 5, 4]}).to_csv("scores.csv", index=False)
    suites = [
        {"name": "<script>", "benchmarks": ["truth.csv"], "methods": ["scores.csv"], "batch_size": 2},
        SUITE | {"benchmarks": ["nb201/cifar100"]},
    ]
    tables = harness.run(suites, out=None, workers=1)
    page = BeautifulSoup(tables._repr_html_(), "html.parser")
    assert page.find_all(["img", "script"]) == []
    assert "mathjax_ignore" in page.div["class"]
    assert "0.800" in page.find("th", string=name).parent.text  # One of the ten pairs is in the wrong order.
    for shown in (page.text, repr(tables)):
        words = " ".join(shown.split())
        assert name in words
        assert "Then run the suite again." in words
