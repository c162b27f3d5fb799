"""Changes several files of one folder together.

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
ABSENT, NOT_A_FILE = "absent", "not a plain file"

_locked_folders: ContextVar[frozenset[str]] = ContextVar("locked_folders", default=frozenset())


def _inside_folder(name: str) -> str:
    path = PureWindowsPath(name)  # It takes both kinds of slash.
    if path.anchor or ".." in path.parts:
        raise ValueError("it leads out of the folder")
    return name


Name = Annotated[str, AfterValidator(_inside_folder)]
"""The path of a file from its folder, with forward slashes."""


class Plan(BaseModel):
    """The files to write and to delete, each with the fingerprint that it has before the change."""

    writes: dict[Name, str]
    deletions: dict[Name, str]


def fingerprint(folder: Path, name: str) -> str:
    """Returns the SHA-256 of a plain file, and otherwise `ABSENT` or `NOT_A_FILE`. It follows no link."""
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
    # Git may check text out with Windows line endings, which is no edit.
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()


def blocked_parent(folder: Path, name: str) -> str | None:
    """Returns the subfolder on the way to `name` that is in fact a file or a link, if there is one."""
    for parent in reversed(PurePosixPath(name).parents[:-1]):
        path = folder / parent
        if _is_link(path) or (os.path.exists(path) and not os.path.isdir(path)):
            return str(parent)
    return None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Waits until no other command is changing the folder, and settles any change that was interrupted."""
    held, real_path = _locked_folders.get(), os.path.realpath(folder)
    if real_path in held or not os.path.isdir(folder):
        yield
        return
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # Some network file systems have no locks.
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        stack.callback(_locked_folders.reset, _locked_folders.set(held | {real_path}))
        _settle(folder)
        yield


def change_together(folder: Path, files: Mapping[str, bytes], plan: Plan) -> None:
    """Carries out `plan` in a `locked` folder. The files take their places in the order of its writes."""
    staging = folder / STAGING
    try:
        staging.mkdir()
        for number, name in enumerate(plan.writes):
            _write_to_disk(staging / str(number), files[name])
        _write_to_disk(staging / "draft", json.dumps(plan.model_dump()).encode())
        for name, before in (plan.writes | plan.deletions).items():
            if fingerprint(folder, name) != before:
                raise HarnessError(f"another program has just changed {folder / name}. Nothing was replaced.")
        for parent in {(folder / name).parent for name in plan.writes}:
            make_folder(parent)
        (staging / "draft").replace(staging / "plan.json")
        with suppress(OSError):  # Settling tries again, and reports it.
            _carry_out(folder, plan, skipped=set())
    except OSError as error:
        raise WriteError(
            f"cannot write in {folder}: {error.strerror}. Nothing there was replaced. "
            "Free some space or choose another folder."
        ) from None
    finally:
        _settle(folder)


def _is_link(path: Path) -> bool:
    return os.path.islink(path)  # noqa: PTH114  (pathlib's raises for a folder that cannot be read)


def _write_to_disk(path: Path, data: bytes) -> None:
    with path.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _settle(folder: Path) -> None:
    """Finishes a committed change, around any file that has changed since, and removes what was staged."""
    saved_plan = folder / STAGING / "plan.json"
    try:
        if os.path.isfile(saved_plan) and not _is_link(folder / STAGING):
            plan = Plan.model_validate(json.loads(saved_plan.read_bytes()))
            before = plan.writes | plan.deletions
            _carry_out(folder, plan, {name for name in before if fingerprint(folder, name) != before[name]})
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
    for number, name in enumerate(plan.writes):
        staged = folder / STAGING / str(number)
        if name not in skipped and staged.exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            staged.replace(folder / name)
    for name in plan.deletions.keys() - skipped:
        (folder / name).unlink(missing_ok=True)
