"""A search suite, which pairs image sets with optimizers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness.experiments.images.training import locate_datasets
from harness.experiments.search.benchmark.suite import BenchmarkSearchSuite
from harness.experiments.search.experiment import SearchExperiment, SearchSettings
from harness.experiments.search.methods import resolve_methods
from harness.experiments.search.summary import tabulate_search
from harness.experiments.search.table import SearchTable
from harness.experiments.suite.document import Place
from harness.experiments.suite.kind import Experiment, Suite
from harness.optimizers import Given, Optimizer


class SearchSuite(Suite[SearchSettings]):
    kind = "search"
    settings_model = SearchSettings
    table_model = SearchTable
    variants = {"benchmarks": BenchmarkSearchSuite}
    datasets: list[str]
    methods: list[Optimizer]
    """The listed methods come first, and then the controls that the list leaves out."""

    def resolve(self, place: Callable[[str], Place], whole: SearchSettings) -> None:
        """Find the image sets and the optimizers that the suite names.

        A random cell is added, and so is each optimizer's control unless the suite turns `controls` off.
        `place` locates a key for error messages. `whole`, the settings of the full tier, is not needed here.
        """
        self.datasets = locate_datasets(self.settings, place("datasets"))
        self.methods = resolve_methods(self.settings.methods, place("methods"), self.settings.controls)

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
