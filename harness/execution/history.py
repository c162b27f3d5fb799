"""What a store knows of each plug-in: the files that it read, and when it was found to have changed.

These records are rows of the store, so they survive an interrupted run and travel with a merge.
"""

import json
from collections.abc import Collection
from typing import NamedTuple

from harness.core.hashing import digest
from harness.core.status import Status
from harness.execution.reads import ABSENT, WRITTEN, Files, file_digest
from harness.execution.store import Store
from harness.execution.task import Parameters, PluginCode, Result


class Record(NamedTuple):
    files: Files
    changed: list[PluginCode] | None = None
    """Earlier results that rest on all of this code are stale. If it is empty, all of the plug-in's are."""


class PluginHistory:
    """The records of one version of a plug-in, which stands for one text of its source."""

    def __init__(self, store: Store, version: str) -> None:
        self._store = store
        self._parameters: Parameters = {"task": "plug-in", "version": version}
        self._changes: list[tuple[int, frozenset[PluginCode]]] = []
        self._files: set[tuple[str, str]] = set()
        """The path and digest of each file that was read since the last change to one of them."""
        for result in store.history(digest(self._parameters)):
            self._apply(Record(**json.loads(str(result.details))), result.revision)

    def last_change(self, code: Collection[PluginCode]) -> int:
        """The revision from which results that rest on `code` are current, or 0 if it never changed."""
        return max((revision for revision, changed in self._changes if changed.issubset(code)), default=0)

    def note_change(self, code: frozenset[PluginCode]) -> None:
        self._add(Record({}, sorted(code)))

    def note_files(self, files: Files) -> list[tuple[Parameters, Result]]:
        """Return the row to save for those of `files` that are new. It is saved along with the results."""
        record = Record(dict(files.items() - self._files))
        self._apply(record, self._store.revision)
        return [self._row(record)] if record.files else []

    def find_edited_file(self) -> str | None:
        """Return a file that has changed since the plug-in read it, and note that its results are stale.

        A file that is absent here says nothing: the results may come from another machine.
        """
        written = {path for path, state in self._files if state == WRITTEN}
        present = {path: WRITTEN if path in written else file_digest(path) for path, _ in self._files}
        for path, state in sorted(self._files):
            if present[path] not in (state, ABSENT, WRITTEN):
                self._add(Record(files=present, changed=[]))
                return path
        return None

    def _row(self, record: Record) -> tuple[Parameters, Result]:
        details = json.dumps(record._asdict())
        return self._parameters, Result(Status.OK, details=details, revision=self._store.revision)

    def _add(self, record: Record) -> None:
        self._store.save([self._row(record)])
        self._apply(record, self._store.revision)

    def _apply(self, record: Record, revision: int) -> None:
        if record.changed is not None:
            self._changes.append((revision, frozenset(map(PluginCode._make, record.changed))))
            if not record.changed:
                self._files.clear()
        self._files.update(record.files.items())
