"""Proxy scores for a list of architectures, without ground truth or a store."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from harness.core.console import console, warn
from harness.core.errors import HarnessError
from harness.core.files import read_text
from harness.core.status import Status
from harness.data.images import load_pool
from harness.execution.crew import LocalCrew
from harness.execution.executor import Executor
from harness.execution.machine import choose_device, count_workers
from harness.kinds.sample.settings import SampleSettings
from harness.kinds.sample.tasks import Conditions, Scoring
from harness.proxies import Proxy
from harness.spaces import Space


def read_architectures(space: Space, path: Path) -> list[str]:
    """One a line. Empty lines, and those that start with #, are skipped."""
    architectures = []
    for number, line in enumerate(read_text(path, most_megabytes=200).splitlines(), start=1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                architectures.append(space.canonical(line))
            except HarnessError as error:
                raise HarnessError(f"{path}, line {number}: {error}") from None
    return architectures


def score_architectures(
    space: Space,
    architectures: Sequence[str],
    proxies: Sequence[Proxy],
    images: str,
    batch_size: int,
    seed: int,
    workers: int | None,
    device: str,
) -> pd.DataFrame:
    """A column `arch`, then one a proxy. A failed score is NaN, and a warning gives its reason."""
    pool, chosen_device = load_pool(images), choose_device(device)
    conditions = Conditions.draw(space, pool, batch_size, seed)
    megabytes = max(space.megabytes(arch, batch_size) for arch in architectures)
    workers = count_workers(workers, chosen_device, megabytes)
    console.print(f"Proxy batch: {pool.origin}; {pool.classes} classes; size {batch_size}; seed {seed}")
    tasks = [
        Scoring(conditions, arch, tuple(proxies), SampleSettings().timeout_seconds) for arch in architectures
    ]
    with Executor(LocalCrew(chosen_device, workers), store=None) as executor:
        all_results = executor.complete(tasks, "scores")

    rows = []
    for arch, results in zip(architectures, all_results, strict=True):
        rows.append([arch, *(result.value for result in results)])
        for proxy, result in zip(proxies, results, strict=True):
            if result.status is not Status.OK:
                warn(f"{proxy.name} failed on {arch} ({result.status}: {result.reason})")
    return pd.DataFrame(rows, columns=["arch", *(proxy.name for proxy in proxies)])
