"""Successive halving (Jamieson and Talwalkar, 2016), with one round of short trainings."""

from harness.evaluators.base import FULL_EPOCHS, SHORT_EPOCHS
from harness.optimizers.sequential.base import SequentialOptimizer
from harness.optimizers.sequential.search import Search


class Halving(SequentialOptimizer):
    """Half the budget buys short trainings of random architectures, and the rest trains the best in full."""

    name = "successive-halving"
    description = "Successive halving (Jamieson and Talwalkar, 2016), from short trainings to full ones"
    short_trainings = "required"

    def explore(self, search: Search) -> None:
        """Spend half the budget on short trainings of random architectures, and train the best in full."""
        order = search.shuffled()
        short_count = search.budget // 2 * FULL_EPOCHS // SHORT_EPOCHS
        short_accuracies = {arch: search.train(arch, short=True) for arch in order[:short_count]}
        best_first = sorted(short_accuracies, key=short_accuracies.__getitem__, reverse=True)
        finalists = best_first or order  # A budget of 1 buys no short training.
        for arch in finalists[: search.budget - search.budget // 2]:
            search.train(arch)
