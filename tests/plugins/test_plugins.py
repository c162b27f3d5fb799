"""Users' own proxies, rankers, spaces and rules."""

import importlib
import io
import os
import sys
import textwrap
from importlib.metadata import EntryPoint
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest
import torch
from architectures import EXAMPLES
from small_images import batch

import harness
from harness.commands.report import read_results
from harness.plugins import loading
from harness.proxies import PROXIES

COUNT = """
@harness.proxy
def count(model, inputs, targets):
    return sum(p.numel() for p in model.parameters())
"""


def plugin(source, name="mine.py"):
    Path(name).write_text(f"import torch, harness\n{textwrap.dedent(source)}")
    return name


def ranking(suite):
    return harness.run(suite, workers=1)["ranking"].set_index("method")


def by_layer(model, inputs, targets):
    torch.nn.functional.cross_entropy(model(inputs), targets).backward()
    layers = [m for m in model.modules() if isinstance(m, torch.nn.Conv2d | torch.nn.Linear)]
    return [(layer.weight * layer.weight.grad).abs().sum() for layer in layers]


@pytest.mark.parametrize("space", EXAMPLES)
def test_a_users_snip_gives_ours_on_every_space(space):
    model = harness.build(space, EXAMPLES[space][0]).double()
    scores = harness.score_model(model, *batch(space, torch.float64), [by_layer, "snip"])
    np.testing.assert_allclose(scores["by_layer"].nodes, scores["snip"].nodes, rtol=1e-6, atol=1e-12)
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize(
    ("function", "status", "reason"),
    [
        (lambda m, x, y: [1.0, 2.0], "error", "returned 2 values for 8"),
        (lambda m, x, y: None, "error", "NoneType where one number"),
        (lambda m, x, y: {"stem": 1}, "error", "must key its values"),
        (lambda m, x, y: 1 / 0, "error", "test_plugins.py, line"),
        (lambda m, x, y: Path("absent").read_text(), "crashed", "FileNotFoundError"),
        (lambda m, x, y: float("inf"), "degenerate", "inf"),
    ],
)
def test_a_faulty_proxy_gets_a_reason(function, status, reason):
    (score,) = harness.score_model(
        harness.build("nb201", cells.CONV_FREE), *batch("nb201"), function
    ).values()
    assert (score.status, reason in score.reason) == (status, True)


def test_a_proxy_that_draws_is_seeded():
    def noise(model, inputs, targets):
        return np.random.rand() + torch.rand(())  # noqa: NPY002

    model = torch.nn.Linear(12, 2)
    first, again, other = (
        harness.score_model(model, *batch("nb201"), noise, seed=s)["noise"] for s in (0, 0, 1)
    )
    assert first.value == again.value != other.value


@pytest.mark.processes
def test_editing_the_file_or_its_helper_computes_its_scores_again(write_suite):
    source = f"import helper\n{COUNT.replace('return', 'return helper.SIGN *')}"
    suite = write_suite(plugins=[plugin(source)], methods=["count", "parzc-dagger:count"])

    def outcome(sign):
        Path("helper.py").write_text(f"SIGN = {sign}")
        rows = ranking(suite)
        assert "returns one number" in rows.not_applicable["parzc-dagger:count"]
        stored = pd.read_parquet(".nas-harness/store").parameters.str.contains('"proxy": "count"').sum()
        return rows.kendall["count"] / rows.kendall["params"], stored

    assert [outcome("+1"), outcome("+1"), outcome("-1")] == [(1, 10), (1, 10), (-1, 20)]
    plugin(source.replace("SIGN *", "SIGN * -"))
    assert outcome("-1") == (1, 30)
    assert "count" not in PROXIES


