"""The DARTS family. Each method gives the shared search loop a hypergradient rule and a mixing.

Listing or validating a method must not import torch, so the parts are imported inside the methods.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from harness.core.errors import HarnessError
from harness.core.options import MAX_STEPS, Epochs
from harness.optimizers.base import Found, ImageOptimizer, Optimizer, SearchJob
from harness.optimizers.one_shot.cost import EVERY_OPERATION, search_cost_in_trainings
from harness.spaces.nb201.cell import EDGES
from harness.training.flops import STAGES
from harness.training.jobs import Context, Job

if TYPE_CHECKING:
    from harness.optimizers.one_shot.bilevel import Rule
    from harness.optimizers.one_shot.search_loop import SearchPlan

LearningRate = Annotated[float, Field(gt=0, le=1e6)]
JOB_OPTIONS = {"epochs", "cells_per_stage"}
"""These options of a one-shot method replace the job's fields of the same names."""


class OneShot(ImageOptimizer):
    """A one-shot optimizer trains a supernet and its architecture parameters α, and then chooses a cell.

    A subclass gives its `rule`. It overrides `plan` if it has another mixing than a softmax, or another
    discretisation than the largest α on each edge.

    Example:
        >>> method = ZoDartsPlus(stop=0.5)
        >>> plan = method.plan(epochs=50)
        >>> method.label, type(plan.rule).__name__, type(plan.mixing).__name__, plan.last_epoch
        ('zo-darts+[stop=0.5]', 'ZerothOrder', 'AnnealedSparsemax', 25)
    """

    options_always_in_key = {
        "alpha_rate",
        "order",
        "round_steps",
        "twin",
        "random_sign",
        "stop",
        "skip_zeros",
    }

    alpha_rate: LearningRate = 3e-4
    epochs: Epochs | None = None
    """If given, this replaces the job's number of epochs."""
    cells_per_stage: Annotated[int, Field(ge=1, le=20)] | None = None
    """If given, this replaces the job's depth of the supernet."""

    def adjusted_job(self, job: SearchJob) -> SearchJob:
        """Return the job with any length and depth that this method's options set."""
        overrides = self.model_dump(include=JOB_OPTIONS, exclude_none=True)
        return replace(job, **overrides)

    def check(self, job: SearchJob) -> None:
        """Raise a HarnessError if batch norm would get one image of one pixel, which has no variance."""
        _, stride = job.supernet_shape()
        ends_in_one_pixel = max(job.train.images.shape[1:3]) <= stride * 2 ** (STAGES - 1)
        if ends_in_one_pixel and job.images_per_epoch(job.weight_images) % job.batch_size == 1:
            raise HarnessError(
                f"{self.label} would end each epoch with a batch of one image, which its supernet shrinks to "
                "one pixel. Change the batch size, or set `stride: 1`."
            )

    @abstractmethod
    def rule(self) -> Rule:
        """Return the hypergradient rule, which moves the weights and α at each step."""

    def last_epoch(self, epochs: int) -> int:
        """Return how many of a job's `epochs` the method runs before it stops."""
        return epochs

    def plan(self, epochs: int, seed: int = 0) -> SearchPlan:
        """Return the parts that the search loop runs.

        Args:
            epochs: The job's number of epochs.
            seed: The job's seed, for a mixing or a discretisation that draws random numbers.
        """
        from harness.optimizers.one_shot.mixing import softmax
        from harness.optimizers.one_shot.search_loop import SearchPlan

        return SearchPlan(self.rule(), softmax, self.alpha_rate, self.last_epoch(epochs))

    def find(self, job: SearchJob, context: Context) -> Found:
        """Train a supernet and α on the job's images by this method's plan, and return the chosen cell."""
        from harness.optimizers.one_shot.search_loop import SupernetSearch

        job = self.adjusted_job(job)
        return SupernetSearch(self.plan(job.epochs, job.seed), job, context).run()

    def cost_trainings(self, found: Found, job: SearchJob, training: Job) -> float:
        """Return the search's arithmetic in full trainings, counting only the operations that it ran."""
        return search_cost_in_trainings(
            found, self.adjusted_job(job), training, self.run_probabilities(found)
        )

    def run_probabilities(self, found: Found) -> np.ndarray:
        """Return the share of a finished search's passes that ran each operation, as (edges, candidates)."""
        return EVERY_OPERATION


class Darts1(OneShot):
    name = "darts1"
    description = "First-order DARTS (Liu et al., 2019)"
    cost = 2

    def rule(self) -> Rule:
        from harness.optimizers.one_shot.darts import FirstOrder

        return FirstOrder()


class Darts2(OneShot):
    name = "darts2"
    description = "Second-order DARTS (Liu et al., 2019)"
    cost = 5

    def rule(self) -> Rule:
        from harness.optimizers.one_shot.darts import SecondOrder

        return SecondOrder()


