"""This module computes proxy scores for a list of architectures, outside any suite."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import Field

from harness.core.console import console, warn
from harness.core.errors import HarnessError
from harness.core.options import Seed, StrictModel
from harness.core.status import Status
from harness.data.tables.listing import read_listing
from harness.execution.executor import Executor
from harness.execution.machine import choose_device, count_workers
from harness.execution.store import Store
from harness.execution.task import Result
from harness.execution.worker_pool import LocalPool
from harness.experiments.sample.settings import SampleSettings
from harness.experiments.sample.tasks import ScoreTask, ScoringConditions
from harness.plugins.proxies import as_proxy
from harness.plugins.session import prepare_for_workers
from harness.proxies import PROXIES, Proxy
from harness.proxies.base import Precision
from harness.rankers import RANKERS
from harness.spaces import Space
from harness.spaces.base import Skeleton
from harness.spaces.printed import architecture_text


class ScoreRequest(StrictModel):
    """`harness.score` takes these arguments, which say how each network is scored."""

    batch_size: Annotated[int, Field(ge=2)]
    seed: Seed
    batch_seed: Seed | None
    precision: Precision
    skeleton: Skeleton


def find_proxies(entries: Iterable[object]) -> list[Proxy]:
    """Return the proxy of each name or function, dropping repeats. Different ones need different names."""
    proxies: dict[str, Proxy] = {}
    earlier_entries: list[object] = []
    for entry in entries:
        if not (isinstance(entry, str) or callable(entry)):
            raise HarnessError(f"a proxy is a name or a function, not {entry!r:.80}.")
        if entry in earlier_entries:
            continue
        earlier_entries.append(entry)
        proxy = (
            _proxy_named(entry) if isinstance(entry, str) else as_proxy(prepare_for_workers(entry).function)
        )
        if proxy.name in proxies or proxy.name == "arch":
            raise HarnessError(f"two columns would be called {proxy.name}. Give each function its own name.")
        proxies[proxy.name] = proxy
    return list(proxies.values())


def _proxy_named(name: str) -> Proxy:
    """Look up a proxy. A ranker's name gets an error that says what to do."""
    name_without_argument = name.partition(":")[0]  # A ranker may be written as parzc-dagger:snip.
    if name_without_argument in RANKERS:
        raise HarnessError(
            f"{name} is a ranker, not a proxy. List it in a suite and use `run`, "
            "or score the proxies that it reads (see `nas-harness list methods`)."
        )
    return PROXIES[name]


def list_architectures(space: Space, archs: object) -> list[str]:
    """Return the canonical form of one architecture or of several. Each `Path` among them is a file of more.

    A tuple of codes, or a named tuple such as a Genotype, is one architecture if the space recognises it.
    """
    if isinstance(archs, pd.DataFrame):
        raise HarnessError("give the table's column or index of architectures, and not the whole table.")
    entries = [archs]
    if isinstance(archs, Iterable) and not isinstance(archs, str | Mapping):
        items = list(archs)
        are_texts = all(isinstance(item, str | Path) for item in items)
        if are_texts or not space.recognises(architecture_text(archs)):
            entries = items
    texts = [architecture_text(entry) for entry in entries if not isinstance(entry, Path)]
    files = [entry for entry in entries if isinstance(entry, Path)]
    architectures = read_architectures(space, texts, files)
    if not architectures:
        raise HarnessError("there is no architecture to score. Give some, or a file that lists them.")
    return architectures


def read_architectures(space: Space, texts: Sequence[str], files: Sequence[Path]) -> list[str]:
    """Return the canonical form of the architectures in `texts`, followed by those listed in `files`.

    A warning names anything that had to be assumed in order to read them.
    """
    architectures = [space.canonical(text) for text in texts]
    texts_as_written = list(texts)
    for path in files:
        for place_in_file, text in read_listing(path, space):
            try:
                architectures.append(space.canonical(text))
            except HarnessError as error:
                raise HarnessError(f"{place_in_file}: {error}") from None
            texts_as_written.append(text)
    for assumption in space.assumptions(texts_as_written):
        warn(assumption)
    return architectures


def score_each(
    conditions: ScoringConditions,
    architectures: Sequence[str],
    proxies: Sequence[Proxy],
    workers: int | None,
    device: str,
    store: Store | None = None,
) -> list[list[Result]]:
    """Score architectures on local workers, and return the results by architecture and then by proxy.

    With a `store`, results that it holds are reused and new ones are added to it.
    """
    machine = choose_device(device)
    batch_size = len(conditions.batch.inputs)
    task_megabytes = max(conditions.space.scoring_megabytes(arch, batch_size) for arch in architectures)
    worker_pool = LocalPool(machine, count_workers(workers, machine, task_megabytes))
    timeout_seconds = SampleSettings().timeout_seconds
    tasks = [ScoreTask(conditions, arch, tuple(proxies), timeout_seconds) for arch in architectures]
    with Executor(worker_pool, store) as executor:
        return executor.complete(tasks, "scores")


def score_architectures(
    conditions: ScoringConditions,
    images: str,
    architectures: Sequence[str],
    proxies: Sequence[Proxy],
    workers: int | None,
    device: str,
) -> pd.DataFrame:
    """Compute the table that the `score` command prints.

    Args:
        conditions: The search space, the batch, and the seed of the weights.
        images: A description of where the batch comes from. It is only printed.
        architectures: The canonical architectures to score.
        proxies: The proxies to compute for each of them.
        workers: The number of worker processes, or None for as many as fit.
        device: "auto", "cpu" or "cuda".

    Returns:
        A column `arch`, then one for each proxy. A failed score is NaN, and a warning gives its reason.
    """
    batch = conditions.batch
    console.print(
        f"Proxy batch: {images}; {batch.classes} classes; size {len(batch.inputs)}; seed {conditions.seed}"
    )
    if conditions.shortcuts.taken:
        console.print(f"These are cheaper scores, not the exact ones: {conditions.shortcuts.label}")
    results_by_arch = score_each(conditions, architectures, proxies, workers, device)
    rows = []
    for arch, results in zip(architectures, results_by_arch, strict=True):
        rows.append([arch, *(result.value for result in results)])
        for proxy, result in zip(proxies, results, strict=True):
            if result.status is not Status.OK:
                warn(f"{proxy.name} failed on {arch} ({result.status}: {result.reason})")
    return pd.DataFrame(rows, columns=["arch", *(proxy.name for proxy in proxies)])
