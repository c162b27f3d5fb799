"""A suite that pairs benchmarks with methods, checked as a whole."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from os.path import exists
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from harness.core.errors import HarnessError, unknown
from harness.core.files import read_text
from harness.core.options import MAX_SEEDS
from harness.data.benchmarks.registry import BENCHMARKS, Benchmark
from harness.data.images.image_sets import IMAGE_SETS, is_own_images
from harness.data.tables.truth import TableFile, is_table_file
from harness.data.truth import Truth
from harness.execution.executor import Executor
from harness.experiments.sample.experiment import SampleExperiment, draw_architectures
from harness.experiments.sample.methods import Method
from harness.experiments.sample.settings import MAX_DRAWS, MIN_SCORED, SampleSettings
from harness.experiments.suite.document import Place
from harness.experiments.suite.kind import Experiment, Suite
from harness.rankers.score_file import ScoreColumn
from harness.report.table import Table
from harness.spaces import SPACES
from harness.spaces.names import Names

AnySample = TypeVar("AnySample", bound=SampleSettings)


class SampleSuite(Suite[AnySample]):
    tabulate: ClassVar[Callable[[Any, Executor], Table]]
    benchmarks: dict[str, Benchmark | TableFile]
    methods: list[Method]
    notes: list[str]
    excluded: list[str]
    """The architectures in the file that `exclude` names, as they are written there."""

    @abstractmethod
    def resolve_methods(self, place: Callable[[str], Place]) -> list[Method]:
        """The listed methods, then any control or baseline that the list leaves out."""

    def resolve(self, place: Callable[[str], Place], whole: AnySample) -> None:
        settings = self.settings
        for key in ("benchmarks", "methods"):
            if not getattr(settings, key):
                raise place(key).error(f"list at least one; `nas-harness list` shows the {key}.")
        _check_seed_counts(settings, place)
        self.excluded = []
        if settings.exclude is not None:
            path = _existing(settings.exclude, place("exclude"))
            self.settings = settings = settings.model_copy(update={"exclude": path})
            self.excluded = _read_lines(Path(path))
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

    def input_files(self) -> list[Path]:
        files = [table.file for table in self.benchmarks.values() if isinstance(table, TableFile)]
        files += [method.ranker.file for method in self.methods if isinstance(method.ranker, ScoreColumn)]
        if self.settings.exclude is not None:
            files.append(self.settings.exclude)
        return list(map(Path, files))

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
        notes = [*self.notes, *truth.notes]
        if self.excluded:
            sample = self._without_excluded(sample, truth)
            notes.append(
                f"Of the {count:,} architectures drawn, {count - len(sample):,} are left out because each "
                f"computes the same function as one in {Path(str(settings.exclude)).name}."
            )
        return replace(truth, notes=tuple(notes)), sample

    def _without_excluded(self, sample: list[str], truth: Truth) -> list[str]:
        space = truth.space or Names({})
        try:
            find = space.finder(truth.accuracies.index)
            functions = {space.function(find(arch)) for arch in self.excluded}
        except HarnessError as error:
            raise HarnessError(f"{self.settings.exclude} does not fit {truth.name}: {error}") from None
        kept = [arch for arch in sample if space.function(arch) not in functions]
        if len(kept) < max(max(method.labels) for method in self.methods) + MIN_SCORED:
            raise HarnessError(
                f"`exclude` leaves only {len(kept):,} of the {len(sample):,} architectures drawn from "
                f"{truth.name}. Raise `architectures`."
            )
        return kept

    def sample_size(self, benchmark: str, population: int) -> int:
        count = population if self.settings.architectures == "all" else self.settings.architectures
        most_labels = max(max(method.labels) for method in self.methods)
        if count > population:
            raise HarnessError(f"{benchmark} has only {population:,}. Write 'all' for `architectures`.")
        if count - most_labels < MIN_SCORED:
            raise HarnessError(
                f"{most_labels} labels leave fewer than {MIN_SCORED} of {count} architectures "
                f"to score in tier {self.tier}. Raise `architectures` or lower `labels`."
            )
        return count


def _check_seed_counts(settings: SampleSettings, place: Callable[[str], Place]) -> None:
    """Refuse lists of seeds whose combinations are too many, before any of them is formed."""
    draws = len(settings.proxy_seeds) * len(settings.batch_seeds or [0])
    if draws > MAX_DRAWS:
        raise place("proxy_seeds").error(
            f"`proxy_seeds` and `batch_seeds` give {draws:,} draws of weights and batch, and the limit is "
            f"{MAX_DRAWS:,}. List fewer."
        )
    runs = draws * len(settings.seeds)
    if runs > MAX_SEEDS:
        raise place("seeds").error(
            f"each seed goes with each of {draws:,} draws of weights and batch. That is {runs:,} runs of a "
            f"method, and the limit is {MAX_SEEDS:,}. List fewer seeds."
        )


def _read_lines(path: Path) -> list[str]:
    lines = [line.strip() for line in read_text(path, 100).splitlines()]
    return [line for line in lines if line and not line.startswith("#")]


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
