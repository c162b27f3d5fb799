"""This public function runs suites."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.core import defaults
from harness.core.files import user_path

if TYPE_CHECKING:
    import pandas as pd


def run(
    suite: str | Path | Sequence[str | Path],
    *,
    tier: str | None = None,
    out: str | Path | None = defaults.OUT,
    store: str | Path = defaults.STORE,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    keep: bool = False,
    reuse: bool = False,
) -> dict[str, pd.DataFrame]:
    """Run suites and write their report, as `nas-harness run` does.

    Args:
        suite: A shipped suite's name or a YAML file, or a list of these.
        tier: The size at which to run, such as "quick", "cpu" or "full". By default the suite chooses.
        out: The folder for the report. With None, no report is written.
        store: The folder that keeps every result, so that a later run computes only what is missing.
        workers: The number of worker processes. By default it follows the machine's cores and memory.
        device: "auto", "cpu", or a GPU such as "cuda".
        scheduler: The address of a Dask scheduler, to run on its cluster.
        keep: If true, the report keeps the tables of other suites that are already in `out`.
        reuse: If true, results that ship with the package are used in place of computing them.

    Returns:
        The tables of the report's CSV files, by name, such as "ranking" and "scores".

    Example:
        >>> suite = Path("sizes.yaml")
        >>> _ = suite.write_text("{benchmarks: [nb201/cifar10-analog], architectures: 5, methods: [params]}")
        >>> sorted(run(suite, out=None, workers=1)["ranking"]["method"])
        ['flops', 'params', 'random']
    """
    from harness.commands.report import frames
    from harness.commands.run import run_suites

    suites = [suite] if isinstance(suite, str | Path) else suite
    folder = None if out is None else user_path(out)
    return frames(run_suites(suites, tier, folder, user_path(store), workers, device, scheduler, keep, reuse))
