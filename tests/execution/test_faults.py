"""A fault costs only the score it struck, and a stopped run resumes."""

import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import cells
import pandas as pd
import psutil
import pytest
from faulty import faulty_proxy, stored_keys, wait_until

import harness
from harness.commands.report import read_results
from harness.experiments.sample.experiment import draw_architectures
from harness.proxies import PROXIES

pytestmark = pytest.mark.processes

TIMINGS = ["seconds_per_arch", "fit_seconds"]


@pytest.mark.parametrize(
    ("fault", "status", "calls", "stored"),
    [
        ("raise", "error", 1, True),
        ("memory", "out of memory", 3, False),
        ("die", "crashed", 3, False),
        ("hang", "timeout", 3, False),
    ],
)
def test_a_fault_on_one_architecture_costs_one_score(
    write_suite, monkeypatch, tmp_path, fault, status, calls, stored
):
    convolutions = Counter(arch.count("conv") for arch in draw_architectures(cells.ALL, 10, 0, False))
    unique = next(count for count, times in convolutions.items() if times == 1)
    log = tmp_path / "calls"
    monkeypatch.setitem(PROXIES, "faulty", faulty_proxy(fault, 8 + 15 * unique, log))
    suite = write_suite(methods=["faulty", "l2_norm"], timeout_seconds=8 if fault == "hang" else 60)

    table = harness.run(suite, workers=1)["ranking"].set_index("method")
    assert table.failed.to_dict() == {"faulty": 1, "l2_norm": 0, "params": 0, "flops": 0, "random": 0}
    assert table.kendall.notna().all()
    (failure,) = read_results(Path("reports/latest")).tables[0].failures
    assert (failure.method, failure.status, failure.example.count("conv")) == ("faulty", status, unique)
    assert log.read_text().count("\n") == calls  # In company, then twice alone, and no more.

    monkeypatch.setitem(PROXIES, "faulty", faulty_proxy("none", 0, log))
    assert harness.run(suite, workers=1, out=None)["ranking"].failed.sum() == stored


def test_a_worker_that_dies_once_costs_nothing(write_suite, monkeypatch, tmp_path):
    (first,) = draw_architectures(cells.ALL, 1, 0, False)
    log = tmp_path / "calls"
    monkeypatch.setitem(PROXIES, "faulty", faulty_proxy("die-once", 8 + 15 * first.count("conv"), log))
    assert harness.run(write_suite(methods=["faulty"]), workers=1, out=None)["ranking"].failed.sum() == 0
    assert log.read_text().count("\n") > 1


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def hear_ctrl_c():
    """A job in a shell's background would ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_then_kill_9_then_the_same_tables(write_suite):
    methods = ["grasp", "zen", "parzc-dagger:snip", {"name": "parzc", "steps": 10}]
    suite = write_suite(architectures=24, methods=methods, labels=[10])
    command = [sys.executable, "-m", "harness", "run", suite, "--store", "store", "--workers", "1"]

    def stop_with(stop):
        files = len(list(Path("store").glob("*.parquet")))
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c)
        wait_until(lambda: len(list(Path("store").glob("*.parquet"))) > files)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        _, errors = process.communicate(timeout=60)
        wait_until(lambda: all(map(is_gone, children)))
        return process.returncode, errors

    code, errors = stop_with(signal.SIGINT)
    assert (code, "the same command resumes" in errors, "Traceback" in errors) == (130, True, False)
    assert stop_with(signal.SIGKILL)[0] == -signal.SIGKILL
    assert not Path("reports/latest/report.html").exists()

    resumed = harness.run(suite, store="store", workers=1, out=None)["ranking"]
    unbroken = harness.run(suite, store="other", workers=2, out=None)["ranking"]
    pd.testing.assert_frame_equal(
        resumed.drop(columns=TIMINGS), unbroken.drop(columns=TIMINGS), check_exact=True
    )
    assert sorted(stored_keys("store")) == sorted(stored_keys("other"))  # Nothing was computed twice.
