"""A Benchmark says which files and columns hold a built-in ground truth, and loads it on request."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from harness.core.console import warn
from harness.core.errors import MissingDataError
from harness.data.benchmarks import nb201_validation
from harness.data.benchmarks.nds import NdsFile
from harness.data.downloads.sources import Download, PackageFile, ShippedFile, cached_table
from harness.data.metric import ACCURACY, Metric
from harness.data.truth import MeasureReader, Truth
from harness.spaces import SPACES
from harness.spaces.sizes import Sizes

Source = Download | PackageFile | NdsFile | ShippedFile
Reader = Callable[[Path], pd.DataFrame]
"""A reader parses a file into a column `arch` of canonical text, and columns of figures."""


class Measures(NamedTuple):
    """One file gives these further figures of a benchmark, such as validation accuracies or latencies."""

    source: Source
    read: Reader
    names: tuple[str, ...]
    """The figures have these names in `Truth.measures`."""
    prefix: str = ""
    """The reader puts this before each name, if its file serves several benchmarks."""


class SecondTraining(NamedTuple):
    """One column of a file holds the accuracies of another training of a benchmark's architectures."""

    description: str
    source: Source
    read: Reader
    column: str


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """A Benchmark defines a space's trained accuracies on one task. No file is opened until it is needed.

    Example:
        >>> from harness.data.benchmarks.registry import BENCHMARKS
        >>> truth = BENCHMARKS["nb201/organamnist"].truth()
        >>> truth.space.name, len(truth.accuracies)
        ('nb201', 300)
    """

    name: str
    description: str
    """The description says which accuracy this is, and who measured it. Every table repeats it."""
    space: str
    """The name of the space is empty if the architectures are only names."""
    images: str
    """Proxy batches come from the image set of this name, unless a suite says otherwise."""
    source: Source
    read: Reader
    column: str
    """This column of the reader's table holds the accuracies."""
    size: int | None
    """The number of architectures is None if only the file can tell it."""
    second_training: SecondTraining | None = None
    measures: tuple[Measures, ...] = ()
    subset: Measures | None = None
    """If this is set, the benchmark keeps only the architectures that have these measures."""
    # `Truth` explains the remaining fields.
    classes: int | None = None
    countable_sizes: tuple[str, ...] = Sizes._fields
    training_images: int | None = None
    metric: Metric = ACCURACY
    missing_loss: str = ""
    proxy_caveat: str = ""

    @property
    def sources(self) -> list[Source]:
        """List the files that the benchmark cannot do without.

        They are the file of accuracies and, if the benchmark is a `subset` of that table, the file that says
        which architectures are kept.
        """
        if self.subset:
            return [self.source, self.subset.source]
        return [self.source]

    def find(self) -> Path | None:
        """Return the path of the last required file, or None unless all of them are on this machine."""
        paths = [source.find() for source in self.sources]
        return paths[-1] if all(paths) else None

    def fetch(self) -> None:
        """Download and convert the required files. An optional file that cannot be had gives a warning.

        An NDS (Network Design Spaces) archive is too large to be downloaded on first use, so it is asked for
        explicitly. The optional files are those of the measures.
        """
        if isinstance(self.source, NdsFile):
            self.source.fetch()
        self.accuracies()
        for measures in self.measures:
            try:
                measures.source.obtain()
            except MissingDataError as error:
                warn(f"{self.name} can be ranked, but a selection on it may need another file: {error}")

    def accuracies(self) -> pd.Series:
        """Load the accuracies, or the figures of another `metric`, indexed by architecture.

        If `subset` is set, only the architectures that its file lists are kept, such as those with learning
        curves.
        """
        accuracies = _load_column(self.source, self.read, self.column)
        if self.subset is None:
            return accuracies
        kept = _load_column(self.subset.source, self.subset.read, self.subset.names[0]).index
        return accuracies[kept]

    def truth(self) -> Truth:
        """Load the ground truth. The second training is included if its file is already on this machine.

        That is an independent training of the same architectures, which gives the noise ceiling. A benchmark
        with no space cannot count parameters, so it takes the counts that its file records.
        """
        checksum = self.source.checksum
        accuracies = self.accuracies()
        measures = self._measure_readers(accuracies)
        second_accuracies, second_description = self._load_second_training()
        return Truth(
            name=self.name,
            description=self.description,
            checksum=checksum,
            space=SPACES.get(self.space),
            accuracies=accuracies,
            images=self.images,
            second_accuracies=second_accuracies,
            second_training=second_description,
            params=None if self.space else measures["params"](),
            classes=self.classes,
            countable_sizes=self.countable_sizes,
            measures=measures,
            training_images=self.training_images,
            metric=self.metric,
            missing_loss=self.missing_loss,
            proxy_caveat=self.proxy_caveat,
        )

    def _measure_readers(self, test_accuracies: pd.Series) -> dict[str, MeasureReader]:
        """Map each measure's name to a function that loads it. No file is read here.

        For some tasks, NAS-Bench-201's export has only the mean of validation and test accuracy. The
        validation accuracy is then worked out from that mean and `test_accuracies`.
        """
        readers: dict[str, MeasureReader] = {}
        for group in self.measures:
            for name in group.names:
                readers[name] = partial(_load_column, group.source, group.read, group.prefix + name)
        # A mean of validation and test accuracy would leak the latter, so only its validation half is kept.
        if read_halves_mean := readers.pop(nb201_validation.HALVES_MEAN, None):
            readers["validation"] = partial(
                nb201_validation.validation_half, read_halves_mean, test_accuracies
            )
        return readers

    def _load_second_training(self) -> tuple[pd.Series | None, str]:
        """Return the accuracies and description of an independent retraining, which gives the noise ceiling.

        The result is (None, "") if there is none or its file is absent. It is not worth a download of its
        own.
        """
        training = self.second_training
        if training is None or not training.source.find():
            return None, ""
        return _load_column(training.source, training.read, training.column), training.description


def _load_column(source: Source, read: Reader, column: str) -> pd.Series:
    """Return one column of a file, indexed by architecture. The file is parsed once, and then cached."""
    path = source.obtain()
    table = cached_table(path.stem, source.checksum, lambda: read(path))
    return table.set_index("arch")[column]
