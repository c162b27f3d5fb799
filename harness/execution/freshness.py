"""Keeps stale results of users' code from being served.

A key holds a plug-in's source, but not its data, its environment, or the packages and the engine beneath it.
So stored results count only if the files that the plug-in read are unchanged, and if a few of them come out
the same when they are computed again.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

import numpy as np

from harness.core.console import console
from harness.core.hashing import derive_seed, digest
from harness.core.status import Status
from harness.execution.history import PluginHistory
from harness.execution.reads import Files, collecting_reads
from harness.execution.store import Store
from harness.execution.task import Compute, KeyedResults, PluginCode, Result, Task

MIN_CHECKED, MAX_CHECKED = 2, 10
"""Within these limits, a quarter of the results that one run stored for one method are checked."""
SAME_MACHINE_TOLERANCE, OTHER_MACHINE_TOLERANCE = 1e-5, 1e-3
"""Shares of a result's largest number. Another processor or torch version rounds differently."""
AnyTask = TypeVar("AnyTask", bound=Task)


class Entry(NamedTuple):
    """One result of users' code, and the task that computes it."""

    key: str
    code: frozenset[PluginCode]
    task: Task
    position: int


class FreshnessCheck:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._histories: dict[str, PluginHistory] = {}
        self._checked: set[str] = set()

    def stale_keys(self, tasks: Sequence[Task], stored: Mapping[str, Result], compute: Compute) -> set[str]:
        """Return the keys in `stored` whose results must be computed again. `compute` must store nothing."""
        entries = _entries(tasks)
        rehearsals = _entries([rehearsal for task in tasks for rehearsal in task.rehearsals()])
        rehearsals = [entry for entry in rehearsals if entry.key not in self._checked]
        stored = {**stored, **self._store.load(entry.key for entry in rehearsals)}

        def is_current(entry: Entry) -> bool:
            return entry.key in stored and stored[entry.key].revision >= self._last_change(entry.code)

        unchecked = [
            entry
            for entry in entries
            if is_current(entry)
            and entry.task.is_cheap_to_repeat
            and entry.key not in self._checked
            and stored[entry.key].revision != self._store.revision
        ]
        chosen = _sample(unchecked, stored) + rehearsals
        fresh = compute(_tasks_of(chosen)) if chosen else {}
        answered = [entry for entry in chosen if not fresh[entry.key].status.is_transient]
        for entry in answered:
            if is_current(entry) and not _agree(fresh[entry.key], stored[entry.key]):
                self._note_change(entry.code)

        rows: KeyedResults = []
        for entry in answered:
            self._checked.add(entry.key)
            rows += self.file_rows(fresh[entry.key].reads)
        for entry in rehearsals:
            if not is_current(entry):
                rows += self.rows(entry.task, [(entry.task.parameters()[0], fresh[entry.key])])
        self._store.save(rows)

        # Code that cannot run today, as when its data file is gone, cannot vouch for its stored results.
        unverified = {entry.code for entry in chosen} - {entry.code for entry in answered}
        doubtful = {entry.key for entry in entries if any(code <= entry.code for code in unverified)}
        self._checked |= {entry.key for entry in unchecked} - doubtful
        return {entry.key for entry in entries if entry.key in doubtful or not is_current(entry)}

    def resumed(self, task: Task) -> Task:
        """Return the task as it must run, so that it takes up no checkpoint of code that has changed."""
        revision = max(map(self._last_change, task.plugin_code()))
        return task.since(revision) if revision else task

    def rows(self, task: Task, outcome: KeyedResults) -> KeyedResults:
        """Return what to save for some of a task's new results: these, and the files that they rest on."""
        own_keys, rows = {entry.key for entry in _entries([task])}, []
        if not own_keys:
            return outcome
        for parameters, result in outcome:
            if result.status.is_transient:
                continue  # It is not stored, and neither is the absence of a file that it needed.
            revision = self._store.revision if digest(parameters) in own_keys else 0
            rows += [*self.file_rows(result.reads), (parameters, replace(result, revision=revision))]
        return rows

    def file_rows(self, reads: dict[str, Files] | None) -> KeyedResults:
        """Return what to save for the files that plug-ins have read."""
        rows = []
        for version, files in (reads or {}).items():
            rows += self._history(version).note_files(files)
        return rows

    def _last_change(self, code: frozenset[PluginCode]) -> int:
        return max((self._history(part.version).last_change(code) for part in code), default=0)

    def _note_change(self, code: frozenset[PluginCode]) -> None:
        self._history(min(code).version).note_change(code)
        names = " with ".join(sorted(part.name for part in code))
        console.print(
            f"The stored results of {names} differ from fresh ones, so all are computed again. Something "
            "that the code depends on has changed, or it draws random numbers without the seed."
        )

    def _history(self, version: str) -> PluginHistory:
        if version not in self._histories:
            self._histories[version] = history = PluginHistory(self._store, version)
            if path := history.find_edited_file():
                console.print(f"{path} has changed, so the results that rest on it are computed again.")
        return self._histories[version]


