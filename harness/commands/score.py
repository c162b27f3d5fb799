"""Proxy scores for a list of architectures, outside any suite."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from harness.core.console import console, warn
from harness.core.errors import HarnessError
from harness.core.status import Status
from harness.data.tables.listing import read_listing
from harness.execution.executor import Executor
from harness.execution.machine import choose_device, count_workers
from harness.execution.store import Store
from harness.execution.task import Result
from harness.execution.worker_pool import LocalPool
from harness.experiments.sample.settings import SampleSettings
from harness.experiments.sample.tasks import Conditions, ScoreTask
from harness.proxies import Proxy
from harness.spaces import Space


def read_architectures(space: Space, texts: Sequence[str], files: Sequence[Path]) -> list[str]:
    """Return the canonical architectures of the arguments, and then those of the files."""
    architectures, written = list(map(space.canonical, texts)), list(texts)
    for path in files:
        for place, text in read_listing(path, space):
            try:
                architectures.append(space.canonical(text))
            except HarnessError as error:
                raise HarnessError(f"{place}: {error}") from None
            written.append(text)
    for assumption in space.assumptions(written):
        warn(assumption)
    return architectures


def score_each(
    conditions: Conditions,
    architectures: Sequence[str],
    proxies: Sequence[Proxy],
    workers: int | None,
    device: str,
    store: Store | None = None,
) -> list[list[Result]]:
    """For each architecture, one result a proxy."""
    machine, timeout = choose_device(device), SampleSettings().timeout_seconds
    megabytes = max(conditions.space.megabytes(arch, len(conditions.batch.inputs)) for arch in architectures)
    tasks = [ScoreTask(conditions, arch, tuple(proxies), timeout) for arch in architectures]
    with Executor(LocalPool(machine, count_workers(workers, machine, megabytes)), store) as executor:
        return executor.complete(tasks, "scores")


def score_architectures(
    conditions: Conditions,
    images: str,
    architectures: Sequence[str],
    proxies: Sequence[Proxy],
    workers: int | None,
    device: str,
) -> pd.DataFrame:
    """A column `arch`, then one a proxy. A failed score is NaN, and a warning gives its reason."""
    batch = conditions.batch
    console.print(
        f"Proxy batch: {images}; {batch.classes} classes; size {len(batch.inputs)}; seed {conditions.seed}"
    )
    if conditions.shortcuts.taken:
        console.print(f"Cheaper scores, not the exact ones: {conditions.shortcuts.label}")
    all_results, rows = score_each(conditions, architectures, proxies, workers, device), []
    for arch, results in zip(architectures, all_results, strict=True):
        rows.append([arch, *(result.value for result in results)])
        for proxy, result in zip(proxies, results, strict=True):
            if result.status is not Status.OK:
                warn(f"{proxy.name} failed on {arch} ({result.status}: {result.reason})")
    return pd.DataFrame(rows, columns=["arch", *(proxy.name for proxy in proxies)])
