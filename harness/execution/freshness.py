"""This module keeps the store from serving results of a plug-in that has changed since they were computed.

A result's key covers the plug-in's source code, but not its data, its environment, or the packages and the
engine beneath it. So stored results count as current only if the files that the plug-in read are unchanged,
and if a few of the results come out the same when they are computed again. Otherwise they are stale.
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
from harness.execution.task import Compute, KeyedResults, PluginCode, Result, Task, result_keys

# Within these limits, a quarter of the results that one run stored for one method are computed again.
MIN_CHECKED = 2
MAX_CHECKED = 10
# These are shares of a result's largest number. Another processor or torch version rounds differently.
SAME_MACHINE_TOLERANCE = 1e-5
OTHER_MACHINE_TOLERANCE = 1e-3
AnyTask = TypeVar("AnyTask", bound=Task)


class PluginEntry(NamedTuple):
    """A PluginEntry stands for one result that depends on plug-ins, and says how to compute it."""

    key: str
    plugins: frozenset[PluginCode]
    task: Task
    position: int
    """This is the index of the result among those of `task`."""


class FreshnessCheck:
    """A FreshnessCheck finds the stale results in a store. It checks each result at most once in a run."""

    def __init__(self, store: Store) -> None:
        """Prepare to find the results in `store` whose plug-ins have changed since they were computed.

        `_histories` caches, by a plug-in's source hash, the files that it read and when it changed.
        `_checked_keys` holds the results that need no further check in this run.
        """
        self._store = store
        self._histories: dict[str, PluginHistory] = {}
        self._checked_keys: set[str] = set()

    def stale_keys(self, tasks: Sequence[Task], stored: Mapping[str, Result], compute: Compute) -> set[str]:
        """Compute a sample of the stored results and all rehearsals again, to find out which are stale.

        Args:
            tasks: The tasks whose results are wanted.
            stored: Their results in the store, by key.
            compute: Runs the tasks of the check. It must not save their results.

        Returns:
            The keys of the results that depend on plug-ins, and have no stored result that can be trusted.
        """
        entries = _plugin_entries(tasks)
        rehearsals = _plugin_entries([rehearsal for task in tasks for rehearsal in task.rehearsals()])
        rehearsals = [entry for entry in rehearsals if entry.key not in self._checked_keys]
        stored = {**stored, **self._store.load(entry.key for entry in rehearsals)}

        unchecked = [entry for entry in entries if self._needs_check(entry, stored)]
        checks = _sample_to_check(unchecked, stored) + rehearsals
        fresh = compute(_tasks_for(checks)) if checks else {}
        completed = [entry for entry in checks if not fresh[entry.key].status.is_transient]
        for entry in completed:
            if self._is_current(entry, stored) and not _results_agree(fresh[entry.key], stored[entry.key]):
                self._record_change(entry.plugins)

        # The check saves the files that the plug-ins read, and new rehearsals for later runs to compare with.
        rows: KeyedResults = []
        for entry in completed:
            self._checked_keys.add(entry.key)
            rows += self.rows_for_files(fresh[entry.key].reads)
        for entry in rehearsals:
            if not self._is_current(entry, stored):
                rows += self.rows_to_save(entry.task, [(entry.task.parameters()[0], fresh[entry.key])])
        self._store.save(rows)

        # A plug-in that cannot run today, as when its data file is gone, cannot confirm its stored results.
        unconfirmed_plugins = {entry.plugins for entry in checks} - {entry.plugins for entry in completed}
        unconfirmed_keys = set()
        for entry in entries:
            if any(plugins <= entry.plugins for plugins in unconfirmed_plugins):
                unconfirmed_keys.add(entry.key)
        self._checked_keys |= {entry.key for entry in unchecked} - unconfirmed_keys
        return unconfirmed_keys | {entry.key for entry in entries if not self._is_current(entry, stored)}

    def without_stale_checkpoint(self, task: Task) -> Task:
        """Return a form of the task that ignores any checkpoint from before its plug-ins last changed."""
        revision = max(self._last_change(plugins) for plugins in task.plugin_code())
        return task.at_revision(revision) if revision else task

    def rows_to_save(self, task: Task, results: KeyedResults) -> KeyedResults:
        """Return the store's rows for some new results of a task.

        A result that depends on plug-ins is stamped with this run's revision, and comes with rows that record
        the files that the plug-ins read.
        """
        plugin_keys = {entry.key for entry in _plugin_entries([task])}
        if not plugin_keys:
            return results
        rows = []
        for parameters, result in results:
            if result.status.is_transient:
                continue  # It is not stored, and neither is the absence of a file that it needed.
            revision = self._store.revision if digest(parameters) in plugin_keys else 0
            rows += self.rows_for_files(result.reads)
            rows.append((parameters, replace(result, revision=revision)))
        return rows

    def rows_for_files(self, files_by_version: dict[str, Files] | None) -> KeyedResults:
        """Add the files that each plug-in read to its history, and return the store's rows for new ones.

        `files_by_version` maps a plug-in's source hash to the path and digest of each file. The history is
        kept in the store, so that a later run can tell that one of the files was edited.
        """
        rows = []
        for version, files in (files_by_version or {}).items():
            rows += self._history(version).add_files(files)
        return rows

    def _is_current(self, entry: PluginEntry, stored: Mapping[str, Result]) -> bool:
        """Tell whether the entry has a stored result that is no older than its plug-ins' last change.

        An entry stands for one result that depends on plug-ins. Later runs have higher revisions.
        """
        return entry.key in stored and stored[entry.key].revision >= self._last_change(entry.plugins)

    def _needs_check(self, entry: PluginEntry, stored: Mapping[str, Result]) -> bool:
        """Tell whether the stored result seems current, but is from an earlier run and is still unchecked.

        The check computes the result again, to see if its plug-ins still give the same numbers. A task that
        is too costly for that is checked by its rehearsals instead.
        """
        return (
            self._is_current(entry, stored)
            and entry.task.is_cheap_to_repeat
            and entry.key not in self._checked_keys
            and stored[entry.key].revision != self._store.revision
        )

    def _last_change(self, plugins: frozenset[PluginCode]) -> int:
        """Return the revision of the run that last found these plug-ins changed, or 0 if none did.

        A plug-in's history is the store's record of its changes, and is found by its version, or source hash.
        """
        return max((self._history(plugin.version).last_change(plugins) for plugin in plugins), default=0)

    def _record_change(self, plugins: frozenset[PluginCode]) -> None:
        """Mark the earlier results of this combination of plug-ins as stale, and tell the user."""
        # One history is enough, because `_last_change` consults those of all the plug-ins.
        self._history(min(plugins).version).record_change(plugins)
        names = " with ".join(sorted(plugin.name for plugin in plugins))
        console.print(
            f"The stored results of {names} differ from fresh ones, so all are computed again. Something "
            "that the code depends on has changed, or it draws random numbers without the seed."
        )

    def _history(self, version: str) -> PluginHistory:
        """Return a plug-in's history. On first use, load it and check the plug-in's files for edits.

        The history is the store's record of the files that the plug-in read, and of when its results went
        stale. `version` is the hash of the plug-in's source.
        """
        if version not in self._histories:
            history = PluginHistory(self._store, version)
            self._histories[version] = history
            edited_path = history.check_for_edited_file()
            if edited_path:
                console.print(
                    f"{edited_path} has changed, so the results that depend on it are computed again."
                )
        return self._histories[version]


@contextmanager
def checking_plugins(task: AnyTask, folder: Path) -> Iterator[AnyTask]:
    """Check the plug-ins of a resumable task that runs in this process, with no executor and no store.

    Args:
        task: The task, whose checkpoint may have been written before its plug-ins changed.
        folder: The folder in which the rehearsals and histories of its plug-ins are kept.

    Yields:
        A form of the task that ignores a stale checkpoint. Run it inside the `with` block, so that the files
        that its plug-ins read are recorded.
    """
    if not task.rehearsals():
        yield task
        return
    store = Store(folder)
    check = FreshnessCheck(store)
    check.stale_keys([task], {}, _compute_in_this_process)  # This records any change in the histories.
    with collecting_reads() as reads:
        try:
            yield cast(AnyTask, check.without_stale_checkpoint(task))
        finally:
            store.save(check.rows_for_files(reads))


def _compute_in_this_process(tasks: list[Task]) -> dict[str, Result]:
    """Run tasks of one result each on the CPU, and return the results by key.

    Each result's `reads` records the files that plug-ins read for it, so that later edits can be noticed.
    """
    results = {}
    for task in tasks:
        with collecting_reads() as reads:
            (result,) = task.run("cpu")
        (key,) = result_keys(task)
        results[key] = replace(result, reads=reads)
    return results


def _plugin_entries(tasks: Sequence[Task]) -> list[PluginEntry]:
    """List each distinct result of the tasks that depends on a plug-in.

    An entry holds the result's key, its plug-ins, and its task and position there, by which to compute it.
    """
    entries = {}
    for task in tasks:
        plugins_by_result = task.plugin_code()
        if not any(plugins_by_result):
            continue
        for position, (parameters, plugins) in enumerate(
            zip(task.parameters(), plugins_by_result, strict=True)
        ):
            if plugins:
                key = digest(parameters)
                entries[key] = PluginEntry(key, plugins, task, position)
    return list(entries.values())


def _sample_to_check(entries: list[PluginEntry], stored: Mapping[str, Result]) -> list[PluginEntry]:
    """Draw entries from each method, each run and each status, so that sound results cannot hide stale ones.

    Every stored error is drawn, because an edit is often meant to fix just those. An entry stands for one
    stored result of a plug-in, and those drawn are computed again and compared. Its plug-ins and its position
    in its task identify the method, and the result's revision identifies the run.
    """
    # All methods are drawn in one random order of the tasks, so they share the work on an architecture.
    sort_key_by_task: dict[int, int] = {}
    groups = defaultdict(list)
    for entry in entries:
        sort_key_by_task.setdefault(id(entry.task), derive_seed("freshness", entry.key))
        result = stored[entry.key]
        groups[entry.plugins, entry.position, result.revision, result.status].append(entry)

    sample = []
    for (*_, status), group in groups.items():
        shuffled = sorted(group, key=lambda entry: sort_key_by_task[id(entry.task)])
        if status is Status.ERROR:
            sample += shuffled
        else:
            sample += shuffled[: min(max(len(group) // 4, MIN_CHECKED), MAX_CHECKED)]
    return sample


def _tasks_for(entries: list[PluginEntry]) -> list[Task]:
    """Return the entries' tasks, each narrowed to the results that the entries stand for.

    An entry stands for one result, by its task and its position among that task's results.
    """
    entries_by_task = defaultdict(list)
    for entry in entries:
        entries_by_task[id(entry.task)].append(entry)
    tasks = []
    for task_entries in entries_by_task.values():
        positions = [entry.position for entry in task_entries]
        tasks.append(task_entries[0].task.only(positions))
    return tasks


def _results_agree(fresh: Result, stored: Result) -> bool:
    """Tell whether two results have the same status and, up to rounding, the same numbers.

    Where there are `values`, `value` is ignored: it is only their total, or the seconds that they took.
    """
    if fresh.status is not stored.status or fresh.numbers.shape != stored.numbers.shape:
        return False
    tolerance = SAME_MACHINE_TOLERANCE if fresh.machine == stored.machine else OTHER_MACHINE_TOLERANCE
    scale = np.abs(stored.numbers[np.isfinite(stored.numbers)]).max(initial=0)
    return np.allclose(fresh.numbers, stored.numbers, rtol=0, atol=tolerance * scale, equal_nan=True)
