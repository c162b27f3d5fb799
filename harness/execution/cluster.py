"""The workers of a Dask cluster. Each of its threads drives a `Worker`, just as a local run does.

Tasks carry their data and results come back to the caller, so no disk is shared.
"""

import itertools
import multiprocessing
import threading
import time
from concurrent.futures import CancelledError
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
CENSUS_SECONDS = 2
_this_thread = threading.local()
_thread_numbers = itertools.count()
"""They spread a Dask worker's threads over the GPUs that it sees."""


class ClusterPool:
    def __init__(self, address: str, device: str, most: int | None) -> None:
        check_device_name(device)
        self._client, self._request, self._most = _connect(address), device, most
        self._threads, self._counted = 0, -float("inf")
        self.load = "on a cluster"
        try:
            devices = self._survey()
        except BaseException:
            self.close()
            raise
        self.device = Device(
            "cuda" if all(device.kind == "cuda" for device in devices) else "cpu",
            "; ".join(sorted({device.hardware for device in devices})),
        )

    @property
    def size(self) -> int:
        """Twice its threads, so that none waits for the network."""
        if time.monotonic() - self._counted > CENSUS_SECONDS:
            before, self._counted = self._threads, time.monotonic()
            self._threads = sum(self._ask(self._client.nthreads).values())
            if before and not self._threads:
                console.print("The cluster has no worker left. Waiting for one; Ctrl-C stops.")
        return self._most or max(1, 2 * self._threads)

    def run(self, task: Task) -> list[Result]:
        from distributed import KilledWorker

        try:
            return self._ask(lambda: self._submit(task).result())
        except KilledWorker:
            fault = Result(Status.CRASHED, reason="several of the cluster's workers died while they held it")
            return [fault] * len(task.parameters())

    def rest(self) -> None:
        """A worker that ran out of memory has been ended already, and the others are not ours to stop."""

    def close(self) -> None:
        self._client.close(timeout=CONNECT_SECONDS)

    def _submit(self, task: Task) -> Any:
        return self._client.submit(_run, task, self._request, _fingerprint(), pure=False)

    def _survey(self) -> list[Device]:
        if not self._client.nthreads():
            console.print("The cluster has no worker yet. Waiting for one; Ctrl-C stops.")
            self._client.wait_for_workers(1)
        answers = self._client.run(_examine, self._request, _fingerprint(), on_error="return")
        for address, answer in answers.items():
            if not isinstance(answer, Device):
                remedy = " Install nas-harness there." * (not isinstance(answer, HarnessError))
                raise HarnessError(f"the worker {address}: {answer}{remedy}")
        return list(answers.values())

    def _ask(self, question: Any) -> Any:
        from distributed.client import ClosedClientError

        try:
            return question()
        except (OSError, CancelledError, ClosedClientError) as error:
            raise HarnessError(
                f"the scheduler was lost ({type(error).__name__}). Finished results are stored, and the same "
                "command resumes."
            ) from None


def _connect(address: str) -> Any:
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
def _fingerprint() -> str:
    """Of this package's source. Other code would put other numbers under our keys."""
    package = Path(__file__).parent.parent
    return digest(sorted(path.read_text(encoding="utf-8") for path in package.rglob("*.py")))


def _examine(request: str, fingerprint: str) -> Device:
    if fingerprint != _fingerprint():
        raise HarnessError("a worker has another version of nas-harness. Install the same one everywhere.")
    return choose_device(request)


def _run(task: Task, request: str, fingerprint: str) -> list[Result]:
    """In one of a Dask worker's threads."""
    if getattr(_this_thread, "purpose", None) != (request, fingerprint):
        if hasattr(_this_thread, "worker"):
            _this_thread.worker.close()
        # Dask's nanny starts it as a daemon, which may have no children. Ours end when it does.
        multiprocessing.current_process().daemon = False
        _this_thread.worker = Worker(_examine(request, fingerprint).share(next(_thread_numbers)))
        _this_thread.purpose = request, fingerprint
    return _this_thread.worker.run(task.elsewhere())
