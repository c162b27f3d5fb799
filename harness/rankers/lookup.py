"""This module ranks by another benchmark's accuracies, to test whether results carry over between tasks."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from harness.core.errors import HarnessError
from harness.data.benchmarks.registry import BENCHMARKS
from harness.proxies import Proxy
from harness.rankers.base import Evidence, TrainingFree


class Lookup(TrainingFree):
    """Lookup scores each architecture by its accuracy in another benchmark of the same space."""

    name = "lookup"
    description = "Each architecture's accuracy in another benchmark, as lookup:nb201/cifar10"
    made_elsewhere = True
    argument = "benchmark"

    benchmark: Annotated[str, AfterValidator(lambda name: BENCHMARKS[name].name)]

    def inputs(self) -> list[Proxy]:
        """Ask for no proxy, since the scores are another benchmark's accuracies."""
        return []

    def check(self, evidence: Evidence) -> None:
        """Refuse a benchmark of another space, or one with the ground truth's accuracies. Fetch its data."""
        looked_up = BENCHMARKS[self.benchmark]
        if looked_up.space != evidence.space.name:
            raise HarnessError(
                f"{self.label} has architectures of {looked_up.space}, and none of {evidence.space.name}."
            )
        truth = BENCHMARKS.get(evidence.benchmark)
        if truth and (truth.source, truth.column) == (looked_up.source, looked_up.column):
            raise HarnessError(
                f"{self.label} would read the very accuracies that {truth.name} judges it by. "
                "Look up another benchmark."
            )
        for source in looked_up.sources:
            source.obtain()

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        """Return each architecture's accuracy in the other benchmark, or NaN where that lacks it."""
        return BENCHMARKS[self.benchmark].accuracies().reindex(evidence.architectures).to_numpy()
