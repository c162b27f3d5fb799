"""The rehearsals of a user's one-shot method, which show whether its stored searches are stale.

The inputs are small and smooth, so that all machines agree on the numbers. Each part has its own rehearsal,
so a part that cannot run on these inputs does not hide a change in another.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from harness.execution.task import Parameters, PluginCode
from harness.plugins.function import PluginFunction
from harness.spaces.nb201.cell import CANDIDATES, EDGES, parse
from harness.training.rehearsals import Rehearsal

if TYPE_CHECKING:
    from torch import Tensor

    from harness.optimizers.one_shot.bilevel import Loss

REHEARSED_STEPS = 5
"""A function that takes `progress` is called at this many evenly spaced values, from 0 to 1."""


@dataclass(frozen=True)
class _PartRehearsal(Rehearsal):
    """This rehearsal calls one function of a one-shot plug-in."""

    method_name: str
    """The method's display name includes the options that are set."""
    function: PluginFunction

    @property
    def code(self) -> PluginCode:
        """Identify the stored work that goes stale if the numbers change. Messages quote its name."""
        return PluginCode(f"the searches by {self.method_name}", self.function.version)


class RuleRehearsal(_PartRehearsal):
    """This rehearsal's numbers are the rule's hypergradients on two toy losses."""

    def numbers(self) -> np.ndarray:
        """Return the hypergradients that the user's rule gives for fixed weights and α, on two toy losses.

        The inputs are arbitrary but never change, so other numbers mean that the rule has changed. A rule
        that reads the search's `progress` is called at several values of it.
        """
        import torch

        from harness.core.randomness import seeded_everywhere

        progresses = [0.0]
        if self.function.has_parameter("progress"):
            progresses = np.linspace(0, 1, REHEARSED_STEPS).tolist()
        train_loss, valid_loss = _toy_loss(target=1), _toy_loss(target=-0.5)
        gradients = []
        for progress in progresses:
            weights = _entry_numbers().flatten().sin().requires_grad_()
            alpha = _entry_numbers().cos().requires_grad_()
            with seeded_everywhere(0):
                gradient = self.function(
                    train_loss, valid_loss, weights, alpha, rate=0.025, progress=progress
                )
            gradients.append(gradient.detach().flatten())
        return torch.cat(gradients).numpy()


class MixingRehearsal(_PartRehearsal):
    """This rehearsal's numbers are the mixing's operation weights, and their gradients, for a fixed α."""

    def parameters(self) -> list[Parameters]:
        """Name the part in the key, so that it differs from that of the same plug-in's other rehearsals."""
        return [parameters | {"part": "mixing"} for parameters in super().parameters()]

    def numbers(self) -> np.ndarray:
        """Return the user's mixing of a fixed α, and its gradient, at each step of a short made-up search.

        The inputs are arbitrary but never change, so other numbers mean that the mixing has changed.
        """
        import torch

        from harness.plugins.rule_parts import PluginMixing

        mixing = PluginMixing(self.function, seed=0)
        numbers = []
        for step in range(REHEARSED_STEPS):
            alpha = _entry_numbers().cos().requires_grad_()
            mixture = mixing(alpha, step, REHEARSED_STEPS)
            numbers.append(mixture.detach())
            # A straight-through mixing can change its gradient and keep its values.
            if mixture.requires_grad:
                numbers += torch.autograd.grad(mixture, alpha, _entry_numbers().sin(), materialize_grads=True)
        return torch.cat(numbers).flatten().numpy()


class DiscretizeRehearsal(_PartRehearsal):
    """This rehearsal's numbers are the cells chosen for a few α, and the mixtures evaluated on the way."""

    def parameters(self) -> list[Parameters]:
        """Name the part in the key, so that it differs from that of the same plug-in's other rehearsals."""
        return [parameters | {"part": "discretize"} for parameters in super().parameters()]

    def numbers(self) -> np.ndarray:
        """Return the operations that the user's discretisation chooses for three fixed α, as α's columns.

        A toy accuracy stands in for the supernet, and the mean of the mixtures that it was asked about is
        appended. The inputs are arbitrary but never change, so other numbers mean that the function has
        changed.
        """
        from harness.plugins.rule_parts import PluginDiscretisation

        evaluated_mixtures = []
        # In float64, rounding is too small to swap two mixtures' accuracies on another machine.
        operation_merits = _entry_numbers().double().square().sin()

        def toy_accuracy(mixture: Tensor) -> float:
            evaluated_mixtures.append(mixture.flatten().numpy().copy())
            return 100 * float((mixture * operation_merits).mean().sigmoid())

        discretisation = PluginDiscretisation(self.function, seed=0)
        columns = []
        for frequency in (1, 2, 3):
            cell = discretisation((frequency * _entry_numbers()).cos(), toy_accuracy)
            columns += [CANDIDATES.index(operation) for operation in parse(cell)]
        if not evaluated_mixtures:
            return np.array(columns)
        return np.concatenate([columns, np.mean(evaluated_mixtures, axis=0)])


def _entry_numbers() -> Tensor:
    """Return 0, 1, 2 and so on in α's shape. Their sines and cosines are fixed inputs without a pattern."""
    import torch

    return torch.arange(len(EDGES) * len(CANDIDATES), dtype=torch.float32).view(len(EDGES), -1)


def _toy_loss(target: float) -> Loss:
    """Return a squared error that stands in for a supernet's loss, with one weight for each entry of α."""

    def loss(weights: Tensor, alpha: Tensor) -> Tensor:
        outputs = (weights.view_as(alpha).tanh() * alpha.softmax(1)).sum(1)
        return (outputs - target).square().mean()

    return loss
