"""The workers of one machine."""

import queue

from harness.execution.machine import Device
from harness.execution.task import Result, Task
from harness.execution.worker import Worker


class LocalPool:
    """It takes `size` tasks at a time, from as many threads. `load` says in words what shares the machine."""

    def __init__(self, device: Device, size: int) -> None:
        self.device, self.size, self.load = device, size, f"up to {size} at a time"
        self._workers = [Worker(device.share(number)) for number in range(size)]
        # The last to finish goes first, so that a pool at half strength keeps only half its processes.
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        for worker in reversed(self._workers):
            self._idle.put(worker)

    def run(self, task: Task) -> list[Result]:
        worker = self._idle.get()
        try:
            return worker.run(task)
        finally:
            self._idle.put(worker)

    def rest(self) -> None:
        """Give back the memory that idle workers hold."""
        for worker in self._workers:
            worker.rest()
        idle = [self._idle.get() for _ in self._workers]
        for worker in sorted(idle, key=self._workers.index, reverse=True):  # Each GPU's first is on top.
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