@pytest.mark.parametrize("line", ["from signs import SIGN", "from relay import SIGN"])
def test_a_helper_that_the_caller_has_imported_is_read_afresh(write_suite, monkeypatch, tmp_path, line):
    suite = write_suite(plugins=[plugin(line + COUNT.replace("return", "return SIGN *"))], methods=["count"])
    (helper := Path("signs.py")).write_text("SIGN = +1")
    Path("relay.py").write_text("from signs import SIGN")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    try:
        imported, before = importlib.import_module("relay"), ranking(suite).kendall
        written = helper.stat().st_mtime
        helper.write_text("SIGN = -1")
        os.utime(helper, (written, written))  # So that its old bytecode passes for current.
        assert (before["count"], ranking(suite).kendall["count"]) == (before["params"], -before["params"])
        assert sys.modules["relay"] is imported
    finally:
        del sys.modules["relay"], sys.modules["signs"]


def test_a_helper_that_a_function_imports_is_in_the_key():
    file, versions = plugin(COUNT.replace("return", "import late; return")), set()
    Path("late.py").write_text("def f():\n    from kit.first import A")
    Path("kit").mkdir()
    Path("kit/first.py").write_text("from .second import A")
    for text in ("A = 1", "A = 2"):
        Path("kit/second.py").write_text(text)
        with loading.plugged_in(file):
            versions.add(PROXIES["count"].version)
    assert len(versions) == 2


def test_an_installed_plugin_that_was_edited_asks_for_a_restart(monkeypatch, tmp_path, request, capsys):
    plugin(COUNT, "edited.py")
    monkeypatch.syspath_prepend(tmp_path)
    entry = EntryPoint("edited", "edited", loading.ENTRY_POINT_GROUP)
    monkeypatch.setattr(loading, "entry_points", lambda group: [entry])
    loading._installed_plugins.cache_clear()
    request.addfinalizer(loading._installed_plugins.cache_clear)
    with loading.plugged_in():
        assert "count" in PROXIES
    plugin(COUNT.replace("return", "return -"), "edited.py")
    with loading.plugged_in():
        assert ("count" in PROXIES, "Restart Python" in capsys.readouterr().err) == (False, True)


def test_rankers_are_aligned_by_name_and_never_see_a_held_out_accuracy(write_suite):
    source = """
    @harness.ranker(proxies=["params"])
    def sorted_out(scores):
        return scores.params.sort_values()

    @harness.ranker()
    def peek(labelled, accuracies, queries):
        assert list(accuracies.index) == list(labelled.index) and len(accuracies) == 4
        return [accuracies.get(arch, 0) for arch in queries.index]

    @harness.ranker()
    def short(labelled, accuracies, queries):
        return [1, 2]
    """
    rows = ranking(write_suite(plugins=[plugin(source)], methods=["sorted_out", "peek", "short"], labels=[4]))
    assert rows.kendall["sorted_out"] == rows.kendall["params"]
    assert (rows.failed["peek"], np.isnan(rows.kendall["peek"])) == (0, True)
    (failure,) = read_results(Path("reports/latest")).tables[0].failures
    assert "short in mine.py must return one number for each of the 10 rows" in failure.reason


@pytest.mark.processes
def test_a_users_space_with_their_table(write_suite):
    source = """
    @harness.space(image_size=4, canonical=lambda text: int(text))
    def mlp(arch, classes):
        middle = [torch.nn.Linear(8, 8) for _ in range(int(arch))]
        first, last = torch.nn.Linear(48, 8), torch.nn.Linear(8, classes)
        return torch.nn.Sequential(torch.nn.Flatten(), first, *middle, last)
    """
    Path("depths.csv").write_text("arch,acc\n" + "".join(f"0{depth},{50 + depth}\n" for depth in range(10)))
    benchmarks, methods = [{"file": "depths.csv", "space": "mlp"}], [{"name": "parzc", "steps": 5}]
    rows = ranking(write_suite(plugins=[plugin(source)], benchmarks=benchmarks, methods=methods, labels=[4]))
    assert (rows.kendall["params"], rows.failed.sum()) == (1, 0)
    scores = pd.DataFrame({"arch": [1, 2, 3], "mine": [3, 2, 1]})
    table = harness.evaluate(scores, "depths.csv", space="mlp", plugins=["mine.py"])
    assert list(table.kendall[:3]) == [-1, 1, 1]


