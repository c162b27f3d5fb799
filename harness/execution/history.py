"""A PluginHistory holds what a store knows of a plug-in: the files that it read, and when it changed.

The records are rows of the store, so they survive an interrupted run and are kept when stores are merged.
"""

import json
from collections.abc import Collection
from typing import NamedTuple

from harness.core.hashing import digest
from harness.core.status import Status
from harness.execution.reads import ABSENT, WRITTEN, Files, file_digest
from harness.execution.store import Store
from harness.execution.task import KeyedResults, Parameters, PluginCode, Result


class HistoryRecord(NamedTuple):
    """A HistoryRecord is one event in a plug-in's history. It is stored as JSON under these field names.

    Attributes:
        files: The digests of files that the plug-in read.
        changed: None if the record only adds files. A list of plug-ins makes the earlier results stale that
            depend on all of them. An empty list, written after a file was edited, makes all of this
            plug-in's earlier results stale.
    """

    files: Files
    changed: list[PluginCode] | None = None


class PluginHistory:
    """A PluginHistory holds the records of one version of a plug-in, that is, of one text of its source."""

    def __init__(self, store: Store, version: str) -> None:
        """Replay the store's records of which files a plug-in read, and of when its results went stale.

        `version` is the hash of the plug-in's source. The records are stored as results with JSON details,
        all under the key of `_parameters`, which describe no real task.
        """
        self._store = store
        self._parameters: Parameters = {"task": "plug-in", "version": version}
        self._changes: list[tuple[int, frozenset[PluginCode]]] = []
        """Each change has the revision of the run that found it, and the plug-ins that it concerns."""
        self._known_files: set[tuple[str, str]] = set()
        """This holds the path and digest of each file that was read since one of them was last edited."""
        for result in store.history(digest(self._parameters)):
            self._apply(HistoryRecord(**json.loads(str(result.details))), result.revision)

    def last_change(self, plugins: Collection[PluginCode]) -> int:
        """Return the revision from which results that depend on `plugins` are current, or 0 if all are.

        A change concerns the results that depend on all the plug-ins that it lists. One that lists none
        stands for an edited file, and concerns every result of this history's plug-in.
        """
        return max((revision for revision, changed in self._changes if changed.issubset(plugins)), default=0)

    def record_change(self, plugins: frozenset[PluginCode]) -> None:
        """Save a record that makes the earlier results stale that depend on all of these plug-ins."""
        self._save_and_apply(HistoryRecord(files={}, changed=sorted(plugins)))

    def add_files(self, files: Files) -> KeyedResults:
        """Add the files that are new to the history, and return a row for the caller to save, if any are.

        `files` maps the path of each file that the plug-in read to its digest. The row is for the store.
        """
        new_files = dict(files.items() - self._known_files)
        if not new_files:
            return []
        record = HistoryRecord(new_files)
        self._apply(record, self._store.revision)
        return [self._as_row(record)]

    def check_for_edited_file(self) -> str | None:
        """Look for a file that has changed since the plug-in read it. If there is one, record the change.

        A file that is absent does not count as changed, since the results may come from another machine. Nor
        does one that the plug-in itself writes, such as a log, whose digest is the marker WRITTEN. The
        record's empty list `changed` makes all of the plug-in's earlier results stale.

        Returns:
            The path of the first edited file, or None.
        """
        written_paths = {path for path, recorded in self._known_files if recorded == WRITTEN}
        current_digests = {}
        for path, _ in self._known_files:
            current_digests[path] = WRITTEN if path in written_paths else file_digest(path)
        for path, recorded in sorted(self._known_files):
            if current_digests[path] not in (recorded, ABSENT, WRITTEN):
                self._save_and_apply(HistoryRecord(files=current_digests, changed=[]))
                return path
        return None

    def _as_row(self, record: HistoryRecord) -> tuple[Parameters, Result]:
        """Wrap a record in a result of this run's revision, which is the form that the store keeps."""
        details = json.dumps(record._asdict())
        return self._parameters, Result(Status.OK, details=details, revision=self._store.revision)

    def _save_and_apply(self, record: HistoryRecord) -> None:
        """Write a record of the plug-in's files or changes to the store, and update this history with it."""
        self._store.save([self._as_row(record)])
        self._apply(record, self._store.revision)

    def _apply(self, record: HistoryRecord, revision: int) -> None:
        """Update the lists of changes and of known files with a record that the run `revision` wrote.

        `record.files` has the digests of files that the plug-in read. `record.changed` lists the plug-ins
        whose joint results went stale, and is None if the record only adds files.
        """
        if record.changed is not None:
            plugins = frozenset(PluginCode(name, version) for name, version in record.changed)
            self._changes.append((revision, plugins))
            if not plugins:  # A file was edited, and the record has the new digests of all files.
                self._known_files.clear()
        self._known_files.update(record.files.items())
