"""These tests check that a fault costs only the score that it struck, and that a stopped run resumes."""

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

TIMING_COLUMNS = ["seconds_per_arch", "fit_seconds"]
ARCHITECTURE_COUNT = 6
IN_REAL_PROCESSES = [pytest.mark.processes, pytest.mark.slow]


@pytest.fixture
def convolutions():
    """Return a number of convolutions that just one of the sampled cells has."""
    architectures = draw_architectures(cells.ALL, ARCHITECTURE_COUNT, 0, False)
    counts = Counter(arch.count("conv") for arch in architectures)
    return next(convolutions for convolutions, cell_count in counts.items() if cell_count == 1)


@pytest.fixture
def plant_fault(monkeypatch, tmp_path, convolutions):
    """Return a function that registers the proxy `faulty`, and returns the path of its log."""

    def plant(fault):
        log = tmp_path / "calls"
        node_count = 8 + 15 * convolutions  # A network has 15 cells, and 8 nodes outside them.
        monkeypatch.setitem(PROXIES, "faulty", faulty_proxy(fault, node_count, log))
        return log

    return plant


@pytest.fixture
def faulty_suite(write_suite):
    def write(**keys):
        methods = ["faulty", "l2_norm"]
        return write_suite(methods=methods, architectures=ARCHITECTURE_COUNT, timed_architectures=1, **keys)

    return write


# A transient fault is met once beside the other proxies, and then twice alone. An error is not tried again.
@pytest.mark.parametrize(
    ("fault", "status", "calls"),
    [
        ("raise", "error", 1),
        ("memory", "out of memory", 3),
        ("exit", "crashed", 3),
        pytest.param("die", "crashed", 3, marks=IN_REAL_PROCESSES),
        pytest.param("hang", "timeout", 3, marks=IN_REAL_PROCESSES),
    ],
)
def test_a_fault_on_one_architecture_costs_one_score(
    faulty_suite, plant_fault, convolutions, fault, status, calls
):
    log = plant_fault(fault)
    suite = faulty_suite(timeout_seconds=8 if fault == "hang" else 60)
    table = harness.run(suite, workers=1)["ranking"].set_index("method")
    assert table.failed.to_dict() == {"faulty": 1, "l2_norm": 0, "params": 0, "flops": 0, "random": 0}
    assert table.kendall.notna().all()
    (failure,) = read_results(Path("reports/latest")).tables[0].failures
    assert (failure.method, failure.status) == ("faulty", status)
    assert failure.example.count("conv") == convolutions
    assert len(log.read_text().splitlines()) == calls

    plant_fault("none")
    failures_after_fix = harness.run(suite, workers=1, out=None)["ranking"].failed.sum()
    assert failures_after_fix == (1 if status == "error" else 0)  # Only an error is stored.


def test_a_worker_that_crashes_once_costs_nothing(faulty_suite, plant_fault):
    log = plant_fault("exit-once")
    assert harness.run(faulty_suite(), workers=1, out=None)["ranking"].failed.sum() == 0
    assert len(log.read_text().splitlines()) > 1


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def restore_default_ctrl_c():
    """Undo what a shell does to a background job, which would make the child ignore SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def count_store_files():
    return len(list(Path("store").glob("*.parquet")))


def run_until_signal(suite, signal_number):
    """Start a run, send it the signal once it has saved a result, and return its exit code and errors."""
    files_before = count_store_files()
    command = [sys.executable, "-m", "harness", "run", suite, "--store", "store", "--workers", "1"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_default_ctrl_c)
    wait_until(lambda: count_store_files() > files_before)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal_number)
    _, errors = process.communicate(timeout=60)
    wait_until(lambda: all(map(has_ended, children)))
    return process.returncode, errors


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_then_kill_9_then_the_same_tables(write_suite):
    methods = ["zen", "parzc-dagger:snip", {"name": "parzc", "steps": 5}]
    suite = write_suite(architectures=12, methods=methods, labels=[6], seeds=[0], timed_architectures=1)

    code, errors = run_until_signal(suite, signal.SIGINT)
    assert code == 130
    assert "resumes" in errors
    assert "Traceback" not in errors
    code, _ = run_until_signal(suite, signal.SIGKILL)
    assert code == -signal.SIGKILL
    assert not Path("reports/latest/report.html").exists()

    resumed = harness.run(suite, store="store", workers=1, out=None)["ranking"]
    unbroken = harness.run(suite, store="other", workers=2, out=None)["ranking"]
    pd.testing.assert_frame_equal(
        resumed.drop(columns=TIMING_COLUMNS), unbroken.drop(columns=TIMING_COLUMNS), check_exact=True
    )
    assert sorted(stored_keys("store")) == sorted(stored_keys("other"))  # Nothing was computed twice.
