"""This module defines `Suite`, the contract that each kind of experiment implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from harness.core.options import StrictModel
from harness.execution.executor import Executor
from harness.experiments.suite.document import Place
from harness.report.table import Table

AnySettings = TypeVar("AnySettings", bound=StrictModel)


class Experiment(NamedTuple):
    """An Experiment is one suite on one benchmark or image set, with its data loaded and ready to run.

    Attributes:
        run: A function that does the work on an executor, and returns the table of results.
        task_megabytes: An estimate of the most memory that one task takes. It limits the number of workers.
    """

    run: Callable[[Executor], Table]
    task_megabytes: int = 0


@dataclass
class Suite(ABC, Generic[AnySettings]):
    """A Suite holds the settings of one tier of one part of a suite file, and turns them into experiments.

    To add a kind of experiment, write a subclass that sets the three class attributes and implements
    `data_names` and `prepare`, and list it in `harness.experiments.registry.KINDS`. It then gets tiers,
    includes, the report and `compare`.

    Loading a file calls `resolve` for every tier. Running it calls `prepare` for each benchmark or image
    set of the chosen tier, and only then runs the experiments. So a mistake is found before any work.

    Attributes:
        kind: The value of the key `kind` that selects this class.
        settings_model: The model whose fields are the keys of this kind. Each field needs a default, because
            a tier sets only some of them.
        table_model: The class of the tables that the experiments return.
        variants: Other classes of the same `kind`, each under the key whose presence in a file selects it.
        name: The suite's name, which its tables show.
        description: The text that `nas-harness list suites` shows.
        tier: The name of the tier, such as "quick".
        settings: The values of the keys in this tier.

    Example:
        >>> class DiceSettings(StrictModel):
        ...     dice: list[str] = []
        >>> class DiceTable(Table):
        ...     die: str
        ...     def section(self): ...
        ...     def records(self): ...
        >>> class DiceSuite(Suite[DiceSettings]):
        ...     kind = "dice"
        ...     settings_model = DiceSettings
        ...     table_model = DiceTable
        ...
        ...     def data_names(self):
        ...         return self.settings.dice
        ...
        ...     def prepare(self, data_name):
        ...         return Experiment(run=lambda executor: DiceTable(suite=self.name, die=data_name))
        >>> suite = DiceSuite("demo", "Throw a die.", "full", DiceSettings(dice=["d6"]))
        >>> [suite.prepare(name).run(None) for name in suite.data_names()]
        [DiceTable(suite='demo', from_reference=False, die='d6')]
    """

    kind: ClassVar[str]
    settings_model: ClassVar[type[StrictModel]]
    table_model: ClassVar[type[Table]]
    variants: ClassVar[dict[str, type["Suite[Any]"]]] = {}

    name: str
    description: str
    tier: str
    settings: AnySettings

    def resolve(self, place_of: Callable[[str], Place], full_tier: AnySettings, /) -> None:
        """Check the settings against each other, and look up what they name, without reading any data.

        Each key has already been validated alone. A subclass keeps what it looks up in its own attributes.

        Args:
            place_of: Returns the file and line at which a key is set for this tier, for error messages.
            full_tier: The settings of the tier `full`, with which a smaller tier may be compared.

        Raises:
            HarnessError: If the settings contradict each other, or name something unknown.
        """

    def input_files(self) -> list[Path]:
        """Return the user's tables that the suite reads, so that its report never replaces them."""
        return []

    @abstractmethod
    def data_names(self) -> Iterable[str]:
        """List the data that the suite runs on.

        Returns:
            The name of each benchmark or image set. Each gets one experiment and one table.
        """

    @abstractmethod
    def prepare(self, data_name: str, /) -> Experiment:
        """Load and check the data of one experiment, without scoring or training anything.

        Args:
            data_name: One of the names that `data_names` returns.

        Returns:
            The experiment, ready to run.

        Raises:
            MissingDataError: If the data is not on this machine. The report then lists it as "not run", and
                the other experiments go ahead.
            HarnessError: If the data is damaged, or does not suit the settings. This stops the run.
        """
