"""This module draws a sample of a benchmark, and loads and checks all the data that a suite needs for it."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from harness.core.console import warn
from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed, digest
from harness.core.status import Status
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.images.image_sets import load_pool
from harness.data.truth import Truth
from harness.execution.task import Result
from harness.experiments.sample.methods import Method, Setup
from harness.experiments.sample.settings import Draw
from harness.experiments.sample.table import SAMPLE_PROTOCOL, Failure
from harness.experiments.sample.tasks import ScoringConditions
from harness.experiments.suite.kind import Suite
from harness.proxies import Proxy
from harness.rankers import Evidence, Ranker
from harness.spaces.names import NAMES_ONLY_REASON, NamesOnlySpace


def draw_architectures(population: Iterable[str], count: int, seed: int, development: bool) -> list[str]:
    """Draw a uniform sample, by sorting the architectures on a hash of each one and the seed.

    So a larger sample extends a smaller one, whatever the order of `population`.

    Args:
        population: The architectures to draw from.
        count: The size of the sample.
        seed: Another seed gives another order.
        development: If true, the sample comes from the other end of the same order. Settings can then be
            chosen on architectures that are not reported.

    Returns:
        The architectures, in the order of their drawing.

    Example:
        >>> reported = draw_architectures("abcdef", 3, seed=0, development=False)
        >>> reported[:2] == draw_architectures("fedcba", 2, seed=0, development=False)
        True
        >>> set(reported) & set(draw_architectures("abcdef", 3, seed=0, development=True))
        set()
    """
    shuffled = sorted(population, key=lambda arch: derive_seed("sample", seed, arch), reverse=development)
    return shuffled[:count]


def draw_labelled(architectures: Sequence[str], labels: int, seed: int) -> np.ndarray:
    """Return a mask of the `labels` architectures whose accuracies a learned ranker may see.

    Under one seed, a larger set of labels contains every smaller one.
    """
    order = np.argsort([derive_seed("labels", seed, arch) for arch in architectures])
    return np.isin(np.arange(len(architectures)), order[:labels])


class SampleExperiment:
    """A SampleExperiment holds the data that one suite needs on one benchmark.

    Creating it loads and checks that data, so a fault is reported before any work starts.

    Args:
        suite: The suite, whose settings are `SampleSettings` or extend them.
        methods: The methods to run.
        truth: The benchmark's ground truth.
        architectures: The sample. Every array of the experiment is in this order.
    """

    def __init__(
        self, suite: Suite[Any], methods: list[Method], truth: Truth, architectures: list[str]
    ) -> None:
        """Load the images, the accuracies and any learning curves of the sample, and draw the proxy batches.

        A benchmark with no space gets a stand-in, whose architectures are only names and have no networks.
        `conditions` holds the batch and the seed of the weights for each draw, batch size and shortcuts.
        """
        self.suite = suite
        self.methods = methods
        self.truth = truth
        self.architectures = architectures
        self.space = truth.space or _space_of_names(truth)
        self.pool = load_pool(suite.settings.images or truth.images)
        """Proxies draw their batches from this pool of images."""
        self._check_methods()
        curve_readers = [method.ranker for method in methods if method.ranker.reads_curves]
        self.curves = _load_curves(truth, architectures, curve_readers) if curve_readers else None
        self.accuracies: np.ndarray = truth.accuracies[architectures].to_numpy()
        """Methods learn from these accuracies."""
        self.conditions = self._draw_conditions()

    def _check_methods(self) -> None:
        """Refuse any method that cannot rank this sample.

        A ranker that reads node values needs networks, which a benchmark of bare names lacks. Each ranker's
        own check gets evidence without scores, because none have been computed yet.
        """
        for method in self.methods:
            if method.ranker.reads_nodes and not self.space.has_networks:
                raise HarnessError(
                    f"{method.label} reads layers, but in {self.truth.name} {NAMES_ONLY_REASON}. "
                    "Leave it out."
                )
            method.ranker.check(Evidence(self.space, self.architectures, {}, self.truth.name))

    def _draw_conditions(self) -> dict[tuple[Setup, Draw], ScoringConditions]:
        """Return the conditions of scoring for each draw, under each batch size and shortcuts in use."""
        settings = self.suite.settings
        conditions = {}
        for setup in sorted({method.setup for method in self.methods}):
            batch_size, shortcuts = setup
            for draw in settings.draws:
                weight_seed, batch_seed = draw
                conditions[setup, draw] = ScoringConditions.draw(
                    self.space, self.pool, batch_size, weight_seed, batch_seed, settings.init, shortcuts
                )
        return conditions

    def can_score(self, proxy: Proxy) -> bool:
        """Say whether the benchmark allows a proxy. One that reads labels needs the task's own loss."""
        return not (proxy.reads_labels and self.truth.missing_loss)

    @cached_property
    def seconds(self) -> np.ndarray | None:
        """Return the seconds that each architecture's full training took, or None if they are not available.

        A table can do without them, so a failure to load them is only a warning.
        """
        if "seconds" not in self.truth.measures:
            return None
        try:
            return self.truth.measures["seconds"]().reindex(self.architectures).to_numpy()
        except HarnessError as error:
            warn(f"the report will give no training times for {self.truth.name}: {error}")
            return None

    @property
    def task_megabytes(self) -> int:
        """Estimate the memory that scoring the largest network takes at the largest batch size."""
        max_batch_size = max(method.batch_size for method in self.methods)
        return max(self.space.scoring_megabytes(arch, max_batch_size) for arch in self.architectures)


