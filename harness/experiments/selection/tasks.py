"""One course of a search that trains architectures one at a time."""

from dataclasses import dataclass

import numpy as np

from harness.core.status import Status
from harness.execution.task import Parameters, Result, Task
from harness.optimizers.sequential import Sequential


@dataclass(frozen=True, eq=False)
class Querying(Task):
    """The values are the positions that it trained, in order."""

    method: Sequential
    features: np.ndarray
    accuracies: np.ndarray
    data_digest: str
    budget: int
    seed: int
    timeout_seconds: None = None

    def parameters(self) -> list[Parameters]:
        method = {"method": self.method.name, "version": self.method.version}
        course = {"data": self.data_digest, "budget": self.budget, "seed": self.seed}
        return [{"task": "select", **method, "options": self.method.parameters(), **course}]

    def run(self, device: str) -> list[Result]:
        trained: list[int] = []

        def train(position: int) -> float:
            trained.append(position)
            return float(self.accuracies[position])

        self.method.search(self.features, train, self.budget, self.seed)
        return [Result(Status.OK, values=np.array(trained, float), device="cpu")]
