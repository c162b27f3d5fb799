"""Adapts a user's function to the contract of a sequential optimizer."""

from typing import ClassVar

from harness.core.hashing import derive_seed
from harness.optimizers import Optimizer
from harness.optimizers.sequential.base import SequentialOptimizer
from harness.optimizers.sequential.rehearsal import OptimizerRehearsal
from harness.optimizers.sequential.search import Search
from harness.plugins.function import PluginFunction
from harness.plugins.rankers import SUITE_KEYS
from harness.training.rehearsals import Rehearsal

OPTIONAL_ARGUMENTS = ("seed",)


def as_optimizer(function: PluginFunction) -> type[Optimizer]:
    """Return a sequential optimizer's class that calls a user's `function(search)`.

    The function's further keywords become options, apart from `seed` and those that a suite reads for itself.
    """
    function.require("search", optional=OPTIONAL_ARGUMENTS)
    options = function.declared_options(positional=1, optional=OPTIONAL_ARGUMENTS)
    return function.method_class(_PluginOptimizer, options, SUITE_KEYS, function=function)


class _PluginOptimizer(SequentialOptimizer):
    function: ClassVar[PluginFunction]
    short_trainings = "optional"

    def rehearsals(self) -> list[Rehearsal]:
        """Return a short search on made-up accuracies, which shows whether the user's function changed."""
        return [OptimizerRehearsal(self)]

    def explore(self, search: Search) -> None:
        """Call the user's function, with this method's options, to spend the budget through `search`."""
        from harness.core.randomness import default_torch_settings, seeded_everywhere

        # A function that draws from a global generator must repeat under a seed too.
        with default_torch_settings(), seeded_everywhere(derive_seed("plug-in optimizer", search.seed)):
            self.function.configured_by(self)(search, seed=search.seed)
