"""These tests run small tasks in real worker processes."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.core.status import Status
from harness.execution import machine
from harness.execution.executor import Executor
from harness.execution.task import Result, Task
from harness.execution.worker import Worker
from harness.execution.worker_pool import LocalPool

pytestmark = pytest.mark.processes


@pytest.fixture(autouse=True)
def _workers_can_import_this_module(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)


@dataclass
class Action(Task):
    """An Action dies or hangs if that is its name. Otherwise it reports its visible GPU as its reason."""

    name: str
    timeout_seconds: float = 60

    def parameters(self):
        return [{"name": self.name}]

    def run(self, device):
        if self.name == "die":
            os._exit(9)
        if self.name == "hang":
            time.sleep(600)
        return [Result(Status.OK, reason=os.environ.get("CUDA_VISIBLE_DEVICES", ""))]


def test_a_worker_reports_a_hang_and_goes_on_in_a_new_process_until_that_dies():
    worker = Worker(machine.choose_device("cpu"))
    try:
        (hung,) = worker.run(Action("hang", timeout_seconds=0.2))
        (finished,) = worker.run(Action("finish"))
        (died,) = worker.run(Action("die"))
    finally:
        worker.close()
    assert [hung.status, finished.status, died.status] == ["timeout", "ok", "crashed"]
    assert "timeout_seconds" in hung.reason
    assert "--workers" in died.reason
    assert finished.threads == 1


def test_workers_are_spread_over_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(machine, "_gpu_names", lambda: ["Big", "Small"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, 2")
    device = machine.choose_device("auto")
    assert [device.for_worker(number).gpus[0].id for number in range(3)] == ["5", "2", "5"]
    worker_count = machine.count_workers(None, device, task_megabytes=0)
    with Executor(LocalPool(device, worker_count), None) as executor:
        results = executor.complete([Action("first"), Action("second")], "")
    ids_and_names = {(result.reason, result.hardware.split()[0]) for (result,) in results}
    assert ids_and_names == {("5", "Big"), ("2", "Small")}
