"""Functions that are decorated in the Python session that runs the suite."""

import importlib
import pickle
import sys
import textwrap
from pathlib import Path

import cloudpickle
import pandas as pd
import pytest

import harness
from harness.plugins.loading import plugged_in
from harness.plugins.session import find_decorated, prepare_for_workers
from harness.proxies import PROXIES

WIDTHS = [1, 2, 3, 4]
SUITE = {
    "benchmarks": [{"file": "truth.csv", "space": "mlp"}],
    "methods": ["mine"],
    "seeds": [0],
    "batch_size": 2,
    "timed_architectures": 1,
}
FIRST_CELL = """
import functools, harness, torch

@harness.space(image_size=1, canonical=lambda text: text.strip().lower())
def mlp(arch, classes):
    width = int(arch[1:])
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3, width), torch.nn.Linear(width, classes))

SCALE = 1
def width_of(model):
    return SCALE * model[1].out_features

@harness.proxy
def mine(model, inputs, targets):
    return width_of(model)
"""


@pytest.fixture
def cell():
    """Return a function that runs code as a notebook's next cell. It returns the notebook's variables."""
    pd.DataFrame({"arch": [f"w{width}" for width in WIDTHS], "accuracy": [60, 70, 80, 90]}).to_csv(
        "truth.csv", index=False
    )
    variables = {"__name__": "__main__"}

    def run(source):
        exec(textwrap.dedent(source), variables)
        return variables

    run(FIRST_CELL)
    return run


@pytest.fixture
def helper_module(monkeypatch, tmp_path):
    """Return a function that writes the user's module `own_helper`, which is forgotten after the test."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(source):
        Path("own_helper.py").write_text(textwrap.dedent(source))
        importlib.invalidate_caches()

    yield write
    sys.modules.pop("own_helper", None)


def run_suite(**keys):
    return harness.run(SUITE | keys, out=None, workers=1)


def scores_of(*proxies):
    return harness.score("mlp", ["w2"], proxies, batch_size=2, workers=1).iloc[0, 1:].tolist()


def version_of(name):
    with plugged_in(mentioned=name):
        return PROXIES[name].version


def test_results_follow_the_function_its_helpers_and_its_globals(cell):
    def outcome():
        """Return the proxy's scores in the order of the widths, and the number of them in the store."""
        scores = run_suite()["scores"].sort_values("arch")["mine"].tolist()
        stored = pd.read_parquet(".nas-harness/store").parameters.str.contains('"proxy": "mine"').sum()
        return scores, stored

    assert outcome() == ([1, 2, 3, 4], 4)
    cell("SCALE = -1")
    assert outcome() == ([-1, -2, -3, -4], 8)
    # A change to one architecture's score could slip past the sample that each run computes again.
    cell("def width_of(model): return min(model[1].out_features, 3)")
    assert outcome() == ([1, 2, 3, 3], 12)
    cell("@harness.proxy\ndef mine(model, inputs, targets): return 10 * width_of(model)")
    assert outcome() == ([10, 20, 30, 30], 16)
    cell(f"UNRELATED = 1\n{FIRST_CELL}")
    assert outcome() == ([1, 2, 3, 4], 16)
    assert "mine" not in PROXIES


def test_a_ranker_brings_its_proxy_and_functions_may_stand_for_their_names(cell):
    variables = cell("""
        @harness.ranker(proxies=["mine"])
        def signed(scores, sign=1):
            return sign * scores["mine"]
    """)
    signed = variables["signed"]
    benchmarks = [{"file": Path("truth.csv"), "space": variables["mlp"]}]
    ranking = run_suite(benchmarks=benchmarks, methods=[signed, {"name": signed, "sign": -1}])["ranking"]
    taus = ranking.set_index("method").kendall
    assert [taus["signed"], taus["signed[sign=-1]"]] == pytest.approx([1, -1])


def test_a_suite_file_finds_a_sessions_optimizer(write_suite):
    trained = harness.sample("nb201/cifar10-analog", 10)[3]

    @harness.optimizer
    def fixed(search):
        search.train(trained)

    suite = write_suite(kind="selection", methods=["fixed"], budgets=[1], seeds=[0])
    picks = harness.run(suite, out=None, workers=1)["selection"].set_index("method")
    accuracy = harness.benchmark("nb201/cifar10-analog").query(trained)["accuracy"]
    assert picks.accuracy["fixed"] == pytest.approx(accuracy)


def test_a_rules_parts_are_in_its_version_and_share_their_globals_on_a_worker(cell):
    variables = cell("""
        LOG = []
        def mixing(alpha): return LOG
        @harness.rule(mixing=mixing)
        def logged(train_loss, valid_loss, weights, alpha): LOG.append(alpha)
    """)
    plugin = prepare_for_workers(variables["logged"])
    rule, arguments = pickle.loads(pickle.dumps(plugin))
    rule(None, None, None, "step")
    assert (arguments["mixing"](None), variables["LOG"]) == (["step"], [])
    cell("mixing.__code__ = (lambda alpha: None).__code__")
    assert prepare_for_workers(variables["logged"]).function.version != plugin.function.version


