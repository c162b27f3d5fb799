"""Stored scores and fits of users' code are served only while that code still gives them."""

import shutil
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import harness
from harness.commands.score import score_each
from harness.core.status import Status
from harness.data.images.pool import Batch
from harness.execution.store import Store
from harness.execution.task import Result
from harness.experiments.sample.tasks import ScoreTask, ScoringConditions, TimingTask
from harness.plugins.loading import plugged_in
from harness.proxies import PROXIES
from harness.spaces import SPACES

WIDTHS = list(range(1, 17))
"""An architecture of the test's space is the width of one linear layer."""
CHECKED = len(WIDTHS) // 4
"""Each run computes this many of the stored scores again, as a check."""
PLUGIN = """\
import json, os, sys, time, torch, harness
{top}

@harness.space(image_size=1)
def mlp(arch, classes):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3, int(arch) + int(os.getenv("WIDER", 0))))

@harness.proxy
def mine(model, inputs, targets):
    width = model[1].out_features
    with open("calls.log", "a") as log:
        print(width, file=log)
    return {value}
"""
SIGNED = "width * float(os.getenv('SIGN', 1))"


def write_plugin(value, top=""):
    """Write a plug-in whose proxy logs each call and returns `value`. `top` runs on loading."""
    Path("mine.py").write_text(PLUGIN.format(value=value, top=top))


def results(proxy="mine", widths=WIDTHS, store="store"):
    """Load the plug-in afresh, and return each width's result, from the store or computed."""
    Path("calls.log").write_text("")
    with plugged_in("mine.py"):
        batch = Batch(np.ones((2, 3, 1, 1), np.float32), np.zeros(2, np.int64), 2)
        conditions = ScoringConditions(SPACES["mlp"], batch, "ones", 0)
        architectures = [str(width) for width in widths]
        rows = score_each(conditions, architectures, [PROXIES[proxy]], 1, "cpu", Store(Path(store)))
    return [result for (result,) in rows]


def scores(*arguments, **options):
    return [result.value for result in results(*arguments, **options)]


def calls():
    """Return the widths that the plug-in's proxy was called on in the latest run."""
    return list(map(int, Path("calls.log").read_text().split()))


def unchecked_width():
    """Return a width whose stored score is not among those that a run checks."""
    scores()
    return min(set(WIDTHS) - set(calls()))


def negative(widths):
    return [-width for width in widths]


def test_unchanged_code_costs_the_same_small_check_each_time(capsys):
    write_plugin("width")
    assert (scores(), len(calls())) == (WIDTHS, len(WIDTHS))
    files = set(Path("store").iterdir())
    assert scores() == WIDTHS
    checked = calls()
    assert len(checked) == CHECKED
    assert (scores(), calls()) == (WIDTHS, checked)
    assert set(Path("store").iterdir()) == files
    assert "again" not in capsys.readouterr().err


@pytest.mark.parametrize("factor", [-1, 1.001])
def test_an_environment_variable_changes_the_scores_once_and_for_all(monkeypatch, capsys, factor):
    write_plugin(SIGNED)
    scores()
    monkeypatch.setenv("SIGN", str(factor))
    assert scores() == [factor * width for width in WIDTHS]
    assert "results of mine with mlp differ" in capsys.readouterr().err
    assert (scores(), len(calls())) == ([factor * width for width in WIDTHS], CHECKED)
    monkeypatch.delenv("SIGN")
    assert scores() == WIDTHS


@pytest.mark.parametrize(
    ("top", "table"),
    [("TABLE = json.load(open('table.json'))", "TABLE"), ("", "json.load(open('table.json'))")],
    ids=["read on loading", "read in each call"],
)
def test_a_data_file_that_changes_one_architecture_is_noticed(capsys, top, table):
    write_plugin(f"{table}.get(str(width), width)", top)
    Path("table.json").write_text("{}")
    scores()
    width = unchecked_width()
    Path("table.json").write_text(f'{{"{width}": 0}}')
    expected = [0 if other == width else other for other in WIDTHS]
    assert scores() == expected
    assert "table.json has changed" in capsys.readouterr().err
    assert (scores(), len(calls())) == (expected, CHECKED)


@pytest.mark.parametrize("on_search_path", [False, True])
def test_a_helper_in_another_folder_that_changes_one_architecture_is_noticed(monkeypatch, on_search_path):
    Path("lib").mkdir()
    helper = Path("lib/far_helper.py")
    helper.write_text("def score(width): return width")
    if on_search_path:
        monkeypatch.syspath_prepend(Path("lib").resolve())
    write_plugin("far_helper.score(width)", "sys.path.insert(0, 'lib/../lib')\nimport far_helper")
    try:
        scores()
        assert on_search_path or "far_helper" not in sys.modules  # So it reaches a worker by value.
        width = unchecked_width()
        helper.write_text(f"def score(width): return 0 if width == {width} else width")
        assert scores() == [0 if other == width else other for other in WIDTHS]
    finally:
        sys.modules.pop("far_helper", None)


