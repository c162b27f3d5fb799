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
from itertools import count
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from harness.core.console import console
from harness.core.errors import HarnessError
from harness.core.files import make_folder
from harness.core.transaction import (
    ABSENT,
    NOT_A_FILE,
    Name,
    Plan,
    blocked_parent,
    change_together,
    fingerprint,
    fingerprint_of,
    locked,
)

RECORD = ".nas-harness-outputs.json"
BACKUP = ".nas-harness-replaced"
EDITED, FOREIGN = "edited since it was written", "not written by this command"
MAX_JSON_BYTES = 2**30
PARTIAL_FILE = re.compile(r"\.[0-9a-f]{32}\.partial")
"""What `files.atomic` leaves when its process is killed."""


class Record(BaseModel):
    """Holds, for each output of a folder, the fingerprints of its files as they were written."""

    format: Literal[1] = 1
    outputs: dict[str, dict[Name, str]] = {}


@dataclass(frozen=True)
class Output:
    """A set of files in one folder that are replaced together, such as a report.

    Call `claim` before the work and `replace` after it. Several outputs may share a folder.
    """

    folder: Path
    title: str
    """The record lists this output under its title."""
    names: Collection[str]
    """The files that it is known to need before any work is done."""
    recognise: Callable[[Path], Iterable[str]]
    """Finds its files by their content, in a folder that has no record of them."""
    inputs: Sequence[Path] = ()
    """The files that the command reads. They are never replaced."""
    overwrite: bool | None = None
    """Whether the user's files may be replaced. It is None if the command has no such option."""
    untouched: Collection[str] = ()
    """Files of the earlier output that stay as they are."""
    started: float = field(default_factory=time.time)

    def claim(self, *others: "Output") -> None:
        """Makes the folder, or refuses and names the files in the way of this output or of `others`."""
        obstacles: dict[str, str] = {}
        with locked(self.folder):
            record = _read_record(self.folder)
            for output in (self, *others):
                written = output._written(record)
                obstacles |= output._obstacles(output._fingerprints([*output.names, *written]), written)
        self._refuse(obstacles)
        make_folder(self.folder)

    def own_files(self) -> list[str]:
        """Returns the files of the earlier output that are still as they were written."""
        written = self._written(_read_record(self.folder))
        return [name for name, was in written.items() if fingerprint(self.folder, name) == was]

    def replace(self, files: Mapping[str, bytes], archived: Mapping[str, bytes] | None = None) -> None:
        """Writes `files` in their order, and deletes the earlier output's other files.

        `archived` files are written in the same step but not recorded, so that no command replaces them.
        """
        make_folder(self.folder)
        with locked(self.folder):
            record, archived = _read_record(self.folder), dict(archived or {})
            written = self._written(record)
            present = self._fingerprints([*files, *written])
            own = [name for name, found in present.items() if found == written.get(name)]
            self._refuse(self._obstacles({name: present[name] for name in (*files, *own)}, written))

            backup, copies = unused_name(self.folder, BACKUP), {}
            if self.title not in record.outputs:  # Nothing then shows whether the user has edited them.
                copies = self._copies(own, backup, surviving={*files.values(), *archived.values()})

            entries = {name: written[name] for name in self.untouched if name in written}
            record.outputs[self.title] = entries | {
                name: fingerprint_of(data) for name, data in files.items()
            }
            present[RECORD] = fingerprint(self.folder, RECORD)
            contents = {
                **copies,
                **archived,
                **files,
                RECORD: json.dumps(record.model_dump(), indent=1).encode(),
            }
            plan = Plan(
                writes={name: present.get(name, ABSENT) for name in contents},
                deletions={name: present[name] for name in own if name not in files},
            )
            change_together(self.folder, contents, plan)
        for parent in {(self.folder / name).parent for name in files}:
            remove_partial_files(parent, self.started)
        if copies:
            console.print(f"The replaced files had no record, so copies are kept in {self.folder / backup}.")

    def _copies(self, names: Iterable[str], subfolder: str, surviving: set[bytes]) -> dict[str, bytes]:
        """Returns copies for `subfolder` of those files whose content would otherwise be lost."""
        contents = {name: (self.folder / name).read_bytes() for name in names}
        return {f"{subfolder}/{name}": data for name, data in contents.items() if data not in surviving}

    def _written(self, record: Record) -> dict[str, str]:
        """Returns the fingerprints with which the earlier output's files were written."""
        if self.title in record.outputs:
            return record.outputs[self.title]
        recognised = {name: fingerprint(self.folder, name) for name in self.recognise(self.folder)}
        return {name: found for name, found in recognised.items() if found not in (ABSENT, NOT_A_FILE)}

    def _fingerprints(self, names: Iterable[str]) -> dict[str, str]:
        return {name: fingerprint(self.folder, name) for name in names if name not in self.untouched}

    def _obstacles(self, present: dict[str, str], written: dict[str, str]) -> dict[str, str]:
        """Returns the files that may not be replaced, each with the reason."""
        obstacles = {}
        for name, found in present.items():
            if found == ABSENT:
                continue
            if parent := blocked_parent(self.folder, name):
                obstacles[parent] = "not a plain folder"
            elif any(_is_same_file(self.folder / name, source) for source in self.inputs):
                obstacles[name] = "an input of this command"
            elif os.path.isdir(self.folder / name):
                obstacles[name] = "a folder"
            elif found != written.get(name) and not self.overwrite:
                obstacles[name] = EDITED if name in written else FOREIGN
        return obstacles

    def _refuse(self, obstacles: dict[str, str]) -> None:
        if not obstacles:
            return
        by_reason = defaultdict(list)
        for name, reason in obstacles.items():
            by_reason[reason].append(str(self.folder / name))
        listed = "; ".join(f"{', '.join(paths)} ({reason})" for reason, paths in by_reason.items())
        can_overwrite = self.overwrite is False and by_reason.keys() <= {EDITED, FOREIGN}
        raise HarnessError(
            f"will not replace {listed}. Choose another --out, or move what is in the way."
            + (" --overwrite replaces it." if can_overwrite else "")
        )


def unused_name(folder: Path, stem: str) -> str:
    """Returns the first of STEM-1, STEM-2 and so on that the folder does not have."""
    return next(name for number in count(1) if not os.path.lexists(folder / (name := f"{stem}-{number}")))


def remove_partial_files(folder: Path, before: float) -> None:
    """Deletes what a killed process left half written. A newer file may be that of a running command."""
    for path in folder.glob(".*.partial"):
        with suppress(OSError):
            if PARTIAL_FILE.fullmatch(path.name) and path.stat().st_mtime < before:
                path.unlink()


def head(path: Path, size: int = 1024) -> bytes:
    """Returns a file's first bytes, by which it can be recognised, or nothing if it cannot be read."""
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return file.read(size)
    return b""


def json_object(path: Path) -> dict[str, Any]:
    """Returns the object in a JSON file, or an empty one if the file is anything else."""
    with suppress(ValueError, RecursionError):
        if head(path).startswith(b"{"):
            return json.loads(head(path, min(path.stat().st_size, MAX_JSON_BYTES)))
    return {}


def _read_record(folder: Path) -> Record:
    """A damaged record counts as none."""
    try:
        return Record.model_validate(json_object(folder / RECORD))
    except ValueError:
        return Record()


def _is_same_file(first: Path, second: Path) -> bool:
    with suppress(OSError, ValueError):
        return first.samefile(second)
    return False
