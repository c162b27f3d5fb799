"""Tasks that keep a checkpoint, named by their key."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from harness.core.console import Update, progress
from harness.core.errors import is_device_fault, is_out_of_memory
from harness.core.hashing import digest
from harness.core.status import Status
from harness.data.downloads.sources import cache_folder
from harness.execution.executor import Executor
from harness.execution.freshness import kept_fresh
from harness.execution.machine import Device
from harness.execution.task import Result, Task
from harness.training.jobs import Context, Diverged, unwatched

REMEDY = "Run it again to resume, lower --batch-size and --retrain-batch-size, or use --device cpu"


@dataclass(frozen=True, eq=False)
class Resumable(Task):
    checkpoints: Path
    timeout_seconds: None = field(default=None, kw_only=True)
    conditions: str = field(default="", kw_only=True)
    tidies: bool = field(default=False, kw_only=True)
    """Whether it deletes its checkpoint. Beside a store, that waits until the result is saved."""
    revision: int = field(default=0, kw_only=True)
    """When its users' code last changed. Checkpoints from before then have other names."""

    @property
    def checkpoint(self) -> Path:
        name = digest(*self.parameters())
        return self.checkpoints / f"{digest(name, self.revision) if self.revision else name}.pt"

    def since(self, revision: int) -> Self:
        return replace(self, revision=revision)

    def run(self, device: str, update: Update = unwatched) -> list[Result]:
        try:
            result = self.work(Context(device, self.checkpoint, self.conditions, update))
        except Diverged as error:
            result = Result(Status.ERROR, reason=str(error))
        if self.tidies:
            self.tidy()
        return [result]

    def tidy(self) -> None:
        with suppress(OSError):
            self.checkpoint.unlink()

    def on(self, device: Device) -> Self:
        return replace(self, conditions=f"{device.describe()}, {self.conditions}")

    def elsewhere(self) -> Task:
        return replace(self, checkpoints=cache_folder() / "checkpoints", tidies=True)

    @abstractmethod
    def work(self, context: Context) -> Result: ...


Complete = Callable[[Sequence[Resumable], str], list[Result]]
"""From tasks, and the name of their stage, to the result of each."""


def complete_on_workers(
    executor: Executor, title: str, tasks: Sequence[Resumable], stage: str
) -> list[Result]:
    conditions = f"1 thread a search, {executor.worker_pool.load}"
    results = executor.complete(
        [replace(task, conditions=conditions) for task in tasks], f"{title} · {stage}"
    )
    return [result for (result,) in results]


def complete_here(device: Device, tasks: Sequence[Resumable], stage: str) -> list[Result]:
    """In this process, on all its threads and step by step. The checkpoints stand in for a store."""
    import torch

    from harness.core.randomness import repeatable_kernels

    results = []
    for task in tasks:
        here = replace(task, conditions=f"{torch.get_num_threads()} threads").on(device)
        try:
            with (
                repeatable_kernels(device.kind),
                kept_fresh(here, task.checkpoints / "plug-ins") as current,
                progress(stage) as update,
            ):
                results += current.run(device.kind, update)
        except (RuntimeError, MemoryError) as error:
            if not is_device_fault(error):
                raise
            status = Status.OUT_OF_MEMORY if is_out_of_memory(error) else Status.CRASHED
            cause = str(error).partition("\n")[0] or "no memory is left"
            results.append(Result(status, reason=f"{status} ({cause:.200}). {REMEDY}"))
    return results
