"""The problem that every rule solves: minimise L_val(w*(α), α), where w*(α) minimises L_tr(w, α).

Nothing here knows of networks. The weights w are one flat vector, and no function changes it in place.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]
"""(w, α) to a number, on one fixed batch. A call and its gradient are one pass."""


def weight_gradient(loss: Loss, w: Tensor, alpha: Tensor) -> Tensor:
    w = w.detach().requires_grad_()
    return torch.autograd.grad(loss(w, alpha.detach()), w)[0]


def alpha_gradient(loss: Loss, w: Tensor, alpha: Tensor) -> Tensor:
    alpha = alpha.detach().requires_grad_()
    return torch.autograd.grad(loss(w.detach(), alpha), alpha, materialize_grads=True)[0]


def both_gradients(loss: Loss, w: Tensor, alpha: Tensor) -> tuple[Tensor, ...]:
    inputs = w.detach().requires_grad_(), alpha.detach().requires_grad_()
    return torch.autograd.grad(loss(*inputs), inputs, materialize_grads=True)


class Weights(NamedTuple):
    values: Tensor
    momentum: Tensor

    @classmethod
    def at_rest(cls, values: Tensor) -> "Weights":
        return cls(values, torch.zeros_like(values))


@dataclass(frozen=True)
class Sgd:
    """torch's SGD and gradient clipping as a pure function, so that a trial step needs no copy or undoing."""

    rate: float
    momentum: float = 0.9
    decay: float = 3e-4
    nesterov: bool = True
    clip: float | None = 5.0

    def step(self, weights: Weights, gradient: Tensor) -> Weights:
        if self.clip is not None:
            gradient = gradient * (self.clip / (gradient.norm() + 1e-6)).clamp(max=1)
        gradient = gradient.add(weights.values, alpha=self.decay)
        momentum = gradient.add(weights.momentum, alpha=self.momentum)
        direction = gradient.add_(momentum, alpha=self.momentum) if self.nesterov else momentum
        return Weights(weights.values.sub(direction, alpha=self.rate), momentum)


@dataclass(frozen=True)
class Problem:
    """The two losses and the weights' optimiser, at one step of the search."""

    train: Loss
    valid: Loss
    sgd: Sgd

    def descend(self, weights: Weights, alpha: Tensor) -> Weights:
        return self.sgd.step(weights, weight_gradient(self.train, weights.values, alpha))


@dataclass
class State:
    """All that a search carries from step to step."""

    weights: Weights
    alpha: Tensor
    optimiser: torch.optim.Optimizer
    """Of `alpha` alone."""
    seed: int = 0
    steps: int = 0
    """Those finished."""
    memory: dict[str, Tensor] = field(default_factory=dict)
    """The rule's own."""
    log: list[dict[str, float]] = field(default_factory=list)
    """What the rule wants on record."""

    def move_alpha(self, hypergradient: Tensor) -> None:
        self.alpha.grad = hypergradient
        self.optimiser.step()

    def advance(self, rule: "Rule", problem: Problem) -> None:
        rule.step(self, problem)
        self.steps += 1


class Rule(ABC):
    """How α follows the hypergradient. A rule keeps nothing outside the state, which is checkpointed."""

    @abstractmethod
    def step(self, state: State, problem: Problem) -> None:
        """Move the weights once, and α if it is due."""