def test_a_users_first_order_rule_is_darts1_and_a_second_derivative_is_refused():
    source = """
    @harness.rule
    def first(train_loss, valid_loss, weights, alpha):
        return torch.autograd.grad(valid_loss(weights, alpha), alpha)[0]

    @harness.rule
    def second(train_loss, valid_loss, weights, alpha, rate):
        (gradient,) = torch.autograd.grad(train_loss(weights, alpha), weights, create_graph=True)
        return torch.autograd.grad(valid_loss(weights - rate * gradient, alpha), alpha)[0]
    """
    budget = {
        "epochs": 1,
        "retrain_epochs": 1,
        "train_images": 20,
        "batch_size": 64,
        "plugins": [plugin(source)],
    }
    own, ours = (harness.search("digits", method, **budget) for method in ("first", "darts1"))
    assert own.passes == ours.passes
    pd.testing.assert_frame_equal(own.probabilities, ours.probabilities, atol=1e-7, rtol=0)
    with pytest.raises(harness.HarnessError, match=r"mine.py, line 9: .*finite differences"):
        harness.search("digits", "second", **budget)


def test_an_entry_point_registers_for_every_command_and_a_broken_one_only_warns(
    command, monkeypatch, request
):
    Path("site/mine-1.dist-info").mkdir(parents=True)
    Path("site/mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("site/mine-1.dist-info/entry_points.txt").write_text(
        "[nas_harness.plugins]\na = installed\nb = absent\n"
    )
    plugin(COUNT, "site/installed.py")
    monkeypatch.syspath_prepend(Path("site").resolve())
    loading._installed_plugins.cache_clear()
    request.addfinalizer(loading._installed_plugins.cache_clear)
    _, printed, errors = command(
        "score", "nb201", cells.MIXED, "--proxies", "count,params", "--format", "csv"
    )
    (row,) = pd.read_csv(io.StringIO(printed)).itertuples()
    assert row.count == row.params
    assert "the plug-in b cannot be imported" in errors


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(:", "SyntaxError"),
        ("import absent", "mine.py, line 2: ModuleNotFoundError"),
        ("def unmarked(model, inputs, targets): ...", "no function under @harness.proxy"),
        (COUNT.replace("count", "snip"), "name that is taken"),
        (COUNT.replace(", inputs, targets", ""), "(model, inputs, targets)"),
        ("@harness.ranker(proxies=['snop'])\ndef f(scores): ...", "Did you mean 'snip'"),
        ("@harness.ranker\ndef f(scores): ...", "mine.py, line 2"),
        (
            f"import threading; LOCK = threading.Lock(){COUNT.replace('return', 'return LOCK and')}",
            "to a worker",
        ),
    ],
)
def test_a_faulty_file_is_refused_with_its_place(command, write_suite, source, message):
    code, _, errors = command("validate", write_suite(plugins=[plugin(source)]))
    assert (code, "(plugins[0])" in errors, message in errors) == (2, True, True)


def test_two_files_cannot_share_a_name_in_one_run(write_suite):
    suites = [write_suite(f"{name}.yaml", plugins=[plugin(COUNT, f"{name}.py")]) for name in "ab"]
    with pytest.raises(harness.HarnessError, match="name that is taken"):
        harness.run(suites)


def test_a_plug_in_may_call_the_package_while_it_is_loaded():
    Path("own.py").write_text("import harness\n@harness.proxy\ndef own(model, inputs, targets): return 1")
    with loading.plugged_in(["own.py"]):
        harness.sample("nb201/cifar10-analog", 3)
        loading.load_file(Path("own.py"))
        assert "own" in PROXIES
    assert "own" not in PROXIES
