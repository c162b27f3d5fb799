"""A ClusterPool runs tasks on a Dask cluster. Each Dask thread drives a `Worker`, just as a local run does.

Tasks carry their data and results come back to the caller, so the machines need no shared disk.
"""

import itertools
import multiprocessing
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from harness.core.console import console
from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.core.status import Status
from harness.execution.machine import Device, check_device_name, choose_device
from harness.execution.task import Result, Task
from harness.execution.worker import Worker

CONNECT_SECONDS = 15
SECONDS_BETWEEN_THREAD_COUNTS = 2
_thread_state = threading.local()
"""Each Dask thread keeps its `Worker` here, with the settings that the Worker was made for."""
_worker_numbers = itertools.count()
"""This counter numbers the Workers of one Dask process, to spread them over the GPUs that it sees."""


class ClusterPool:
    """A ClusterPool offers the methods of a `LocalPool`, and runs the tasks on a Dask cluster.

    Args:
        address: The address of the Dask scheduler.
        device_name: "auto", "cpu" or "cuda". Each of the cluster's machines resolves it for itself.
        max_tasks: The number of tasks to keep under way. With None, it follows the size of the cluster.
    """

    def __init__(self, address: str, device_name: str, max_tasks: int | None) -> None:
        """Connect to the Dask scheduler at `address`, and find out on which hardware tasks will run.

        Each machine resolves `device_name` ("auto", "cpu" or "cuda") for itself, and the pool counts as
        "cuda" only if all have a GPU. `max_tasks` is the number of tasks to keep under way. With None it
        follows the cluster's threads, which `size` counts now and then. `load_description` tells a report's
        reader under what load the tasks were timed.
        """
        check_device_name(device_name)
        self._client = _connect(address)
        self._device_name = device_name
        self._max_tasks = max_tasks
        self._thread_count = 0
        self._counted_at = -float("inf")
        self.load_description = "on a cluster"
        try:
            devices = self._devices_of_dask_workers()
        except BaseException:
            self.close()
            raise
        kind = "cuda" if all(device.kind == "cuda" for device in devices) else "cpu"
        self.device = Device(kind, hardware="; ".join(sorted({device.hardware for device in devices})))

    @property
    def size(self) -> int:
        """Return how many tasks to keep under way: by default two a thread, to hide the network's delay."""
        if time.monotonic() - self._counted_at > SECONDS_BETWEEN_THREAD_COUNTS:
            had_threads = self._thread_count > 0
            self._counted_at = time.monotonic()
            with _reporting_lost_scheduler():
                self._thread_count = sum(self._client.nthreads().values())
            if had_threads and self._thread_count == 0:
                console.print("The cluster has no worker left. Waiting for one; press Ctrl-C to stop.")
        return self._max_tasks or max(1, 2 * self._thread_count)

    def run(self, task: Task) -> list[Result]:
        """Send the task to the cluster, and wait for its results.

        If Dask gives up on the task because its workers keep dying, each of its results is marked as crashed.
        """
        from distributed import KilledWorker

        try:
            with _reporting_lost_scheduler():
                arguments = task, self._device_name, _source_digest()
                return self._client.submit(_run_in_dask_thread, *arguments, pure=False).result()
        except KilledWorker:
            reason = "several of the cluster's workers died while they were running this task"
            return [Result(Status.CRASHED, reason=reason)] * len(task.parameters())

    def release_memory(self) -> None:
        """Do nothing: a worker that ran out of memory has stopped, and the others may serve other runs."""

    def close(self) -> None:
        self._client.close(timeout=CONNECT_SECONDS)

    def _devices_of_dask_workers(self) -> list[Device]:
        """Ask each Dask worker for its device, and raise if one of them cannot run this version's tasks."""
        if not self._client.nthreads():
            console.print("The cluster has no worker yet. Waiting for one; press Ctrl-C to stop.")
            self._client.wait_for_workers(1)
        replies = self._client.run(
            _check_version_and_choose_device, self._device_name, _source_digest(), on_error="return"
        )
        for address, reply in replies.items():
            if isinstance(reply, HarnessError):
                raise HarnessError(f"the worker {address}: {reply}")
            if not isinstance(reply, Device):
                raise HarnessError(f"the worker {address}: {reply} Install nas-harness there.")
        return list(replies.values())


@contextmanager
def _reporting_lost_scheduler() -> Iterator[None]:
    """Turn the errors that Dask raises when its scheduler is gone into one HarnessError."""
    from distributed.client import ClosedClientError

    try:
        yield
    except (OSError, CancelledError, ClosedClientError) as error:
        raise HarnessError(
            f"the scheduler was lost ({type(error).__name__}). Finished results are stored, and the same "
            "command resumes."
        ) from None


def _connect(address: str) -> Any:
    """Return a Dask client that is connected to the scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise HarnessError("--scheduler needs Dask. In a clone, run `pip install '.[cluster]'`.") from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HarnessError(
            f"cannot reach a Dask scheduler at {address} ({error}). Start one with `dask scheduler`."
        ) from None


@cache
def _source_digest() -> str:
    """Return a digest of this package's source code, as it is installed on this machine."""
    package = Path(__file__).parent.parent
    return digest(sorted(path.read_text(encoding="utf-8") for path in package.rglob("*.py")))


def _check_version_and_choose_device(device_name: str, client_source_digest: str) -> Device:
    """Return this Dask worker's device. Refuse other code than the client's, which may give other numbers."""
    if client_source_digest != _source_digest():
        raise HarnessError("a worker has another version of nas-harness. Install the same one everywhere.")
    return choose_device(device_name)


def _run_in_dask_thread(task: Task, device_name: str, client_source_digest: str) -> list[Result]:
    """Run the task on this thread's Worker. A client with other settings gets a new Worker.

    This runs on a cluster's machine. A Worker computes in a child process, and is kept between tasks.
    `client_source_digest` is the hash of the submitting machine's nas-harness, which must match this one's.
    """
    settings = device_name, client_source_digest
    if getattr(_thread_state, "settings", None) != settings:
        if hasattr(_thread_state, "worker"):
            _thread_state.worker.close()
        # Dask starts this process as a daemon, which may have no children. A Worker ends with it anyway.
        multiprocessing.current_process().daemon = False
        device = _check_version_and_choose_device(device_name, client_source_digest)
        _thread_state.worker = Worker(device.for_worker(next(_worker_numbers)))
        _thread_state.settings = settings
    return _thread_state.worker.run(task.for_remote_worker())
