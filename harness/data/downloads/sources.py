"""Pinned files: where they are looked for, and how they are checked, downloaded and converted."""

import importlib.metadata
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd
import platformdirs
import pooch
import pyarrow as pa

from harness.core.console import warn
from harness.core.errors import HarnessError, MissingDataError
from harness.core.files import atomic, make_folder, shipped, user_path
from harness.core.hashing import digest
from harness.data.downloads.transfer import retrieve

CONVERSION_VERSION = 4


def data_folders() -> list[Path]:
    """The read-only folders that NAS_HARNESS_DATA lists, separated as in PATH."""
    return _listed_folders(os.environ.get("NAS_HARNESS_DATA", ""))


@cache
def _listed_folders(setting: str) -> list[Path]:
    """Cached, so that each warning is given once."""
    folders = [user_path(name) for name in setting.split(os.pathsep) if name]
    for folder in folders:
        if not folder.is_dir():
            warn(f"NAS_HARNESS_DATA names {folder}, which is not a folder.")
    return folders


def cache_folder() -> Path:
    return user_path(os.environ.get("NAS_HARNESS_CACHE") or platformdirs.user_cache_dir("nas-harness"))


def is_offline() -> bool:
    return os.environ.get("NAS_HARNESS_OFFLINE", "").lower() not in ("", "0", "false", "no")


def find_file(filename: str) -> Path | None:
    candidates = (folder / filename for folder in [*data_folders(), cache_folder()])
    return next((path for path in candidates if path.is_file()), None)


@dataclass(frozen=True)
class Download:
    """A file at a fixed address."""

    filename: str
    url: str
    checksum: str
    """As "sha256:<hex>" or "md5:<hex>", or empty if none is published."""
    on_request: str = ""
    """The name that `data fetch` needs, for a file that it otherwise leaves out."""

    @property
    def fetch_command(self) -> str:
        return f"`nas-harness data fetch {self.on_request}".strip() + "`"

    def find(self) -> Path | None:
        """The checked file, or None if it is not on this machine."""
        path = find_file(self.filename)
        if path and self.checksum:
            _check(path, self.checksum, f"Delete it and run {self.fetch_command}, or get it from {self.url}")
        return path

    def obtain(self) -> Path:
        """The checked file, downloaded if need be."""
        return self.find() or self._download()

    def _download(self) -> Path:
        by_hand = f"put {self.url} in a folder that NAS_HARNESS_DATA names"
        if is_offline():
            raise MissingDataError(
                f"{self.filename} is missing and NAS_HARNESS_OFFLINE is set. "
                f"Unset it and run {self.fetch_command}, or {by_hand}"
            )
        make_folder(cache_folder())
        mirror = os.environ.get("NAS_HARNESS_MIRROR", "").rstrip("/")
        # A mirror's address may hold a password, and this message goes into reports.
        url, host = (f"{mirror}/{self.filename}", "NAS_HARNESS_MIRROR") if mirror else (self.url, self.url)
        try:
            retrieve(url, self.checksum, cache_folder() / self.filename)
        except OSError as error:
            raise MissingDataError(
                f"{self.filename} could not be downloaded{f' from {host}' * bool(mirror)} ({error}). Run "
                f"{self.fetch_command} later, name another host in NAS_HARNESS_MIRROR, or {by_hand}"
            ) from None
        except ValueError:
            raise HarnessError(
                f"{host} served a file that is not the pinned {self.filename} ({self.checksum}), "
                "so it was discarded. Try again, or put a true copy in a NAS_HARNESS_DATA folder."
            ) from None
        return cache_folder() / self.filename


@dataclass(frozen=True)
class PackageFile:
    """A file inside an installed distribution, found without importing it."""

    distribution: str
    version: str
    filename: str
    checksum: str
    on_request = ""

    @property
    def _remedy(self) -> str:
        return f"Run `pip install --force-reinstall --no-deps {self.distribution}=={self.version}`"

    def find(self) -> Path | None:
        try:
            path = Path(str(importlib.metadata.distribution(self.distribution).locate_file(self.filename)))
        except importlib.metadata.PackageNotFoundError:
            return None
        _check(path, self.checksum, self._remedy)
        return path

    def obtain(self) -> Path:
        if path := self.find():
            return path
        raise MissingDataError(f"{self.distribution} is not installed. {self._remedy}")


@dataclass(frozen=True)
class Shipped:
    """A file of our own, in baselines/."""

    filename: str
    on_request = ""

    @property
    def checksum(self) -> str:
        return f"sha256:{pooch.file_hash(str(self.obtain()))}"

    def obtain(self) -> Path:
        return shipped("baselines") / self.filename

    find = obtain


def _check(path: Path, checksum: str, remedy: str) -> None:
    algorithm, _, expected = checksum.partition(":")
    try:
        actual = pooch.file_hash(str(path), algorithm)
    except OSError as error:
        raise HarnessError(f"cannot read {path}: {error.strerror}. {remedy}") from None
    if actual != expected:
        raise HarnessError(
            f"{path} is truncated or is the wrong file: its {algorithm} is {actual[:12]}…, "
            f"not {expected[:12]}…. {remedy}"
        )


def converted(name: str, checksum: str, convert: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    """Once, and then from the cache. It can always be made again, so a bad copy is replaced."""
    path = cache_folder() / "converted" / f"{name}-{digest(checksum, CONVERSION_VERSION)[:12]}.parquet"
    with suppress(OSError, pa.ArrowException):
        return pd.read_parquet(path, page_checksum_verification=True)
    table = convert()
    try:
        with atomic(path) as partial:
            table.to_parquet(partial, write_page_checksum=True)
    except HarnessError as error:
        warn(f"{error} NAS_HARNESS_CACHE sets it. Going on without the cache.")
    return table
