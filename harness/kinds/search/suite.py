"""One tier of a search suite, checked as a whole."""

from collections.abc import Callable
from functools import partial
from typing import Any

from harness.kinds.images.training import locate_datasets
from harness.kinds.search.experiment import SearchExperiment, SearchSettings
from harness.kinds.search.summary import tabulate_search
from harness.kinds.search.table import SearchTable
from harness.searchers import SEARCHERS, RandomCell, Searcher
from harness.suite.document import Place
from harness.suite.kind import Experiment, Suite


class SearchSuite(Suite[SearchSettings]):
    kind, settings_model, table_model = "search", SearchSettings, SearchTable
    datasets: list[str]
    methods: list[Searcher]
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


def _searcher(entry: Any, place: Place) -> Searcher:
    options = {"name": entry} if isinstance(entry, str) else entry
    if not (isinstance(options, dict) and isinstance(name := options.get("name"), str)):
        forms = "such as darts2, or {name: zo-darts+, twin: authors}"
        raise place.error(f"a method is a name, {forms}; not {entry!r:.80}.")
    return place.validate(SEARCHERS[name], {key: options[key] for key in options if key != "name"}, ("name",))
