"""The keys of a selection suite, and their checks."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from harness.core.errors import HarnessError
from harness.core.options import DistinctList, Seeds
from harness.experiments.sample.methods import Method, complete_methods, list_methods
from harness.experiments.sample.settings import SampleSettings
from harness.experiments.sample.suite import SampleSuite
from harness.experiments.selection.experiment import SelectionExperiment
from harness.experiments.selection.summary import tabulate_selection
from harness.experiments.selection.table import SelectionTable
from harness.experiments.suite.document import Place
from harness.optimizers import Given
from harness.optimizers.sequential.favourites import MIN_LABELS, labels_for
from harness.rankers import Learned, Random


class SelectionSettings(SampleSettings):
    """docs/selection.md explains each key."""

    seeds: Seeds = list(range(20))
    budgets: DistinctList[Annotated[int, Field(ge=1, le=2000)]] = [10, 20, 50, 100]
    query: Literal["test", "validation"] | None = None
    limits: dict[str, Annotated[float, Field(gt=0)]] = {}


class SelectionSuite(SampleSuite[SelectionSettings]):
    kind, settings_model, table_model = "selection", SelectionSettings, SelectionTable
    tabulate = tabulate_selection

    def resolve_methods(self, places: Callable[[str], Place]) -> list[Method]:
        """Return the listed rankers and optimizers, and the random baseline unless it is listed.

        A learned ranker spends half of each budget on its labels, so an entry may not set them itself. A
        budget that gives fewer than MIN_LABELS is skipped for it. A ranker that reads learning curves is
        refused, because it would need every architecture to be trained in part.
        """
        settings, place = self.settings, places("methods")
        labels = sorted(
            {labels_for(budget) for budget in settings.budgets if labels_for(budget) >= MIN_LABELS}
        )
        for position, entry in enumerate(settings.methods):
            if isinstance(entry, dict) and (keys := entry.keys() & {"labels", "split"}):
                raise place.at(position, min(keys)).error("in a selection suite, `budgets` sets the labels.")
        methods = list_methods(settings, place, labels, split=None, optimizers=True)
        if readers := [method.label for method in methods if method.ranker.reads_curves]:
            raise place.error(f"{readers[0]} would train every architecture. List it in a ranking suite.")
        if not labels and any(isinstance(method.ranker, Learned) for method in methods):
            raise place.error(f"a ranker that learns needs one of `budgets` to be {2 * MIN_LABELS} or more.")
        return complete_methods(methods, [Random()], settings.batch_size)

    def input_files(self) -> list[Path]:
        """Return the user's files that the suite reads, with the `given` methods' lists of architectures."""
        given = [method.optimizer.path for method in self.methods if isinstance(method.optimizer, Given)]
        return [*super().input_files(), *given]

    def experiment(self, subject: str) -> SelectionExperiment:
        """Draw the sample of the benchmark `subject`, and return the experiment that searches it."""
        return SelectionExperiment(self, self.methods, *self.draw(subject))

    def sample_size(self, benchmark: str, population: int) -> int:
        """Return how many architectures to draw, and refuse a sample that is below the largest budget."""
        count = population if self.settings.architectures == "all" else self.settings.architectures
        budget = max(self.settings.budgets)
        if budget > count:
            raise HarnessError(
                f"a budget of {budget} needs more than {count} architectures. Lower `budgets`."
            )
        return super().sample_size(benchmark, population)