@contextmanager
def kept_fresh(task: AnyTask, folder: Path) -> Iterator[AnyTask]:
    """Yield `task` as it must run in this process, where its checkpoint stands in for a store.

    If it rests on users' code, what is known of that code is kept in `folder`.
    """
    if not task.rehearsals():
        yield task
        return
    store = Store(folder)
    check = FreshnessCheck(store)
    check.stale_keys([task], {}, _compute_here)
    with collecting_reads() as reads:
        try:
            yield cast(AnyTask, check.resumed(task))
        finally:
            store.save(check.file_rows(reads))


def _compute_here(tasks: list[Task]) -> dict[str, Result]:
    results = {}
    for task in tasks:
        with collecting_reads() as reads:
            (result,) = task.run("cpu")
        results[digest(*task.parameters())] = replace(result, reads=reads)
    return results


def _entries(tasks: Sequence[Task]) -> list[Entry]:
    """List each distinct result that rests on users' code."""
    entries = {}
    for task in tasks:
        if any(all_code := task.plugin_code()):
            for position, (parameters, code) in enumerate(zip(task.parameters(), all_code, strict=True)):
                if code:
                    key = digest(parameters)
                    entries[key] = Entry(key, code, task, position)
    return list(entries.values())


def _sample(entries: list[Entry], stored: Mapping[str, Result]) -> list[Entry]:
    """Draw from each method, each run and each status, so that sound results cannot hide stale ones.

    Every error is tried again, because an edit is often meant to mend just those.
    """
    groups, task_order = defaultdict(list), dict[int, int]()
    for entry in entries:
        # One order of the tasks serves all methods, which then share the work on an architecture.
        task_order.setdefault(id(entry.task), derive_seed("freshness", entry.key))
        result = stored[entry.key]
        groups[entry.code, entry.position, result.revision, result.status].append(entry)
    sample = []
    for (*_, status), group in groups.items():
        count = len(group) if status is Status.ERROR else min(max(len(group) // 4, MIN_CHECKED), MAX_CHECKED)
        sample += sorted(group, key=lambda entry: task_order[id(entry.task)])[:count]
    return sample


def _tasks_of(entries: list[Entry]) -> list[Task]:
    by_task = defaultdict(list)
    for entry in entries:
        by_task[id(entry.task)].append(entry)
    return [group[0].task.only([entry.position for entry in group]) for group in by_task.values()]


def _agree(fresh: Result, stored: Result) -> bool:
    if fresh.status is not stored.status:
        return False
    # Where there are `values`, `value` is only their total or the seconds that they took.
    new, old = (np.asarray(r.value if r.values is None else r.values) for r in (fresh, stored))
    tolerance = SAME_MACHINE_TOLERANCE if fresh.machine == stored.machine else OTHER_MACHINE_TOLERANCE
    scale = np.abs(old[np.isfinite(old)]).max(initial=0)
    return new.shape == old.shape and np.allclose(new, old, rtol=0, atol=tolerance * scale, equal_nan=True)
