"""Local search (White et al., UAI 2021)."""

from pydantic import Field

from harness.optimizers.sequential.base import SequentialOptimizer
from harness.optimizers.sequential.search import Search


class LocalSearch(SequentialOptimizer):
    """It moves to the first neighbor that is better. From a local optimum, it goes on with the next best."""

    name = "local-search"
    description = "Local search (White et al., 2021): trains the neighbors of the best architecture so far"
    is_incremental = True

    start: int = Field(default=10, ge=1)
    """This many random architectures are trained before the first step."""

    def explore(self, search: Search) -> None:
        """Train `start` random architectures, and then always a random untrained neighbor of the best."""
        search.train_at_random(self.start)
        while search.can_train:
            choices = _untrained_neighbors_of_best(search)
            search.train(choices[search.rng.integers(len(choices))])


def _untrained_neighbors_of_best(search: Search) -> list[str]:
    """Return the untrained neighbors of the best architecture that has any, or else all untrained ones."""
    for arch in sorted(search.accuracies, key=search.accuracies.__getitem__, reverse=True):
        untrained = [neighbor for neighbor in search.neighbors(arch) if neighbor not in search.accuracies]
        if untrained:
            return untrained
    return [arch for arch in search.architectures if arch not in search.accuracies]
