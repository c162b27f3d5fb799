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
from harness.experiments.sample.tasks import Conditions, ScoreTask, TimingTask
from harness.plugins.loading import plugged_in
from harness.proxies import PROXIES
from harness.spaces import SPACES

WIDTHS = list(range(1, 25))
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
    Path("mine.py").write_text(PLUGIN.format(value=value, top=top))


def results(proxy="mine", widths=WIDTHS, store="store"):
    Path("calls.log").write_text("")
    with plugged_in("mine.py"):
        batch = Batch(np.ones((2, 3, 1, 1), np.float32), np.zeros(2, np.int64), 2)
        conditions, architectures = Conditions(SPACES["mlp"], batch, "ones", 0), list(map(str, widths))
        rows = score_each(conditions, architectures, [PROXIES[proxy]], 1, "cpu", Store(Path(store)))
    return [result for (result,) in rows]


def scores(*arguments, **options):
    return [result.value for result in results(*arguments, **options)]


def calls():
    return list(map(int, Path("calls.log").read_text().split()))


def unchecked_width():
    """Returns an architecture that the sample leaves out."""
    scores()
    return min(set(WIDTHS) - set(calls()))


def negative(widths):
    return [-width for width in widths]


def test_unchanged_code_costs_the_same_small_check_each_time(capsys):
    write_plugin("width")
    assert (scores(), len(calls())) == (WIDTHS, 24)
    files = set(Path("store").iterdir())
    assert (scores(), len(checked := calls())) == (WIDTHS, 6)
    assert (scores(), calls()) == (WIDTHS, checked)
    assert (set(Path("store").iterdir()), "again" in capsys.readouterr().err) == (files, False)


@pytest.mark.parametrize("factor", [-1, 1.001])
def test_an_environment_variable_changes_the_scores_once_and_for_all(monkeypatch, capsys, factor):
    write_plugin(SIGNED)
    scores()
    monkeypatch.setenv("SIGN", str(factor))
    assert scores() == [factor * width for width in WIDTHS]
    assert "results of mine with mlp differ" in capsys.readouterr().err
    assert (scores(), len(calls())) == ([factor * width for width in WIDTHS], 6)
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
    assert (scores(), "table.json has changed" in capsys.readouterr().err) == (expected, True)
    assert (scores(), len(calls())) == (expected, 6)


@pytest.mark.parametrize("on_search_path", [False, True])
def test_a_helper_in_another_folder_that_changes_one_architecture_is_noticed(monkeypatch, on_search_path):
    Path("lib").mkdir()
    (helper := Path("lib/far_helper.py")).write_text("def score(width): return width")
    if on_search_path:
        monkeypatch.syspath_prepend(Path("lib").resolve())
    write_plugin("far_helper.score(width)", "sys.path.insert(0, 'lib/../lib')\nimport far_helper")
    try:
        scores()
        assert on_search_path or "far_helper" not in sys.modules  # So it reaches a worker by value.
        width = unchecked_width()
        helper.write_text(f"def score(width): return width * (width != {width})")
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
    assert (scores(store="old"), len(calls())) == (negative(WIDTHS), 6)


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
    assert (scores(), len(calls())) == (WIDTHS, 6)


def test_a_proxy_that_is_not_repeatable_is_computed_again_and_spares_the_others(capsys):
    write_plugin("float.fromhex(os.urandom(6).hex())")
    first = scores()
    scores("params")
    sizes = results("params")
    assert not set(first) & set(scores())
    assert "without the seed" in capsys.readouterr().err
    assert [result.revision for result in results("params")] == [result.revision for result in sizes]


def as_the_first_release_wrote(store):
    for path in Path(store).iterdir():
        table = pq.read_table(path).drop_columns("revision")
        pq.write_table(table.filter(['"score"' in text for text in table["parameters"].to_pylist()]), path)


def test_a_users_space_is_scored_again_after_the_engine_has_changed(monkeypatch):
    write_plugin("width")
    scores()
    scores("params")
    as_the_first_release_wrote("store")
    assert (scores(), len(calls())) == (WIDTHS, 6)
    original = ScoreTask.run
    monkeypatch.setattr(
        ScoreTask, "run", lambda *given: [type(r)(r.status, 2 * r.value) for r in original(*given)]
    )
    assert scores("params") == [2 * 4 * width for width in WIDTHS]


def test_a_change_in_a_space_reaches_every_proxy(monkeypatch):
    write_plugin("width")
    scores()
    scores("params")
    monkeypatch.setenv("WIDER", "1")
    assert scores("params") == [4 * (width + 1) for width in WIDTHS]
    assert (scores(), len(calls())) == ([width + 1 for width in WIDTHS], 24)


def test_fits_and_timings_follow_a_changed_proxy_and_a_changed_ranker(write_suite, monkeypatch):
    ranker = """
    @harness.ranker(proxies=["mine"])
    def learner(labelled, accuracies, queries):
        return queries.mine * float(os.getenv("RANKER_SIGN", 1))
    """
    write_plugin(SIGNED, textwrap.dedent(ranker))
    pd.DataFrame({"arch": WIDTHS[:10], "accuracy": np.arange(10) + 50}).to_csv("truth.csv", index=False)
    keys = {"benchmarks": [{"file": "truth.csv", "space": "mlp"}], "labels": [4], "timed_architectures": 1}
    suite = write_suite(plugins=["mine.py"], methods=["mine", "learner"], **keys)
    timed, original = [], TimingTask.run
    monkeypatch.setattr(TimingTask, "run", lambda task, device: timed.append(task) or original(task, device))

    def run():
        timed.clear()
        kendall = harness.run(suite, out=None, workers=1)["ranking"].set_index("method").kendall
        return round(kendall["mine"], 6), round(kendall["learner"], 6), len(timed)

    assert run()[:2] == (1, 1)
    monkeypatch.setenv("RANKER_SIGN", "-1")
    assert run() == (1, -1, 0)
    monkeypatch.setenv("SIGN", "-1")
    assert run() == (-1, 1, 1)
