"""The rule of ZO-DARTS (Xie et al., 2024), and its control. Each moves α once a round, on a random line."""

from dataclasses import dataclass, field, replace
from itertools import product

import torch
from torch import Tensor

from harness.core.hashing import derive_seed
from harness.optimizers.one_shot.bilevel import Problem, Rule, State, Weights, both_gradients


@dataclass(frozen=True)
class InRounds(Rule):
    round_steps: int
    idle_rounds: int = field(default=0, kw_only=True)
    """At the start, in which only the weights move."""

    def generator(self, state: State, purpose: str) -> torch.Generator:
        return torch.Generator().manual_seed(
            derive_seed(purpose, state.seed, state.steps // self.round_steps)
        )

    def direction(self, state: State) -> Tensor:
        """This round's u, uniform on the unit sphere."""
        u = torch.randn(state.alpha.shape, generator=self.generator(state, "direction"))
        return (u / u.norm()).to(state.alpha)

    def has_begun(self, state: State) -> bool:
        return state.steps >= self.idle_rounds * self.round_steps

    def ends_round(self, state: State) -> bool:
        return self.has_begun(state) and (state.steps + 1) % self.round_steps == 0


@dataclass(frozen=True)
class ZerothOrder(InRounds):
    """ĝ = s·u, with s = uᵀ∇_α L_val + ((w̃ − w)/μ)ᵀ∇_w L_val and μ = radius·‖α‖.

    The twin w̃ starts the round at w, and trains on the same batches under α + μu.
    """

    matched: bool = True
    """If not, the twin has the authors' optimiser: from rest, without Nesterov, and training its own α."""
    radius: float = 0.005

    def step(self, state: State, problem: Problem) -> None:
        if state.steps % self.round_steps == 0:
            twin = state.weights if self.matched else Weights.at_rest(state.weights.values)
            self._keep(state, twin, Weights.at_rest(state.alpha + self._mu(state) * self.direction(state)))
        self._train_twin(state, problem)
        state.weights = problem.descend(state.weights, state.alpha)
        if self.ends_round(state):
            u, mu, gap = self.direction(state), self._mu(state), state.memory["twin"] - state.weights.values
            of_weights, of_alpha = both_gradients(problem.valid, state.weights.values, state.alpha)
            slope = (u * of_alpha).sum() + gap @ of_weights / mu
            state.log.append({"slope": float(slope), "mu": mu, "gap": float(gap.norm())})
            state.move_alpha(slope * u)
            state.memory = {}

    def _mu(self, state: State) -> float:
        return self.radius * (float(state.alpha.norm()) or 1)

    def _train_twin(self, state: State, problem: Problem) -> None:
        twin, alpha = (
            Weights(state.memory[name], state.memory[f"{name}_momentum"]) for name in ("twin", "alpha")
        )
        if self.matched:
            self._keep(state, problem.descend(twin, alpha.values), alpha)
        else:
            sgd = replace(problem.sgd, nesterov=False)
            of_twin, of_alpha = both_gradients(problem.train, twin.values, alpha.values)
            self._keep(state, sgd.step(twin, of_twin), replace(sgd, clip=None).step(alpha, of_alpha))

    def _keep(self, state: State, twin: Weights, alpha: Weights) -> None:
        state.memory["twin"], state.memory["twin_momentum"] = twin
        state.memory["alpha"], state.memory["alpha_momentum"] = alpha


@dataclass(frozen=True)
class RandomSign(InRounds):
    """The same directions, with a coin's toss for s. It reads no loss, so it leaves the weights untrained."""

    def step(self, state: State, problem: Problem) -> None:
        if self.ends_round(state):
            sign = 2 * int(torch.randint(2, (), generator=self.generator(state, "sign"))) - 1
            state.move_alpha(sign * self.direction(state))


@dataclass(frozen=True)
class Steady(InRounds):
    """Our repair. ĝ = ∇_α L_val + Σ_u ((w̃₊ − w̃₋)/2μ)ᵀ∇_w L_val·u, scaled to length one.

    The twins w̃± train under α ± μu. A tiny μ measures only how ReLU switches part them, so μ is large and
    fixed. The first term is known exactly, and is not projected on u.
    """

    mu: float
    directions: int

    def step(self, state: State, problem: Problem) -> None:
        lines = self._lines(state) if self.has_begun(state) else []
        for (number, u), side in product(enumerate(lines), (1, -1)):
            twin = Weights(*state.memory.get(name := f"{number}{side:+}", state.weights))
            state.memory[name] = torch.stack(problem.descend(twin, state.alpha + side * self.mu * u))
        state.weights = problem.descend(state.weights, state.alpha)
        if self.ends_round(state):
            of_weights, estimate = both_gradients(problem.valid, state.weights.values, state.alpha)
            for number, u in enumerate(lines):
                gap = (state.memory[f"{number}+1"][0] - state.memory[f"{number}-1"][0]) / 2
                estimate = estimate + gap @ of_weights / self.mu * u
            state.log.append({"slope": float(estimate.norm()), "mu": self.mu, "gap": float(gap.norm())})
            state.move_alpha(estimate / estimate.norm().clamp(min=1e-12))
            state.memory = {}

    def _lines(self, state: State) -> list[Tensor]:
        """This round's directions, which are orthonormal."""
        draws = torch.randn(
            state.alpha.numel(), self.directions, generator=self.generator(state, "directions")
        )
        return list(torch.linalg.qr(draws).Q.T.reshape(-1, *state.alpha.shape).to(state.alpha))
