"""This module defines `Table`, the contract between an experiment's results and the report."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BaseModel

from harness.report.layout import Section, SummaryLine
from harness.report.pictures import Picture
from harness.report.shipped import marked

Record = dict[str, Any]
"""A Record is one row of a CSV file, by column name.

An `Interval` under NAME fills the columns NAME, NAME_low and NAME_high. Unknown keys are ignored.
"""
EXTRA_COLUMNS = "*"
"""This name in `Table.columns` stands for every key of the records that has no column of its own."""
Part = tuple[Section, Callable[[], list[Picture]]]
"""A Part is a section, and a function that draws its figures. Drawing is slow, so it happens on demand."""


class ComparisonSpec(NamedTuple):
    """This tuple tells `nas-harness compare` how to compare two tables of one kind.

    Columns are those of the kind's main CSV file. Fields are those of the table, as provenance.json has them.

    Attributes:
        data_field: The column, and the field, that names the table's data, such as "benchmark".
        metrics: The columns whose values are compared. One without an interval borrows the first one's width.
        protocol: The fields in which two tables must agree to be comparable.
        row_names: The columns that together identify a row.
        row_protocol: The columns in which two rows must agree to be comparable.
        counts: The columns that count a cost. They do not depend on the machine, so any change in one counts.
        platform: The field that lists the machines on which the table was computed.
        sensitive_to_rounding: True if different rounding can give one seed a wholly different outcome.
        tag: A suffix for the table's name, which separates it from another kind's table on the same data.
        better: The direction in which the metrics improve. It is "neither" if the table judges no method, as
            a ground truth does. Then no change in it is an improvement, not even a lower count.
        failures_out_of: The column with the size of the sample, if `failed` counts architectures whose score
            failed. Other rounding can make a few more of those fail, which does not hold for whole runs.
    """

    data_field: str
    metrics: tuple[str, ...]
    protocol: tuple[str, ...] = ()
    row_names: tuple[str, ...] = ("method",)
    row_protocol: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()
    platform: str = ""
    sensitive_to_rounding: bool = False
    tag: str = ""
    better: Literal["higher", "lower", "neither"] = "higher"
    failures_out_of: str = ""


class Table(BaseModel, ABC):
    """A Table holds the results of one suite on one benchmark or image set.

    Each kind of experiment has one subclass. It sets the three class attributes, declares its results as
    fields, and implements `section` and `records`. The other methods are optional.

    The fields are saved in results.json, and the whole report is made from them. So that an earlier
    release's file still loads, give every new field a default.

    Attributes:
        json_key: The key under which results.json and provenance.json list the tables of this kind.
        columns: The type of each column, by the name of the CSV file and then of the column. The first file
            is the main one: `compare` reads it, and the LaTeX file is named after it.
        comparison_spec: The columns and fields that `compare` reads.
        suite: The name of the suite that produced the table.
        from_reference: True if the table was read from the reference results, and not computed here.

    Example:
        >>> from harness.report.layout import Grid
        >>> class ErrorTable(Table):
        ...     json_key = "errors"
        ...     columns = {"errors": {"suite": object, "dataset": object, "method": object, "error": float}}
        ...     comparison_spec = ComparisonSpec("dataset", metrics=("error",), better="lower")
        ...     dataset: str
        ...     error: float
        ...
        ...     def section(self):
        ...         grid = Grid("Test error", ["Method", "Error"], [["mine", f"{self.error:.2f}"]])
        ...         return Section(f"{self.suite}: {self.dataset}", {}, [grid], [], ["Lower is better."])
        ...
        ...     def records(self):
        ...         return {"errors": [{"method": "mine", "error": self.error}]}
        >>> table = ErrorTable(suite="demo", dataset="digits", error=0.25)
        >>> table.section().title
        'demo: digits'
        >>> table.provenance()
        {'suite': 'demo', 'from_reference': False, 'dataset': 'digits', 'error': 0.25}
    """

    json_key: ClassVar[str]
    columns: ClassVar[dict[str, dict[str, Any]]]
    comparison_spec: ClassVar[ComparisonSpec]

    suite: str
    from_reference: bool = False

    @abstractmethod
    def section(self) -> Section:
        """Describe the table for a reader.

        Returns:
            The table's section of the report, in plain text. Its title must be unique within a report.
        """

    @abstractmethod
    def records(self) -> dict[str, list[Record]]:
        """Describe the table for a program.

        Returns:
            The rows of each CSV file in `columns`, by the file's name. The report adds the column `suite`,
            and the column that names the data, to every row.
        """

    def figures(self, stem: str) -> list[Picture]:
        """Draw the table's figures.

        Args:
            stem: A prefix that is unique to this table. Each figure's name must begin with it.

        Returns:
            The figures, in the order of display. By default there are none.
        """
        return []

    @classmethod
    def parts(cls, tables: Sequence[Self], stems: Sequence[str]) -> list[Part]:
        """Arrange a report's tables of this kind. Override it to put an overview in front of them.

        Args:
            tables: All of the report's tables of this kind. There may be none.
            stems: The prefix of each table's figure names.

        Returns:
            Each section in the order of reading, with a function that draws its figures.
        """
        return [
            (marked(table.section(), [table]), partial(table.figures, stem))
            for table, stem in zip(tables, stems, strict=True)
        ]

    @classmethod
    def summary_lines(cls, tables: Sequence[Self]) -> list[SummaryLine]:
        """Summarise the tables of this kind for the top of a long report.

        Args:
            tables: All of the report's tables of this kind. There is at least one.

        Returns:
            The lines of the summary. If no kind returns any, the report lists each table's own finding.
        """
        return []

    @classmethod
    def extracts(cls, tables: Sequence[Self]) -> dict[str, list[Section]]:
        """Build the sections that get their own LaTeX, Markdown and HTML files, for use in a paper.

        Args:
            tables: All of the report's tables of this kind. There may be none.

        Returns:
            The sections of each file, by its name without a suffix. The names must not depend on `tables`,
            because the report checks its file names before any table exists.
        """
        return {}

    @classmethod
    def main_file(cls) -> str:
        """Return the name, without a suffix, of the main CSV file of this kind of table."""
        return next(iter(cls.columns))

    @property
    def data_name(self) -> str:
        """Return the name of the table's benchmark or image set."""
        name: str = getattr(self, self.comparison_spec.data_field)
        return name

    @property
    def suite_and_data(self) -> tuple[str, str]:
        """Return the names of the suite and of its benchmark or image set, which identify the experiment."""
        return self.suite, self.data_name

    @property
    def machines(self) -> list[str]:
        """Return a description of each machine on which the results were computed.

        `comparison_spec.platform` names the field that lists them. A kind of table without one gives none.
        """
        return getattr(self, self.comparison_spec.platform, [])

    @property
    def checksum(self) -> str:
        """Return the checksum of the table's input data, which the report shows under "Provenance".

        A subclass overrides this. By default there is none, and the text is empty.
        """
        return ""

    @property
    def breakdowns(self) -> int:
        """Return the number of results whose computation went wrong. Any makes `run --strict` fail.

        A subclass whose results can fail overrides this.
        """
        return 0

    def provenance(self) -> dict[str, Any]:
        """Return the table's entry in provenance.json. By default, it has every field except `rows`.

        That file says how the results were made. `rows` is the field in which a subclass keeps the results.
        """
        return self.model_dump(exclude={"rows"})
