"""The rules of DARTS (Liu et al., 2019) and MiLeNAS (He et al., 2020), which move α at every step."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from harness.optimizers.one_shot.bilevel import (
    Loss,
    Problem,
    Rule,
    State,
    Weights,
    alpha_gradient,
    both_gradients,
)

PROBE_LENGTH = 0.01
"""How far the central difference moves w, each way."""


@dataclass(frozen=True)
class FirstOrder(Rule):
    """A weight step, then ĝ = ∇_α L_val. `mixed` is MiLeNAS, which adds ∇_α L_tr."""

    mixed: bool = False
    given: Callable[[Problem, State], Tensor] | None = None
    """A user's ĝ."""

    def step(self, state: State, problem: Problem) -> None:
        state.weights = problem.descend(state.weights, state.alpha)
        given = self.given(problem, state) if self.given else None
        state.move_alpha(self.hypergradient(problem, state.weights, state.alpha) if given is None else given)

    def hypergradient(self, problem: Problem, weights: Weights, alpha: Tensor) -> Tensor:
        terms = [alpha_gradient(loss, weights.values, alpha) for loss in _objective(problem, self.mixed)]
        return torch.stack(terms).sum(0)


@dataclass(frozen=True)
class SecondOrder(Rule):
    """ĝ = ∇_α L_val(w′) − ξ·∇²_αw L_tr(w)·∇_w L_val(w′), then the weight step.

    w′ is one trial step from w at the current rate ξ. `mixed` adds the same with L_tr in place of L_val.
    """

    mixed: bool = False

    def step(self, state: State, problem: Problem) -> None:
        state.move_alpha(self.hypergradient(problem, state.weights, state.alpha))
        state.weights = problem.descend(state.weights, state.alpha)

    def hypergradient(self, problem: Problem, weights: Weights, alpha: Tensor) -> Tensor:
        trial = replace(problem, sgd=replace(problem.sgd, nesterov=False, clip=None))
        ahead, total = trial.descend(weights, alpha).values, torch.zeros_like(alpha)
        for loss in _objective(problem, self.mixed):
            direction, direct = both_gradients(loss, ahead, alpha)
            total += direct - problem.sgd.rate * mixed_derivative(
                problem.train, weights.values, alpha, direction
            )
        return total


def mixed_derivative(loss: Loss, w: Tensor, alpha: Tensor, v: Tensor) -> Tensor:
    """∇²_αw L·v ≈ (∇_α L(w + εv) − ∇_α L(w − εv))/(2ε), with ε = 0.01/‖v‖."""
    epsilon = PROBE_LENGTH / (float(v.norm()) or 1)
    above, below = (alpha_gradient(loss, w.add(v, alpha=step), alpha) for step in (epsilon, -epsilon))
    return (above - below) / (2 * epsilon)


def _objective(problem: Problem, mixed: bool) -> list[Loss]:
    """MiLeNAS weights L_val by λ = 1."""
    return [problem.train, problem.valid] if mixed else [problem.valid]
