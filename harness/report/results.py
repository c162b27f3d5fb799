"""What a run found: all that a report is made from. It is saved as results.json."""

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
    suite: str
    benchmark: str
    reason: str

    @property
    def subject(self) -> tuple[str, str]:
        return self.suite, self.benchmark


@dataclass(frozen=True)
class Results:
    kinds: Sequence[type[Table]]
    """Every kind of table, present or not, in the report's order."""
    tables: list[Table]
    not_run: list[NotRun] = field(default_factory=list)
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    versions: dict[str, str] = field(default_factory=lambda: _versions())

    def of(self, kind: type[AnyTable]) -> list[AnyTable]:
        return [table for table in self.tables if type(table) is kind]

    def dump(self, describe: Callable[[Table], dict[str, Any]] = Table.model_dump) -> dict[str, Any]:
        tables = {kind.listed_under: list(map(describe, self.of(kind))) for kind in self.kinds}
        head = {"format": FORMAT_VERSION, "created": self.created, "versions": self.versions}
        return head | tables | {"not_run": [entry.model_dump() for entry in self.not_run]}

    @classmethod
    def load(cls, text: str, kinds: Sequence[type[Table]]) -> "Results":
        """Raises a ValueError for a kind that it does not know, whose tables would otherwise be lost."""
        lists: dict[str, Any] = {kind.listed_under: (list[kind], []) for kind in kinds}  # type: ignore[valid-type]
        saved = create_model("Saved", __base__=_Saved, **lists).model_validate_json(text)
        tables = [table for name in lists for table in getattr(saved, name)]
        return cls(kinds, tables, saved.not_run, saved.created, saved.versions)

    def after(self, earlier: "Results") -> "Results":
        """A suite that gave tables again replaces its old ones, but for any whose data is missing now."""
        missing, rerun = {its.subject for its in self.not_run}, {(type(t), t.suite) for t in self.tables}
        kept = [t for t in earlier.tables if (type(t), t.suite) not in rerun or t.subject in missing]
        order = [its.subject[0] for side in (earlier, self) for its in side.tables + side.not_run]
        tables = sorted(self.tables + kept, key=lambda t: (self.kinds.index(type(t)), order.index(t.suite)))
        not_run = [entry for entry in earlier.not_run if entry.subject not in missing] + self.not_run
        not_run = [entry for entry in not_run if entry.subject not in {table.subject for table in tables}]
        versions = {
            name: ", ".join(sorted({own, *earlier.versions.get(name, own).split(", ")})) if kept else own
            for name, own in self.versions.items()
        }
        return replace(self, tables=tables, not_run=not_run, versions=versions)


class _Saved(BaseModel, extra="forbid"):
    format: Literal[1] = 1
    created: str
    versions: dict[str, str]
    not_run: list[NotRun] = []


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("nas-harness", "torch", "numpy")}
    return packages | {"python": platform.python_version()}
