"""Regularised evolution (Real et al., AAAI 2019)."""

from pydantic import Field

from harness.optimizers.sequential.base import SequentialOptimizer
from harness.optimizers.sequential.search import Search


class Evolution(SequentialOptimizer):
    """A tournament among the youngest picks a parent. The child is the nearest untrained architecture."""

    name = "evolution"
    description = "Regularised evolution (Real et al., 2019)"
    is_incremental = True
    options_always_in_key = {"population", "tournament"}

    population: int = Field(default=10, ge=1)
    tournament: int = Field(default=3, ge=1, le=10_000)

    def explore(self, search: Search) -> None:
        """Train a random population, and then a child of each tournament's winner until the budget ends.

        The population is the architectures that were trained last, so the oldest dies at each step. In place
        of a mutation, the child is drawn from the untrained candidates that are nearest to its parent.
        """
        search.train_at_random(self.population)
        while search.can_train:
            living = list(search.accuracies)[-self.population :]
            contestants = [living[drawn] for drawn in search.rng.choice(len(living), self.tournament)]
            parent = max(contestants, key=search.accuracies.__getitem__)
            children = search.nearest(parent, excluded=search.accuracies)
            search.train(children[search.rng.choice(len(children))])
