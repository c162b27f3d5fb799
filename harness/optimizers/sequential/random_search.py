"""Random search, the baseline that every other search must beat at equal cost."""

from harness.optimizers.sequential.base import SequentialOptimizer
from harness.optimizers.sequential.search import Search


class RandomSearch(SequentialOptimizer):
    name = "random-search"
    description = "Random search: trains distinct random architectures, and keeps the best on validation"
    is_incremental = True

    def explore(self, search: Search) -> None:
        """Ask for all candidates in a random order. `search` stops that once the budget is spent."""
        search.train_at_random(len(search.architectures))
