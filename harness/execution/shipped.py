"""The results that come with the package: a small read-only layer beneath the user's store."""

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
from harness.execution.store import results_in
from harness.execution.task import Compute, Parameters, Result, Task

CHECKED_SHARE = 0.01
# Another processor rounds differently, which flips a few ReLUs. docs/running.md has the gaps that follow.
WIDEST_GAP, WIDEST_USUAL_GAP, MIN_FOR_USUAL = 0.1, 0.01, 5


class Shipped:
    def __init__(self, folder: Path) -> None:
        self._files = sorted(folder.glob("*.parquet"))
        self._checked: set[str] = set()

    def load(self, keys: Iterable[str]) -> dict[str, Result]:
        whole, found = {short_key(key): key for key in keys}, dict[str, Result]()
        wanted = pa.array(whole, pa.uint64())
        for path in self._files:
            table = _read(path)
            results = results_in(table.filter(pc.is_in(table["key"], wanted)))
            found |= {whole[key]: replace(result, shipped=True) for key, result in results}
        return found

    def check(
        self, tasks: Sequence[Task], keys: Sequence[list[str]], found: Mapping[str, Result], compute: Compute
    ) -> None:
        """Compute a sample of what was `found` again, and raise if that disagrees.

        `keys` are each task's. They seed the sample, so that the same command does the same work.
        """
        groups, new = defaultdict(list), found.keys() - self._checked
        for task, its_keys in zip(tasks, keys, strict=True):
            if positions := [position for position, key in enumerate(its_keys) if key in new]:
                groups[tuple(map(method_of, task.only(positions).parameters()))].append(task.only(positions))
        chosen = []
        for group in groups.values():
            shuffled = sorted(group, key=lambda task: derive_seed("shipped check", task.parameters()))
            chosen += shuffled[: _count_checked(len(group))]
        computed, gaps = compute(chosen) if chosen else {}, defaultdict(list)
        for task in chosen:
            for parameters in task.parameters():
                key = digest(parameters)
                gaps[method_of(parameters)].append(_gap(task, computed[key], found[key]))
        for method, its_gaps in gaps.items():
            usual = np.median(its_gaps) if len(its_gaps) >= MIN_FOR_USUAL else 0
            if not (np.max(its_gaps) <= WIDEST_GAP and usual <= WIDEST_USUAL_GAP):
                raise HarnessError(
                    f"the shipped results of {method} disagree with this machine's. Of {len(its_gaps)} "
                    f"computed again, the median is {np.median(its_gaps):.1%} off, and the worst "
                    f"{np.max(its_gaps):.1%}. Run without --reuse, to compute everything here."
                )
        self._checked |= new


def _read(path: Path) -> pa.Table:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read()
    except (OSError, pa.ArrowException):
        raise HarnessError(f"{path} is damaged. Install nas-harness again, or run without --reuse.") from None


def _count_checked(tasks: int) -> int:
    """Enough for a median, wherever that is a small share."""
    return max(math.ceil(CHECKED_SHARE * tasks), min(MIN_FOR_USUAL, tasks // 20))


def _gap(task: Task, own: Result, shipped: Result) -> float:
    if own.status.is_transient:
        raise HarnessError(
            f"the shipped results could not be checked ({own.status}: {own.reason}). Try again."
        )
    if own.status is not shipped.status:
        return 1
    return task.gap(own, shipped) if own.status is Status.OK else 0


def method_of(parameters: Parameters) -> str:
    return parameters.get("proxy") or parameters["ranker"]


def short_key(key: str) -> int:
    return int(key[:16], 16)
