"""Long tasks that resume from a checkpoint, and the two ways to run them: on workers, or in this process."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from harness.core.console import ProgressCallback, progress
from harness.core.errors import is_device_fault, is_out_of_memory
from harness.core.hashing import digest
from harness.core.status import Status
from harness.data.downloads.sources import cache_folder
from harness.execution.executor import Executor
from harness.execution.freshness import checking_plugins
from harness.execution.machine import Device
from harness.execution.task import Result, Task
from harness.training.jobs import Context, Diverged, ignore_progress

DEVICE_FAULT_REMEDY = (
    "Run it again to resume, lower --batch-size and --retrain-batch-size, or use --device cpu"
)


@dataclass(frozen=True, eq=False)
class Resumable(Task):
    """A Resumable is a task with one result, which keeps a checkpoint that is named after the result's key.

    Example:
        >>> class Count(Resumable):
        ...     def parameters(self):
        ...         return [{"task": "count"}]
        ...     def work(self, context):
        ...         with context.checkpoint.open("a") as file:
        ...             file.write(".")
        ...         return Result(Status.OK, len(context.checkpoint.read_text()))
        >>> [Count(checkpoints=Path()).run("cpu")[0].value for _ in range(2)]
        [1, 2]
    """

    checkpoints: Path
    """The checkpoint lies in this folder."""
    timeout_seconds: None = field(default=None, kw_only=True)
    conditions: str = field(default="", kw_only=True)
    """This text describes what the task's speed depends on. A search records it beside its seconds."""
    deletes_checkpoint: bool = field(default=False, kw_only=True)
    """If set, `run` deletes the checkpoint at its end. Otherwise it stays until the result is stored."""
    revision: int = field(default=0, kw_only=True)
    """The task's plug-ins last changed at this revision of the store. Older checkpoints have other names."""

    @abstractmethod
    def work(self, context: Context) -> Result:
        """Do the task, going on from `context.checkpoint` if that file exists.

        Args:
            context: The device, the checkpoint's path and the progress callback.

        Returns:
            The task's result.

        Raises:
            Diverged: The numbers stopped being finite. `run` turns this into a failed result.
        """

    @property
    def checkpoint(self) -> Path:
        """Return the checkpoint's path, which is named by a hash of all that the result depends on.

        The revision at which the task's plug-ins last changed is hashed in too, so that a checkpoint of their
        older code is not resumed.
        """
        name = digest(*self.parameters())
        if self.revision:
            name = digest(name, self.revision)
        return self.checkpoints / f"{name}.pt"

    def run(self, device: str, update: ProgressCallback = ignore_progress) -> list[Result]:
        """Do the work from its checkpoint, and return its one result. A divergence gives a failed result.

        `update` receives the progress. `conditions` describes what the speed depends on, such as the device.
        A remote worker's task deletes its checkpoint here, and any other keeps it.
        """
        from harness.core.randomness import default_torch_settings

        try:
            with default_torch_settings():
                result = self.work(Context(device, self.checkpoint, self.conditions, update))
        except Diverged as error:
            result = Result(Status.ERROR, reason=str(error))
        if self.deletes_checkpoint:
            self.clean_up()
        return [result]

    def clean_up(self) -> None:
        """Delete the checkpoint, if there is one."""
        with suppress(OSError):
            self.checkpoint.unlink()

    def at_revision(self, revision: int) -> Self:
        """Return a copy that ignores checkpoints written before its plug-ins changed at `revision`."""
        return replace(self, revision=revision)

    def on_device(self, device: Device) -> Self:
        """Return a copy whose `conditions` also name the device that it runs on.

        `conditions` is the text that says what the task's speed depends on. It is recorded beside timings.
        """
        return replace(self, conditions=f"{device.describe()}, {self.conditions}")

    def for_remote_worker(self) -> Task:
        """Return a copy for a machine that cannot see the store. It checkpoints in that machine's cache."""
        return replace(self, checkpoints=cache_folder() / "checkpoints", deletes_checkpoint=True)


Complete = Callable[[Sequence[Resumable], str], list[Result]]
"""A Complete runs tasks under the title of their stage, such as "searches", and returns their results."""


def complete_on_workers(
    executor: Executor, title: str, tasks: Sequence[Resumable], stage: str
) -> list[Result]:
    """Return each task's result, from the executor's store or else computed by its worker pool.

    Each task is told its `conditions`, a text on the threads and the load that is recorded beside timings.
    `title` and `stage`, such as "searches", name the work in the progress display.
    """
    conditions = f"1 thread a search, {executor.worker_pool.load_description}"
    tasks = [replace(task, conditions=conditions) for task in tasks]
    return [result for (result,) in executor.complete(tasks, f"{title} · {stage}")]


def complete_in_process(device: Device, tasks: Sequence[Resumable], stage: str) -> list[Result]:
    """Run the tasks one by one in this process, on all its threads and with a progress bar.

    There is no store. A finished task's checkpoint stays, so running the task again costs little. `stage` is
    the bar's title, and `conditions` is a text that is recorded beside timings. A task whose plug-ins have
    changed does not resume their older checkpoint. A device fault fails only its own task.
    """
    import torch

    from harness.core.randomness import repeatable_kernels

    results = []
    for task in tasks:
        local_task = replace(task, conditions=f"{torch.get_num_threads()} threads").on_device(device)
        try:
            with (
                repeatable_kernels(device.kind),
                checking_plugins(local_task, task.checkpoints / "plug-ins") as current_task,
                progress(stage) as update,
            ):
                results += current_task.run(device.kind, update)
        except (RuntimeError, MemoryError) as error:
            if not is_device_fault(error):
                raise
            results.append(_device_fault_result(error))
    return results


def _device_fault_result(error: Exception) -> Result:
    """Return the failed result of a task that ran out of memory or crashed its device."""
    status = Status.OUT_OF_MEMORY if is_out_of_memory(error) else Status.CRASHED
    cause = str(error).partition("\n")[0] or "no memory is left"
    return Result(status, reason=f"{status} ({cause:.200}). {DEVICE_FAULT_REMEDY}")
