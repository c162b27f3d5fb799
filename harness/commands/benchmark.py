"""This module implements `harness.benchmark`, which looks up a benchmark's figures from Python."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from harness.core.console import warn
from harness.core.errors import HarnessError, MissingDataError, unknown_name_error
from harness.data.images.image_sets import IMAGE_SETS
from harness.data.tables.headers import matching_headers
from harness.data.truth import Truth
from harness.spaces.printed import architecture_text
from harness.spaces.sizes import Sizes

STANDARD_COLUMNS = {
    "val_accuracy": "validation",
    "seconds": "seconds",
    "val_accuracy_12": "validation_12",
    "seconds_12": "seconds_12",
}
"""This maps each optional column of the table, sizes aside, to its name in `Truth.measures`."""


class BenchmarkLookup:
    """A BenchmarkLookup gives the figures of a benchmark's architectures, as a table or one row at a time.

    Args:
        truth: The benchmark, or a user's table.
        measures: Further recorded figures to add as columns, by their names in `truth.measures`.
    """

    def __init__(self, truth: Truth, measures: Sequence[str] = ()) -> None:
        """Choose the table's columns, and print the benchmark's notes. No further figure is read yet.

        The sizes, which are parameters and FLOPs, are counted from the space's networks only if the data
        records neither. `measures` names recorded figures to add to the standard ones.
        """
        self.name = truth.name
        self.description = truth.description
        self.metric = truth.metric.label
        """This names what the column `accuracy` holds, with its unit."""
        self._truth = truth
        self._given_warnings: set[str] = set()
        self._measure_by_column = _choose_measures(truth, measures)
        # A table that records a size may have trained another network than the space builds.
        records_a_size = any(size in self._measure_by_column for size in Sizes._fields)
        self._sizes_to_count = [] if records_a_size else list(truth.countable_sizes)
        for note in truth.notes:
            warn(note)

    def __repr__(self) -> str:
        return f"<benchmark {self.name}: {len(self._truth.accuracies):,} architectures>"

    def table(self) -> pd.DataFrame:
        """Return the figures of every architecture.

        Returns:
            A new DataFrame, indexed by each architecture's canonical text. It has the column `accuracy`,
            which holds the benchmark's `metric`. Where they are known, it also has `val_accuracy`, `seconds`,
            `params` and `flops` (multiply-accumulates for one image). The seconds are those of a training
            on the authors' hardware. `val_accuracy_12` and `seconds_12` are of a training of 12 epochs.

        Examples:
            >>> import harness
            >>> list(harness.benchmark("nb201/organamnist").table())
            ['accuracy', 'val_accuracy', 'seconds', 'params']
        """
        table = self._recorded.copy()
        for size in self._sizes_to_count:
            table[size] = self._all_sizes[:, Sizes._fields.index(size)].copy()
        return table

    def query(self, arch: object) -> pd.Series:
        """Return one architecture's row of the table.

        Args:
            arch: The architecture, in any spelling that its space accepts.

        Returns:
            The figures by column name. The Series is named by the architecture's canonical text.

        Raises:
            HarnessError: The architecture is invalid, or the benchmark does not have it.

        Examples:
            >>> import harness
            >>> row = harness.benchmark("nb201/cifar10-analog").query((2, 2, 0, 2, 2, 3))
            >>> int(row["params"]), bool(90 < row["accuracy"] < 95)
            (1073466, True)
        """
        canonical = self._find(architecture_text(arch))
        values = list(self._recorded_rows[self._recorded.index.get_loc(canonical)])
        if self._sizes_to_count:
            assert self._truth.space is not None
            sizes = self._truth.space.sizes(canonical, self._classes)
            values += [getattr(sizes, size) for size in self._sizes_to_count]
        return pd.Series(values, self._columns, name=canonical)

    def _find(self, text: str) -> str:
        """Return the canonical text of an architecture that the benchmark has, or raise a HarnessError.

        If the space had to assume something in order to read the text, a warning says so once.
        """
        architectures, space = self._recorded.index, self._truth.space
        if text in architectures:
            return text
        if space is not None:
            canonical = self._to_canonical(text)
            self._warn_once(space.assumption(text))
            if canonical in architectures:
                return canonical
            text = canonical
        raise HarnessError(
            f"{self.name} does not have the architecture {text:.300}. "
            f"`.table().index` lists the {len(architectures):,} that it has."
        )

    def _warn_once(self, message: str) -> None:
        if message and message not in self._given_warnings:
            self._given_warnings.add(message)
            warn(message)

    @cached_property
    def _to_canonical(self) -> Callable[[str], str]:
        """Return the space's parser. It may complete a text from the benchmark, as a bare genotype needs."""
        assert self._truth.space is not None
        return self._truth.space.make_resolver(self._truth.accuracies.index)

    @cached_property
    def _recorded(self) -> pd.DataFrame:
        """Read the columns that the data records. Any that cannot be read are left out, with a warning.

        Each measure is a function that loads its column. Only a user's table has a `column`, which names the
        one that its accuracies came from.
        """
        # A damaged download stops everything, but an unclear column of a user's table only loses that column.
        is_users_table = bool(self._truth.column)
        tolerated_error = HarnessError if is_users_table else MissingDataError
        table = self._truth.accuracies.to_frame("accuracy")
        causes = {}
        for column, measure in self._measure_by_column.items():
            try:
                table[column] = self._truth.measures[measure]()
            except tolerated_error as error:
                causes[column] = str(error)
        if causes:
            distinct_causes = "\n".join(dict.fromkeys(causes.values()))
            warn(f"these columns of {self.name} are left out: {', '.join(causes)}.\n{distinct_causes}")
        return table

    @cached_property
    def _recorded_rows(self) -> np.ndarray:
        """Return the recorded columns as an array, in which a row is found far faster than in a DataFrame."""
        return np.asarray(self._recorded)

    @cached_property
    def _columns(self) -> pd.Index:
        """List the table's columns: those that the data records, and then the sizes that are counted."""
        return pd.Index([*self._recorded, *self._sizes_to_count])

    @cached_property
    def _classes(self) -> int:
        """Return the number of classes, on which sizes depend: the benchmark's own, or else its images'."""
        return self._truth.classes or IMAGE_SETS[self._truth.images].classes

    @cached_property
    def _all_sizes(self) -> np.ndarray:
        """Count the (n, 2) parameters and FLOPs of every architecture, in the order of the table's rows."""
        assert self._truth.space is not None
        return self._truth.space.sizes_of_many(self._recorded.index, self._classes)


def _choose_measures(truth: Truth, requested: Sequence[str]) -> dict[str, str]:
    """Map each recorded column of the table to its name in `truth.measures`.

    The standard columns and the sizes are taken if the data has them, and `requested` adds others.
    """
    chosen = {column: measure for column, measure in STANDARD_COLUMNS.items() if measure in truth.measures}
    for size in Sizes._fields:
        if matches := matching_headers(truth.measures, size):
            chosen[size] = matches[0]
    for measure in requested:
        if measure not in truth.measures:
            raise unknown_name_error(f"measure of {truth.name}", measure, truth.measures)
        if measure != "accuracy":  # That name is kept for the truth's column.
            chosen.setdefault(measure, measure)
    return chosen
