"""The search loop that all one-shot methods share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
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
from harness.optimizers.one_shot import protocols
from harness.optimizers.one_shot.bilevel import (
    Loss,
    Problem,
    Rule,
    Sgd,
    State,
    Weights,
    alpha_gradient,
    both_gradients,
    weight_gradient,
)
from harness.optimizers.one_shot.cost import evaluation_batches, evaluation_images
from harness.optimizers.one_shot.discretisation import Discretisation, leading_cell
from harness.optimizers.one_shot.mixing import Mixing, progress_at
from harness.optimizers.one_shot.one_path import OnePath
from harness.optimizers.one_shot.supernet import Supernet
from harness.spaces.nb201.cell import CANDIDATES, EDGES, KERNEL_SIZES, abbreviate, parse
from harness.training.augmentation import Batch
from harness.training.checkpoint import load_checkpoint, save_checkpoint
from harness.training.jobs import Context, Diverged


@dataclass(frozen=True)
class SearchPlan:
    """A SearchPlan holds the parts in which one-shot methods differ."""

    rule: Rule
    mixing: Mixing
    alpha_rate: float
    """This is the learning rate of α's optimizer."""
    last_epoch: int
    """The search stops after this many epochs. Its schedules still span all of the job's epochs."""
    skip_zeros: bool = False
    """If set, the supernet does not run an operation whose weight is exactly zero."""
    path_sampler: OnePath | None = None
    """If given, each pass runs one path that this draws from the mixture, in place of the mixture itself."""
    discretisation: Discretisation | None = None
    """If given, it chooses the cell. Otherwise each edge takes the operation with the largest α."""