def _space_of_names(truth: Truth) -> NamesOnlySpace:
    """Return a space for a table whose architectures are only names, with any known parameter counts."""
    if truth.params is None:
        return NamesOnlySpace({})
    return NamesOnlySpace(truth.params.dropna().to_dict())


def _load_curves(truth: Truth, architectures: list[str], rankers: list[Ranker]) -> np.ndarray:
    """Return the sample's learning curves, after checking that they suit the rankers that will read them.

    The array has shape (architectures, epochs), and holds NaN past the end of a shorter curve. It refuses a
    ranker that wants more epochs than there are, or whose last epoch holds the very accuracies that it is to
    rank.
    """
    if "curve" not in truth.measures:
        with_curves = [
            name
            for name, benchmark in BENCHMARKS.items()
            if any("curve" in measure.names for measure in benchmark.measures)
        ]
        raise HarnessError(
            f"{rankers[0].label} reads learning curves, and {truth.name} has none. "
            f"Use {', '.join(with_curves)}, or a table of your own with a column `curve`."
        )
    by_epoch = zip_longest(*truth.measures["curve"]()[architectures], fillvalue=np.nan)
    curves = np.reshape(list(by_epoch), (-1, len(architectures))).T
    epochs = curves.shape[1]
    accuracies = truth.accuracies[architectures]
    for ranker in rankers:
        epochs_seen = ranker.epochs_seen(epochs)
        if epochs_seen > epochs:
            raise HarnessError(
                f"{ranker.label} needs more than the {epochs} epochs of {truth.name}. Lower `epochs`."
            )
        # A curve keeps the unit of its file, which may be a fraction where the accuracies are in percent.
        last_seen = curves[:, epochs_seen - 1]
        if any(np.allclose(scale * last_seen, accuracies, rtol=1e-9) for scale in (1, 100)):
            raise HarnessError(f"{ranker.label} would see the very accuracies that it ranks. Lower `epochs`.")
    return curves


NamedResult = tuple[str, str, Result]
"""A NamedResult holds the name of a proxy or ranker, the architecture or seed it ran on, and the result."""


def sample_fields(experiment: SampleExperiment, named_results: list[NamedResult]) -> dict[str, Any]:
    """Return the fields of a `SampleTable`, which record the experiment's protocol and its failures."""
    suite = experiment.suite
    pool = experiment.pool
    results = [result for _, _, result in named_results]
    notes = list(experiment.truth.notes)
    if experiment.truth.proxy_caveat and any(method.ranker.inputs() for method in experiment.methods):
        notes.append(experiment.truth.proxy_caveat)
    return {
        **suite.settings.model_dump(include=set(SAMPLE_PROTOCOL)),
        **truth_fields(experiment.truth, experiment.architectures),
        "batch_seeds": suite.settings.batch_seeds or [],
        "suite": suite.name,
        "tier": suite.tier,
        "images": pool.origin if experiment.space.has_networks else "",
        "images_digest": pool.digest,
        "classes": pool.classes,
        "scored_on": sorted({result.machine for result in results if result.torch}),
        "notes": notes,
        "shipped": any(result.shipped for result in results),
        "failures": _group_failures(named_results),
    }


def truth_fields(truth: Truth, architectures: list[str]) -> dict[str, Any]:
    """Return the fields of a `SampleTable` that identify its ground truth and its architectures."""
    return {
        "architectures": len(architectures),
        "sample_digest": digest(sorted(architectures)),
        "benchmark": truth.name,
        "truth": truth.description,
        "truth_checksum": truth.checksum,
        "population": len(truth.accuracies),
        "truth_column": truth.column,
        "metric": truth.metric,
    }


def _group_failures(named_results: list[NamedResult]) -> list[Failure]:
    """Count the failed results by method and status. The first of a group gives its reason and example."""
    failures: dict[tuple[str, Status], Failure] = {}
    for method, example, result in named_results:
        if result.status is Status.OK:
            continue
        key = (method, result.status)
        if key in failures:
            failures[key].count += 1
        else:
            failures[key] = Failure(
                method=method, status=result.status.value, count=1, reason=result.reason, example=example
            )
    return list(failures.values())
