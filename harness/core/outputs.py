"""A command replaces or deletes only files that it wrote itself, and only once their replacement is complete.

Each output folder has a hidden record of what was written there, with a fingerprint of each file. A file
whose fingerprint differs from the record has been edited, and from then on belongs to the user.
"""

import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from harness.core.console import console
from harness.core.errors import HarnessError
from harness.core.files import make_folder
from harness.core.transaction import (
    ABSENT,
    NOT_A_FILE,
    Plan,
    RelativePath,
    blocked_parent,
    change_together,
    fingerprint,
    fingerprint_of,
    locked,
)

RECORD = ".nas-harness-outputs.json"
BACKUP = ".nas-harness-replaced"
EDITED = "edited since it was written"
FOREIGN = "not written by this command"
MAX_JSON_BYTES = 2**30
PARTIAL_FILE = re.compile(r"\.[0-9a-f]{32}\.partial")
"""An atomic write leaves a temporary file with such a name when its process is killed."""


class Record(BaseModel):
    """A Record holds, for each output of a folder, the fingerprints of its files as they were written."""

    format: Literal[1] = 1
    outputs: dict[str, dict[RelativePath, str]] = {}


@dataclass(frozen=True)
class Output:
    """An Output is a set of files in one folder that are replaced together, such as a report.

    Call `claim` before the work and `replace` after it. Several outputs may share a folder.

    Example:
        >>> output = Output(Path("out"), "notes", ["notes.md"], recognise=lambda folder: [])
        >>> output.claim()
        >>> output.replace({"notes.md": b"first"})
        >>> output.unedited_files()
        ['notes.md']
    """

    folder: Path
    title: str
    """The record lists this output under its title."""
    names: Collection[str]
    """The output is known to need these files before any work is done."""
    recognise: Callable[[Path], Iterable[str]]
    """This function finds the output's files by their content, in a folder that has no record of them."""
    inputs: Sequence[Path] = ()
    """The command reads these files, so they are never replaced."""
    overwrite: bool | None = None
    """If this is True, the user's files may be replaced. It is None if the command has no such option."""
    untouched: Collection[str] = ()
    """These files of the earlier output stay as they are."""
    started: float = field(default_factory=time.time)

    def claim(self, *others: "Output") -> None:
        """Make the folder, or raise a HarnessError that names the files in the way of this output.

        A file is in the way if it is one of the command's inputs, or a folder. Unless `overwrite` is set, so
        is a file that the user made or edited.

        Args:
            *others: Further outputs that the command will write in the same folder. They are checked too.
        """
        obstacles: dict[str, str] = {}
        with locked(self.folder):
            record = _read_record(self.folder)
            for output in (self, *others):
                recorded = output._recorded_fingerprints(record)
                current = output._current_fingerprints([*output.names, *recorded])
                obstacles |= output._find_obstacles(current, recorded)
        self._raise_for_obstacles(obstacles)
        make_folder(self.folder)

    def unedited_files(self) -> list[str]:
        """Return the files of the earlier output that are still as they were written.

        The folder's hidden record keeps the fingerprint (the hash) that an earlier command wrote each file
        with.
        """
        recorded = self._recorded_fingerprints(_read_record(self.folder))
        return [name for name in recorded if fingerprint(self.folder, name) == recorded[name]]

    def replace(self, files: Mapping[str, bytes], archived: Mapping[str, bytes] | None = None) -> None:
        """Write the new files and delete the earlier output's other files, all in one step.

        Nothing changes if a file of the user's is in the way. A HarnessError then names it.

        Args:
            files: The content of each new file, by its path from the folder. They appear in this order.
            archived: Further files to write. They are not recorded, so that no command replaces them.
        """
        archived = archived or {}
        make_folder(self.folder)
        with locked(self.folder):
            record = _read_record(self.folder)
            recorded = self._recorded_fingerprints(record)
            current = self._current_fingerprints([*files, *recorded])
            unedited = [name for name in current if current[name] == recorded.get(name)]
            affected = {name: current[name] for name in (*files, *unedited)}
            self._raise_for_obstacles(self._find_obstacles(affected, recorded))

            backup_folder = unused_name(self.folder, BACKUP)
            backups = {}
            if self.title not in record.outputs:  # Nothing then shows whether the user has edited the files.
                backups = self._backup_copies(unedited, backup_folder, {*files.values(), *archived.values()})

            kept_entries = {name: recorded[name] for name in self.untouched if name in recorded}
            new_entries = {name: fingerprint_of(data) for name, data in files.items()}
            record.outputs[self.title] = kept_entries | new_entries
            record_json = json.dumps(record.model_dump(), indent=1).encode()
            current[RECORD] = fingerprint(self.folder, RECORD)

            contents = {**backups, **archived, **files, RECORD: record_json}
            plan = Plan(
                writes={name: current.get(name, ABSENT) for name in contents},
                deletions={name: current[name] for name in unedited if name not in files},
            )
            change_together(self.folder, contents, plan)
        for parent in {(self.folder / name).parent for name in files}:
            remove_partial_files(parent, self.started)
        if backups:
            console.print(
                f"The replaced files had no record, so copies are kept in {self.folder / backup_folder}."
            )

    def _backup_copies(self, names: Iterable[str], subfolder: str, surviving: set[bytes]) -> dict[str, bytes]:
        """Return each file's content by its path in `subfolder`, unless that content is in `surviving`.

        Nothing is written here. `surviving` holds the contents that the folder will still have after the
        files are replaced, which therefore need no backup.
        """
        contents = {name: (self.folder / name).read_bytes() for name in names}
        return {f"{subfolder}/{name}": data for name, data in contents.items() if data not in surviving}

    def _recorded_fingerprints(self, record: Record) -> dict[str, str]:
        """Return, by file name, the content hashes with which an earlier command wrote this output.

        If the record lacks this output, the files that are recognised by their content count as unedited.
        """
        if self.title in record.outputs:
            return record.outputs[self.title]
        recognised = {name: fingerprint(self.folder, name) for name in self.recognise(self.folder)}
        return {name: value for name, value in recognised.items() if value not in (ABSENT, NOT_A_FILE)}

    def _current_fingerprints(self, names: Iterable[str]) -> dict[str, str]:
        """Return the fingerprint that each file has on the disk, leaving out the `untouched` files.

        A fingerprint is the hash of the content, or a marker for an absent file. The `untouched` files are
        those that this command neither replaces nor deletes.
        """
        return {name: fingerprint(self.folder, name) for name in names if name not in self.untouched}

    def _find_obstacles(self, current: dict[str, str], recorded: dict[str, str]) -> dict[str, str]:
        """Return the files that may not be replaced, each with the reason.

        Args:
            current: The fingerprint that each file to be replaced has on the disk.
            recorded: The fingerprints with which the earlier output's files were written.
        """
        obstacles = {}
        for name, current_fingerprint in current.items():
            if current_fingerprint == ABSENT:
                continue
            if parent := blocked_parent(self.folder, name):
                obstacles[parent] = "not a plain folder"
            elif any(_is_same_file(self.folder / name, source) for source in self.inputs):
                obstacles[name] = "an input of this command"
            elif os.path.isdir(self.folder / name):
                obstacles[name] = "a folder"
            elif current_fingerprint != recorded.get(name) and not self.overwrite:
                obstacles[name] = EDITED if name in recorded else FOREIGN
        return obstacles

    def _raise_for_obstacles(self, obstacles: dict[str, str]) -> None:
        """Raise a HarnessError that lists the files in the way, grouped by reason, if there are any.

        `obstacles` maps each file's name to the reason. `--overwrite` is suggested only if the command has
        that option (`overwrite` is otherwise None) and every file is merely edited or someone else's.
        """
        if not obstacles:
            return
        paths_by_reason = defaultdict(list)
        for name, reason in obstacles.items():
            paths_by_reason[reason].append(str(self.folder / name))
        listing = "; ".join(f"{', '.join(paths)} ({reason})" for reason, paths in paths_by_reason.items())
        message = f"will not replace {listing}. Choose another --out, or move what is in the way."
        overwrite_would_help = self.overwrite is False and paths_by_reason.keys() <= {EDITED, FOREIGN}
        if overwrite_would_help:
            message += " --overwrite replaces it."
        raise HarnessError(message)


