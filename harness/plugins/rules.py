"""A user's function as a search method: first-order DARTS with another hypergradient."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from harness.core.hashing import derive_seed
from harness.optimizers import Optimizer
from harness.optimizers.one_shot.methods import Darts1
from harness.plugins.function import PluginFunction
from harness.training.rehearsals import Rehearsal, RuleRehearsal

if TYPE_CHECKING:
    from torch import Tensor

    from harness.optimizers.one_shot.bilevel import Problem, Rule, State


def as_one_shot_method(own: PluginFunction, mixing: None, discretize: None) -> type[Optimizer]:
    own.require("train_loss", "valid_loss", "weights", "alpha", optional=["rate"])
    return own.method_class(_Own, own.declared_options(4, ["rate"]), own=own)


class _Own(Darts1):
    own: ClassVar[PluginFunction]

    def rehearsals(self) -> list[Rehearsal]:
        rule = self.own.configured_by(self)
        return [RuleRehearsal(rule.display_name, rule.version, rule)]

    def rule(self) -> Rule:
        from harness.optimizers.one_shot.darts import FirstOrder

        return FirstOrder(given=self._hypergradient)

    def _hypergradient(self, problem: Problem, state: State) -> Tensor:
        import torch

        from harness.core.randomness import seeded_everywhere

        weights, alpha = (x.detach().clone().requires_grad_() for x in (state.weights.values, state.alpha))
        # Seeded for each step, so that a resumed search equals an unbroken one.
        with seeded_everywhere(derive_seed("own rule", state.seed, state.steps), alpha.device):
            gradient = self.own.configured_by(self)(
                problem.train, problem.valid, weights, alpha, rate=problem.sgd.rate
            )
        if not (isinstance(gradient, torch.Tensor) and gradient.shape == alpha.shape):
            raise self.own.error(f"must return a tensor of alpha's shape, {tuple(alpha.shape)}.")
        return gradient.detach().to(alpha)
