"""A worker process that can die or hang without harm to the others."""

import gc
import os
import signal
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import loky
import psutil

from harness.core.errors import HarnessError, WriteError, is_out_of_memory
from harness.core.status import Status
from harness.execution.machine import Device
from harness.execution.reads import collecting_reads
from harness.execution.task import Result, Task

ENVIRONMENT = {
    # One thread each: sums are then added in one order, so a score does not depend on the core count.
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    # loky would take the memory that the engine keeps for the next network for a leak, and restart us.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
}


class Worker:
    """Runs one task at a time. Its process starts on first use, and again after a fault.

    It has a pool to itself, because one death breaks a whole pool and leaves the culprit unknown.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._pool: loky.ProcessPoolExecutor | None = None
        self._lock = threading.Lock()
        self._closed = False

    def run(self, task: Task) -> list[Result]:
        """The task's results, or as many records of the fault."""
        pool = self._started()
        try:
            results = pool.submit(_run, task, self._device).result(task.timeout_seconds)
            # An error on a GPU spoils every later call of its process.
            if self._device.gpus and any(result.status.is_transient for result in results):
                self.rest()
            return results
        except TimeoutError:
            reason = f"no answer in {task.timeout_seconds:g} s (timeout_seconds)"
            fault = Result(Status.TIMEOUT, reason=reason)
        except (loky.BrokenProcessPool, SystemExit):
            fault = Result(Status.CRASHED, reason="the worker died, perhaps for want of memory (--workers)")
        except WriteError:
            raise
        except HarnessError as error:  # Such as a fault in a user's function, which leaves the process sound.
            return [Result(Status.CRASHED, reason=str(error))] * len(task.parameters())
        except Exception as error:
            status = Status.OUT_OF_MEMORY if is_out_of_memory(error) else Status.CRASHED
            fault = Result(status, reason=f"{type(error).__name__}: {error}")
        self.rest()
        return [fault] * len(task.parameters())

    def close(self) -> None:
        """Stop for good. Safe to call from another thread while a task runs."""
        self._closed = True
        self.rest()

    def _started(self) -> loky.ProcessPoolExecutor:
        with self._lock:
            if self._closed:
                raise InterruptedError("the worker is closed")
            if self._pool:
                return self._pool
            visible = {"CUDA_VISIBLE_DEVICES": self._device.gpus[0][0]} if self._device.gpus else {}
            self._pool = pool = loky.ProcessPoolExecutor(1, env=ENVIRONMENT | visible)
            ready = pool.submit(_prepare, os.getpid())
        try:
            ready.result()  # Waited for here, so that importing torch does not count against a time-out.
        except loky.BrokenProcessPool:
            self.rest()
        return pool

    def rest(self) -> None:
        """End the process. The next task starts another."""
        with self._lock:
            if self._pool:
                self._pool.shutdown(kill_workers=True)
            self._pool = None


def _prepare(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()

    import torch

    torch.set_num_threads(1)
    gc.freeze()  # Spares each collection a walk over all of torch.


def _exit_with(parent: int) -> None:
    """Leave no worker behind when the parent is killed outright."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def _run(task: Task, device: Device) -> list[Result]:
    import torch

    from harness.core.randomness import repeatable_kernels

    where: dict[str, Any] = {"threads": torch.get_num_threads(), "torch": str(torch.__version__)}
    with repeatable_kernels(device.kind), collecting_reads() as reads:
        results = task.on(device).run(device.kind)
    where["reads"] = reads
    return [replace(r, device=r.device or device.kind, hardware=device.hardware, **where) for r in results]
