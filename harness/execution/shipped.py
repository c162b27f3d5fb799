"""Shipped results come with the package. They are a small read-only layer beneath the user's store."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed, digest
from harness.core.status import Status
from harness.execution.store import results_from_table
from harness.execution.task import Compute, Parameters, Result, Task

CHECKED_SHARE = 0.01
# Another processor rounds differently, which flips a few ReLUs. These limits allow for that.
MAX_GAP = 0.1
MAX_MEDIAN_GAP = 0.01
MIN_GAPS_FOR_MEDIAN = 5


class ShippedResults:
    """This class reads the shipped results in a folder, and checks them against this machine's."""

    def __init__(self, folder: Path) -> None:
        """Find the folder's files of shipped results, which are read only when results are looked up.

        `_checked_keys` holds the results that a sample, computed again on this machine, has vouched for.
        """
        self._files = sorted(folder.glob("*.parquet"))
        self._checked_keys: set[str] = set()

    def load(self, keys: Iterable[str]) -> dict[str, Result]:
        """Return the shipped results for those of the keys that have one, each marked as shipped."""
        full_keys = {short_key(key): key for key in keys}
        wanted = pa.array(full_keys, pa.uint64())
        found = {}
        for path in self._files:
            table = _read_file(path)
            for key, result in results_from_table(table.filter(pc.is_in(table["key"], wanted))):
                found[full_keys[key]] = replace(result, shipped=True)
        return found

    def check(
        self,
        tasks: Sequence[Task],
        keys_by_task: Sequence[list[str]],
        shipped: Mapping[str, Result],
        compute: Compute,
    ) -> None:
        """Compute a sample of the shipped results again, and raise a HarnessError if they disagree.

        Args:
            tasks: The tasks whose results were looked up.
            keys_by_task: The keys of each task's results.
            shipped: The results that `load` found. Those that an earlier call covered are skipped.
            compute: Runs the tasks of the sample.
        """
        unchecked_keys = shipped.keys() - self._checked_keys
        sample = _sample_to_check(tasks, keys_by_task, unchecked_keys)
        local = compute(sample) if sample else {}
        gaps_by_method = defaultdict(list)
        for task in sample:
            for parameters in task.parameters():
                key = digest(parameters)
                gaps_by_method[method_name(parameters)].append(_gap(task, local[key], shipped[key]))
        for method, gaps in gaps_by_method.items():
            _require_small_gaps(method, gaps)
        self._checked_keys |= unchecked_keys


def method_name(parameters: Parameters) -> str:
    """Return the name of the proxy behind a score, or of the ranker behind a fit."""
    return parameters.get("proxy") or parameters["ranker"]


def short_key(key: str) -> int:
    """Return the first 64 bits of a key, which are all that a shipped file keeps of it."""
    return int(key[:16], 16)


def _read_file(path: Path) -> pa.Table:
    """Read a Parquet file of shipped results, and raise a HarnessError if it is damaged."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read()
    except (OSError, pa.ArrowException):
        raise HarnessError(f"{path} is damaged. Install nas-harness again, or run without --reuse.") from None


def _sample_to_check(
    tasks: Sequence[Task], keys_by_task: Sequence[list[str]], unchecked_keys: set[str]
) -> list[Task]:
    """Narrow the tasks to their unchecked results, and draw a few for each combination of methods.

    The tasks' parameters seed the draw, so the same command always checks the same results. The results are
    shipped ones, and those drawn are computed again on this machine and compared.
    """
    tasks_by_methods = defaultdict(list)
    for task, keys in zip(tasks, keys_by_task, strict=True):
        positions = [position for position, key in enumerate(keys) if key in unchecked_keys]
        if positions:
            narrowed = task.only(positions)
            methods = tuple(method_name(parameters) for parameters in narrowed.parameters())
            tasks_by_methods[methods].append(narrowed)
    sample = []
    for group in tasks_by_methods.values():
        shuffled = sorted(group, key=lambda task: derive_seed("shipped check", task.parameters()))
        sample += shuffled[: _sample_size(len(group))]
    return sample


def _sample_size(task_count: int) -> int:
    """Return 1% of the tasks, raised towards enough for a median as long as that is at most 5% of them.

    So many tasks are computed again to check the shipped results, which are judged in part by the median of
    their differences from this machine's.
    """
    return max(math.ceil(CHECKED_SHARE * task_count), min(MIN_GAPS_FOR_MEDIAN, task_count // 20))


def _gap(task: Task, local: Result, shipped: Result) -> float:
    """Return how far this machine's result is from the shipped one: 0 if equal, 1 if the statuses differ."""
    if local.status.is_transient:
        raise HarnessError(
            f"the shipped results could not be checked ({local.status}: {local.reason}). Try again."
        )
    if local.status is not shipped.status:
        return 1
    return task.gap(local, shipped) if local.status is Status.OK else 0


def _require_small_gaps(method: str, gaps: list[float]) -> None:
    """Raise if a gap between a local and a shipped result is large or NaN, or if the median gap is large.

    A gap is the relative difference between one of the method's shipped results and the same result as
    computed here. Small ones come from rounding. The median of only a few gaps is not judged.
    """
    worst = np.max(gaps)
    median = np.median(gaps)
    is_median_small = len(gaps) < MIN_GAPS_FOR_MEDIAN or median <= MAX_MEDIAN_GAP
    if not (worst <= MAX_GAP and is_median_small):
        raise HarnessError(
            f"the shipped results of {method} disagree with this machine's. Of {len(gaps)} computed again, "
            f"the median is {median:.1%} off, and the worst {worst:.1%}. Run without --reuse, to compute "
            "everything here."
        )
