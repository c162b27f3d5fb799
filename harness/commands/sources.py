"""Tables and truths, as commands and Python callers give them."""

from collections.abc import Sequence
from os.path import isdir
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from harness.core.errors import HarnessError
from harness.core.files import user_path
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.tables.formats import read_sheet
from harness.data.tables.sheet import Sheet, sheet_of
from harness.data.tables.truth import TableFile, is_table_file, read_truth
from harness.data.truth import Truth

Source: TypeAlias = str | Path | pd.DataFrame | pd.Series


def load_sheet(source: Source, role: str) -> Sheet:
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or ("score" if role == "scores" else "accuracy"))
    if isinstance(source, pd.DataFrame):
        return sheet_of(source, role)
    if not isinstance(source, str | Path):
        raise HarnessError(f"{role} must be a DataFrame or a path, not a {type(source).__name__}.")
    return read_sheet(user_path(source))


def load_truths(sources: Sequence[Source], space: str | None, column: str | None) -> list[Truth]:
    """`space` and `column` are for those that are no benchmark."""
    if not sources:
        raise HarnessError("give at least one truth.")
    named = [
        BENCHMARKS[its]
        if isinstance(its, str) and (its in BENCHMARKS or not is_table_file(user_path(its)))
        else None
        for its in sources
    ]
    for benchmark in filter(None, named) if all(named) else ():
        if column or space not in (None, benchmark.space):
            raise HarnessError(
                f"{benchmark.name} has its own space and column. Leave out --space and --column."
            )
    roles = ["truth"] if len(sources) == 1 else [f"truth {number + 1}" for number in range(len(sources))]

    def own(source: Source, role: str) -> Truth:
        if isinstance(source, str | Path) and isdir(folder := user_path(source)):
            return TableFile(file=str(folder), space=space, column=column).truth()
        return read_truth(load_sheet(source, role), space, column)

    truths = [
        benchmark.truth() if benchmark else own(source, role)
        for benchmark, source, role in zip(named, sources, roles, strict=True)
    ]
    names = [truth.name for truth in truths]
    if twice := [name for name in names if names.count(name) > 1]:
        raise HarnessError(f"two truths are called {twice[0]}. Leave one out, or rename its file.")
    return truths
