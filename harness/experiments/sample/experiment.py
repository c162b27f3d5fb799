"""One suite on one benchmark, with its data in hand. Making it finds every data fault before work starts."""

from collections import defaultdict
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
from harness.experiments.sample.methods import Method
from harness.experiments.sample.table import PROTOCOL, Failure
from harness.experiments.sample.tasks import Conditions
from harness.experiments.suite.kind import Suite
from harness.rankers import Evidence, Ranker
from harness.spaces.names import REASON, Names


def draw_architectures(population: Iterable[str], count: int, seed: int, development: bool) -> list[str]:
    """A uniform sample. A larger one extends a smaller one, whatever the order of `population`.

    Development architectures come from the other end of the same order, so that settings can be
    chosen on architectures that are not reported.
    """
    return sorted(population, key=lambda arch: derive_seed("sample", seed, arch), reverse=development)[:count]


def draw_labelled(architectures: Sequence[str], labels: int, seed: int) -> np.ndarray:
    """A mask of the architectures whose accuracy is revealed. More labels extend fewer."""
    order = np.argsort([derive_seed("labels", seed, arch) for arch in architectures])
    return np.isin(np.arange(len(architectures)), order[:labels])


class SampleExperiment:
    def __init__(
        self, suite: Suite[Any], methods: list[Method], truth: Truth, architectures: list[str]
    ) -> None:
        self.suite, self.methods, self.truth = suite, methods, truth
        self.space = truth.space or Names({} if truth.params is None else truth.params.dropna().to_dict())
        settings, self.architectures = suite.settings, architectures
        self.pool = load_pool(settings.images or truth.images)
        for method in methods:
            if method.ranker.reads_nodes and not self.space.has_networks:
                raise HarnessError(
                    f"{method.label} reads layers, and in {truth.name} {REASON}. Leave it out."
                )
            method.ranker.check(Evidence(self.space, self.architectures, {}, truth.name))
        readers = [method.ranker for method in methods if method.ranker.reads_curves]
        self.curves = _curves(truth, architectures, readers) if readers else None
        self.accuracies: np.ndarray = truth.accuracies[self.architectures].to_numpy()
        """Those that the methods learn from."""
        self.conditions = {
            ((size, shortcuts), (seed, batch)): Conditions.draw(
                self.space, self.pool, size, seed, batch, settings.init, shortcuts
            )
            for size, shortcuts in sorted({method.setup for method in methods})
            for seed, batch in settings.draws
        }

    @cached_property
    def seconds(self) -> np.ndarray | None:
        """Of each architecture's whole training. Without them, a table counts networks or epochs alone."""
        if "seconds" not in self.truth.measures:
            return None
        try:
            return self.truth.measures["seconds"]().reindex(self.architectures).to_numpy()
        except HarnessError as error:
            warn(f"{self.truth.name} gets no training times: {error}")
            return None

    @property
    def task_megabytes(self) -> int:
        largest = max(batch_size for (batch_size, _), _ in self.conditions)
        return max(self.space.megabytes(arch, largest) for arch in self.architectures)


def _curves(truth: Truth, architectures: list[str], readers: list[Ranker]) -> np.ndarray:
    """(n, epochs), with NaN past a curve's end."""
    if "curve" not in truth.measures:
        with_curves = [
            name for name, its in BENCHMARKS.items() if any("curve" in m.names for m in its.measures)
        ]
        raise HarnessError(
            f"{readers[0].label} reads learning curves, and {truth.name} has none. "
            f"Use {', '.join(with_curves)}, or a table of your own with a column `curve`."
        )
    by_epoch = zip_longest(*truth.measures["curve"]()[architectures], fillvalue=np.nan)
    curves = np.reshape(list(by_epoch), (-1, len(architectures))).T
    for ranker in readers:
        if ranker.epochs_seen(length := curves.shape[1]) > length:
            raise HarnessError(
                f"{ranker.label} needs more than the {length} epochs of {truth.name}. Lower `epochs`."
            )
        last = curves[:, ranker.epochs_seen(length) - 1]  # In the file's own unit.
        if any(np.allclose(scale * last, truth.accuracies[architectures], 1e-9) for scale in (1, 100)):
            raise HarnessError(f"{ranker.label} would see the very accuracies that it ranks. Lower `epochs`.")
    return curves


NamedResult = tuple[str, str, Result]
"""The proxy or ranker, the architecture or seed, and what came of it."""


def sample_fields(experiment: SampleExperiment, outcomes: list[NamedResult]) -> dict[str, Any]:
    """The fields of a `Sample`."""
    suite, truth, pool = experiment.suite, experiment.truth, experiment.pool
    return {
        **suite.settings.model_dump(include=set(PROTOCOL)),
        **truth_fields(truth, experiment.architectures),
        "batch_seeds": suite.settings.batch_seeds or [],
        "suite": suite.name,
        "tier": suite.tier,
        "images": pool.origin * experiment.space.has_networks,
        "images_digest": pool.digest,
        "classes": pool.classes,
        "scored_on": sorted({result.machine for _, _, result in outcomes if result.torch}),
        "notes": list(truth.notes),
        "shipped": any(result.shipped for _, _, result in outcomes),
        "failures": _failures(outcomes),
    }


def truth_fields(truth: Truth, architectures: list[str]) -> dict[str, Any]:
    sample = {"architectures": len(architectures), "sample_digest": digest(sorted(architectures))}
    named = {"benchmark": truth.name, "truth": truth.description, "truth_checksum": truth.checksum}
    return sample | named | {"population": len(truth.accuracies), "truth_column": truth.column}


def _failures(outcomes: list[NamedResult]) -> list[Failure]:
    groups = defaultdict(list)
    for method, example, result in outcomes:
        if result.status is not Status.OK:
            groups[method, result.status].append((result.reason, example))
    return [
        Failure(method=method, status=status.value, count=len(cases), reason=cases[0][0], example=cases[0][1])
        for (method, status), cases in groups.items()
    ]
