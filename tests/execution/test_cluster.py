"""However the work is spread and whatever strikes it, the tables are those of a serial run."""

import contextlib
import errno
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import psutil
import pytest
import yaml
from faulty import stored_keys, wait_until

import harness
from harness.execution import cluster

TIMINGS = "seconds|time_ratio|busy_cores"
RANKING = {
    "plugins": ["mine.py"],
    "benchmarks": ["nb201/cifar10-analog"],
    "architectures": 24,
    "batch_size": 4,
    "seeds": [0],
    "labels": [8],
    "timed_architectures": 1,
    "methods": ["snip", "mine", {"name": "parzc", "steps": 5}],
}
SEARCH = {"kind": "search", "datasets": ["digits"], "methods": ["darts1"], "seeds": [1], "epochs": 1}
SEARCH |= {"retrain_epochs": 1, "train_images": 20, "val_images": 20, "test_images": 20}
# Its eighth call stands still while a file `trap` exists, so that a test can strike a worker in mid-task.
PLUGIN = """
import os, pathlib, time, harness

@harness.proxy
def mine(model, inputs, targets):
    folder = pathlib.Path(__file__).parent
    if (folder / "trap").exists():
        with open(folder / "trap", "a") as trap:
            trap.write(".")
        if len((folder / "trap").read_text()) >= 8:
            (folder / "trap").unlink(missing_ok=True)
            (folder / "pid").write_text(str(os.getpid()))
            (folder / "pid").replace(folder / "caught")
            time.sleep(200)
    return model(inputs).std()
"""


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    (folder / "mine.py").write_text(PLUGIN)
    (folder / "both.yaml").write_text(yaml.safe_dump_all([RANKING, SEARCH]))
    return folder / "both.yaml"


@pytest.fixture(scope="module")
def serial(suite):
    return harness.run(suite, store=suite.parent / "store", workers=1, out=None)


def assert_same(tables, serial):
    assert (len(serial["ranking"]), len(serial["search"]), serial["ranking"].failed.sum()) == (6, 2, 0)
    for name, table in serial.items():
        kept = table.columns[~table.columns.str.contains(TIMINGS)]
        pd.testing.assert_frame_equal(tables[name][kept], table[kept], check_exact=True)


def run_and_strike(suite, victim_of, **options):
    """Kills victim_of(process) for the process that is scoring."""
    caught = suite.parent / "caught"
    caught.unlink(missing_ok=True)
    (suite.parent / "trap").touch()

    def strike():
        wait_until(caught.exists)
        victim_of(psutil.Process(int(caught.read_text()))).kill()

    with ThreadPoolExecutor() as threads:
        struck = threads.submit(strike)
        tables = harness.run(suite, out=None, **options)
        struck.result()
    return tables


@pytest.fixture
def dask_cluster(tmp_path):
    """A scheduler and two workers on loopback, each with a folder and a cache of its own."""
    pytest.importorskip("distributed", reason="needs the extra `cluster`")
    file, processes = tmp_path / "scheduler.json", []

    def start(name, *arguments):
        (folder := tmp_path / name).mkdir()
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--scheduler-file", file]
        environment = os.environ | {"NAS_HARNESS_CACHE": str(folder)}
        processes.append(psutil.Popen([*command, "--no-dashboard"], cwd=folder, env=environment))

    start("scheduler", "scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
    for name in ("first", "second"):
        start(name, "worker", "--nthreads", "1", "--dashboard-address", "127.0.0.1:0")
    try:
        from distributed import Client

        with Client(scheduler_file=str(file), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, processes
    finally:
        for process in [
            child for parent in processes for child in [*parent.children(recursive=True), parent]
        ]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.mark.processes
def test_a_cluster_that_loses_a_worker(suite, serial, dask_cluster, monkeypatch):
    address, (_, *nannies) = dask_cluster

    def dask_worker(process):
        worker, nanny = process.parent(), process.parent().parent()
        assert nanny.pid in [its.pid for its in nannies]
        nanny.kill()  # Or it would start another.
        return worker

    assert_same(run_and_strike(suite, dask_worker, scheduler=address), serial)
    assert not Path(".nas-harness/store/_checkpoints").exists()
    assert list(Path().glob("*/checkpoints")) != list(Path().glob("*/checkpoints/*")) == []

    monkeypatch.setattr(cluster, "_fingerprint", lambda: "other code")
    with pytest.raises(harness.HarnessError, match="another version of nas-harness"):
        harness.run(suite, scheduler=address)


def test_an_absent_scheduler_is_a_clear_error(suite, command, monkeypatch):
    pytest.importorskip("distributed", reason="needs the extra `cluster`")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        code, _, errors = command("run", suite, "--scheduler", f"127.0.0.1:{deaf.getsockname()[1]}")
    assert (code, "cannot reach a Dask scheduler" in errors) == (2, True)


@pytest.mark.processes
def test_a_killed_local_worker(suite, serial):
    assert_same(run_and_strike(suite, lambda process: process, workers=2), serial)


@pytest.mark.processes
def test_two_runs_at_once_on_one_store(suite, serial):
    script = f"import harness; harness.run({str(suite)!r}, workers=1, out=None)"
    with subprocess.Popen([sys.executable, "-c", script]) as other:
        assert_same(harness.run(suite, workers=1, out=None), serial)
    assert other.returncode == 0
    assert_same(harness.run(suite, out=None), serial)


def test_two_stores_copied_together_with_a_damaged_file(suite, serial, capsys):
    files = sorted((suite.parent / "store").glob("*.parquet"))
    for folder, part in (("store", files[::2]), ("store/copied", files[1::2])):
        Path(folder).mkdir()
        for file in part:
            shutil.copy(file, folder)
    assert_same(harness.run(suite, store="store", out=None), serial)
    assert len(list(Path("store").rglob("*.parquet"))) == len(files)

    before, lost = set(Path("store").iterdir()), pd.read_parquet(files[0]).key
    Path("store", files[0].name).write_bytes(files[0].read_bytes()[:100])
    assert_same(harness.run(suite, store="store", workers=1, out=None), serial)
    assert f"{files[0].name} is damaged" in capsys.readouterr().err
    again = pd.concat(map(pd.read_parquet, set(Path("store").glob("*.parquet")) - before))
    assert sorted(again.key) == sorted(lost)


def test_a_full_disk_stops_the_run_and_keeps_what_was_stored(suite, serial, command, monkeypatch):
    def fsync(_):
        if list(Path("store").glob("*.parquet")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        code, _, errors = command("run", suite, "--store", "store", "--workers", 1)
    assert (code, "No space left on device. Free some space" in errors) == (2, True)
    assert len(list(Path("store").iterdir())) == 1
    assert_same(harness.run(suite, store="store", workers=1, out=None), serial)
    assert sorted(stored_keys("store")) == sorted(stored_keys(suite.parent / "store"))
