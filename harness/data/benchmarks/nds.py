"""This module reads the training records of Network Design Spaces (NDS), from its archive or unpacked."""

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
CIFAR10_CLASSES = 10
DAMAGED_FILE_ERRORS = (
    OSError,
    EOFError,
    KeyError,
    TypeError,
    ValueError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class NdsFile:
    """An NdsFile is the JSON file of one family of cells. It has the methods of a `Download`.

    NDS publishes no checksum. So each record is checked as it is read, and a report gives the file's hash.
    """

    family: str
    """The family is spelt as in the file's name, such as DARTS or ENAS_fix-w-d."""

    @property
    def benchmark_name(self) -> str:
        """Return the name that suites use for this family of cells, as in `nds/enas-fix-w-d`."""
        return f"nds/{self.family.lower().replace('_', '-')}"

    @property
    def fetch_name(self) -> str:
        """Return the name that `data fetch` must be given. Without it, the large archive is left out."""
        return self.benchmark_name

    @property
    def checksum(self) -> str:
        """Hash the family's JSON, so that the archive and the unpacked file have the same checksum."""
        with self._open(self.obtain()) as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"  # type: ignore[call-overload]

    def find(self) -> Path | None:
        """Return the family's JSON file or the archive, or None if neither is on this machine."""
        for filename in (f"nds_data/{self.family}.json", f"{self.family}.json", "nds.zip", "data.zip"):
            path = find_file(filename)
            if path is None or (filename == "data.zip" and not _is_nds_archive(path)):
                continue
            with self._open(path):  # This raises if the archive is damaged or lacks the family.
                return path
        return None

    def obtain(self) -> Path:
        """Return the file if it is here. The archive is large and unchecked, so only `fetch` downloads it."""
        if path := self.find():
            return path
        raise MissingDataError(
            f"NDS's {self.family}.json is missing. Run `nas-harness data fetch {self.benchmark_name}`, "
            f"or put {URL} in a folder that NAS_HARNESS_DATA names"
        )

    def fetch(self) -> Path:
        """Return the file, and download the archive first if it is not on this machine.

        NDS publishes no checksum, so the download is given an empty one and is not verified.
        """
        return self.find() or Download("nds.zip", URL, "", self.fetch_name).obtain()

    def read(self, path: Path) -> pd.DataFrame:
        """Return the columns `arch` and `cifar10`. An architecture with several records gets their mean.

        The file is a list of training records, or an object with such lists under `top` and `mid`. The column
        `cifar10` is the final test accuracy in percent.
        """
        rows = []
        with self._open(path) as file:
            # Streaming parsers refuse the NaN that these files hold, so the curves are dropped as they come.
            records = json.load(file, object_hook=_keep_last_epoch)
            if isinstance(records, dict):
                records = [*records.get("top", []), *records.get("mid", [])]
            for number, record in enumerate(records, start=1):
                try:
                    rows.append(_read_record(record))
                except (LookupError, TypeError, ValueError) as error:
                    cause = f"it lacks {error}." if isinstance(error, KeyError) else error
                    raise HarnessError(
                        f"{path}, {self.family} record {number}: {cause} Get a complete copy of {URL}. "
                        "If yours is complete, please report this."
                    ) from None
            if not rows:
                raise ValueError("it has no records")
        return pd.DataFrame(rows, columns=["arch", "cifar10"]).groupby("arch", as_index=False).mean()

    @contextmanager
    def _open(self, path: Path) -> Iterator[IO[bytes]]:
        """Open the family's JSON, in an archive or not. A failure to parse it is reported as damage."""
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
        except DAMAGED_FILE_ERRORS as error:
            raise HarnessError(
                f"{path} is truncated, or does not hold NDS's {self.family}.json ({error}). "
                f"Replace it with {URL}"
            ) from None


def _is_nds_archive(path: Path) -> bool:
    """Tell whether a file with the common name data.zip is the archive of Network Design Spaces (NDS).

    That archive is known by its file for the DARTS family of cells.

    A zip that does not open is taken to be NDS's, so that its damage is reported.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            return any(Path(name).name.startswith("DARTS") for name in archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return True


def _keep_last_epoch(json_object: dict[str, Any]) -> dict[str, Any]:
    """Cut each per-epoch list of a training record to its last value, to save memory.

    Only a record has the key `net`. Any other JSON object is returned as it is.
    """
    if "net" not in json_object:
        return json_object
    return {key: value[-1:] if isinstance(value, list) else value for key, value in json_object.items()}


def _read_record(record: Any) -> tuple[str, float]:
    """Return a training's architecture and final test accuracy, after checking its parameter count.

    `record` is one training from Network Design Spaces (NDS). Its count must match ours, which shows that we
    build the network that was trained. Its `test_ep_top1` is each epoch's test error in percent.
    """
    definition = {key: record["net"][key] for key in Architecture.model_fields}
    architecture = Architecture.parse(json.dumps(definition))
    params = architecture.count_parameters(CIFAR10_CLASSES)
    # NDS does not document whether it counts the auxiliary head, so either count will do.
    if record["params"] not in (params, params + _count_auxiliary_parameters(architecture)):
        raise ValueError(f"it lists {record['params']} parameters, but its network has {params} here.")
    test_error = record["test_ep_top1"][-1]
    if not 0 <= test_error <= 100:
        raise ValueError(f"its last test error is {test_error}, which is no percentage.")
    return architecture.to_text(), 100 - test_error


def _count_auxiliary_parameters(architecture: Architecture) -> int:
    """Count the parameters of DARTS's auxiliary head, which reads the cell at two thirds of the depth."""
    input_width = list(architecture.cells())[2 * architecture.depth // 3].output_width
    # Each convolution is followed by a batch norm, which has two parameters a channel.
    convolution_1x1 = (input_width + 2) * 128
    convolution_2x2 = (128 * 4 + 2) * 768
    classifier = (768 + 1) * CIFAR10_CLASSES
    return convolution_1x1 + convolution_2x2 + classifier
