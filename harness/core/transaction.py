"""This module changes several files of one folder together.

The new files are first written in full to a hidden subfolder. Saving a plan beside them commits the change,
and only renames and deletions are then left. If the process is killed, the next command that opens the folder
discards a change that was not committed, and finishes one that was.
"""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated

from pydantic import AfterValidator, BaseModel

from harness.core.errors import HarnessError, WriteError
from harness.core.files import make_folder

STAGING = ".nas-harness-staging"
ABSENT = "absent"
NOT_A_FILE = "not a plain file"

_locked_folders: ContextVar[frozenset[str]] = ContextVar("locked_folders", default=frozenset())


def _check_stays_inside(name: str) -> str:
    """Return a relative path, or raise a ValueError if it is absolute or climbs out of its folder."""
    path = PureWindowsPath(name)  # It takes both kinds of slash.
    if path.anchor or ".." in path.parts:
        raise ValueError("it leads out of the folder")
    return name


RelativePath = Annotated[str, AfterValidator(_check_stays_inside)]
"""This is the path of a file from its folder, with forward slashes."""


class Plan(BaseModel):
    """A Plan lists the files to write and to delete, each with its fingerprint before the change."""

    writes: dict[RelativePath, str]
    deletions: dict[RelativePath, str]


def fingerprint(folder: Path, name: str) -> str:
    """Return the SHA-256 of a plain file, and otherwise `ABSENT` or `NOT_A_FILE`. No link is followed.

    Comparing two fingerprints shows whether the file changed in between. `NOT_A_FILE` stands for a folder, a
    link, a file that cannot be read, or a path that leads through a link or a file.
    """
    path = folder / name
    if blocked_parent(folder, name) or _is_link(path):
        return NOT_A_FILE
    if not os.path.exists(path):
        return ABSENT
    with suppress(OSError):
        if path.is_file():
            return fingerprint_of(path.read_bytes())
    return NOT_A_FILE


def fingerprint_of(data: bytes) -> str:
    """Return the SHA-256 of a file's content, ignoring the Windows line endings that Git may give it."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()


def blocked_parent(folder: Path, name: str) -> str | None:
    """Return the subfolder on the way to `name` that is in fact a file or a link, if there is one."""
    for parent in reversed(PurePosixPath(name).parents[:-1]):
        path = folder / parent
        if _is_link(path) or (os.path.exists(path) and not os.path.isdir(path)):
            return str(parent)
    return None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, so that no other command changes the folder meanwhile.

    A change that was interrupted is first finished or discarded. A caller may lock the same folder again.
    """
    already_locked = _locked_folders.get()
    real_path = os.path.realpath(folder)
    if real_path in already_locked or not os.path.isdir(folder):
        yield
        return
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # Some network file systems have no locks.
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        token = _locked_folders.set(already_locked | {real_path})
        stack.callback(_locked_folders.reset, token)
        _finish_or_discard(folder)
        yield


def change_together(folder: Path, files: Mapping[str, bytes], plan: Plan) -> None:
    """Write and delete files so that, even if the process is killed, all of the change happens or none.

    Args:
        folder: A folder that the caller has `locked`.
        files: The content of each file that the plan writes.
        plan: The writes and the deletions. The files take their places in the order of its writes.
    """
    staging = folder / STAGING
    try:
        staging.mkdir()
        for number, name in enumerate(plan.writes):
            _write_to_disk(staging / str(number), files[name])
        _write_to_disk(staging / "draft", json.dumps(plan.model_dump()).encode())
        changed = _changed_since_planned(folder, plan)
        if changed:
            raise HarnessError(
                f"another program has just changed {folder / changed[0]}. Nothing was replaced."
            )
        for parent in {(folder / name).parent for name in plan.writes}:
            make_folder(parent)
        (staging / "draft").replace(staging / "plan.json")  # This commits the change.
        with suppress(OSError):  # `_finish_or_discard` tries again, and reports the error.
            _carry_out(folder, plan, skipped=set())
    except OSError as error:
        raise WriteError(
            f"cannot write in {folder}: {error.strerror}. Nothing there was replaced. "
            "Free some space or choose another folder."
        ) from None
    finally:
        _finish_or_discard(folder)


def _changed_since_planned(folder: Path, plan: Plan) -> list[str]:
    """Return the plan's files whose fingerprints differ from those that the plan expects.

    The plan maps each file to be written or deleted to the hash of its content before the change.
    """
    expected = plan.writes | plan.deletions
    return [name for name in expected if fingerprint(folder, name) != expected[name]]


def _is_link(path: Path) -> bool:
    return os.path.islink(path)  # noqa: PTH114  (pathlib's raises for a folder that cannot be read)


def _write_to_disk(path: Path, data: bytes) -> None:
    """Create a file, and wait until its content has reached the disk."""
    with path.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _finish_or_discard(folder: Path) -> None:
    """Finish or discard a change of several files, which waits in the folder's hidden staging subfolder.

    The change is finished if it was committed, which a saved plan.json shows. The subfolder is then removed,
    whether or not there was a plan.

    A file that has changed since the plan was made is left as it is.
    """
    saved_plan = folder / STAGING / "plan.json"
    try:
        if os.path.isfile(saved_plan) and not _is_link(folder / STAGING):
            plan = Plan.model_validate(json.loads(saved_plan.read_bytes()))
            _carry_out(folder, plan, skipped=set(_changed_since_planned(folder, plan)))
            saved_plan.unlink()
    except ValueError:
        raise HarnessError(f"{saved_plan} is damaged. Delete the folder {saved_plan.parent}.") from None
    except OSError as error:
        raise WriteError(
            f"cannot finish replacing the files in {folder}: {error}. The new ones are saved. "
            "Close any program that has the file open, and run the command again."
        ) from None
    shutil.rmtree(folder / STAGING, ignore_errors=True)


def _carry_out(folder: Path, plan: Plan, skipped: set[str]) -> None:
    """Move the staged files into place and make the plan's deletions, except for the `skipped` files.

    Each new file waits in the staging subfolder, named by its position in `plan.writes`. One that is no
    longer there was already moved, so an interrupted call can be repeated.
    """
    for number, name in enumerate(plan.writes):
        staged = folder / STAGING / str(number)
        if name not in skipped and staged.exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            staged.replace(folder / name)
    for name in plan.deletions.keys() - skipped:
        (folder / name).unlink(missing_ok=True)