class Milenas(OneShot):
    name = "milenas"
    description = "MiLeNAS (He et al., 2020): α descends the training and validation losses together"

    order: Literal[1, 2] = 1

    def rule(self) -> Rule:
        """Return DARTS's rule of this `order`, made mixed-level: α descends the training loss as well."""
        from harness.optimizers.one_shot.darts import FirstOrder, SecondOrder

        return FirstOrder(mixed_level=True) if self.order == 1 else SecondOrder(mixed_level=True)

    def relative_cost(self) -> float:
        """Return the passes of one step, by which the longest searches are started first."""
        return 3 if self.order == 1 else 8


class BetaDarts(OneShot):
    name = "beta-darts"
    description = "β-DARTS (Ye et al., 2022): first-order DARTS with a growing decay of softmax(α)"
    cost = 2

    strength: float = Field(default=50, ge=0, le=1e6)
    """The decay's weight λ rises from 0 to this value. The default is the authors', for 100 long epochs."""
    restarts: int = Field(default=1, ge=1, le=100)
    """This many searches start from different weights, and their operation probabilities are averaged."""

    def rule(self) -> Rule:
        from harness.optimizers.one_shot.darts import BetaDecay

        return BetaDecay(strength=self.strength)

    def find(self, job: SearchJob, context: Context) -> Found:
        """Run one search, or average several."""
        from harness.optimizers.one_shot.restarts import search_with_restarts

        if self.restarts == 1:
            return super().find(job, context)
        job = self.adjusted_job(job)
        return search_with_restarts(self.plan(job.epochs), job, context, self.restarts)

    def relative_cost(self) -> float:
        """Return the passes of one step of every search together."""
        return self.cost * self.restarts


class DartsPt(OneShot):
    name = "darts-pt"
    description = "DARTS-PT (Wang et al., 2021): each edge keeps the operation whose removal hurts most"
    cost = 3

    alpha: Literal["trained", "uniform"] = "trained"
    criterion: Literal["accuracy", "loss"] = "accuracy"
    tuning: float = Field(default=0.1, ge=0, le=1)
    """Between two edges, the supernet trains for this share of the search's epochs, rounded up."""

    def rule(self) -> Rule:
        """Return first-order DARTS's rule or, if α is to stay uniform, one that trains only the weights."""
        from harness.optimizers.one_shot.darts import FirstOrder, WeightsOnly

        return FirstOrder() if self.alpha == "trained" else WeightsOnly()

    def tuning_epochs(self, epochs: int) -> int:
        """Return the number of epochs between two edges, after a search of `epochs`."""
        return math.ceil(round(self.tuning * epochs, 9))  # Rounding keeps 3.000…04 from becoming 4.

    def last_epoch(self, epochs: int) -> int:
        """Return the search's epochs, plus those of the tuning after each edge but the last."""
        return epochs + (len(EDGES) - 1) * self.tuning_epochs(epochs)

    def find(self, job: SearchJob, context: Context) -> Found:
        """Train a supernet, and then fix its edges one by one."""
        from harness.optimizers.one_shot.perturbation import PerturbationSearch

        job = self.adjusted_job(job)
        plan = self.plan(job.epochs, job.seed)
        return PerturbationSearch(plan, job, context, self.tuning_epochs(job.epochs), self.criterion).run()


class Gdas(Darts1):
    name = "gdas"
    description = "GDAS (Dong and Yang, 2019): each pass runs one sampled operation on each edge"
    caveat = (
        "A pass of gdas needs only one operation on each edge, so on the CPU it is less work than a pass of "
        "the other methods. An operation that was not drawn gets no gradient, also before the rotation."
    )
    cost = 1
    options_always_in_key = set()

    gradient: Literal["straight-through", "rotation"] = "straight-through"

    def plan(self, epochs: int, seed: int = 0) -> SearchPlan:
        """Return first-order DARTS's plan, but with each pass running one drawn operation on each edge.

        The other operations get a weight of zero, and are skipped. The option `gradient` says how the
        gradient passes through the draw: straight, or by the rotation trick.
        """
        from harness.optimizers.one_shot.one_path import OnePath

        path_sampler = OnePath(rotates=self.gradient == "rotation")
        return replace(super().plan(epochs, seed), skip_zeros=True, path_sampler=path_sampler)

    def run_probabilities(self, found: Found) -> np.ndarray:
        """Return the mean of the probabilities that the epochs ended with, by which operations are drawn."""
        return np.mean(found.probabilities, axis=0)


class ZerothOrderMethod(OneShot):
    """A zeroth-order method moves α once in each round of `round_steps` steps."""

    caveat = (
        "By default, as in their authors' code, zeroth-order methods move α at 50 times the others' rate."
    )

    alpha_rate: LearningRate = 1.5e-2
    round_steps: int = Field(default=10, ge=1, le=MAX_STEPS)

    def steps_until_alpha_moves(self) -> int:
        """Return the number of weight steps up to α's first move, which comes at the end of a round."""
        return self.round_steps

    def check(self, job: SearchJob) -> None:
        """Raise a HarnessError if the search would end before α moves once, and so return a random cell."""
        super().check(job)
        steps = self.last_epoch(self.epochs or job.epochs) * job.steps_per_epoch
        needed_steps = self.steps_until_alpha_moves()
        if steps < needed_steps:
            raise HarnessError(
                f"{self.label} would take no architecture step: its first comes after {needed_steps} "
                f"batches, and it would see {steps}. Raise the epochs or lower the batch size."
            )


