"""Trains a network from scratch, and keeps the epoch that is best on validation. It sees no test image."""

import copy
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from harness.core.hashing import derive_seed
from harness.core.randomness import seeded
from harness.kernels.allocator import keep_freed_memory
from harness.spaces.nb201.fused_network import can_fuse, compile_kernels, training_logits
from harness.stats.classification import auc, balanced_accuracy, correctly_classified
from harness.training.batches import BatchLoader
from harness.training.checkpoint import load_checkpoint, save_checkpoint
from harness.training.classifier import Classifier
from harness.training.jobs import Context, Diverged, Job, Trained
from harness.training.recipes import RECIPES

MAX_FUSED_THREADS = 2
"""On more threads than this, torch's own layers train the network, since all of them share their work."""
AVERAGED_SHARE = 0.25
"""Weight averaging covers this share of the epochs, at the end of the training."""


def initialise_by_layer_name(model: nn.Module, seed: int) -> None:
    """Give each convolution and linear layer weights that depend only on its name and the seed.

    Most of a compact network is the same whatever its cell. If that part also starts the same, two cells
    under one seed differ less by luck.
    """
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            with seeded(derive_seed("common weights", name, seed)):
                layer.reset_parameters()


class Retraining:
    """A Retraining trains one architecture by its job's recipe, and saves a checkpoint after each epoch.

    Args:
        architecture: The architecture's canonical text, or "resnet18".
        job: The images, the schedule and the seed.
        context: The device, the checkpoint's path and the progress callback.

    Example:
        >>> from pathlib import Path
        >>> from harness.data.images.splits import Split
        >>> images = Split(np.zeros((4, 8, 8, 1), np.uint8), np.arange(4) % 2)
        >>> job = Job(images, images, 2, False, 1, 4, 0.1, seed=0, skeleton="compact")
        >>> cell = "|none~0|+|none~0|none~1|+|skip_connect~0|none~1|none~2|"
        >>> model, trained = Retraining(cell, job, Context("cpu", Path("training.pt"))).run()
        >>> model.predict(images.images).shape, trained.best_epoch, trained.val_accuracy
        ((4, 2), 1, 0.5)
    """

    def __init__(self, architecture: str, job: Job, context: Context) -> None:
        """Prepare to train an architecture from scratch: its batches, its model and its weight optimizer.

        `context` gives the device, the checkpoint's path and the progress callback. On the compact skeleton,
        weights are seeded by their layer's name, so that different cells start alike wherever they can.
        `_best_model` will hold the weights to keep: those of the best epoch, or the mean of the last ones.
        """
        self._job = job
        self._context = context
        self._loader = BatchLoader.from_split(job.train, job, context.device)
        with seeded(derive_seed("retraining", architecture, job.seed)):
            model = Classifier.for_job(architecture, job)
        if job.skeleton == "compact":
            initialise_by_layer_name(model, job.seed)
        self._model = model.to(context.device)
        self._best_model = copy.deepcopy(self._model)
        self.recipe = RECIPES[job.recipe](job, context.device)
        self._weight_optimizer = self.recipe.weight_optimizer(self._model)
        self._forward = self._choose_forward()
        self._seconds: float | None = 0
        """The time so far is None after resuming from a checkpoint that did not record it."""
        self._curve: list[list[float]] = []
        """The curve holds the validation accuracy and AUC of each finished epoch."""

    def run(self) -> tuple[Classifier, Trained]:
        """Train to the last epoch, from the checkpoint if there is one.

        Returns:
            The model of the best epoch, in evaluation mode, and the record of the training.

        Raises:
            Diverged: The model's predictions stopped being finite.
        """
        keep_freed_memory()
        checkpoint = load_checkpoint(self._context.checkpoint)
        if checkpoint:
            self._load_state_dict(checkpoint)

        for epoch in range(len(self._curve), self._job.epochs):
            started = time.perf_counter()
            with seeded(derive_seed("dropout", self._job.seed, epoch), torch.device(self._context.device)):
                self._train_epoch(epoch)
                if self._job.keep_epoch == "average":
                    self._average_weights(epoch)
            self._validate(epoch)
            if self._seconds is not None:
                self._seconds += time.perf_counter() - started
            save_checkpoint(self._context.checkpoint, self._state_dict())

        best_epoch = self._best_epoch()
        val_accuracy, val_auc = self._curve[best_epoch]
        trained = Trained(
            parameters=sum(weight.numel() for weight in self._best_model.parameters()),
            best_epoch=best_epoch + 1,
            val_accuracy=val_accuracy,
            val_auc=val_auc,
            seconds=self._seconds,
            precision="bfloat16" if self.recipe.bfloat16 else "float32",
            curve=self._curve,
        )
        return self._best_model.eval(), trained

    def _train_epoch(self, epoch: int) -> None:
        """Take one epoch's gradient steps, and report the progress after each.

        The batches depend only on the seed and the epoch, so a resumed training sees the same ones. `_curve`
        holds the validation accuracy and AUC of each finished epoch.
        """
        job = self._job
        steps_per_epoch = job.steps_per_epoch
        rng = np.random.default_rng(derive_seed("retraining batches", job.seed, epoch))
        status = f"epoch {epoch + 1}/{job.epochs}"
        if self._curve:
            best_auc = max(val_auc for _, val_auc in self._curve)
            status += f": best validation AUC {best_auc:.3f}"

        for step, batch in enumerate(self._loader.epoch(job.batch_size, rng), start=epoch * steps_per_epoch):
            if len(batch[0]) > 1:  # A batch of one image is skipped, because batch norm may fail on it.
                self._weight_optimizer.param_groups[0]["lr"] = self.recipe.learning_rate(step)
                self._weight_optimizer.zero_grad()
                self.recipe.loss(self._forward, batch, rng).backward()
                self._weight_optimizer.step()
            self._context.update(step + 1, job.epochs * steps_per_epoch, status)

    @torch.no_grad()
    def _average_weights(self, epoch: int) -> None:
        """Add one of the last epochs' weights to their running mean, which the model gets at the very end.

        Batch norm's statistics are then measured again, on images that were not mixed. Those from the
        training belong to other weights, and mostly to its last few batches.
        """
        job = self._job
        first_epoch = job.epochs - math.ceil(AVERAGED_SHARE * job.epochs)
        if epoch < first_epoch:
            return
        for mean, weight in zip(self._best_model.parameters(), self._model.parameters(), strict=True):
            mean.lerp_(weight, 1 / (epoch - first_epoch + 1))
        if epoch == job.epochs - 1:
            self._model.load_state_dict(self._best_model.state_dict())
            rng = np.random.default_rng(derive_seed("batch norm statistics", job.seed))
            batches = self._loader.epoch(job.batch_size, rng)
            update_bn((inputs for inputs, _ in batches if len(inputs) > 1), self._model)

    def _choose_forward(self) -> Callable[[Tensor], Tensor]:
        """Return the model, or the same function on the fused kernels if they suit it and the machine."""
        network = self._model.network
        is_fused = (
            self._job.own_space is None
            and not self.recipe.bfloat16
            and torch.get_num_threads() <= MAX_FUSED_THREADS
            and can_fuse(network, torch.empty(0, device=self._context.device))
        )
        if not is_fused:
            return self._model
        compile_kernels()  # This would otherwise count towards the first epoch's seconds.
        return partial(training_logits, network)

    def _validate(self, epoch: int) -> None:
        """Add the epoch's validation scores to the curve, and keep its weights if it is the best so far."""
        val = self._job.val
        with self.recipe.autocast():
            probabilities = self._model.predict(val.images)
        if not np.isfinite(probabilities).all():
            raise Diverged(epoch + 1, "retrain_learning_rate")
        if self._job.balanced:
            accuracy = balanced_accuracy(probabilities, val.labels)
        else:
            accuracy = float(correctly_classified(probabilities, val.labels).mean())
        self._curve.append([accuracy, auc(probabilities, val.labels)])
        if self._best_epoch() == epoch:
            self._best_model.load_state_dict(self._model.state_dict())

    def _best_epoch(self) -> int:
        """Return the index of the epoch to keep, by the job's `keep_epoch`.

        The later of equals wins, because on an easy set the AUC reaches 1 before training is done. A balanced
        job adds the accuracy to the AUC, because an epoch may order the images well and still name one class
        for all.
        """
        if self._job.keep_epoch in ("last", "average"):
            return self._job.epochs - 1
        if self._job.keep_epoch == "accuracy":
            merits = [accuracy for accuracy, _ in self._curve]
        elif self._job.balanced:
            merits = [val_auc + accuracy for accuracy, val_auc in self._curve]
        else:
            merits = [val_auc for _, val_auc in self._curve]
        return max(range(len(merits)), key=lambda epoch: (merits[epoch], epoch))

    def _state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint holds. Stored checkpoints rely on these keys."""
        return {
            "model": self._model.state_dict(),
            "best": self._best_model.state_dict(),
            "optimiser": self._weight_optimizer.state_dict(),
            "scores": self._curve,
            "seconds": self._seconds,
        }

    def _load_state_dict(self, checkpoint: dict[str, Any]) -> None:
        """Resume from a checkpoint: the current and the best weights, the optimizer and the record so far.

        "scores" holds each finished epoch's validation accuracy and AUC. The time so far becomes None if the
        checkpoint did not record it.
        """
        self._model.load_state_dict(checkpoint["model"])
        self._best_model.load_state_dict(checkpoint["best"])
        self._weight_optimizer.load_state_dict(checkpoint["optimiser"])
        self._curve = checkpoint["scores"]
        self._seconds = checkpoint.get("seconds")
