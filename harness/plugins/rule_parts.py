"""The parts through which the search loop calls a user's rule, mixing and discretisation.

Each part seeds the global generators before the call, so that a resumed search equals an unbroken one. It
gives the function copies of the search's tensors, and checks what comes back.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed
from harness.core.randomness import seeded_everywhere
from harness.optimizers.one_shot.bilevel import Problem, Rule, State
from harness.optimizers.one_shot.discretisation import Evaluate
from harness.optimizers.one_shot.mixing import progress_at
from harness.plugins.function import PluginFunction
from harness.spaces import SPACES
from harness.spaces.nb201.cell import CANDIDATES, EDGES, to_text


@dataclass(frozen=True)
class PluginRule(Rule):
    """This rule takes a weight step, and then moves α against the gradient that a user's function returns."""

    function: PluginFunction

    def step(self, state: State, problem: Problem) -> None:
        """Take a weight step, and then move α against the hypergradient that the user's function returns.

        The function gets both losses, and copies of the weights and α. Its random numbers depend only on the
        seed and the step, so a resumed search equals an unbroken one.
        """
        state.weights = problem.descend(state.weights, state.alpha)
        weights = state.weights.values.detach().clone().requires_grad_()
        alpha = state.alpha.detach().clone().requires_grad_()
        with seeded_everywhere(derive_seed("own rule", state.seed, state.steps), alpha.device):
            gradient = self.function(
                problem.train, problem.valid, weights, alpha, rate=problem.sgd.rate, progress=problem.progress
            )
        _require_shape_of_alpha(self.function, gradient, state.alpha)
        state.move_alpha(gradient.detach().to(state.alpha))


@dataclass(frozen=True)
class PluginMixing:
    """This mixing calls a user's function. All passes of one step get the same random numbers in it."""

    function: PluginFunction
    seed: int

    def __call__(self, alpha: Tensor, step: int, steps: int) -> Tensor:
        """Return the operation weights that the user's function makes of α, once they are checked.

        All passes of one step get the same random numbers. `progress` runs from 0 to 1 over the `steps`.
        """
        with seeded_everywhere(derive_seed("plug-in mixing", self.seed, step), alpha.device):
            mixture = self.function(alpha.clone(), progress=progress_at(step, steps))
        _require_shape_of_alpha(self.function, mixture, alpha)
        # If α itself is not finite, the search has diverged, and the loop reports that.
        if not mixture.isfinite().all() and alpha.isfinite().all():
            raise self.function.error("returned operation weights that are not finite.")
        return mixture.to(alpha)


@dataclass(frozen=True)
class PluginDiscretisation:
    """This discretisation calls a user's function, and reads the cell from what that returns."""

    function: PluginFunction
    seed: int

    def __call__(self, alpha: Tensor, evaluate: Evaluate) -> str:
        """Let the user's function choose the final cell from α, and return the cell's canonical text.

        The function may call `evaluate` on any operation weights, for the supernet's held-out accuracy.
        """

        def checked_evaluate(mixture: Any) -> float:
            return evaluate(_as_mixture(mixture, alpha))

        with seeded_everywhere(derive_seed("plug-in discretisation", self.seed), alpha.device):
            returned = self.function(alpha, checked_evaluate)
        try:
            return _as_cell(returned)
        except HarnessError as error:
            raise self.function.error(f"did not return a cell: {error}") from None


def _require_shape_of_alpha(function: PluginFunction, returned: Any, alpha: Tensor) -> None:
    if not (isinstance(returned, Tensor) and returned.shape == alpha.shape):
        raise function.error(
            f"must return a tensor of alpha's shape, {tuple(alpha.shape)}, not {_describe(returned)}."
        )


def _as_mixture(value: Any, alpha: Tensor) -> Tensor:
    """Convert the argument of a user's call of `evaluate` to a tensor of α's type and device."""
    expected = f"evaluate needs finite operation weights of alpha's shape, {tuple(alpha.shape)}"
    try:
        mixture = torch.as_tensor(value).detach().to(alpha)
    except (TypeError, ValueError, RuntimeError):
        raise HarnessError(f"{expected}, not {_describe(value)}.") from None
    if mixture.shape != alpha.shape:
        raise HarnessError(f"{expected}, not {_describe(mixture)}.")
    if not mixture.isfinite().all():
        raise HarnessError(f"{expected}, but some are NaN or infinite.")
    return mixture


def _as_cell(value: Any) -> str:
    """Return the canonical text of a cell, given as text or as one column of α or one name for each edge."""
    space = SPACES["nb201"]
    value = _as_python(value)
    # A number is a cell's official index, and a mapping is a network configuration of xautodl's.
    if type(value) is int or isinstance(value, str | Mapping):
        return space.canonical(str(value))
    if not isinstance(value, list | tuple):
        raise HarnessError(f"give its text, or one operation for each edge, not {_describe(value)}.")
    if len(value) != len(EDGES):
        if value and all(isinstance(_as_python(row), list | tuple) for row in value):
            return space.canonical(str(value))  # xautodl also spells a cell as nested lists.
        raise HarnessError(f"a cell has {len(EDGES)} edges, but there are {len(value)} operations.")
    return to_text([_as_operation(choice) for choice in value])


def _as_operation(choice: Any) -> str:
    """Return the name of an operation that is given by its name or by its column of α."""
    choice = _as_python(choice)
    if isinstance(choice, str) and choice in CANDIDATES:
        return choice
    if type(choice) is int and 0 <= choice < len(CANDIDATES):
        return CANDIDATES[choice]
    raise HarnessError(
        f"an edge's operation is a whole number from 0 to {len(CANDIDATES) - 1} or one of "
        f"{', '.join(CANDIDATES)}; not {choice!r:.80}."
    )


def _as_python(value: Any) -> Any:
    """Convert a tensor or a NumPy value to lists and numbers, and return any other value as it is."""
    return value.tolist() if hasattr(value, "tolist") else value


def _describe(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a tensor of shape {tuple(value.shape)}"
    return f"a value of type {type(value).__name__}"
