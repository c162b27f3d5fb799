"""Completes tasks: from the store where it can, and on workers where it must."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Self

from harness.core.console import progress, warn
from harness.core.hashing import digest
from harness.core.status import Status
from harness.execution.cluster import ClusterPool
from harness.execution.freshness import FreshnessCheck
from harness.execution.shipped import Shipped
from harness.execution.store import Store
from harness.execution.task import KeyedResults, Result, Task
from harness.execution.worker_pool import LocalPool

ATTEMPTS = 2
"""How often one result is tried on its own before a passing fault is reported."""
MAX_AT_ONCE = 2048
MANY = 100
"""Tasks that are worth a warning, if the user hoped to be spared them."""
CROWDED = (Status.OUT_OF_MEMORY, Status.CRASHED)
"""Faults that other workers may have caused. Linux kills a process that finds no memory."""
WorkerPool = LocalPool | ClusterPool


class Executor:
    def __init__(
        self,
        worker_pool: WorkerPool,
        store: Store | None,
        cpu_pool: LocalPool | None = None,
        shipped: Shipped | None = None,
    ) -> None:
        """`cpu_pool` takes the tasks that have no use for GPUs. `shipped` is beneath `store`."""
        self._shipped = shipped
        self._freshness = FreshnessCheck(store) if store else None
        self.worker_pool, self.device, self._store, self._cpu_pool = (
            worker_pool,
            worker_pool.device,
            store,
            cpu_pool,
        )
        self._threads = ThreadPoolExecutor(MAX_AT_ONCE)  # Each thread only waits on a worker.
        self._faults: dict[str, Result] = {}  # Not stored, but not tried again in this run either.
        self._announced: set[Status] = set()

    @property
    def checkpoints(self) -> Path:
        """The folder for tasks that resume."""
        assert self._store
        return self._store.folder / "_checkpoints"  # The underscore hides it from pandas.read_parquet.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker_pool in filter(None, (self.worker_pool, self._cpu_pool)):
            worker_pool.close()
        self._threads.shutdown()

    def complete(self, tasks: Sequence[Task], description: str, timed: bool = False) -> list[list[Result]]:
        """Each task's results, in order. `timed` ones take turns on GPUs, where workers slow each other."""
        keys = [[digest(parameters) for parameters in task.parameters()] for task in tasks]
        known = self._faults | self._load_current(tasks, keys, description)
        if self._shipped:
            found = self._shipped.load(key for its in keys for key in its if key not in known)
            check = partial(
                self._compute, description=f"{description} (checking the shipped)", halvings=0, store=None
            )
            self._shipped.check(tasks, keys, found, check)
            if not found and sum(its[0] not in known for its in keys) >= MANY:
                warn(f"{description}: none of these were shipped, so all are computed here.")
            known |= found
        claimed, remaining = set(known), []
        for task, its_keys in zip(tasks, keys, strict=True):
            if missing := [position for position, key in enumerate(its_keys) if key not in claimed]:
                part = task.only(missing)
                remaining.append(self._freshness.resumed(part) if self._freshness else part)
                claimed.update(its_keys)
        if remaining:
            in_turn = timed and self.device.kind == "cuda"
            halvings = MAX_AT_ONCE.bit_length() if in_turn else 0  # Enough to leave any pool one worker.
            known |= self._compute(remaining, description, halvings, self._store)
        return [[known[key] for key in its_keys] for its_keys in keys]

    def _load_current(
        self, tasks: Sequence[Task], keys: list[list[str]], description: str
    ) -> dict[str, Result]:
        """Return the stored results, but for those of users' code that has changed since."""
        if not (self._store and self._freshness):
            return {}
        stored = self._store.load(key for task_keys in keys for key in task_keys)
        check = partial(self._compute, description=f"{description} (checking)", halvings=0, store=None)
        stale = self._freshness.stale_keys(tasks, stored, check)
        return {key: result for key, result in stored.items() if key not in stale}

    def _compute(
        self, tasks: list[Task], description: str, halvings: int, store: Store | None
    ) -> dict[str, Result]:
        """What ran short of memory goes round again on half as many workers, down to one."""
        computed: dict[str, Result] = {}
        done, total = 0, len(tasks)
        worker_pool = (
            self.worker_pool if any(task.uses_gpu for task in tasks) else self._cpu_pool or self.worker_pool
        )
        with progress(description) as update, closing(_Unsaved(store)) as unsaved:
            update(done, total)
            while tasks:
                alone, again = worker_pool.size >> halvings <= 1, []
                for task, results in self._round(worker_pool, tasks, halvings, alone):
                    put_off = [
                        n for n, result in enumerate(results) if result.status in CROWDED and not alone
                    ]
                    pairs = enumerate(zip(task.parameters(), results, strict=True))
                    outcome = [pair for position, pair in pairs if position not in put_off]
                    computed |= {digest(parameters): result for parameters, result in outcome}
                    if store and self._freshness:
                        unsaved.add(task, self._freshness.rows(task, outcome))
                    self._announce(results)
                    again += [task.only(put_off)] if put_off else []
                    update(done := done + (not put_off), total)
                if tasks := again:
                    halvings += 1
                    worker_pool.rest()
        self._faults |= {key: result for key, result in computed.items() if result.status.is_transient}
        return computed

    def _round(
        self, worker_pool: WorkerPool, tasks: list[Task], halvings: int, alone: bool
    ) -> Iterator[tuple[Task, list[Result]]]:
        waiting, running = deque(tasks), dict[Future[list[Result]], Task]()
        while waiting or running:
            finished = wait(running, timeout=1, return_when=FIRST_COMPLETED).done
            ended = [(running.pop(future), future) for future in finished]
            while len(running) < max(1, worker_pool.size >> halvings) and waiting:
                task = waiting.popleft()
                running[self._threads.submit(self._persevere, worker_pool, task, alone)] = task
            yield from ((task, future.result()) for task, future in ended)

    def _persevere(
        self, worker_pool: WorkerPool, task: Task, alone: bool, attempts: int = ATTEMPTS
    ) -> list[Result]:
        """Run a task, then each result that met a passing fault alone, so that a fault costs only one."""
        results = worker_pool.run(task)
        attempts -= len(results) == 1
        return [
            self._persevere(worker_pool, task.only([position]), alone, attempts)[0]
            if result.status.is_transient and attempts and (alone or result.status not in CROWDED)
            else result
            for position, result in enumerate(results)
        ]

    def _announce(self, results: list[Result]) -> None:
        """Say at once when work starts to break down, so that a doomed run can be stopped early."""
        for result in results:
            if result.status.breakdown and result.status not in self._announced:
                self._announced.add(result.status)
                warn(f"a result failed ({result.status}: {result.reason}). Going on with the others.")


class _Unsaved:
    """Gathers results into files: every 2 s at first, slowing to once a minute on a long run."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._results: KeyedResults = []
        self._finished: list[Task] = []
        self._started = self._flushed = time.monotonic()

    def add(self, task: Task, results: KeyedResults) -> None:
        self._results += results
        if results and not any(result.status.is_transient for _, result in results):
            self._finished.append(task)
        now = time.monotonic()
        if now - self._flushed > min(60, max(2, (now - self._started) / 20)):
            self.flush()

    def flush(self) -> None:
        if self._store:
            self._store.save(self._results)
            for task in self._finished:
                task.tidy()
        self._results, self._finished, self._flushed = [], [], time.monotonic()

    close = flush
