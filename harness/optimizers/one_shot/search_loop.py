"""The one search loop. A method is a hypergradient rule and a mixing rule."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.core.hashing import derive_seed
from harness.core.randomness import seeded
from harness.execution.machine import busy_core_seconds
from harness.kernels.allocator import keep_freed_memory
from harness.optimizers.base import Found, SearchJob
from harness.optimizers.one_shot.bilevel import Loss, Problem, Rule, Sgd, State, Weights, both_gradients
from harness.optimizers.one_shot.mixing import Mixing
from harness.optimizers.one_shot.one_path import OnePath
from harness.optimizers.one_shot.supernet import Supernet
from harness.spaces.nb201 import depth_and_stride
from harness.spaces.nb201.cell import CANDIDATES, EDGES, KERNEL_SIZES, abbreviate, parse, to_text
from harness.training.batches import Batch, Feed
from harness.training.checkpoint import load_checkpoint, save_checkpoint
from harness.training.jobs import Context, Diverged

LAST_RATE = 0.01
"""As a share of the first."""


@dataclass(frozen=True)
class Recipe:
    rule: Rule
    mixing: Mixing
    alpha_rate: float
    last_epoch: int
    """The schedules still span all the job's epochs."""
    skip_zeros: bool = False
    draw: OnePath | None = None
    """What a pass takes in place of the mixture."""


def leading_cell(alpha: Tensor) -> str:
    """Each edge's largest entry, or the first of equals. `none` may win."""
    return to_text([CANDIDATES[column] for column in alpha.argmax(1).tolist()])


def weight_rate(first: float, epoch: float, epochs: int) -> float:
    return first * (LAST_RATE + (1 - LAST_RATE) * (1 + math.cos(math.pi * epoch / epochs)) / 2)


class Search:
    """Under one seed, every method starts from the same weights and α, and sees the same batches."""

    def __init__(self, recipe: Recipe, job: SearchJob, context: Context) -> None:
        self._recipe, self._job, self._context = recipe, job, context
        self._steps = job.epochs * job.steps_per_epoch
        self._weight_feed, self._alpha_feed = (Feed.of(half, job, context.device) for half in job.halves())
        with seeded(derive_seed("supernet", job.seed)):
            self.supernet = Supernet(
                job.channels, job.classes, *depth_and_stride(job.skeleton, job.train.images.shape[1:])
            )
            alpha = (0.001 * torch.randn(len(EDGES), len(CANDIDATES))).to(context.device)
        optimiser = torch.optim.Adam([alpha], recipe.alpha_rate, betas=(0.5, 0.999), weight_decay=1e-3)
        weights = Weights.at_rest(self.supernet.initial_weights().to(context.device))
        self.state = State(weights, alpha, optimiser, job.seed)
        self.found = Found(architecture=leading_cell(alpha))

    def run(self) -> Found:
        """From the checkpoint, if there is one."""
        keep_freed_memory()
        if saved := load_checkpoint(self._context.checkpoint):
            self._restore(saved)
        epochs = range(self.found.epochs, self._recipe.last_epoch)
        if epochs:
            self._warm_up()
        for epoch in epochs:
            self._run_epoch(epoch)
            save_checkpoint(self._context.checkpoint, self._snapshot())
        # A rule that reads no loss has only leafed through batches, which is no cost of the method.
        return self.found if self.found.passes else self.found.model_copy(update={"seconds": 0})

    def _run_epoch(self, epoch: int) -> None:
        job, state, found = self._job, self.state, self.found
        started, busy = time.perf_counter(), busy_core_seconds()
        random = np.random.default_rng(derive_seed("search batches", job.seed, epoch))
        status = f"epoch {epoch + 1}/{self._recipe.last_epoch}: {abbreviate(found.architecture)}"
        for batch in self._weight_feed.epoch(job.batch_size, random):
            held_out = self._alpha_feed.draw(len(batch[0]), random)
            # A few epochs would make a staircase of the cosine, so the fast recipe reads it at each step.
            elapsed = state.steps / job.steps_per_epoch if job.recipe == "fast" else epoch
            sgd = Sgd(weight_rate(job.learning_rate, elapsed, job.epochs))
            state.advance(self._recipe.rule, Problem(self._loss(batch), self._loss(held_out), sgd))
            self._context.update(state.steps, self._recipe.last_epoch * job.steps_per_epoch, status)
        # Reading a tensor also waits for a GPU, so the clock stops after the work.
        if not (state.weights.values.isfinite().all() and state.alpha.isfinite().all()):
            raise Diverged(epoch + 1, "learning_rate")
        found.seconds += time.perf_counter() - started
        found.busy_core_seconds += busy_core_seconds() - busy
        found.epochs += 1
        found.timed_on = list(dict.fromkeys([*found.timed_on, self._context.conditions]))
        found.architecture, found.rounds = leading_cell(state.alpha), state.log
        found.alpha_steps = int(state.optimiser.state[state.alpha].get("step", 0))
        found.probabilities.append(self._mix(state.alpha, state.steps - 1).tolist())
        found.parameter_free_edges.append(sum(name not in KERNEL_SIZES for name in parse(found.architecture)))

    def _mix(self, alpha: Tensor, step: int) -> Tensor:
        return self._recipe.mixing(alpha, step, self._steps)

    def _loss(self, batch: Batch) -> Loss:
        def loss(weights: Tensor, alpha: Tensor) -> Tensor:
            self.found.passes += 1
            probabilities = self._mix(alpha, self.state.steps)
            if draw := self._recipe.draw:
                progress = self.state.steps / max(1, self._steps - 1)
                probabilities = draw(
                    probabilities, progress, derive_seed("path", self._job.seed, self.found.passes)
                )
            logits = self.supernet(batch[0], weights, probabilities, self._recipe.skip_zeros)
            return functional.cross_entropy(logits, batch[1])

        return loss

    def _warm_up(self) -> None:
        """One pass, neither timed nor counted, in which torch sets up its kernels."""
        batch = next(self._weight_feed.epoch(self._job.batch_size, np.random.default_rng(0)))
        both_gradients(self._loss(batch), self.state.weights.values, self.state.alpha)
        self.found.passes -= 1

    def _snapshot(self) -> dict[str, Any]:
        state = self.state
        tensors = {"weights": list(state.weights), "alpha": state.alpha, "memory": state.memory}
        record = {"steps": state.steps, "found": self.found.model_dump()}
        return tensors | record | {"optimiser": state.optimiser.state_dict()}

    def _restore(self, saved: dict[str, Any]) -> None:
        state, device = self.state, self._context.device
        self.found = Found.model_validate(saved["found"])
        state.weights = Weights(*(tensor.to(device) for tensor in saved["weights"]))
        state.alpha.copy_(saved["alpha"])
        state.optimiser.load_state_dict(saved["optimiser"])
        state.memory = {name: tensor.to(device) for name, tensor in saved["memory"].items()}
        state.steps, state.log = saved["steps"], self.found.rounds
