"""A search suite, which pairs image sets with optimizers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from harness.experiments.images.training import locate_datasets
from harness.experiments.search.experiment import SearchExperiment, SearchSettings
from harness.experiments.search.summary import tabulate_search
from harness.experiments.search.table import SearchTable
from harness.experiments.suite.document import Place
from harness.experiments.suite.kind import Experiment, Suite
from harness.optimizers import Given, Optimizer, RandomCell
from harness.optimizers.by_name import make_optimizer


class SearchSuite(Suite[SearchSettings]):
    kind = "search"
    settings_model = SearchSettings
    table_model = SearchTable
    datasets: list[str]
    methods: list[Optimizer]
    """The listed methods come first, and then the controls that the list leaves out."""

    def resolve(self, place: Callable[[str], Place], whole: SearchSettings) -> None:
        """Find the image sets and the optimizers that the suite names.

        Each optimizer's control is added unless it is listed, and so is a random cell. `place` locates a key
        for error messages, and `whole`, the settings of the full tier, is not needed here.
        """
        self.datasets = locate_datasets(self.settings, place("datasets"))
        if not self.settings.methods:
            raise place("methods").error("list at least one; `nas-harness list searches` shows them.")
        listed = place("methods").resolve_each(self.settings.methods, _optimizer)
        controls = [control for optimizer in listed if (control := optimizer.control())]
        self.methods = list(dict.fromkeys([*listed, *controls, RandomCell()]))

    def input_files(self) -> list[Path]:
        """Return the files of cells that the `given` methods read, so that no report replaces them."""
        return [method.path for method in self.methods if isinstance(method, Given)]

    def data_names(self) -> list[str]:
        """Return the name or path of each image set. The suite gives one table for each."""
        return self.datasets

    def prepare(self, subject: str) -> Experiment:
        """Load the image set `subject`, and return the work that will give its table."""
        experiment = SearchExperiment(self, self.methods, subject)
        return Experiment(partial(tabulate_search, experiment), experiment.task_megabytes)


def _optimizer(entry: Any, place: Place) -> Optimizer:
    """Return the optimizer that one entry of `methods` names."""
    options = dict(entry) if isinstance(entry, dict) else {"name": entry}
    name = options.pop("name", None)
    if not isinstance(name, str):
        forms = "such as darts2, or {name: zo-darts+, twin: authors}"
        raise place.error(f"a method is a name, {forms}; not {entry!r:.80}.")
    return make_optimizer(name, options, partial(place.validate, other_keys=("name",)), place.file.parent)
