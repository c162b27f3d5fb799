"""A Worker runs tasks in a process of its own, which can die or hang without harm to the other workers."""

import gc
import os
import signal
import threading
import time
from contextlib import suppress
from dataclasses import replace

import loky
import psutil

from harness.core.errors import HarnessError, WriteError, is_out_of_memory
from harness.core.status import Status
from harness.execution.machine import Device
from harness.execution.reads import collecting_reads
from harness.execution.task import Result, Task

WORKER_ENVIRONMENT = {
    # With one thread, sums are added in one order, so a score does not depend on the number of cores.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # The proxy engine keeps memory for the next network. loky would see a leak, and restart the process.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
}


class Worker:
    """A Worker runs one task at a time. Its process starts on first use, and again after a fault.

    Each worker has its own loky executor with one process. In a shared executor, the death of one process
    would break all the others, and would not show which task was the cause.
    """

    def __init__(self, device: Device) -> None:
        """Prepare a worker that runs tasks on `device`, in a process that starts with the first task.

        The lock guards `_process`, since another thread may close the worker while a task runs.
        """
        self._device = device
        self._process: loky.ProcessPoolExecutor | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def run(self, task: Task) -> list[Result]:
        """Return the task's results. If it crashes or times out, each of its results records that fault.

        A WriteError, as from a full disk, is raised instead, since it must stop the whole run.
        """
        process = self._running_process()
        try:
            results = process.submit(_run_task, task, self._device).result(task.timeout_seconds)
            # An error on a GPU spoils every later call in the same process.
            if self._device.gpus and any(result.status.is_transient for result in results):
                self.stop_process()
            return results
        except TimeoutError:
            reason = f"it did not finish within the {task.timeout_seconds:g} s that timeout_seconds allows"
            fault = Result(Status.TIMEOUT, reason=reason)
        except (loky.BrokenProcessPool, SystemExit):
            reason = "the worker died, perhaps because it ran out of memory; try fewer --workers"
            fault = Result(Status.CRASHED, reason=reason)
        except WriteError:
            raise
        except HarnessError as error:  # An error in a plug-in, for example, leaves the process usable.
            return [Result(Status.CRASHED, reason=str(error))] * len(task.parameters())
        except Exception as error:
            status = Status.OUT_OF_MEMORY if is_out_of_memory(error) else Status.CRASHED
            fault = Result(status, reason=f"{type(error).__name__}: {error}")
        self.stop_process()
        return [fault] * len(task.parameters())

    def stop_process(self) -> None:
        """Kill the worker's process. The next task starts another."""
        with self._lock:
            if self._process:
                self._process.shutdown(kill_workers=True)
            self._process = None

    def close(self) -> None:
        """Kill the process, and refuse further tasks. Another thread may call this while a task runs."""
        self._is_closed = True
        self.stop_process()

    def _running_process(self) -> loky.ProcessPoolExecutor:
        """Return the executor of the worker's process, after starting the process if it is not running."""
        with self._lock:
            if self._is_closed:
                raise InterruptedError("the worker is closed")
            if self._process:
                return self._process
            environment = dict(WORKER_ENVIRONMENT)
            if self._device.gpus:
                environment["CUDA_VISIBLE_DEVICES"] = self._device.gpus[0].id
            self._process = process = loky.ProcessPoolExecutor(1, env=environment)
            initialized = process.submit(_initialize_process, os.getpid())
        try:
            initialized.result()  # Waiting here keeps the import of torch out of the first task's time limit.
        except loky.BrokenProcessPool:
            self.stop_process()
        return process


def _initialize_process(parent_pid: int) -> None:
    """Set up a new worker process: tie its life to its parent's, and import torch with one thread."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=_exit_when_parent_dies, args=(parent_pid,), daemon=True).start()

    import torch

    torch.set_num_threads(1)
    gc.freeze()  # Each garbage collection would otherwise walk over all of torch's objects.


def _exit_when_parent_dies(parent_pid: int) -> None:
    """Wait until the parent is gone and then end this process, so that `kill -9` leaves no worker behind."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def _run_task(task: Task, device: Device) -> list[Result]:
    """Run the task in the worker's process. Record where it ran, and which files its plug-ins read."""
    import torch

    from harness.core.randomness import default_torch_settings, repeatable_kernels

    threads = torch.get_num_threads()
    with default_torch_settings(), repeatable_kernels(device.kind), collecting_reads() as reads:
        results = task.on_device(device).run(device.kind)
    return [
        replace(
            result,
            device=result.device or device.kind,
            hardware=device.hardware,
            threads=threads,
            torch=str(torch.__version__),
            reads=reads,
        )
        for result in results
    ]
