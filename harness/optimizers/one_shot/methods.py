"""The DARTS family. Each method names a hypergradient rule and a mixing rule for the one search loop."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from harness.core.errors import HarnessError
from harness.core.options import MAX_STEPS
from harness.optimizers.base import Found, Optimizer, SearchJob
from harness.training.jobs import Context

if TYPE_CHECKING:
    from harness.optimizers.one_shot.bilevel import Rule
    from harness.optimizers.one_shot.search_loop import Recipe

Rate = Annotated[float, Field(gt=0, le=1e6)]


class Differentiable(Optimizer):
    first_options = {"alpha_rate", "order", "round_steps", "twin", "random_sign", "stop", "skip_zeros"}

    alpha_rate: Rate = 3e-4

    @abstractmethod
    def rule(self) -> Rule: ...

    def last_epoch(self, epochs: int) -> int:
        return epochs

    def recipe(self, epochs: int) -> Recipe:
        from harness.optimizers.one_shot.mixing import softmax
        from harness.optimizers.one_shot.search_loop import Recipe

        return Recipe(self.rule(), softmax, self.alpha_rate, self.last_epoch(epochs))

    def find(self, job: SearchJob, context: Context) -> Found:
        from harness.optimizers.one_shot.search_loop import Search

        return Search(self.recipe(job.epochs), job, context).run()


class Darts1(Differentiable):
    name = "darts1"
    description = "First-order DARTS (Liu et al., 2019)"
    cost = 2

    def rule(self) -> Rule:
        from harness.optimizers.one_shot.darts import FirstOrder

        return FirstOrder()


class Darts2(Differentiable):
    name = "darts2"
    description = "Second-order DARTS (Liu et al., 2019)"
    cost = 5

    def rule(self) -> Rule:
        from harness.optimizers.one_shot.darts import SecondOrder

        return SecondOrder()


class Milenas(Differentiable):
    name = "milenas"
    description = "MiLeNAS (He et al., 2020): α descends the training and validation losses together"

    order: Literal[1, 2] = 1

    def rule(self) -> Rule:
        from harness.optimizers.one_shot.darts import FirstOrder, SecondOrder

        return FirstOrder(mixed=True) if self.order == 1 else SecondOrder(mixed=True)

    def relative_cost(self) -> float:
        return 3 if self.order == 1 else 8


class Gdas(Darts1):
    name = "gdas"
    description = "GDAS (Dong and Yang, 2019): each pass runs one drawn operation an edge"
    caveat = (
        "A pass of gdas runs one operation an edge, and so is less work than the other methods'. "
        "An operation that did not run gets a gradient of zero, also before the rotation."
    )
    cost = 1
    first_options = set()

    gradient: Literal["straight-through", "rotation"] = "straight-through"

    def recipe(self, epochs: int) -> Recipe:
        from harness.optimizers.one_shot.one_path import OnePath

        return replace(super().recipe(epochs), skip_zeros=True, draw=OnePath(self.gradient == "rotation"))


class InRounds(Differentiable):
    """A zeroth-order method, which moves α once a round."""

    caveat = (
        "By default, as in their authors' code, zeroth-order methods move α at 50 times the others' rate."
    )

    alpha_rate: Rate = 1.5e-2
    round_steps: int = Field(default=10, ge=1, le=MAX_STEPS)

    def steps_to_move(self) -> int:
        return self.round_steps

    def check(self, job: SearchJob) -> None:
        if (steps := self.last_epoch(job.epochs) * job.steps_per_epoch) < self.steps_to_move():
            raise HarnessError(
                f"{self.label} would take no architecture step: its first comes after {self.steps_to_move()} "
                f"batches, and it would see {steps}. Raise the epochs or lower the batch size."
            )


class ZoDarts(InRounds):
    name = "zo-darts"
    description = (
        "ZO-DARTS (Xie et al., 2024): a twin network estimates the hypergradient along a random line"
    )

    twin: Literal["matched", "authors"] = "matched"
    random_sign: bool = False

    def rule(self) -> Rule:
        from harness.optimizers.one_shot.zeroth_order import RandomSign, ZerothOrder

        if self.random_sign:
            return RandomSign(self.round_steps)
        return ZerothOrder(self.round_steps, matched=self.twin == "matched")

    def control(self) -> Optimizer | None:
        if self.random_sign:
            return None
        return self.model_validate(self.model_dump(exclude={"twin", "skip_zeros"}) | {"random_sign": True})

    def relative_cost(self) -> float:
        return 0 if self.random_sign else (2 + 1 / self.round_steps) * self.last_epoch(100) / 100


class ZoDartsPlus(ZoDarts):
    name = "zo-darts+"
    description = "ZO-DARTS+ (Xie et al., 2024): ZO-DARTS with an annealed sparsemax, stopped early"

    stop: float = Field(default=0.8, gt=0, le=1)
    """As a share of the epochs."""
    skip_zeros: bool = False

    def last_epoch(self, epochs: int) -> int:
        return max(1, round(self.stop * epochs))

    def recipe(self, epochs: int) -> Recipe:
        from harness.optimizers.one_shot.mixing import AnnealedSparsemax

        return replace(super().recipe(epochs), mixing=AnnealedSparsemax(), skip_zeros=self.skip_zeros)


class ZoDartsSteady(InRounds):
    name = "zo-darts-steady"
    description = "Our repair of ZO-DARTS, not its authors': no single round can decide the cell"
    caveat = "zo-darts-steady is our own repair of ZO-DARTS, and no method of its authors'."
    first_options = set()

    round_steps: int = Field(default=4, ge=1, le=MAX_STEPS)
    mu: float = Field(default=1.5, gt=0, le=100)
    directions: int = Field(default=1, ge=1, le=30)
    idle_rounds: int = Field(default=5, ge=0, le=MAX_STEPS)
    random_sign: bool = False

    def rule(self) -> Rule:
        from harness.optimizers.one_shot.zeroth_order import RandomSign, Steady

        if self.random_sign:
            return RandomSign(self.round_steps, idle_rounds=self.idle_rounds)
        return Steady(self.round_steps, self.mu, self.directions, idle_rounds=self.idle_rounds)

    def steps_to_move(self) -> int:
        return (1 + self.idle_rounds) * self.round_steps

    def control(self) -> Optimizer | None:
        kept = self.model_dump(include={"alpha_rate", "round_steps", "idle_rounds"})
        return None if self.random_sign else ZoDartsSteady(**kept, random_sign=True)

    def relative_cost(self) -> float:
        return 0 if self.random_sign else 1 + 2 * self.directions + 1 / self.round_steps
