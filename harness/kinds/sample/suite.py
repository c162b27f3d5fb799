"""A suite that pairs benchmarks with methods, checked as a whole."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from os.path import exists
from typing import Any, ClassVar, TypeVar

from harness.core.errors import HarnessError, unknown
from harness.data.benchmarks import BENCHMARKS, Benchmark
from harness.data.images import IMAGE_SETS, is_own_images
from harness.data.tables.truth import TableFile, is_table_file
from harness.data.truth import Truth
from harness.execution.executor import Executor
from harness.kinds.sample.experiment import SampleExperiment, draw_architectures
from harness.kinds.sample.methods import Method
from harness.kinds.sample.settings import FEWEST_SCORED, SampleSettings
from harness.report.table import Table
from harness.spaces import SPACES
from harness.suite.document import Place
from harness.suite.kind import Experiment, Suite

AnySample = TypeVar("AnySample", bound=SampleSettings)


class SampleSuite(Suite[AnySample]):
    tabulate: ClassVar[Callable[[Any, Executor], Table]]
    benchmarks: dict[str, Benchmark | TableFile]
    methods: list[Method]
    notes: list[str]

    @abstractmethod
    def resolve_methods(self, place: Callable[[str], Place]) -> list[Method]:
        """The listed methods, then any control or baseline that the list leaves out."""

    def resolve(self, place: Callable[[str], Place], whole: AnySample) -> None:
        settings = self.settings
        for key in ("benchmarks", "methods"):
            if not getattr(settings, key):
                raise place(key).error(f"list at least one; `nas-harness list` shows the {key}.")
        if settings.images is not None and settings.images not in IMAGE_SETS:
            self.settings = settings.model_copy(
                update={"images": _image_file(settings.images, place("images"))}
            )
        listed = place("benchmarks").each(settings.benchmarks, _benchmark, lambda found: found.name)
        self.benchmarks = {benchmark.name: benchmark for benchmark in listed}
        self.methods = self.resolve_methods(place)
        for benchmark in listed:
            if benchmark.size:
                with place("architectures").blamed():
                    self.sample_size(benchmark.name, benchmark.size)
        left_out = [str(entry) for entry in whole.benchmarks if entry not in settings.benchmarks]
        self.notes = [f"Tier {self.tier} leaves out {', '.join(left_out)}."] * bool(left_out)

    def subjects(self) -> Iterable[str]:
        return self.benchmarks

    def prepare(self, subject: str) -> Experiment:
        experiment = self.experiment(subject)
        return Experiment(partial(type(self).tabulate, experiment), experiment.task_megabytes)

    def experiment(self, subject: str) -> SampleExperiment:
        return SampleExperiment(self, self.methods, *self.draw(subject))

    def draw(self, subject: str) -> tuple[Truth, list[str]]:
        settings, truth = self.settings, self.benchmarks[subject].truth()
        count = self.sample_size(subject, len(truth.accuracies))
        sample = draw_architectures(truth.accuracies.index, count, settings.sample_seed, settings.development)
        return replace(truth, notes=(*self.notes, *truth.notes)), sample

    def sample_size(self, benchmark: str, population: int) -> int:
        count = population if self.settings.architectures == "all" else self.settings.architectures
        most_labels = max(max(method.labels) for method in self.methods)
        if count > population:
            raise HarnessError(f"{benchmark} has only {population:,}. Write 'all' for `architectures`.")
        if count - most_labels < FEWEST_SCORED:
            raise HarnessError(
                f"{most_labels} labels leave fewer than {FEWEST_SCORED} of {count} architectures "
                f"to score in tier {self.tier}. Raise `architectures` or lower `labels`."
            )
        return count


def _benchmark(entry: Any, place: Place) -> Benchmark | TableFile:
    if isinstance(entry, str) and (entry in BENCHMARKS or not is_table_file(place.path_of(entry))):
        return BENCHMARKS[entry]
    table = place.validate(TableFile, {"file": entry} if isinstance(entry, str) else entry)
    space = table.space and SPACES[table.space].name
    return TableFile(file=_existing(table.file, place), space=space, column=table.column)


def _image_file(images: str, place: Place) -> str:
    if not is_own_images(str(place.path_of(images))):
        raise place.error(unknown("image set", images, IMAGE_SETS))
    return _existing(images, place)


def _existing(name: str, place: Place) -> str:
    if not exists(path := place.path_of(name)):
        raise place.error(f"there is no file {path}. A path starts from the suite's folder.")
    return str(path)