def test_a_users_module_reaches_workers_as_the_session_has_it(cell, helper_module):
    helper_module("""
        import functools
        OFFSET = 10
        @functools.cache
        def shifted(x): return x + OFFSET
    """)
    variables = cell("""
        import own_helper
        @harness.proxy
        def mine(model, inputs, targets): return own_helper.shifted(own_helper.OFFSET)
    """)
    before = version_of("mine")
    helper_module("OFFSET = 'an edit that has not been imported'")
    assert version_of("mine") == before
    cell("own_helper.OFFSET = 4")
    assert version_of("mine") != before
    pickled = pickle.dumps(prepare_for_workers(variables["mine"]).function)
    cell("own_helper.OFFSET = 'set after the run began'")
    assert pickle.loads(pickled)(None, None, None) == 8


@pytest.mark.parametrize("in_file", [False, True])
def test_on_a_worker_a_module_and_its_functions_share_their_variables(cell, helper_module, in_file):
    helper_module("""
        SCALE, OFFSET = 1, 0
        def scaled(x): return SCALE * x
        def set_up():
            global OFFSET
            OFFSET = 7
        def __getattr__(name):
            if name == "LAZY": return 100
            raise AttributeError(name)
    """)
    source = """
        import harness, inspect, own_helper
        from own_helper import scaled
        @harness.proxy
        def shared(model, inputs, targets):
            assert inspect.ismodule(own_helper)
            own_helper.SCALE = 5
            own_helper.set_up()
            return scaled(2) + own_helper.OFFSET + own_helper.LAZY
    """
    if in_file:
        Path("shared.py").write_text(textwrap.dedent(source))
    else:
        cell(source)
    with plugged_in(["shared.py"] if in_file else [], "shared"):
        function = PROXIES["shared"].compute.function
    for _ in range(2):  # A worker may copy what it was sent.
        function = cloudpickle.loads(cloudpickle.dumps(function))
        assert function(None, None, None) == 117


def test_a_module_that_is_imported_inside_a_function_is_watched_as_a_file(cell, helper_module):
    helper_module("OFFSET = 1")
    variables = cell("def late(model, inputs, targets):\n  from own_helper import OFFSET\n  return OFFSET")
    assert list(prepare_for_workers(variables["late"]).function.read_on_loading) == ["own_helper.py"]


def test_a_name_stands_for_what_its_variable_holds(cell):
    cell("""
        first = mine
        def negated(function):
            return functools.wraps(function)(lambda *arguments: -function(*arguments))
        @negated
        @harness.proxy
        def mine(model, inputs, targets): return 7
    """)
    assert scores_of("mine") == [-7]
    cell("mine = first")
    assert scores_of("mine") == [2]
    cell("def mine(model, inputs, targets): return 0")
    with pytest.raises(harness.HarnessError, match=r"again without @harness\.proxy"):
        scores_of("mine")
    cell("del mine")
    with pytest.raises(harness.HarnessError, match="unknown proxy 'mine'"):
        scores_of("mine")


def test_a_function_that_is_passed_is_never_replaced_by_its_namesake(cell):
    first = cell("")["mine"]
    second = cell("@harness.proxy\ndef mine(model, inputs, targets): return -width_of(model)")["mine"]
    assert run_suite(methods=[first])["scores"]["mine"].min() == 1
    with pytest.raises(harness.HarnessError, match="two different functions are called mine"):
        run_suite(methods=[first, {"name": second, "batch_size": 3}])


def test_a_files_plugin_comes_before_its_namesake_and_stays_out_of_the_session(cell, capsys):
    in_session = cell("")["mine"]
    Path("mine.py").write_text("import harness\n@harness.proxy\ndef mine(model, inputs, targets): return 5")
    assert harness.score("mlp", "w2", "mine", batch_size=2, plugins=["mine.py"])["mine"].tolist() == [5]
    assert "mine in mine.py is used" in capsys.readouterr().err
    assert find_decorated("mine") is in_session
    with pytest.raises(harness.HarnessError, match="function that you passed"):
        run_suite(plugins=["mine.py"], methods=[in_session])


def test_a_plugin_file_that_the_session_has_imported_is_no_conflict(helper_module, capsys):
    helper_module("import harness\n@harness.proxy\ndef mine(model, inputs, targets): return 5")
    importlib.import_module("own_helper")
    with plugged_in(["own_helper.py"], "mine"):
        assert "mine" in PROXIES
    assert capsys.readouterr().err == ""


def test_a_faulty_function_is_refused_only_when_it_is_asked_for(cell):
    cell("""
        import threading
        LOCK = threading.Lock()
        def locked(): return LOCK
        @harness.proxy
        def unsendable(model, inputs, targets): return locked()
        @harness.proxy
        def snip(model, inputs, targets): return 0
    """)
    assert scores_of("mine") == [2]
    with pytest.raises(harness.HarnessError, match=r"unsendable .* to a worker .*locked → LOCK"):
        scores_of("unsendable")
    with pytest.raises(harness.HarnessError, match="name that is taken"):
        scores_of("snip")
    cell("del snip")
    assert scores_of("snip")[0] > 0


def test_an_error_names_the_function_and_the_line_of_its_cell(cell, capsys):
    cell("def width_of(model):\n  return 1 / 0")
    assert pd.isna(scores_of("mine")).all()
    assert "width_of, line 2: ZeroDivisionError" in capsys.readouterr().err


def test_other_public_functions_find_a_sessions_space_and_proxy(cell):
    import torch

    model = harness.build("mlp", " W3")
    assert harness.score_model(model, torch.ones(2, 3, 1, 1), torch.arange(2), "mine")["mine"].value == 3
    assert harness.benchmark("truth.csv", space="mlp").query("W2")["accuracy"] == 70
