"""Fixtures for the tests and the doctests, which all run offline in an empty folder."""

import os
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

import cloudpickle
import pytest
import torch
import yaml
from hypothesis import settings
from threadpoolctl import threadpool_limits

from harness.cli import main
from harness.execution.worker import Worker
from harness.plugins.decorators import apart_from_session

settings.register_profile("repeatable", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("repeatable")
torch.set_num_threads(1)
threadpool_limits(1)

# Collecting its doctests would load the stand-in GPU, which must stay in a process of its own.
collect_ignore = ["tests/support/stand_in_device.py"]

# Read once, because tests run with the variable unset unless they ask for `data_folder`.
DATA_FOLDER = Path(os.environ.get("NAS_HARNESS_DATA", "absent").split(os.pathsep)[0]).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def _offline_with_a_private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAS_HARNESS_OFFLINE", "1")
        patch.setenv("NAS_HARNESS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("NAS_HARNESS_DATA", raising=False)
        yield


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)  # This ensures that no test depends on those before it.


@pytest.fixture(autouse=True)
def _in_a_session_of_its_own():
    with apart_from_session():  # No later test finds the functions that this one decorates.
        yield


class InProcessPool:
    """This pool stands in for a worker's process, which takes seconds to start. Tasks are still pickled."""

    turn = threading.Lock()  # Tasks seed torch's one global generator.

    def submit(self, function, *arguments):
        future = Future()
        try:
            with self.turn:
                future.set_result(function(*cloudpickle.loads(cloudpickle.dumps(arguments))))
        except (Exception, SystemExit) as error:
            future.set_exception(error)
        return future


@pytest.fixture(autouse=True)
def _workers_in_this_process(request, monkeypatch):
    if not request.node.get_closest_marker("processes"):
        monkeypatch.setattr(Worker, "_running_process", lambda _: InProcessPool())


@pytest.fixture
def data_folder(data_file):
    for name in ("nats_bench.csv", "cifar10-sample.npz", "cifar100-sample.npz"):
        data_file(name)
    return DATA_FOLDER


@pytest.fixture
def data_file(monkeypatch):
    """Return a function that finds a data file by name, and lets the package find it too."""

    def find(name):
        if not (DATA_FOLDER / name).is_file():
            pytest.skip(f"needs {name} in the folder that NAS_HARNESS_DATA names")
        monkeypatch.setenv("NAS_HARNESS_DATA", str(DATA_FOLDER))
        return DATA_FOLDER / name

    return find


@pytest.fixture
def medmnist(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # Importing it makes a folder there.
    return pytest.importorskip("medmnist", reason="needs `pip install --no-deps medmnist`")


@pytest.fixture
def expected():
    """Return a function that reads a table of right answers from `expected`, beside the data folder."""
    import pandas as pd

    def read(name):
        path = DATA_FOLDER.parent / "expected" / f"{name}.parquet"
        if not path.is_file():
            pytest.skip(f"needs expected/{path.name} beside the folder that NAS_HARNESS_DATA names")
        return pd.read_parquet(path)

    return read


@pytest.fixture
def write_suite(tmp_path):
    """Return a function that writes a small suite, which needs no download, with `keys` changed."""

    def write(filename="small.yaml", **keys):
        suite = {
            "benchmarks": ["nb201/cifar10-analog"],
            "architectures": 10,
            "batch_size": 4,
            "seeds": [0, 1],
        }
        path = tmp_path / filename
        path.write_text(yaml.safe_dump(suite | {"methods": ["snip"]} | keys))
        return path

    return write


@pytest.fixture
def command(monkeypatch, capsys):
    """Return a function that runs nas-harness in this process, and gives its exit code, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nas-harness", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run
