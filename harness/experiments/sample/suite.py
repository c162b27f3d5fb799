"""The base class of ranking and selection suites, which run each method on a sample of each benchmark."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from os.path import exists
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from harness.core.errors import HarnessError, unknown_name_error
from harness.core.files import read_text
from harness.core.options import MAX_SEEDS
from harness.data.benchmarks.registry import BENCHMARKS, Benchmark
from harness.data.images.image_sets import IMAGE_SETS, is_image_set_path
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
from harness.spaces.names import NamesOnlySpace

AnySample = TypeVar("AnySample", bound=SampleSettings)


class SampleSuite(Suite[AnySample]):
    """A SampleSuite checks its benchmarks and methods together, and draws a sample from each benchmark.

    A subclass provides `resolve_methods`, and `tabulate`, which turns an experiment into its table.
    """

    tabulate: ClassVar[Callable[[Any, Executor], Table]]
    benchmarks: dict[str, Benchmark | TableFile]
    methods: list[Method]
    notes: list[str]
    excluded: list[str]
    """These are the architectures in the file that `exclude` names, as they are written there."""

    @abstractmethod
    def resolve_methods(self, place: Callable[[str], Place]) -> list[Method]:
        """Turn the suite's `methods` into the rows of its tables.

        Args:
            place: Returns the position of a key in the suite file, which an error message points to.

        Returns:
            The listed methods, followed by any control or baseline that the list leaves out.
        """

    def resolve(self, place: Callable[[str], Place], whole: AnySample) -> None:
        """Check the settings, and find the files, benchmarks and methods that they name.

        Args:
            place: Returns the position of a key in the suite file, which an error message points to.
            whole: The settings of the full tier, which show what this tier leaves out.
        """
        for key in ("benchmarks", "methods"):
            if not getattr(self.settings, key):
                raise place(key).error(f"list at least one; `nas-harness list` shows the {key}.")
        _check_seed_counts(self.settings, place)
        self._resolve_files(place)
        benchmarks = place("benchmarks").resolve_each(
            self.settings.benchmarks, _resolve_benchmark, lambda benchmark: benchmark.name
        )
        self.benchmarks = {benchmark.name: benchmark for benchmark in benchmarks}
        self.methods = self.resolve_methods(place)
        # A size that is known without loading the data lets an impossible sample be refused at once.
        for benchmark in benchmarks:
            if benchmark.size:
                with place("architectures").locating_errors():
                    self.sample_size(benchmark.name, benchmark.size)
        left_out = [str(entry) for entry in whole.benchmarks if entry not in self.settings.benchmarks]
        self.notes = [f"Tier {self.tier} leaves out {', '.join(left_out)}."] if left_out else []

    def _resolve_files(self, place: Callable[[str], Place]) -> None:
        """Replace the file names in `exclude` and `images` by their paths, and read the excluded list.

        `exclude` names a file of architectures to leave out of the sample. `images` stays as it is if it
        names a built-in image set.
        """
        self.excluded = []
        if self.settings.exclude is not None:
            path = _existing_path(self.settings.exclude, place("exclude"))
            self.settings = self.settings.model_copy(update={"exclude": path})
            self.excluded = _read_architectures(Path(path))
        if self.settings.images is not None and self.settings.images not in IMAGE_SETS:
            path = _image_path(self.settings.images, place("images"))
            self.settings = self.settings.model_copy(update={"images": path})

    def input_files(self) -> list[Path]:
        """Return the user's files that the suite reads: tables of ground truth or scores, and `exclude`."""
        files = [table.file for table in self.benchmarks.values() if isinstance(table, TableFile)]
        files += [method.ranker.file for method in self.methods if isinstance(method.ranker, ScoreColumn)]
        if self.settings.exclude is not None:
            files.append(self.settings.exclude)
        return [Path(file) for file in files]

    def data_names(self) -> Iterable[str]:
        """Return the names of the benchmarks. The suite gives one table for each."""
        return self.benchmarks

    def prepare(self, subject: str) -> Experiment:
        """Load the benchmark named `subject`, and return the work that will give its table."""
        experiment = self.experiment(subject)
        # `tabulate` is a plain function, and is read from the class so that it is not bound to the suite.
        return Experiment(partial(type(self).tabulate, experiment), experiment.task_megabytes)

    def experiment(self, subject: str) -> SampleExperiment:
        """Return the experiment that runs the suite's methods on a sample of the benchmark `subject`."""
        truth, sample = self.draw(subject)
        return SampleExperiment(self, self.methods, truth, sample)

    def draw(self, subject: str) -> tuple[Truth, list[str]]:
        """Load the benchmark named `subject`, and draw the suite's sample from it.

        Returns:
            The ground truth, with the suite's notes added, and the architectures that `exclude` leaves.
        """
        settings = self.settings
        truth = self.benchmarks[subject].truth()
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
        """Remove from the sample every architecture that is equivalent to an excluded one."""
        space = truth.space or NamesOnlySpace({})
        try:
            find_in_benchmark = space.make_resolver(truth.accuracies.index)
            excluded_functions = {space.equivalence_key(find_in_benchmark(arch)) for arch in self.excluded}
        except HarnessError as error:
            raise HarnessError(f"{self.settings.exclude} does not fit {truth.name}: {error}") from None
        kept = [arch for arch in sample if space.equivalence_key(arch) not in excluded_functions]
        if len(kept) < self._max_labels() + MIN_SCORED:
            raise HarnessError(
                f"`exclude` leaves only {len(kept):,} of the {len(sample):,} architectures drawn from "
                f"{truth.name}. Raise `architectures`."
            )
        return kept

    def sample_size(self, benchmark: str, population: int) -> int:
        """Return how many of a benchmark's `population` of architectures to draw.

        Raises:
            HarnessError: The benchmark is too small, or the labels leave too few architectures to score.
        """
        count = population if self.settings.architectures == "all" else self.settings.architectures
        if count > population:
            raise HarnessError(
                f"{benchmark} has only {population:,} architectures. Write 'all' for `architectures`."
            )
        if count - self._max_labels() < MIN_SCORED:
            raise HarnessError(
                f"{self._max_labels()} labels leave fewer than {MIN_SCORED} of {count} architectures "
                f"to score in tier {self.tier}. Raise `architectures` or lower `labels`."
            )
        return count

    def _max_labels(self) -> int:
        """Return the largest number of labels that any method trains on."""
        return max(max(method.labels) for method in self.methods)