def test_a_few_stale_scores_cannot_hide_among_many_fresh_ones(monkeypatch):
    write_plugin(SIGNED)
    scores(widths=WIDTHS[:1])
    monkeypatch.setenv("SIGN", "-1")
    scores(widths=WIDTHS[1:])
    assert scores() == negative(WIDTHS)


def test_a_change_also_holds_for_scores_that_the_run_did_not_ask_for(monkeypatch):
    write_plugin("-width if os.getenv('SIGN') and width in (1, 2, int(os.getenv('SIGN'))) else width")
    scores()
    scores(widths=WIDTHS[2:])
    width = max(set(WIDTHS) - set(calls()))
    monkeypatch.setenv("SIGN", str(width))
    assert scores(widths=[1, 2]) == [-1, -2]
    assert scores(widths=WIDTHS[2:]) == [-other if other == width else other for other in WIDTHS[2:]]


def test_the_new_scores_win_after_a_merge_even_if_the_old_store_had_a_fast_clock(monkeypatch):
    write_plugin(SIGNED)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda now=time.time_ns: now() + 10**17)
        scores(store="old")
    shutil.copytree("old", "new")
    monkeypatch.setenv("SIGN", "-1")
    scores(store="new")
    shutil.copytree("new", "old", dirs_exist_ok=True)
    assert (scores(store="old"), len(calls())) == (negative(WIDTHS), CHECKED)


def test_an_error_that_was_mended_is_not_served(monkeypatch):
    write_plugin("width if width != 7 or os.getenv('MENDED') else 1 / 0")
    assert results()[6].status is Status.ERROR
    monkeypatch.setenv("MENDED", "yes")
    assert scores() == WIDTHS


def test_code_that_cannot_run_today_serves_nothing_and_loses_nothing():
    write_plugin("width * json.load(open('sign.json'))")
    Path("sign.json").write_text("1")
    scores()
    Path("sign.json").rename("away.json")
    assert {result.status for result in results()} == {Status.CRASHED}
    Path("away.json").rename("sign.json")
    assert (scores(), len(calls())) == (WIDTHS, CHECKED)


def test_a_proxy_that_is_not_repeatable_is_computed_again_and_spares_the_others(capsys):
    write_plugin("float.fromhex(os.urandom(6).hex())")
    first = scores()
    scores("params")
    sizes = results("params")
    assert not set(first) & set(scores())
    assert "without the seed" in capsys.readouterr().err
    assert [result.revision for result in results("params")] == [result.revision for result in sizes]


def as_the_first_release_wrote(store):
    """Rewrite a store so that it holds only scores, and no revisions."""
    for path in Path(store).iterdir():
        table = pq.read_table(path).drop_columns("revision")
        is_score = ['"score"' in text for text in table["parameters"].to_pylist()]
        pq.write_table(table.filter(is_score), path)


def test_a_users_space_is_scored_again_after_the_engine_has_changed(monkeypatch):
    write_plugin("width")
    scores()
    scores("params")
    as_the_first_release_wrote("store")
    assert (scores(), len(calls())) == (WIDTHS, CHECKED)
    original_run = ScoreTask.run

    def doubled_run(task, device):
        return [Result(result.status, 2 * result.value) for result in original_run(task, device)]

    monkeypatch.setattr(ScoreTask, "run", doubled_run)
    assert scores("params") == [2 * 4 * width for width in WIDTHS]


def test_a_change_in_a_space_reaches_every_proxy(monkeypatch):
    write_plugin("width")
    scores()
    scores("params")
    monkeypatch.setenv("WIDER", "1")
    assert scores("params") == [4 * (width + 1) for width in WIDTHS]
    assert (scores(), len(calls())) == ([width + 1 for width in WIDTHS], len(WIDTHS))


def test_fits_and_timings_follow_a_changed_proxy_and_a_changed_ranker(write_suite, monkeypatch):
    ranker = """
    @harness.ranker(proxies=["mine"])
    def learner(labelled, accuracies, queries):
        return queries.mine * float(os.getenv("RANKER_SIGN", 1))
    """
    write_plugin(SIGNED, textwrap.dedent(ranker))
    pd.DataFrame({"arch": WIDTHS[:10], "accuracy": np.arange(10) + 50}).to_csv("truth.csv", index=False)
    keys = {"benchmarks": [{"file": "truth.csv", "space": "mlp"}], "labels": [4], "timed_architectures": 1}
    suite = write_suite(plugins=["mine.py"], methods=["mine", "learner"], seeds=[0], **keys)
    timed = []
    original_run = TimingTask.run

    def recorded_run(task, device):
        timed.append(task)
        return original_run(task, device)

    monkeypatch.setattr(TimingTask, "run", recorded_run)

    def run():
        """Run the suite, and return the proxy's τ, the ranker's τ, and the number of timings made."""
        timed.clear()
        kendall = harness.run(suite, out=None, workers=1)["ranking"].set_index("method").kendall
        return round(kendall["mine"], CHECKED), round(kendall["learner"], CHECKED), len(timed)

    assert run()[:2] == (1, 1)
    monkeypatch.setenv("RANKER_SIGN", "-1")
    assert run() == (1, -1, 0)
    monkeypatch.setenv("SIGN", "-1")
    assert run() == (-1, 1, 1)
