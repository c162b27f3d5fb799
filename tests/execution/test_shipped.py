"""`run --reuse`, and the results that come with the package."""

import io
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.commands import run
from harness.commands.loading import load_suite
from harness.core.hashing import digest
from harness.core.status import Status
from harness.data.downloads.sources import Download
from harness.data.images.image_sets import IMAGE_SETS, load_pool
from harness.execution.packing import SHIPPED_TIERS, pack, packed_methods, rounded
from harness.execution.shipped import Shipped
from harness.execution.task import Result
from harness.experiments.sample.tasks import Conditions, FitTask, ScoreTask
from harness.proxies import PROXIES
from harness.rankers import RANKERS, Gp
from harness.rankers.parzc import WEIGHT_COUNTS
from harness.spaces import SPACES

SHIPPED, RENEW = Shipped(run.SHIPPED_RESULTS), "Run `python tools/ship.py`, and commit baselines/results."
CELLS = 6


@pytest.fixture
def scored(monkeypatch):
    """The architecture and the proxies of each scoring task that ran."""
    calls, original = [], ScoreTask.run

    def spy(task, device):
        calls.append((task.arch, [proxy.name for proxy in task.proxies]))
        return original(task, device)

    monkeypatch.setattr(ScoreTask, "run", spy)
    return calls


@pytest.fixture
def ship(monkeypatch, write_suite):
    """Ships l2_norm, params and flops on a few cells, with `change` applied to l2_norm. Returns the suite."""
    suite = write_suite(architectures=CELLS, methods=["l2_norm"], timed_architectures=1)
    monkeypatch.setattr(run, "SHIPPED_RESULTS", Path("shipped"))

    def make(change=lambda result: result):
        pairs = [
            (parameters, change(result) if parameters["proxy"] == "l2_norm" else result)
            for task in scorings(load_suite(suite)[0])
            for parameters, result in zip(task.parameters(), task.run("cpu"), strict=True)
        ]
        pack(pairs, Path("shipped/small.parquet"))
        return suite

    return make


def scorings(suite, every=1):
    for sample in map(suite.experiment, suite.subjects()):
        for (setup, _), conditions in sample.conditions.items():
            proxies = {its: None for m in suite.methods if m.setup == setup for its in m.ranker.inputs()}
            yield from (
                ScoreTask(conditions, arch, tuple(proxies), 60) for arch in sample.architectures[::every]
            )


def keys_of(tasks):
    return {digest(parameters) for task in tasks for parameters in task.parameters()}


def test_no_version_has_moved_past_the_shipped_results():
    known = {**SPACES, **PROXIES, **RANKERS, WEIGHT_COUNTS.name: WEIGHT_COUNTS}
    methods = packed_methods(run.SHIPPED_RESULTS)
    assert {"nb201", "snip", "parzc"} <= {name for name, _ in methods}
    assert methods == {(name, known[name].version) for name, _ in methods}, RENEW
    assert sum(path.stat().st_size for path in run.SHIPPED_RESULTS.iterdir()) < 10e6


@pytest.mark.parametrize(("name", "tier"), SHIPPED_TIERS.items())
def test_they_hold_the_scores_that_their_suites_ask_for(name, tier, request):
    if name != "quickstart":
        request.getfixturevalue("data_folder")
        request.getfixturevalue("data_file")("organamnist.npz")
    for suite in load_suite(name, tier):
        if suite.kind == "ranking":
            keys = keys_of(scorings(suite, every=50))
            assert SHIPPED.load(keys).keys() == keys, RENEW


def test_the_official_cifar_archive_finds_them(data_folder, monkeypatch):
    """An archive with the pool's images, in another order."""
    sample, cifar = load_pool("cifar10"), IMAGE_SETS["cifar10"]
    records = np.column_stack([sample.labels, sample.images.transpose(0, 3, 1, 2).reshape(1000, -1)])
    with tarfile.open("cifar.tar", "w") as archive:
        member = tarfile.TarInfo(cifar.members[0])
        member.size = records.size
        archive.addfile(member, io.BytesIO(records[::-1].astype(np.uint8).tobytes()))
    (arch, *_) = harness.sample("nb201/cifar10", 3)
    monkeypatch.setenv("NAS_HARNESS_DATA", str(Path.cwd()))
    pool = replace(cifar, archive=Download("cifar.tar", "", "")).pool()
    task = ScoreTask(Conditions.draw(SPACES["nb201"], pool, 16, 0), arch, (PROXIES["snip"],), 60)
    (found,) = SHIPPED.load(keys_of([task])).values()
    assert "official archive" in pool.origin
    assert found.value == pytest.approx(task.run("cpu")[0].value, rel=0.02)