def _check_seed_counts(settings: SampleSettings, place: Callable[[str], Place]) -> None:
    """Refuse lists of seeds that have too many combinations, before any combination is formed."""
    batches_per_seed = len(settings.batch_seeds) if settings.batch_seeds else 1
    draws = len(settings.proxy_seeds) * batches_per_seed
    if draws > MAX_DRAWS:
        raise place("proxy_seeds").error(
            f"`proxy_seeds` and `batch_seeds` give {draws:,} draws of weights and batch, and the limit is "
            f"{MAX_DRAWS:,}. List fewer seeds."
        )
    runs = draws * len(settings.seeds)
    if runs > MAX_SEEDS:
        raise place("seeds").error(
            f"each seed is run with each of {draws:,} draws of weights and batch. That makes {runs:,} runs "
            f"of a method, and the limit is {MAX_SEEDS:,}. List fewer seeds."
        )


def _read_architectures(path: Path) -> list[str]:
    """Read a file with one architecture on each line, skipping blank lines and those that start with #."""
    lines = [line.strip() for line in read_text(path, 100).splitlines()]
    return [line for line in lines if line and not line.startswith("#")]


def _resolve_benchmark(entry: Any, place: Place) -> Benchmark | TableFile:
    """Turn an entry of `benchmarks` into a built-in benchmark, or into a user's table with its full path."""
    if isinstance(entry, str):
        if entry in BENCHMARKS or not is_table_file(place.path_of(entry)):
            return BENCHMARKS[entry]  # The registry refuses an unknown name, and suggests close ones.
        entry = {"file": entry}
    table = place.validate(TableFile, entry)
    space = SPACES[table.space].name if table.space else table.space
    return TableFile(file=_existing_path(table.file, place), space=space, column=table.column)


def _image_path(images: str, place: Place) -> str:
    """Return the path of a user's images. A name that cannot be such a path is an unknown image set."""
    if not is_image_set_path(str(place.path_of(images))):
        raise place.error(unknown_name_error("image set", images, IMAGE_SETS))
    return _existing_path(images, place)


def _existing_path(name: str, place: Place) -> str:
    """Return the path that a suite means by `name`, and refuse it if nothing is there."""
    path = place.path_of(name)
    if not exists(path):
        raise place.error(f"there is no file {path}. A relative path starts from the suite's folder.")
    return str(path)
