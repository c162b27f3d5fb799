"""Another benchmark's accuracies as a ranking: do results on one task carry over to another?"""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from harness.core.errors import HarnessError
from harness.data.benchmarks import BENCHMARKS
from harness.proxies import Proxy
from harness.rankers.base import Evidence, TrainingFree
from harness.spaces import Space


class Lookup(TrainingFree):
    name = "lookup"
    description = "Each architecture's accuracy in another benchmark, as lookup:nb201/cifar10"
    caveat = "lookup reads another benchmark's accuracies. Its seconds leave out the training behind them."
    argument = "benchmark"

    benchmark: Annotated[str, AfterValidator(lambda name: BENCHMARKS[name].name)]

    def inputs(self) -> list[Proxy]:
        return []

    def check(self, space: Space) -> None:
        other = BENCHMARKS[self.benchmark]
        if other.space != space.name:
            raise HarnessError(f"{self.label} has architectures of {other.space}, and none of {space.name}.")
        other.source.obtain()

    def rank(self, evidence: Evidence, seed: int) -> np.ndarray:
        return BENCHMARKS[self.benchmark].accuracies().reindex(evidence.architectures).to_numpy()
