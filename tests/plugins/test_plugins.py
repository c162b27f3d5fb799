"""Plug-in proxies, rankers and spaces, and how plug-ins are loaded."""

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
from small_images import batch, write_npz

import harness
from harness.commands.report import read_results
from harness.plugins import loading
from harness.proxies import PROXIES
from harness.spaces import SPACES
from harness.spaces.nb201.cell import parse

COUNT = """
@harness.proxy
def count(model, inputs, targets):
    return sum(p.numel() for p in model.parameters())
"""
ONE_SEED = {"seeds": [0], "timed_architectures": 1}


def write_plugin(source, name="mine.py"):
    Path(name).write_text(f"import torch, harness\n{textwrap.dedent(source)}")
    return name


def ranking(suite, out=None):
    return harness.run(suite, out=out, workers=1)["ranking"].set_index("method")


def snip_by_layer(model, inputs, targets):
    torch.nn.functional.cross_entropy(model(inputs), targets).backward()
    layers = [m for m in model.modules() if isinstance(m, torch.nn.Conv2d | torch.nn.Linear)]
    return [(layer.weight * layer.weight.grad).abs().sum() for layer in layers]


@pytest.mark.parametrize("space", EXAMPLES)
def test_a_users_snip_gives_ours_on_every_space(space):
    model = harness.build(space, EXAMPLES[space][0]).double()
    scores = harness.score_model(model, *batch(space, torch.float64), [snip_by_layer, "snip"])
    np.testing.assert_allclose(scores["snip_by_layer"].nodes, scores["snip"].nodes, rtol=1e-6, atol=1e-12)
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
    model = harness.build("nb201", cells.CONV_FREE)
    (score,) = harness.score_model(model, *batch("nb201"), function).values()
    assert score.status == status
    assert reason in score.reason


def test_a_proxy_that_draws_is_seeded():
    def noise(model, inputs, targets):
        return np.random.rand() + torch.rand(())  # noqa: NPY002

    model = torch.nn.Linear(12, 2)

    def score(seed):
        return harness.score_model(model, *batch("nb201"), noise, seed=seed)["noise"].value

    assert score(seed=0) == score(seed=0) != score(seed=1)


def test_editing_the_file_or_its_helper_computes_its_scores_again(write_suite):
    source = f"import helper\n{COUNT.replace('return', 'return helper.SIGN *')}"
    methods = ["count", "parzc-dagger:count"]
    suite = write_suite(plugins=[write_plugin(source)], methods=methods, architectures=5, **ONE_SEED)

    def outcome(sign):
        """Run the suite, and return the sign of the proxy's τ and the number of its stored scores."""
        Path("helper.py").write_text(f"SIGN = {sign}")
        rows = ranking(suite)
        assert "returns one number" in rows.not_applicable["parzc-dagger:count"]
        stored = pd.read_parquet(".nas-harness/store").parameters.str.contains('"proxy": "count"').sum()
        return rows.kendall["count"] / rows.kendall["params"], stored

    assert [outcome("+1"), outcome("+1"), outcome("-1")] == [(1, 5), (1, 5), (-1, 10)]
    write_plugin(source.replace("SIGN *", "SIGN * -"))
    assert outcome("-1") == (1, 15)
    assert "count" not in PROXIES


@pytest.mark.parametrize("line", ["from signs import SIGN", "from relay import SIGN"])
def test_a_helper_that_the_caller_has_imported_is_read_afresh(monkeypatch, tmp_path, line):
    file = write_plugin(line + COUNT.replace("return", "return SIGN *"))

    def helper_sign():
        with loading.plugged_in(file):
            scores = harness.score_model(torch.nn.Linear(12, 2), *batch("nb201"), "count")
        return np.sign(scores["count"].value)

    helper = Path("signs.py")
    helper.write_text("SIGN = +1")
    Path("relay.py").write_text("from signs import SIGN")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    try:
        imported = importlib.import_module("relay")
        before = helper_sign()
        written = helper.stat().st_mtime
        helper.write_text("SIGN = -1")
        os.utime(helper, (written, written))  # So that its old bytecode passes for current.
        assert (before, helper_sign()) == (1, -1)
        assert sys.modules["relay"] is imported
    finally:
        del sys.modules["relay"], sys.modules["signs"]


def test_a_helper_that_a_function_imports_is_in_the_key():
    file = write_plugin(COUNT.replace("return", "import late; return"))
    versions = set()
    Path("late.py").write_text("def f():\n    from kit.first import A")
    Path("kit").mkdir()
    Path("kit/first.py").write_text("from .second import A")
    for text in ("A = 1", "A = 2"):
        Path("kit/second.py").write_text(text)
        with loading.plugged_in(file):
            versions.add(PROXIES["count"].version)
    assert len(versions) == 2


def test_an_installed_plugin_that_was_edited_asks_for_a_restart(monkeypatch, tmp_path, request, capsys):
    write_plugin(COUNT, "edited.py")
    monkeypatch.syspath_prepend(tmp_path)
    entry = EntryPoint("edited", "edited", loading.ENTRY_POINT_GROUP)
    monkeypatch.setattr(loading, "entry_points", lambda group: [entry])
    loading._installed_plugins.cache_clear()
    request.addfinalizer(loading._installed_plugins.cache_clear)
    with loading.plugged_in():
        assert "count" in PROXIES
    write_plugin(COUNT.replace("return", "return -"), "edited.py")
    with loading.plugged_in():
        assert "count" not in PROXIES
    assert "Restart Python" in capsys.readouterr().err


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
    methods = ["sorted_out", "peek", "short"]
    suite = write_suite(plugins=[write_plugin(source)], methods=methods, labels=[4], **ONE_SEED)
    rows = ranking(suite, out="report")
    assert rows.kendall["sorted_out"] == rows.kendall["params"]
    assert rows.failed["peek"] == 0
    assert np.isnan(rows.kendall["peek"])
    (failure,) = read_results(Path("report")).tables[0].failures
    assert "short in mine.py must return one number for each of the 10 rows" in failure.reason


