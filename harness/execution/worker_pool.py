"""A LocalPool holds the workers of this machine."""

import queue

from harness.execution.machine import Device
from harness.execution.task import Result, Task
from harness.execution.worker import Worker


class LocalPool:
    """A LocalPool runs up to `size` tasks at a time, when as many threads call `run`.

    Attributes:
        device: The machine's device. If it has several GPUs, the workers are spread over them.
        size: The number of workers.
        load_description: Words for a report on how many tasks shared the machine while one was timed.
    """

    def __init__(self, device: Device, size: int) -> None:
        """Make `size` workers, spread over the device's GPUs. Each starts its process on first use.

        `load_description` tells a report's reader how many tasks shared the machine while one was timed.
        """
        self.device = device
        self.size = size
        self.load_description = f"up to {size} at a time"
        self._workers = [Worker(device.for_worker(number)) for number in range(size)]
        # The last worker to finish gets the next task, so a half-used pool starts only half its processes.
        self._idle_workers: queue.LifoQueue[Worker] = queue.LifoQueue()
        for worker in reversed(self._workers):
            self._idle_workers.put(worker)

    def run(self, task: Task) -> list[Result]:
        """Wait for an idle worker, run the task on it, and return the results."""
        worker = self._idle_workers.get()
        try:
            return worker.run(task)
        finally:
            self._idle_workers.put(worker)

    def release_memory(self) -> None:
        """Stop every worker's process, to free its memory. Call this only while no task is running."""
        for worker in self._workers:
            worker.stop_process()
        # The workers go back into their first order, so that the next tasks are spread over the GPUs.
        for _ in self._workers:
            self._idle_workers.get()
        for worker in reversed(self._workers):
            self._idle_workers.put(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
