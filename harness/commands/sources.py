"""This module loads the scores and ground truths that a command line or a Python caller names."""

from collections.abc import Sequence
from os.path import isdir, isfile
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from harness.core import defaults
from harness.core.errors import HarnessError
from harness.core.files import user_path
from harness.data.benchmarks.benchmark import Benchmark
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.tables.formats import read_sheet
from harness.data.tables.sheet import Sheet, sheet_from_frame
from harness.data.tables.truth import TableFile, is_table_file, read_truth
from harness.data.truth import Truth

Source: TypeAlias = str | Path | pd.DataFrame | pd.Series


def evaluates_model(source: Source, has_score_options: bool, has_class_matches: bool) -> bool:
    """Tell whether `evaluate` was given a saved model, and not scores. Refuse the other use's options.

    A model is named by its file, or by a folder that has one.
    """
    is_model = False
    if isinstance(source, str | Path):
        path = user_path(source)
        if isdir(path) and not isfile(path / defaults.MODEL_FILE):
            raise HarnessError(
                f"the folder {path} has no {defaults.MODEL_FILE}. Give the folder that `search` saved, or a "
                "file of scores. Labelled images go after --truth."
            )
        is_model = isdir(path) or path.suffix.lower() == Path(defaults.MODEL_FILE).suffix
    if is_model and has_score_options:
        raise HarnessError(
            "--space, --column, --pairs and --plugin are for scores. Leave them out for a model."
        )
    if has_class_matches and not is_model:
        raise HarnessError("--class is for a model. Give the file or the folder that `search` saved.")
    return is_model


def load_sheet(source: Source, role: str) -> Sheet:
    """Read a table from a file or from memory.

    Args:
        source: A path, a DataFrame, or a Series that is indexed by architecture.
        role: "scores" or "truth". It names a table that has no file, in messages and reports.
    """
    if isinstance(source, pd.Series):
        default_header = "score" if role == "scores" else "accuracy"
        source = source.to_frame(source.name or default_header)
    if isinstance(source, pd.DataFrame):
        return sheet_from_frame(source, role)
    if not isinstance(source, str | Path):
        raise HarnessError(f"{role} must be a DataFrame or a path, not a {type(source).__name__}.")
    return read_sheet(user_path(source))


def load_truths(sources: Sequence[Source], space: str | None, column: str | None) -> list[Truth]:
    """Load the ground truth of each source.

    Args:
        sources: Names of built-in benchmarks, paths of tables or of NATS-Bench folders, or DataFrames.
        space: The space of the users' tables. By default it is recognised from their architectures.
        column: The column of accuracies in the users' tables. By default it is recognised from its name.

    Returns:
        One truth for each source. Their names differ.

    Example:
        >>> table = pd.DataFrame({"arch": ["a", "b"], "test_acc": [0.5, 0.75]})
        >>> [truth.name for truth in load_truths(["nb201/organamnist", table], None, None)]
        ['nb201/organamnist', 'truth 2']
    """
    if not sources:
        raise HarnessError("give at least one truth.")
    benchmarks = [_built_in_benchmark(source) for source in sources]
    if all(benchmarks):  # No table is there for `space` and `column` to apply to.
        for benchmark in benchmarks:
            if benchmark and (column or space not in (None, benchmark.space)):
                raise HarnessError(
                    f"{benchmark.name} has its own space and column. Leave out --space and --column."
                )
    truths = []
    for number, (source, benchmark) in enumerate(zip(sources, benchmarks, strict=True), start=1):
        if benchmark:
            truths.append(benchmark.truth())
        else:
            role = "truth" if len(sources) == 1 else f"truth {number}"
            truths.append(_load_users_truth(source, role, space, column))
    names = [truth.name for truth in truths]
    for name in names:
        if names.count(name) > 1:
            raise HarnessError(f"two truths are called {name}. Leave one out, or rename its file.")
    return truths


def _built_in_benchmark(source: Source) -> Benchmark | None:
    """Return the benchmark that `source` names, or None for a table. A misspelt name is an error."""
    if isinstance(source, str) and (source in BENCHMARKS or not is_table_file(user_path(source))):
        return BENCHMARKS[source]
    return None


def _load_users_truth(source: Source, role: str, space: str | None, column: str | None) -> Truth:
    """Read a NATS-Bench folder if `source` is a folder, and a table otherwise."""
    if isinstance(source, str | Path) and isdir(user_path(source)):
        return TableFile(file=str(user_path(source)), space=space, column=column).truth()
    return read_truth(load_sheet(source, role), space, column)