class ZoDarts(ZerothOrderMethod):
    name = "zo-darts"
    description = (
        "ZO-DARTS (Xie et al., 2024): a twin network estimates the hypergradient along a random line"
    )

    twin: Literal["matched", "authors"] = "matched"
    random_sign: bool = False

    def rule(self) -> Rule:
        """Return ZO-DARTS's rule or, under `random_sign`, its control, which moves α by a coin's toss.

        A "matched" twin network has the weights' own optimizer, and the other kind has that of the authors'
        code.
        """
        from harness.optimizers.one_shot.zeroth_order import RandomSign, ZerothOrder

        if self.random_sign:
            return RandomSign(self.round_steps)
        return ZerothOrder(self.round_steps, matched=self.twin == "matched")

    def control(self) -> Optimizer | None:
        """Return the method with `random_sign` set. Options of the supernet go, as the control runs none."""
        if self.random_sign:
            return None
        options = self.model_dump(exclude={"twin", "skip_zeros", "cells_per_stage"})
        return self.model_validate(options | {"random_sign": True})

    def relative_cost(self) -> float:
        """Return the mean passes for each of the job's steps, by which the longest searches start first.

        The `random_sign` control runs no network, and a method that stops early pays only for its share.
        """
        if self.random_sign:
            return 0
        # The weights and the twin network take a pass at each step, and α takes one in each round.
        passes_per_step = 2 + 1 / self.round_steps
        percent_of_epochs_run = self.last_epoch(epochs=100)
        return passes_per_step * percent_of_epochs_run / 100


class ZoDartsPlus(ZoDarts):
    name = "zo-darts+"
    description = "ZO-DARTS+ (Xie et al., 2024): ZO-DARTS with an annealed sparsemax, stopped early"

    stop: float = Field(default=0.8, gt=0, le=1)
    """The search stops after this share of the job's epochs."""
    skip_zeros: bool = False

    def last_epoch(self, epochs: int) -> int:
        """Return how many epochs run before the early stop, which comes after the share `stop` of them."""
        return max(1, round(self.stop * epochs))

    def plan(self, epochs: int, seed: int = 0) -> SearchPlan:
        """Return ZO-DARTS's plan, with an annealed sparsemax as its mixing in place of the softmax.

        Sparsemax gives some operations a weight of exactly zero. Under `skip_zeros`, those are not run.
        """
        from harness.optimizers.one_shot.mixing import AnnealedSparsemax

        return replace(super().plan(epochs, seed), mixing=AnnealedSparsemax(), skip_zeros=self.skip_zeros)

    def run_probabilities(self, found: Found) -> np.ndarray:
        """Under `skip_zeros`, take an operation to have run in each epoch that it ended above zero."""
        if not self.skip_zeros:
            return EVERY_OPERATION
        return np.mean(np.array(found.probabilities) > 0, axis=0)


class ZoDartsSteady(ZerothOrderMethod):
    name = "zo-darts-steady"
    description = "Our repair of ZO-DARTS, not its authors': no single round can decide the cell"
    caveat = "zo-darts-steady is our own repair of ZO-DARTS. It is not a method of that paper's authors."
    options_always_in_key = set()

    round_steps: int = Field(default=4, ge=1, le=MAX_STEPS)
    mu: float = Field(default=1.5, gt=0, le=100)
    directions: int = Field(default=1, ge=1, le=30)
    idle_rounds: int = Field(default=5, ge=0, le=MAX_STEPS)
    random_sign: bool = False

    def rule(self) -> Rule:
        """Return our repair of ZO-DARTS or, under `random_sign`, its control, which moves α at random.

        In each round of steps, twin networks train under α ± `mu`·u, for `directions` random directions u. α
        stays fixed in the first `idle_rounds` rounds.
        """
        from harness.optimizers.one_shot.zeroth_order import RandomSign, Steady

        if self.random_sign:
            return RandomSign(self.round_steps, idle_rounds=self.idle_rounds)
        return Steady(self.round_steps, self.mu, self.directions, idle_rounds=self.idle_rounds)

    def steps_until_alpha_moves(self) -> int:
        """Count the steps up to α's first move: the idle rounds, which train only weights, and one more."""
        return (1 + self.idle_rounds) * self.round_steps

    def control(self) -> Optimizer | None:
        """Return the method with `random_sign` set, and with only the options that the control reads."""
        if self.random_sign:
            return None
        options = self.model_dump(include={"alpha_rate", "epochs", "round_steps", "idle_rounds"})
        return ZoDartsSteady(**options, random_sign=True)

    def relative_cost(self) -> float:
        """Return the passes of one step, by which the longest searches start first. The control has none."""
        if self.random_sign:
            return 0
        # At each step, the weights take one pass and each direction's twin networks take two.
        return 1 + 2 * self.directions + 1 / self.round_steps
