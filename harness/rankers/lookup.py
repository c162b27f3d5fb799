"""Another benchmark's accuracies as a ranking: do results on one task carry over to another?"""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from harness.core.errors import HarnessError
from harness.data.benchmarks.registry import BENCHMARKS
from harness.proxies import Proxy
from harness.rankers.base import Evidence, TrainingFree


class Lookup(TrainingFree):
    name = "lookup"
    description = "Each architecture's accuracy in another benchmark, as lookup:nb201/cifar10"
    made_elsewhere = True
    argument = "benchmark"

    benchmark: Annotated[str, AfterValidator(lambda name: BENCHMARKS[name].name)]

    def inputs(self) -> list[Proxy]:
        return []

    def check(self, evidence: Evidence) -> None:
        other, space = BENCHMARKS[self.benchmark], evidence.space
        if other.space != space.name:
            raise HarnessError(f"{self.label} has architectures of {other.space}, and none of {space.name}.")
        judged = BENCHMARKS.get(evidence.benchmark)
        if judged and (judged.source, judged.column) == (other.source, other.column):
            raise HarnessError(
                f"{self.label} would read the very accuracies that {judged.name} judges it by. "
                "Look up another benchmark."
            )
        for source in other.sources:
            source.obtain()

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        return BENCHMARKS[self.benchmark].accuracies().reindex(evidence.architectures).to_numpy()