class SupernetSearch:
    """A SupernetSearch trains a supernet and α by one plan, and saves a checkpoint after each epoch.

    Under one seed, every method starts from the same weights and α, and sees the same batches.

    Args:
        plan: The method's rule, mixing and discretisation.
        job: The images, the budget and the seed.
        context: The device, the checkpoint's path and the progress callback.

    Example:
        >>> from pathlib import Path
        >>> from harness.data.images.splits import Split
        >>> from harness.optimizers.one_shot.darts import FirstOrder
        >>> from harness.optimizers.one_shot.mixing import softmax
        >>> images = Split(np.zeros((4, 8, 8, 1), np.uint8), np.arange(4) % 2)
        >>> job = SearchJob(images, images, 2, False, 1, 4, 0.025, seed=0, skeleton="compact")
        >>> plan = SearchPlan(FirstOrder(), softmax, alpha_rate=3e-4, last_epoch=1)
        >>> found = SupernetSearch(plan, job, Context("cpu", Path("search.pt"))).run()
        >>> found.passes, found.alpha_steps
        (2, 1)
    """

    def __init__(self, plan: SearchPlan, job: SearchJob, context: Context) -> None:
        """Set up the supernet, α near zero with DARTS's Adam settings, and the two halves of the images.

        One half trains the weights, and the held-out half trains α. Schedules span `_scheduled_steps`, but a
        method that stops early runs only `_planned_steps`. `found` is the result so far, which each epoch
        updates.
        """
        self._plan = plan
        self.job = job
        self._context = context
        self._scheduled_steps = job.epochs * job.steps_per_epoch
        self._planned_steps = plan.last_epoch * job.steps_per_epoch
        self._is_discretised = False

        self._weight_loader, self._held_out_loader = protocols.search_loaders(job, context.device)

        with seeded(derive_seed("supernet", job.seed)):
            self.supernet = Supernet(job.channels, job.classes, *job.supernet_shape())
            alpha = (0.001 * torch.randn(len(EDGES), len(CANDIDATES))).to(context.device)
        alpha_optimizer = torch.optim.Adam([alpha], plan.alpha_rate, betas=(0.5, 0.999), weight_decay=1e-3)
        weights = Weights.at_rest(self.supernet.initial_weights().to(context.device))
        self.state = State(weights, alpha, alpha_optimizer, job.seed)
        self.found = Found(architecture=leading_cell(alpha))

    def run(self) -> Found:
        """Run the search to its end, from the checkpoint if there is one.

        Returns:
            The cell, with the search's cost and its record of each epoch.

        Raises:
            Diverged: The weights or α stopped being finite.
        """
        keep_freed_memory()
        checkpoint = load_checkpoint(self._context.checkpoint)
        if checkpoint:
            self._load_state_dict(checkpoint)

        remaining_epochs = range(self.found.epochs, self._plan.last_epoch)
        if remaining_epochs:
            self._warm_up()
        for epoch in remaining_epochs:
            with self._timed():
                self.train_epoch(epoch)
            self._record_epoch()
            save_checkpoint(self._context.checkpoint, self._state_dict())

        discretisation = self.discretisation()
        if discretisation is not None and not self._is_discretised:
            with self._timed():
                self.found.architecture = discretisation(self.state.alpha.clone(), self.evaluate)
            self._is_discretised = True
            save_checkpoint(self._context.checkpoint, self._state_dict())

        if self.found.passes == 0:
            # A rule that reads no loss only loaded batches, which is no cost of the method.
            return self.found.model_copy(update={"seconds": 0})
        return self.found

    def mixture(self, alpha: Tensor, step: int) -> Tensor:
        """Return the operation weights that the plan's mixing makes of α at one step."""
        return self._plan.mixing(alpha, step, self._scheduled_steps)

    def leading_cell(self) -> str:
        """Return the cell that the search favours at present, which has the largest α on each edge."""
        return leading_cell(self.state.alpha)

    def discretisation(self) -> Discretisation | None:
        """Return what chooses the final cell, or None if that is the leading cell."""
        return self._plan.discretisation

    def weight_optimizer(self) -> Sgd:
        """Return the SGD with which the weights take their next step."""
        return protocols.weight_optimizer(self.job, self.state.steps)

    def evaluate(self, mixture: Tensor) -> float:
        """Return the supernet's accuracy on the held-out images, in percent, under these operation weights.

        If the job is balanced, the result is the mean of the classes' accuracies.
        """
        logits, targets = self._held_out_logits(mixture)
        # The argmax of NaN is the first class, which must not pass for a right answer.
        hits = ((logits.argmax(1) == targets) & logits.isfinite().all(1)).double()
        if self.job.balanced:
            class_accuracies = [hits[targets == target].mean() for target in targets.unique()]
            return 100 * float(torch.stack(class_accuracies).mean())
        return 100 * float(hits.mean())

    def held_out_loss(self, mixture: Tensor) -> float:
        """Return the supernet's mean cross-entropy on the held-out images, under these operation weights."""
        return float(functional.cross_entropy(*self._held_out_logits(mixture)))

    @torch.no_grad()
    def _held_out_logits(self, mixture: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits and the targets of the held-out images, on the CPU.

        Every call uses the same unaugmented batches, and counts each as a pass.
        """
        # The images are shuffled, because batch norm would cancel what a batch of one class has in common.
        rng = np.random.default_rng(derive_seed("supernet evaluation", self.job.seed))
        batches = self._held_out_loader.unaugmented(
            evaluation_images(self.job), evaluation_batches(self.job), rng
        )
        batch_logits, batch_targets = [], []
        for images, targets in batches:
            batch_logits.append(self.supernet(images, self.state.weights.values, mixture))
            batch_targets.append(targets)
            self.found.passes += 1
            self.found.evaluation_passes += 1
        return torch.cat(batch_logits).cpu(), torch.cat(batch_targets).cpu()

    def train_epoch(self, epoch: int) -> None:
        """Take one step of the rule for each batch of the weights' images, each with a held-out batch."""
        job, state = self.job, self.state
        rng = np.random.default_rng(derive_seed("search batches", job.seed, epoch))
        status = f"epoch {epoch + 1}/{self._plan.last_epoch}: from {abbreviate(self.found.architecture)}"
        for weight_batch in self._weight_loader.epoch(job.batch_size, rng):
            held_out_batch = self._held_out_loader.draw(len(weight_batch[0]), rng)
            problem = Problem(
                train=self._loss_on(weight_batch),
                valid=self._loss_on(held_out_batch),
                sgd=self.weight_optimizer(),
                progress=progress_at(state.steps, self._scheduled_steps),
            )
            state.advance(self._plan.rule, problem)
            self._context.update(state.steps, self._planned_steps, status)
        # Reading a tensor also waits for a GPU, so the clock stops after the work.
        if not (state.weights.values.isfinite().all() and state.alpha.isfinite().all()):
            raise Diverged(epoch + 1, "learning_rate")

    def _record_epoch(self) -> None:
        """Add the epoch that has just ended to `found`.

        It records the leading cell, the rule's log, α's number of steps, the latest
        operation weights, and how many of that cell's edges have no convolution.
        """
        state, found = self.state, self.found
        found.epochs += 1
        found.architecture = self.leading_cell()
        found.rounds += [{name: float(value) for name, value in entry.items()} for entry in state.log]
        state.log = []
        found.alpha_steps = int(state.alpha_optimizer.state[state.alpha].get("step", 0))
        found.probabilities.append(self.mixture(state.alpha, state.steps - 1).tolist())
        operations = parse(found.architecture)
        found.parameter_free_edges.append(sum(operation not in KERNEL_SIZES for operation in operations))

    @contextmanager
    def _timed(self) -> Iterator[None]:
        """Add the block's seconds to `found`, with the machine's load and the conditions of the run."""
        started = time.perf_counter()
        busy_before = busy_core_seconds()
        yield
        self.found.seconds += time.perf_counter() - started
        self.found.busy_core_seconds += busy_core_seconds() - busy_before
        if self._context.conditions not in self.found.timed_on:
            self.found.timed_on.append(self._context.conditions)

    def _loss_on(self, batch: Batch) -> Loss:
        """Return the supernet's cross-entropy on one batch, as a function of (w, α) that counts its calls."""
        images, targets = batch

        def loss(weights: Tensor, alpha: Tensor) -> Tensor:
            self.found.passes += 1
            mixture = self.mixture(alpha, self.state.steps)
            if self._plan.path_sampler is not None:
                progress = progress_at(self.state.steps, self._scheduled_steps)
                seed = derive_seed("path", self.job.seed, self.found.passes)
                mixture = self._plan.path_sampler(mixture, progress, seed)
            logits = self.supernet(images, weights, mixture, self._plan.skip_zeros)
            return functional.cross_entropy(logits, targets)

        return loss

    def _warm_up(self) -> None:
        """Run one pass of each kind, neither timed nor counted, in which the kernels are set up."""
        batch = next(self._weight_loader.epoch(self.job.batch_size, np.random.default_rng(0)))
        for gradient in (weight_gradient, alpha_gradient, both_gradients):
            gradient(self._loss_on(batch), self.state.weights.values, self.state.alpha)
            self.found.passes -= 1

    def _state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint holds. Stored checkpoints rely on these keys."""
        return {
            "weights": list(self.state.weights),
            "alpha": self.state.alpha,
            "memory": self.state.memory,
            "steps": self.state.steps,
            "found": self.found.model_dump(),
            "optimiser": self.state.alpha_optimizer.state_dict(),
            "is_discretised": self._is_discretised,
        }

    def _load_state_dict(self, checkpoint: dict[str, Any]) -> None:
        """Resume from a checkpoint that `_state_dict` made.

        `memory` holds the tensors that the rule keeps between steps. `is_discretised` says that the final
        cell has been chosen already.
        """
        state, device = self.state, self._context.device
        self.found = Found.model_validate(checkpoint["found"])
        self._is_discretised = checkpoint.get("is_discretised", False)
        state.weights = Weights(*(tensor.to(device) for tensor in checkpoint["weights"]))
        state.alpha.copy_(checkpoint["alpha"])  # In place, because its optimizer refers to this tensor.
        state.alpha_optimizer.load_state_dict(checkpoint["optimiser"])
        state.memory = {name: tensor.to(device) for name, tensor in checkpoint["memory"].items()}
        state.steps = checkpoint["steps"]
