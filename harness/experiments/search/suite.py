"""One tier of a search suite, checked as a whole."""

from collections.abc import Callable
from functools import partial
from typing import Any

from harness.experiments.images.training import locate_datasets
from harness.experiments.search.experiment import SearchExperiment, SearchSettings
from harness.experiments.search.summary import tabulate_search
from harness.experiments.search.table import SearchTable
from harness.experiments.suite.document import Place
from harness.experiments.suite.kind import Experiment, Suite
from harness.optimizers import OPTIMIZERS, Optimizer, RandomCell


class SearchSuite(Suite[SearchSettings]):
    kind, settings_model, table_model = "search", SearchSettings, SearchTable
    datasets: list[str]
    methods: list[Optimizer]
    """Those listed, then the controls that the list leaves out."""

    def resolve(self, place: Callable[[str], Place], whole: SearchSettings) -> None:
        self.datasets = locate_datasets(self.settings, place("datasets"))
        if not self.settings.methods:
            raise place("methods").error("list at least one; `nas-harness list searches` shows them.")
        listed = place("methods").each(self.settings.methods, _searcher)
        controls = [control for searcher in listed if (control := searcher.control())]
        self.methods = list(dict.fromkeys([*listed, *controls, RandomCell()]))

    def subjects(self) -> list[str]:
        return self.datasets

    def prepare(self, subject: str) -> Experiment:
        experiment = SearchExperiment(self, self.methods, subject)
        return Experiment(partial(tabulate_search, experiment), experiment.task_megabytes)


def _searcher(entry: Any, place: Place) -> Optimizer:
    options = {"name": entry} if isinstance(entry, str) else entry
    if not (isinstance(options, dict) and isinstance(name := options.get("name"), str)):
        forms = "such as darts2, or {name: zo-darts+, twin: authors}"
        raise place.error(f"a method is a name, {forms}; not {entry!r:.80}.")
    return place.validate(
        OPTIMIZERS[name], {key: options[key] for key in options if key != "name"}, ("name",)
    )
