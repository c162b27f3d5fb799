"""What a kind of experiment is: a subclass of `Suite`, with its settings and its table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, TypeVar

from harness.core.options import Strict
from harness.execution.executor import Executor
from harness.experiments.suite.document import Place
from harness.report.table import Table

AnySettings = TypeVar("AnySettings", bound=Strict)


class Experiment(NamedTuple):
    """One suite on one benchmark or image set, with its data in hand."""

    run: Callable[[Executor], Table]
    task_megabytes: int = 0
    """Roughly the most memory that one task takes. It limits the worker count."""


@dataclass
class Suite(ABC, Generic[AnySettings]):
    """One tier of one part of a suite file."""

    kind: ClassVar[str]
    settings_model: ClassVar[type[Strict]]
    """Its fields are the kind's keys. Each needs a default, since a tier names only some."""
    table_model: ClassVar[type[Table]]

    name: str
    description: str
    tier: str
    settings: AnySettings

    def resolve(self, place: Callable[[str], Place], whole: AnySettings) -> None:
        """Check the settings together, and look up what they name, without reading any data.

        `place` says where a key is set for this tier, and `whole` is the full tier.
        """

    def input_files(self) -> list[Path]:
        """Return the user's tables that the suite reads, which its report must not replace."""
        return []

    @abstractmethod
    def subjects(self) -> Iterable[str]:
        """Each benchmark or image set gets a table."""

    @abstractmethod
    def prepare(self, subject: str) -> Experiment:
        """Finds every fault in the data before any work. A `MissingDataError` makes it "not run"."""
