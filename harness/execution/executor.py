"""The Executor completes tasks: from the store where it can, and on workers where it must."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Self

from harness.core.console import progress, warn
from harness.core.hashing import digest
from harness.core.status import Status
from harness.execution.cluster import ClusterPool
from harness.execution.freshness import FreshnessCheck
from harness.execution.shipped import ShippedResults
from harness.execution.store import Store
from harness.execution.task import Compute, KeyedResults, Result, Task, result_keys
from harness.execution.worker_pool import LocalPool

MAX_ATTEMPTS = 2
"""A result is tried this many times in a task of its own before its transient fault is reported."""
MAX_CONCURRENT_TASKS = 2048
MIN_UNSHIPPED_TO_WARN = 100
"""A user who asked for shipped results is warned if this many tasks must run and none was shipped."""
MEMORY_FAULTS = (Status.OUT_OF_MEMORY, Status.CRASHED)
"""Other workers may have caused these faults. A crash counts, as Linux kills a process short of memory."""
WorkerPool = LocalPool | ClusterPool


class Executor:
    """An Executor gives the results of tasks, and computes only those that are not known yet.

    Use it as a context manager, which stops the workers on exit.

    Args:
        worker_pool: The workers that run the tasks.
        store: The store in which results are looked up and saved. With None, nothing is kept.
        cpu_pool: Other workers, for tasks that have no use for the GPUs of `worker_pool`.
        shipped: The results that came with the package. They are used where the store has none.

    Example:
        >>> from harness.execution.machine import Device
        >>> class Answer(Task):
        ...     timeout_seconds = 60
        ...
        ...     def parameters(self):
        ...         return [{"task": "answer"}]
        ...
        ...     def run(self, device):
        ...         return [Result(Status.OK, 42)]
        >>> with Executor(LocalPool(Device("cpu", "a processor"), size=1), store=None) as executor:
        ...     [[result]] = executor.complete([Answer()], "answers")
        >>> result.value, result.hardware
        (42, 'a processor')
    """

    def __init__(
        self,
        worker_pool: WorkerPool,
        store: Store | None,
        cpu_pool: LocalPool | None = None,
        shipped: ShippedResults | None = None,
    ) -> None:
        """Prepare to run tasks on `worker_pool`, where neither `store` nor `shipped` has their results.

        Without a store, nothing is kept. `cpu_pool` holds other workers, for tasks that have no use for a
        GPU. The freshness check finds the stored results whose plug-ins have changed since they were
        computed.
        """
        self.worker_pool = worker_pool
        self.device = worker_pool.device
        self._store = store
        self._cpu_pool = cpu_pool
        self._shipped = shipped
        self._freshness = FreshnessCheck(store) if store else None
        self._threads = ThreadPoolExecutor(MAX_CONCURRENT_TASKS)  # Each thread only waits for a worker.
        # These are never stored, but they are not tried again in this run either.
        self._transient_faults: dict[str, Result] = {}
        self._warned_statuses: set[Status] = set()

    @property
    def checkpoints(self) -> Path:
        """Return the folder in which resumable tasks keep their checkpoints."""
        assert self._store
        return self._store.folder / "_checkpoints"  # The underscore hides it from pandas.read_parquet.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Stop the workers, and then the threads that were waiting for them."""
        self.worker_pool.close()
        if self._cpu_pool:
            self._cpu_pool.close()
        self._threads.shutdown()

    def complete(self, tasks: Sequence[Task], description: str, timed: bool = False) -> list[list[Result]]:
        """Look up or compute the results of the tasks, and save the new ones in the store.

        Args:
            tasks: The work. A result that several tasks share is computed once.
            description: The title of the progress bar.
            timed: True if the tasks measure seconds. On GPUs, where workers slow each other, they then run
                one at a time.

        Returns:
            One list of results for each task, in the order of `tasks`. A result that failed is among them,
            with its status and reason.
        """
        keys_by_task = [result_keys(task) for task in tasks]
        known = self._transient_faults | self._load_stored(tasks, keys_by_task, description)
        known |= self._load_shipped(tasks, keys_by_task, known, description)
        remaining = self._remaining_tasks(tasks, keys_by_task, known)
        if remaining:
            one_at_a_time = timed and self.device.kind == "cuda"
            known |= self._compute(remaining, description, self._store, one_at_a_time)
        return [[known[key] for key in keys] for keys in keys_by_task]

    def _load_stored(
        self, tasks: Sequence[Task], keys_by_task: list[list[str]], description: str
    ) -> dict[str, Result]:
        """Return the tasks' stored results by key, except those whose plug-ins have changed since.

        To find those, the freshness check computes a sample again, under a progress bar titled `description`.
        """
        if not (self._store and self._freshness):
            return {}
        stored = self._store.load(chain.from_iterable(keys_by_task))
        compute = self._compute_without_saving(f"{description} (checking)")
        stale_keys = self._freshness.stale_keys(tasks, stored, compute)
        return {key: result for key, result in stored.items() if key not in stale_keys}

    def _load_shipped(
        self,
        tasks: Sequence[Task],
        keys_by_task: list[list[str]],
        known: Mapping[str, Result],
        description: str,
    ) -> dict[str, Result]:
        """Return the shipped results for the keys that are not in `known`, after checking a sample.

        The check computes the sample again here, and raises if it disagrees. `description` names the work in
        the progress bar and in the warning that much must be computed because nothing was shipped.
        """
        if not self._shipped:
            return {}
        shipped = self._shipped.load(key for key in chain.from_iterable(keys_by_task) if key not in known)
        compute = self._compute_without_saving(f"{description} (checking shipped results)")
        self._shipped.check(tasks, keys_by_task, shipped, compute)
        if not shipped and sum(keys[0] not in known for keys in keys_by_task) >= MIN_UNSHIPPED_TO_WARN:
            warn(f"{description}: none of these were shipped, so all are computed here.")
        return shipped

    def _compute_without_saving(self, description: str) -> Compute:
        """Return a function that computes tasks afresh and saves nothing, to check known results.

        `description` is the title of its progress bar.
        """
        return partial(self._compute, description=description, store=None)

    def _remaining_tasks(
        self, tasks: Sequence[Task], keys_by_task: list[list[str]], known: Mapping[str, Result]
    ) -> list[Task]:
        """Narrow each task to the results that are neither known nor computed by an earlier task.

        A task whose plug-ins have changed is also kept from resuming a checkpoint from before the change.
        """
        covered_keys = set(known)
        remaining = []
        for task, keys in zip(tasks, keys_by_task, strict=True):
            missing_positions = [position for position, key in enumerate(keys) if key not in covered_keys]
            if not missing_positions:
                continue
            narrowed = task.only(missing_positions)
            if self._freshness:
                narrowed = self._freshness.without_stale_checkpoint(narrowed)
            remaining.append(narrowed)
            covered_keys.update(keys)
        return remaining

    def _compute(
        self, tasks: list[Task], description: str, store: Store | None, one_at_a_time: bool = False
    ) -> dict[str, Result]:
        """Run the tasks on workers, save their results in `store` if there is one, and return them by key.

        The work goes in rounds. Results that ran short of memory are postponed to the next round, which has
        half as many workers. In a round with one worker nothing is postponed, so that round is the last.
        """
        worker_pool = self._choose_worker_pool(tasks)
        # This many halvings leave one worker, whatever the size of the pool.
        halvings = MAX_CONCURRENT_TASKS.bit_length() if one_at_a_time else 0
        computed: dict[str, Result] = {}
        done_count = 0
        task_count = len(tasks)
        with progress(description) as update, closing(_WriteBuffer(store)) as write_buffer:
            update(done_count, task_count)
            while tasks:
                is_last_round = worker_pool.size // 2**halvings <= 1
                next_round = []
                for task, results in self._run_round(worker_pool, tasks, halvings, is_last_round):
                    final, postponed_positions = _split_off_postponed(task, results, is_last_round)
                    computed |= {digest(parameters): result for parameters, result in final}
                    if store and self._freshness:
                        write_buffer.add(task, self._freshness.rows_to_save(task, final))
                    self._warn_of_new_failures(results)
                    if postponed_positions:
                        next_round.append(task.only(postponed_positions))
                    else:
                        done_count += 1
                    update(done_count, task_count)
                tasks = next_round
                if next_round:
                    halvings += 1
                    worker_pool.release_memory()
        for key, result in computed.items():
            if result.status.is_transient:
                self._transient_faults[key] = result
        return computed

    def _choose_worker_pool(self, tasks: list[Task]) -> WorkerPool:
        """Return the CPU pool if there is one and no task gains from a GPU, or else the main pool."""
        if self._cpu_pool and not any(task.uses_gpu for task in tasks):
            return self._cpu_pool
        return self.worker_pool

    def _run_round(
        self, worker_pool: WorkerPool, tasks: list[Task], halvings: int, is_last_round: bool
    ) -> Iterator[tuple[Task, list[Result]]]:
        """Run the tasks on 1 / 2**halvings of the workers, and yield each with its results as it ends.

        Each round halves the workers, for the results that ran short of memory in the one before. In the last
        round, such results are retried at once, since they cannot be postponed again.
        """
        waiting = deque(tasks)
        running: dict[Future[list[Result]], Task] = {}
        while waiting or running:
            # The time-out lets a cluster's new workers get work before any task ends.
            done_futures = wait(running, timeout=1, return_when=FIRST_COMPLETED).done
            finished = [(running.pop(future), future) for future in done_futures]
            # The workers get their next tasks first, so that they do not idle while results are saved.
            while len(running) < max(1, worker_pool.size // 2**halvings) and waiting:
                task = waiting.popleft()
                running[self._threads.submit(_run_with_retries, worker_pool, task, is_last_round)] = task
            for task, future in finished:
                yield task, future.result()

    def _warn_of_new_failures(self, results: list[Result]) -> None:
        """Warn of the first failure of each status at once, so that the user can stop a doomed run early."""
        for result in results:
            if result.status.breakdown and result.status not in self._warned_statuses:
                self._warned_statuses.add(result.status)
                warn(f"a result failed ({result.status}: {result.reason}). The run goes on with the others.")


def _is_postponed(result: Result, is_last_round: bool) -> bool:
    """Tell whether the result ran short of memory, and can be tried in a later round with fewer workers."""
    return result.status in MEMORY_FAULTS and not is_last_round


def _split_off_postponed(
    task: Task, results: list[Result], is_last_round: bool
) -> tuple[KeyedResults, list[int]]:
    """Return the task's final results with their parameters, and the positions of the postponed results.

    A result is postponed if it ran short of memory and a later round, with fewer workers, can try it again.
    """
    final = []
    postponed_positions = []
    for position, (parameters, result) in enumerate(zip(task.parameters(), results, strict=True)):
        if _is_postponed(result, is_last_round):
            postponed_positions.append(position)
        else:
            final.append((parameters, result))
    return final, postponed_positions


def _run_with_retries(
    worker_pool: WorkerPool, task: Task, is_last_round: bool, attempts_left: int = MAX_ATTEMPTS
) -> list[Result]:
    """Run a task, and then retry each result that met a transient fault in a task of its own.

    A crash or a time-out fails all of a task's results. Retried apart, only the result at fault is lost. A
    result that ran short of memory is left for a later round with fewer workers, unless `is_last_round`.
    """
    first_results = worker_pool.run(task)
    if len(first_results) == 1:  # A run of several results does not count, as any of them may be at fault.
        attempts_left -= 1
    results = []
    for position, result in enumerate(first_results):
        if result.status.is_transient and attempts_left > 0 and not _is_postponed(result, is_last_round):
            result = _run_with_retries(worker_pool, task.only([position]), is_last_round, attempts_left)[0]
        results.append(result)
    return results


class _WriteBuffer:
    """A _WriteBuffer gathers results, so that the store gets a few large files and not many small ones.

    It saves every 2 s at first, and slows to once a minute on a long run.
    """

    def __init__(self, store: Store | None) -> None:
        """Start an empty buffer of results for `store`. With None, the results are discarded.

        Finished tasks are remembered so that their checkpoints can be deleted once their results are saved.
        The two times decide when the next save is due.
        """
        self._store = store
        self._rows: KeyedResults = []
        self._finished_tasks: list[Task] = []
        self._started_at = self._flushed_at = time.monotonic()

    def add(self, task: Task, rows: KeyedResults) -> None:
        """Take a task's rows for the store, and save all gathered rows if it is time to.

        A task that met no transient fault is finished, and its checkpoint is deleted after the next save.
        Saves grow rarer as the run goes on, from every 2 s to once a minute.
        """
        self._rows += rows
        if rows and not any(result.status.is_transient for _, result in rows):
            self._finished_tasks.append(task)
        now = time.monotonic()
        seconds_between_saves = min(60, max(2, (now - self._started_at) / 20))
        if now - self._flushed_at > seconds_between_saves:
            self.flush()

    def flush(self) -> None:
        """Save the gathered rows, and only then let the finished tasks delete their checkpoints."""
        if self._store:
            self._store.save(self._rows)
            for task in self._finished_tasks:
                task.clean_up()
        self._rows = []
        self._finished_tasks = []
        self._flushed_at = time.monotonic()

    def close(self) -> None:
        self.flush()