def test_it_gives_the_live_table_marked_and_computes_only_a_check(ship, scored):
    suite = ship()
    scored.clear()
    reused = harness.run(suite, reuse=True, out="report", store="store")
    assert len(scored) == 1
    live = harness.run(suite, out="live", store="store")
    assert len(scored) == 1 + CELLS  # Neither the shipped results nor the check went into the store.
    columns = ["method", "kendall", "kendall_low", "spearman"]
    pd.testing.assert_frame_equal(reused["ranking"][columns], live["ranking"][columns])
    marks = reused["ranking"].set_index("method").shipped.to_dict()
    assert marks == {"l2_norm": True, "params": True, "flops": True, "random": False}
    assert reused["pairs"].shipped.all() and not live["ranking"].shipped.any()
    for file in ("report.html", "report.md", "tables/ranking.tex", "tables/paper.tex", "tables/paper.md"):
        assert ["came with the package" in Path(its, file).read_text() for its in ("report", "live")] == [
            True,
            False,
        ]
    assert not harness.run(suite, reuse=True, out=None, store="store")["ranking"].shipped.any()


def test_a_plug_in_costs_only_its_own_scoring(ship, scored, write_suite):
    ship()
    scored.clear()
    Path("own.py").write_text(
        "import harness\n@harness.proxy\n"
        "def depth(model, inputs, targets):\n    return len(list(model.modules()))\n"
    )
    suite = write_suite(
        architectures=CELLS, methods=["l2_norm", "depth"], plugins=["own.py"], timed_architectures=1
    )
    marks = harness.run(suite, reuse=True, out=None)["ranking"].set_index("method").shipped
    assert [names for _, names in scored] == [["l2_norm", "params", "flops"], *[["depth"]] * CELLS]
    assert (marks["l2_norm"], marks["depth"]) == (True, False)


@pytest.mark.parametrize(
    "change",
    [
        lambda its: replace(its, value=1.2 * its.value),
        lambda its: replace(its, value=np.nan),
        lambda _: Result(Status.DEGENERATE),
    ],
    ids=["a fifth off", "NaN", "another status"],
)
def test_a_disagreement_stops_the_run(ship, command, change):
    code, printed, errors = command("run", ship(change), "--reuse")
    assert (code, printed) == (2, "")
    assert "results of l2_norm disagree" in errors and "without --reuse" in errors


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda its: replace(its, value=1.03 * its.value), r"Of 6 computed again, the median is 3\.0% off"),
        (lambda its: replace(its, values=its.values[::-1]), "l2_norm disagree"),
    ],
    ids=["a small bias", "nodes in another order"],
)
def test_a_smaller_fault_in_all_is_a_disagreement_too(ship, monkeypatch, change, message):
    monkeypatch.setattr("harness.execution.shipped.CHECKED_SHARE", 1)
    with pytest.raises(harness.HarnessError, match=message):
        harness.run(ship(change), reuse=True)


def test_a_damaged_file_is_named(ship):
    suite = ship()
    Path("shipped/small.parquet").write_bytes(b"PAR1")
    with pytest.raises(harness.HarnessError, match=r"small\.parquet is damaged"):
        harness.run(suite, reuse=True)


def test_fits_are_compared_by_their_order():
    task, line = (
        FitTask(Gp(), np.zeros((4, 1)), np.zeros(4, bool), np.zeros(0), 0),
        np.array([1.0, 2, 3, np.nan]),
    )
    gaps = [task.gap(Result(Status.OK, 1, line), Result(Status.OK, 9, other)) for other in (line**2, -line)]
    assert gaps == pytest.approx([0, 2])


@given(st.lists(st.floats(-1e300, 1e300, allow_subnormal=False), min_size=1))
def test_rounding_keeps_twelve_bits_and_is_done_once(values):
    once = rounded(Result(Status.OK, 0.1, np.array(values)))
    np.testing.assert_allclose(once.values, values, rtol=2**-12)
    assert (once.value, list(rounded(once).values)) == (0.1, list(once.values))


def test_the_same_command_checks_the_same_sample(write_suite):
    (suite,) = load_suite(write_suite(architectures=200, methods=["l2_norm"]))
    tasks = list(scorings(suite))
    found = {key: Result(Status.OK, 1) for key in keys_of(tasks)}

    def checked(tasks):
        chosen = []
        keys = [list(map(digest, task.parameters())) for task in tasks]
        Shipped(Path()).check(tasks, keys, found, lambda sample: chosen.extend(sample) or found)
        return [task.arch for task in chosen]

    assert len(checked(tasks)) == 5
    assert checked(tasks) == checked(tasks[::-1])