@pytest.mark.processes
def test_a_users_space_and_its_helper_module_reach_a_worker_and_are_ranked_on_their_table(write_suite):
    Path("depth_helper.py").write_text("def depth(arch): return int(arch)")
    source = """
    import depth_helper

    @harness.space(image_size=4, canonical=lambda text: int(text))
    def mlp(arch, classes):
        middle = [torch.nn.Linear(8, 8) for _ in range(depth_helper.depth(arch))]
        first, last = torch.nn.Linear(48, 8), torch.nn.Linear(8, classes)
        return torch.nn.Sequential(torch.nn.Flatten(), first, *middle, last)
    """
    Path("depths.csv").write_text("arch,acc\n" + "".join(f"0{depth},{50 + depth}\n" for depth in range(10)))
    benchmarks = [{"file": "depths.csv", "space": "mlp"}]
    methods = [{"name": "parzc", "steps": 5}]
    rows = ranking(
        write_suite(plugins=[write_plugin(source)], benchmarks=benchmarks, methods=methods, labels=[4])
    )
    assert (rows.kendall["params"], rows.failed.sum()) == (1, 0)
    scores = pd.DataFrame({"arch": [1, 2, 3], "mine": [3, 2, 1]})
    table = harness.evaluate(scores, "depths.csv", space="mlp", plugins=["mine.py"])
    assert list(table.kendall[:3]) == [-1, 1, 1]


def test_a_users_space_cannot_draw_or_recognise_architectures():
    with loading.plugged_in(write_plugin("@harness.space()\ndef mine(arch, classes): ...")):
        space = SPACES["mine"]
    assert not space.recognises("32-16")
    with pytest.raises(harness.HarnessError, match="only builds networks"):
        space.perturb("32-16", np.random.default_rng(0))


def test_the_search_command_runs_a_users_rule_with_its_options_and_its_discretisation():
    source = """
    def uniform_cell(alpha, evaluate, column=1):
        return [column] * 6

    @harness.rule(discretize=uniform_cell)
    def push(train_loss, valid_loss, weights, alpha, column=1):
        return 1 - 2 * torch.eye(5)[column].expand(6, 5)
    """
    settings = {"epochs": 1, "retrain_epochs": 1, "plugins": [write_plugin(source)]}
    result = harness.search(write_npz(), "push", options={"column": 4, "alpha_rate": 1.0}, **settings)
    assert parse(result.cell) == ("avg_pool_3x3",) * 6
    assert result.probabilities.avg_pool_3x3.min() > 0.3


def test_each_setting_of_a_proxy_or_a_ranker_gets_its_own_row(write_suite):
    source = """
    @harness.proxy
    def count(model, inputs, targets, sign=1):
        return sign * sum(p.numel() for p in model.parameters())

    @harness.ranker(proxies=["params"])
    def signed(scores, sign=1, offset=0):
        return sign * scores.params + offset

    @harness.ranker(proxies=["params"])
    def learner(labelled, accuracies, queries, data=1):
        return data * queries.params
    """
    flipped = [{"name": "count", "sign": -1}, {"name": "signed", "sign": -1}, {"name": "learner", "data": -1}]
    methods = ["count", "signed", "learner", *flipped]
    suite = write_suite(plugins=[write_plugin(source)], methods=methods, labels=[4], **ONE_SEED)
    kendall = ranking(suite).kendall
    assert kendall["count"] == kendall["signed"] == kendall["params"] != 0
    assert kendall["count[sign=-1]"] == kendall["signed[sign=-1]"] == -kendall["params"]
    assert kendall["learner[data=-1]"] == -kendall["learner"] != 0


def test_an_entry_point_registers_for_every_command_and_a_broken_one_only_warns(
    command, monkeypatch, request
):
    Path("site/mine-1.dist-info").mkdir(parents=True)
    Path("site/mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("site/mine-1.dist-info/entry_points.txt").write_text(
        "[nas_harness.plugins]\na = installed\nb = absent\n"
    )
    write_plugin(COUNT, "site/installed.py")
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
    code, _, errors = command("validate", write_suite(plugins=[write_plugin(source)]))
    assert code == 2
    assert "(plugins[0])" in errors
    assert message in errors


def test_two_files_cannot_share_a_name_in_one_run(write_suite):
    suites = [write_suite(f"{name}.yaml", plugins=[write_plugin(COUNT, f"{name}.py")]) for name in "ab"]
    with pytest.raises(harness.HarnessError, match="name that is taken"):
        harness.run(suites)


def test_a_plug_in_may_call_the_package_while_it_is_loaded():
    with loading.plugged_in([write_plugin(COUNT)]):
        harness.sample("nb201/cifar10-analog", 3)
        loading.load_file(Path("mine.py"))
        assert "count" in PROXIES
    assert "count" not in PROXIES
