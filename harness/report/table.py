"""What a table of any kind gives to the report and to `compare`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel

from harness.report.layout import Answer, Section
from harness.report.pictures import Picture

Record = dict[str, Any]
"""One row of a CSV file. An `Interval` fills three columns, and a key that is no column is ignored."""
OTHERS = "*"
"""As the name of a column, it stands for every further key of the records."""
Part = tuple[Section, Callable[[], list[Picture]]]
"""A section, and what draws its figures."""


class Watched(NamedTuple):
    """What `compare` reads of a kind's first CSV file, and of its entries in provenance.json."""

    subject: str
    """The column, and the table's field, that names the data."""
    metrics: tuple[str, ...]
    """One with no interval of its own borrows the width of the first's."""
    protocol: tuple[str, ...] = ()
    """Fields in which two tables must agree to be compared."""
    row_names: tuple[str, ...] = ("method",)
    row_protocol: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()
    """Columns that no machine can change."""
    platform: str = ""
    """The field that says where it was computed."""
    chaotic: bool = False
    """Whether other rounding gives a single seed another outcome altogether."""
    tag: str = ""
    """Tells its tables from those of an earlier kind on the same data."""


class Table(BaseModel, ABC):
    """One suite on one benchmark or image set. Its fields are all that its report is made from."""

    listed_under: ClassVar[str]
    """In results.json and provenance.json."""
    columns: ClassVar[dict[str, dict[str, Any]]]
    """By CSV file, the type of each column. The first file's name is the kind's."""
    watched: ClassVar[Watched]

    suite: str

    @abstractmethod
    def section(self) -> Section: ...

    @abstractmethod
    def records(self) -> dict[str, list[Record]]:
        """By CSV file. Each also gets the table's suite and subject."""

    def figures(self, stem: str) -> list[Picture]:
        """Their names begin with `stem`."""
        return []

    @classmethod
    def parts(cls, tables: Sequence[Self], stems: Sequence[str]) -> list[Part]:
        """All of a report's tables of this kind, which may put an overview before them."""
        return [(its.section(), partial(its.figures, stem)) for its, stem in zip(tables, stems, strict=True)]

    @classmethod
    def answers(cls, tables: Sequence[Self]) -> list[Answer]:
        """What a long report opens with, in place of each table's own finding."""
        return []

    @classmethod
    def extracts(cls, tables: Sequence[Self]) -> dict[str, list[Section]]:
        """What also gets files of its own, by their stem, to be put in a paper."""
        return {}

    @property
    def subject(self) -> tuple[str, str]:
        return self.suite, getattr(self, self.watched.subject)

    @property
    def machines(self) -> list[str]:
        return getattr(self, self.watched.platform, [])

    @property
    def checksum(self) -> str:
        """Of its data."""
        return ""

    @property
    def breakdowns(self) -> int:
        """Results whose computation went wrong, to which `--strict` objects."""
        return 0

    def provenance(self) -> dict[str, Any]:
        return self.model_dump(exclude={"rows"})
