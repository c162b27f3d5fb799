"""This public function runs suites."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from harness.core import defaults
from harness.core.errors import HarnessError
from harness.core.files import user_path

if TYPE_CHECKING:
    import pandas as pd


def run(
    suite: str | Path | Mapping[str, Any] | Sequence[str | Path | Mapping[str, Any]],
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

    A suite may name any function that was decorated in this Python session. Its stored results are used again
    until the function changes, or a helper or a global value that it reads does.

    Args:
        suite: A shipped suite's name, a YAML file, a dictionary with the keys of such a file, or a list of
            these. In a dictionary, a decorated function may stand in place of its name.
        tier: The size at which to run, such as "quick", "cpu" or "full". By default the suite chooses.
        out: The folder for the report, by default reports/latest. With None, no report is written.
        store: The folder that keeps every result, so that a later run computes only what is missing. The
            default is .nas-harness/store.
        workers: The number of worker processes. By default it follows the machine's cores and memory.
        device: "auto", "cpu", or a GPU such as "cuda".
        scheduler: The address of a Dask scheduler, to run on its cluster.
        keep: If true, the report keeps the tables of other suites that are already in `out`.
        reuse: If true, results that ship with the package are used in place of computing them.

    Returns:
        A dictionary with a DataFrame for each of the report's CSV files: "ranking", "pairs", "seeds",
        "scores", "selection", "regret", "search", "search_runs", "search_trials", "truth", "truth_runs",
        "verdicts" and "not_run". In a notebook, it displays as the report's tables.

    Examples:
        >>> import harness
        >>> @harness.proxy
        ... def depth(model, inputs, targets):
        ...     return len(list(model.modules()))
        >>> suite = {"benchmarks": ["nb201/cifar10-analog"], "architectures": 5, "methods": [depth]}
        >>> sorted(harness.run(suite, out=None, workers=1)["ranking"]["method"])
        ['depth', 'flops', 'params', 'random']
    """
    from harness.commands.report import frames
    from harness.commands.run import run_suites
    from harness.report.notebook import RunTables

    is_one = isinstance(suite, str | PathLike | Mapping) or not isinstance(suite, Iterable)
    suites: list[Any] = [suite] if is_one else list(cast(Iterable[Any], suite))
    for entry in suites:
        if not isinstance(entry, str | PathLike | Mapping):
            raise HarnessError(f"a suite is a name, a path or a dictionary, not a {type(entry).__name__}.")
    folder = None if out is None else user_path(out)
    results = run_suites(suites, tier, folder, user_path(store), workers, device, scheduler, keep, reuse)
    return RunTables(frames(results), results)
