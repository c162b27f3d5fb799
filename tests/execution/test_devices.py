"""What a GPU needs, as far as it can be checked without one. The last test needs one."""

import os
import threading
import time
from dataclasses import dataclass

import cells
import pandas as pd
import pytest
import torch
from small_images import digits
from torch.nn.attention import SDPBackend
from torch.overrides import TorchFunctionMode

import harness
from harness.core.randomness import repeatable_kernels
from harness.core.status import Status
from harness.execution import machine
from harness.execution.executor import Executor
from harness.execution.task import Result, Task
from harness.execution.worker_pool import LocalPool
from harness.experiments.sample.tasks import FitTask
from harness.proxies import PROXIES, Nodes
from harness.proxies.engine.probe import Probe


@dataclass
class Look(Task):
    number: int
    timeout_seconds = 60

    def parameters(self):
        return [{"number": self.number}]

    def run(self, device):
        return [Result(Status.OK, reason=os.environ["CUDA_VISIBLE_DEVICES"])]


@pytest.mark.processes
def test_workers_are_spread_over_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(machine, "_gpu_names", lambda: ["Big", "Small"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, 2")
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(__file__))  # noqa: PTH120
    device = machine.choose_device("auto")
    assert [device.share(worker).gpus[0][0] for worker in range(3)] == ["5", "2", "5"]
    with Executor(LocalPool(device, machine.count_workers(None, device, 0)), None) as executor:
        results = executor.complete([Look(0), Look(1)], "")
    assert {(result.reason, result.hardware.split()[0]) for (result,) in results} == {
        ("5", "Big"),
        ("2", "Small"),
    }


class Cramped:
    """A pool of eight, with memory for `room` tasks at a time."""

    device, size, load = None, 8, ""

    def __init__(self, room):
        self.room, self.running, self.rests, self.lock = room, 0, 0, threading.Lock()

    def run(self, task):
        with self.lock:
            self.running += 1
            fits = self.running <= self.room
        time.sleep(0.1)
        with self.lock:
            self.running -= 1
        return [Result(Status.OK if fits else Status.OUT_OF_MEMORY, task.number)]

    def rest(self):
        self.rests += 1

    def close(self):
        pass


@pytest.mark.parametrize(
    ("room", "status", "most_rests"), [(8, "ok", 0), (2, "ok", 2), (0, "out of memory", 3)]
)
def test_running_out_of_memory_retries_the_same_tasks_on_fewer_workers(room, status, most_rests):
    with Executor(worker_pool := Cramped(room), None) as executor:
        results = executor.complete([Look(number) for number in range(9)], "")
    assert [(result.value, result.status) for (result,) in results] == [
        (number, status) for number in range(9)
    ]
    assert bool(most_rests) <= worker_pool.rests <= most_rests


@pytest.mark.parametrize(("kind", "together"), [("cpu", True), ("cuda", False)])
def test_timed_tasks_take_turns_on_a_gpu(kind, together):
    worker_pool = Cramped(room=1)
    worker_pool.device = machine.Device(kind, "")
    with Executor(worker_pool, None) as executor:
        executor.complete([Look(number) for number in range(4)], "", timed=True)
    assert (worker_pool.rests > 0) == together


def test_work_that_needs_no_gpu_is_spread_over_the_cores(monkeypatch):
    monkeypatch.setattr(Look, "uses_gpu", False)
    with Executor(Cramped(room=0), None, cpu_pool=Cramped(room=8)) as executor:
        results = executor.complete([Look(number) for number in range(8)], "")
    assert ({result.status for (result,) in results}, FitTask.uses_gpu) == ({"ok"}, False)


def test_tf32_is_off_within_and_as_it_was_after(request):
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    with repeatable_kernels():
        assert (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32) == (False, False)
    assert (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32) == (True, True)


def attention_kernel():
    tokens = torch.ones(1, 1, 4, 8)
    return SDPBackend(torch._fused_sdp_choice(tokens, tokens, tokens))


def test_attention_takes_the_plain_kernel_on_a_gpu_and_the_fused_one_on_the_cpu():
    cuda = torch.backends.cuda
    with repeatable_kernels("cuda"):
        assert attention_kernel() == SDPBackend.MATH
        assert not (cuda.flash_sdp_enabled() or cuda.mem_efficient_sdp_enabled() or cuda.cudnn_sdp_enabled())
    with repeatable_kernels("cpu"):
        assert attention_kernel() == SDPBackend.FLASH_ATTENTION


class HostReads(TorchFunctionMode):
    count = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.count += func.__name__ in {"item", "cpu", "tolist", "equal", "__bool__", "__float__", "__int__"}
        return func(*args, **kwargs or {})


def test_a_deeper_network_waits_for_the_device_no_more_often(monkeypatch):
    monkeypatch.setattr(Probe, "fast_or_plain", lambda self, run: run(False))
    names = [proxy.name for proxy in PROXIES.values() if proxy.nodes is not Nodes.NONE]
    counts = []
    for cell in (cells.CONV_FREE, cells.DEEP):
        model, batch = harness.build("nb201", cell), digits(4, side=8)
        with HostReads() as reads:
            harness.score_model(model, *batch, [*names, "jacov", "nwot", "az_trainability"])
        counts.append(reads.count)
    assert counts[0] == counts[1] > 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.processes
def test_a_run_on_two_gpu_workers_gives_the_cpus_table(write_suite):
    suite = write_suite(methods=["synflow", "l2_norm", "nwot"])
    cpu, gpu = (harness.run(suite, store=name, device=name, workers=2)["ranking"] for name in ("cpu", "cuda"))
    pd.testing.assert_series_equal(cpu.kendall, gpu.kendall, atol=0.05)
