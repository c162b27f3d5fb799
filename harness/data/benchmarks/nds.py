"""NDS's training records, from its official archive or from the JSON files inside it."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pandas as pd

from harness.core.errors import HarnessError, MissingDataError
from harness.data.downloads.sources import Download, find_file
from harness.spaces.nds.genotype import Architecture

URL = "https://dl.fbaipublicfiles.com/nds/data.zip"
CLASSES = 10
DAMAGE = (OSError, EOFError, KeyError, TypeError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class NdsFile:
    """No checksum is published. So each record is checked, and the report gives the hash of what was read."""

    family: str

    @property
    def benchmark(self) -> str:
        return f"nds/{self.family.lower().replace('_', '-')}"

    @property
    def on_request(self) -> str:
        return self.benchmark

    @property
    def checksum(self) -> str:
        with self._open(self.obtain()) as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"  # type: ignore[call-overload]

    def find(self) -> Path | None:
        names = (f"nds_data/{self.family}.json", f"{self.family}.json", "nds.zip", "data.zip")
        for path in filter(None, map(find_file, names)):
            if path.name != "data.zip" or _is_nds_archive(path):
                with self._open(path):
                    return path
        return None

    def obtain(self) -> Path:
        """The archive is large and cannot be checked beforehand, so a run never downloads it unasked."""
        if path := self.find():
            return path
        raise MissingDataError(
            f"NDS's {self.family}.json is missing. Run `nas-harness data fetch {self.benchmark}`, "
            f"or put {URL} in a folder that NAS_HARNESS_DATA names"
        )

    def fetch(self) -> Path:
        return self.find() or Download("nds.zip", URL, "", self.on_request).obtain()

    def read(self, path: Path) -> pd.DataFrame:
        """An architecture that was trained more than once gets its mean accuracy."""
        rows = []
        with self._open(path) as file:
            # Streaming parsers refuse the NaN that these files hold, so the curves are dropped as they come.
            jobs = json.load(file, object_hook=_without_curves)
            jobs = [*jobs.get("top", []), *jobs.get("mid", [])] if isinstance(jobs, dict) else jobs
            for number, job in enumerate(jobs, 1):
                try:
                    rows.append(_read_job(job))
                except (LookupError, TypeError, ValueError) as error:
                    cause = f"it lacks {error}." if isinstance(error, KeyError) else error
                    raise HarnessError(
                        f"{path}, {self.family} record {number}: {cause} Get a whole copy of {URL}, "
                        "and report this if yours is one."
                    ) from None
            if not rows:
                raise ValueError("it has no records")
        return pd.DataFrame(rows, columns=["arch", "cifar10"]).groupby("arch", as_index=False).mean()

    @contextmanager
    def _open(self, path: Path) -> Iterator[IO[bytes]]:
        try:
            with ExitStack() as stack:
                if path.suffix == ".zip":
                    archive = stack.enter_context(zipfile.ZipFile(path))
                    members = {Path(name).name: name for name in archive.namelist()}
                    yield stack.enter_context(archive.open(members[f"{self.family}.json"]))
                else:
                    yield stack.enter_context(path.open("rb"))
        except HarnessError:
            raise
        except DAMAGE as error:
            raise HarnessError(
                f"{path} is truncated, or does not hold NDS's {self.family}.json ({error}). "
                f"Replace it with {URL}"
            ) from None


def _is_nds_archive(path: Path) -> bool:
    """Its name is a common one. A zip that does not open is taken for it, so that the damage is reported."""
    try:
        with zipfile.ZipFile(path) as archive:
            return any(Path(name).name.startswith("DARTS") for name in archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return True


def _without_curves(record: dict[str, Any]) -> dict[str, Any]:
    if "net" not in record:
        return record
    return {key: value[-1:] if isinstance(value, list) else value for key, value in record.items()}


def _read_job(job: Any) -> tuple[str, float]:
    architecture = Architecture.parse(json.dumps({key: job["net"][key] for key in Architecture.model_fields}))
    count = architecture.count_parameters(CLASSES)
    # Whether NDS counts the auxiliary head is not documented, so either count will do.
    if job["params"] not in (count, count + _auxiliary_parameters(architecture)):
        raise ValueError(f"it lists {job['params']} parameters, but its network has {count} here.")
    error = job["test_ep_top1"][-1]
    if not 0 <= error <= 100:
        raise ValueError(f"its last test error is {error}, which is no percentage.")
    return architecture.to_text(), 100 - error


def _auxiliary_parameters(architecture: Architecture) -> int:
    width = list(architecture.cells())[2 * architecture.depth // 3].output_width
    return (width + 2) * 128 + (128 * 4 + 2) * 768 + (768 + 1) * CLASSES
