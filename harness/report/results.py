"""This module holds everything that a run found. A report is made from it, and saves it as results.json."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, create_model

from harness.report.table import Table

FORMAT_VERSION = 1
AnyTable = TypeVar("AnyTable", bound=Table)


class NotRun(BaseModel):
    """A NotRun records that a suite skipped a benchmark or image set, because its data is missing."""

    suite: str
    benchmark: str
    reason: str

    @property
    def suite_and_data(self) -> tuple[str, str]:
        """Return the suite and its benchmark or image set, by which this entry is matched to a table."""
        return self.suite, self.benchmark


class _ResultsFile(BaseModel, extra="forbid"):
    """This model checks the keys of results.json. `Results.load` adds a list for each kind of table."""

    format: Literal[1] = 1
    created: str
    versions: dict[str, str]
    not_run: list[NotRun] = []


def _current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _installed_versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("nas-harness", "torch", "numpy")}
    return packages | {"python": platform.python_version()}


@dataclass(frozen=True)
class Results:
    """A Results object holds the tables of a run, and says when and with what they were computed.

    Attributes:
        kinds: Every subclass of `Table` in the order of a report, whether or not the run has such a table.
        tables: The tables that were computed.
        not_run: The benchmarks that were skipped because their data is missing.
        created: The time at which the run ended, in ISO format.
        versions: The versions of Python and of the main packages, by name.

    Example:
        >>> import json
        >>> results = Results([], [], [NotRun(suite="nb201", benchmark="nb201/cifar10", reason="No data.")])
        >>> Results.load(json.dumps(results.dump()), kinds=[]) == results
        True
    """

    kinds: Sequence[type[Table]]
    tables: list[Table]
    not_run: list[NotRun] = field(default_factory=list)
    created: str = field(default_factory=_current_time)
    versions: dict[str, str] = field(default_factory=_installed_versions)

    def of(self, kind: type[AnyTable]) -> list[AnyTable]:
        """Return the tables whose class is exactly `kind`."""
        return [table for table in self.tables if type(table) is kind]

    def dump(self, describe: Callable[[Table], dict[str, Any]] = Table.model_dump) -> dict[str, Any]:
        """Return the content of results.json. `describe` gives the entry of each table.

        The tables are listed by kind, that is, by class. `not_run` lists the experiments whose data was
        missing.
        """
        document: dict[str, Any] = {
            "format": FORMAT_VERSION,
            "created": self.created,
            "versions": self.versions,
        }
        for kind in self.kinds:
            document[kind.json_key] = [describe(table) for table in self.of(kind)]
        document["not_run"] = [entry.model_dump() for entry in self.not_run]
        return document

    @classmethod
    def load(cls, text: str, kinds: Sequence[type[Table]]) -> "Results":
        """Parse the text of results.json.

        A file that lists another kind of table raises a `ValidationError`, since those tables would be lost.
        """
        # Pydantic takes each field as (type, default).
        table_fields: dict[str, Any] = {kind.json_key: (list[kind], []) for kind in kinds}  # type: ignore[valid-type]
        file_model = create_model("ResultsFile", __base__=_ResultsFile, **table_fields)
        saved = file_model.model_validate_json(text)
        tables = [table for key in table_fields for table in getattr(saved, key)]
        return cls(kinds, tables, saved.not_run, saved.created, saved.versions)

    def merged_into(self, earlier: "Results") -> "Results":
        """Return these results together with what remains of an earlier report, as `run --keep` does.

        A suite that was run again replaces all its earlier tables of the same kind, except those whose data
        is missing this time. Each suite keeps its position in the report.
        """
        skipped = {entry.suite_and_data for entry in self.not_run}
        rerun_suites = {(type(table), table.suite) for table in self.tables}
        kept_tables = [
            table
            for table in earlier.tables
            if (type(table), table.suite) not in rerun_suites or table.suite_and_data in skipped
        ]
        suite_order = earlier._suite_names() + self._suite_names()
        tables = sorted(
            self.tables + kept_tables,
            key=lambda table: (self.kinds.index(type(table)), suite_order.index(table.suite)),
        )

        skipped_only_earlier = [entry for entry in earlier.not_run if entry.suite_and_data not in skipped]
        with_table = {table.suite_and_data for table in tables}
        not_run = [
            entry for entry in skipped_only_earlier + self.not_run if entry.suite_and_data not in with_table
        ]
        versions = _merge_versions(self.versions, earlier.versions) if kept_tables else self.versions
        return replace(self, tables=tables, not_run=not_run, versions=versions)

    def _suite_names(self) -> list[str]:
        """Return the suite of each table, and then of each skipped benchmark. Names may repeat."""
        return [table.suite for table in self.tables] + [entry.suite for entry in self.not_run]


def _merge_versions(current: dict[str, str], earlier: dict[str, str]) -> dict[str, str]:
    """List, for each current package, all its versions that a merged report used, such as "2.11, 2.13"."""
    merged = {}
    for package, current_version in current.items():
        earlier_versions = earlier.get(package, current_version).split(", ")
        merged[package] = ", ".join(sorted({current_version, *earlier_versions}))
    return merged