def unused_name(folder: Path, stem: str) -> str:
    """Return the first of STEM-1, STEM-2 and so on that the folder does not have."""
    number = 1
    while os.path.lexists(folder / f"{stem}-{number}"):
        number += 1
    return f"{stem}-{number}"


def remove_partial_files(folder: Path, before: float) -> None:
    """Delete the temporary files that killed processes left half written in a folder.

    Only files older than the timestamp `before` go, because a newer one may belong to a running command.
    """
    for path in folder.glob(".*.partial"):
        with suppress(OSError):
            if PARTIAL_FILE.fullmatch(path.name) and path.stat().st_mtime < before:
                path.unlink()


def read_first_bytes(path: Path, size: int = 1024) -> bytes:
    """Return a file's first bytes, by which it can be recognised, or nothing if it cannot be read."""
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return file.read(size)
    return b""


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file, or an empty one if the file is anything else."""
    with suppress(ValueError, RecursionError):
        if read_first_bytes(path).startswith(b"{"):
            return json.loads(read_first_bytes(path, min(path.stat().st_size, MAX_JSON_BYTES)))
    return {}


def _read_record(folder: Path) -> Record:
    """Read the record of a folder's outputs. A missing or damaged record gives an empty one.

    The record is a hidden JSON file with the hash of each file that a command wrote there. It tells our
    files, which may be replaced, from the user's.
    """
    try:
        return Record.model_validate(read_json_object(folder / RECORD))
    except ValueError:
        return Record()


def _is_same_file(first: Path, second: Path) -> bool:
    """Tell whether both paths lead to one existing file, perhaps through a link."""
    with suppress(OSError, ValueError):
        return first.samefile(second)
    return False
