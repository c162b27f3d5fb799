"""These tests check how the executor spreads and retries tasks, on stand-ins for a worker pool."""

import threading
import time
from collections import Counter
from dataclasses import dataclass

import pytest

from harness.core.status import Status
from harness.execution.executor import Executor
from harness.execution.machine import Device
from harness.execution.task import Result, Task
from harness.experiments.sample.tasks import FitTask


@dataclass
class NumberedTask(Task):
    """A NumberedTask has one result for each of its numbers. The stand-in pools make up the results."""

    numbers: list[int]
    timeout_seconds = 60

    def parameters(self):
        return [{"number": number} for number in self.numbers]

    def only(self, positions):
        return NumberedTask([self.numbers[position] for position in positions])

    def run(self, device):
        return [Result(Status.OK, number) for number in self.numbers]


def single_tasks(count):
    return [NumberedTask([number]) for number in range(count)]


class SmallMemoryPool:
    """A SmallMemoryPool has eight workers, but only enough memory for `capacity` tasks at a time."""

    size = 8

    def __init__(self, capacity, device_kind="cpu"):
        self.device = Device(device_kind, "")
        self.capacity = capacity
        self.running_count = 0
        self.release_count = 0
        self.lock = threading.Lock()

    def run(self, task):
        with self.lock:
            self.running_count += 1
            fits = self.running_count <= self.capacity
        if 0 < self.capacity < self.size:  # Only then does it matter that tasks overlap.
            time.sleep(0.1)
        with self.lock:
            self.running_count -= 1
        return [Result(Status.OK if fits else Status.OUT_OF_MEMORY, number) for number in task.numbers]

    def release_memory(self):
        self.release_count += 1

    def close(self):
        pass


@pytest.mark.parametrize(
    ("capacity", "status", "expected_halvings"),
    [(8, "ok", {0}), (2, "ok", {1, 2}), (0, "out of memory", {3})],
)
def test_running_out_of_memory_retries_the_same_tasks_on_fewer_workers(capacity, status, expected_halvings):
    worker_pool = SmallMemoryPool(capacity)
    with Executor(worker_pool, None) as executor:
        results = executor.complete(single_tasks(9), "")
    assert [result.value for (result,) in results] == list(range(9))
    assert {result.status for (result,) in results} == {status}
    assert worker_pool.release_count in expected_halvings


@pytest.mark.parametrize(("device_kind", "overlap"), [("cpu", True), ("cuda", False)])
def test_timed_tasks_take_turns_on_a_gpu(device_kind, overlap):
    worker_pool = SmallMemoryPool(capacity=1, device_kind=device_kind)
    with Executor(worker_pool, None) as executor:
        executor.complete(single_tasks(3), "", timed=True)
    ran_out_of_memory = worker_pool.release_count > 0
    assert ran_out_of_memory == overlap


def test_work_that_needs_no_gpu_goes_to_the_cpu_pool(monkeypatch):
    assert not FitTask.uses_gpu
    monkeypatch.setattr(NumberedTask, "uses_gpu", False)
    with Executor(SmallMemoryPool(capacity=0), None, cpu_pool=SmallMemoryPool(capacity=8)) as executor:
        results = executor.complete(single_tasks(8), "")
    assert {result.status for (result,) in results} == {"ok"}


class HangingPool:
    """A HangingPool has one worker, on which every task that holds the number 1 times out."""

    size = 1
    device = Device("cpu", "")

    def __init__(self):
        self.runs = Counter()

    def run(self, task):
        self.runs[tuple(task.numbers)] += 1
        if 1 in task.numbers:
            return [Result(Status.TIMEOUT) for _ in task.numbers]
        return task.run("cpu")

    def close(self):
        pass


def test_after_a_time_out_each_result_is_tried_alone_at_most_twice_in_a_run():
    worker_pool = HangingPool()
    with Executor(worker_pool, None) as executor:
        (results,) = executor.complete([NumberedTask([0, 1, 2])], "")
        ((asked_again,),) = executor.complete([NumberedTask([1])], "")
    assert [result.status for result in results] == ["ok", "timeout", "ok"]
    assert asked_again.status == "timeout"
    assert worker_pool.runs == {(0, 1, 2): 1, (0,): 1, (1,): 2, (2,): 1}
