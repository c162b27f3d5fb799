"""Trains a network from scratch, and keeps the epoch that is best on validation. It sees no test image."""

import copy
import time
from typing import Any

import numpy as np
import torch
from torch import nn

from harness.core.hashing import derive_seed
from harness.core.randomness import seeded
from harness.kernels.allocator import keep_freed_memory
from harness.stats.classification import auc, balanced_accuracy, correct
from harness.training.batches import Feed
from harness.training.checkpoint import load_checkpoint, save_checkpoint
from harness.training.classifier import Classifier
from harness.training.jobs import Context, Diverged, Job, Trained
from harness.training.recipes import RECIPES


def draw_common_weights(model: nn.Module, seed: int) -> None:
    """Give each layer weights that depend on its name and the seed alone.

    Most of a compact network is the same whatever its cell. If that part also starts the same, two cells
    under one seed differ less by luck.
    """
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            with seeded(derive_seed("common weights", name, seed)):
                layer.reset_parameters()


class Retraining:
    def __init__(self, architecture: str, job: Job, context: Context) -> None:
        self._job, self._context = job, context
        self._feed = Feed.of(job.train, job, context.device)
        with seeded(derive_seed("retraining", architecture, job.seed)):
            model = Classifier.of(architecture, job)
        if job.skeleton == "compact":
            draw_common_weights(model, job.seed)
        self._model = model.to(context.device)
        self._best = copy.deepcopy(self._model)
        self.recipe = RECIPES[job.recipe](job, context.device)
        self._optimiser = self.recipe.optimiser(self._model)
        self._seconds: float | None = 0
        """None after a checkpoint that did not record them."""
        self._scores: list[list[float]] = []
        """The validation accuracy and AUC of each epoch."""

    def run(self) -> tuple[Classifier, Trained]:
        """From the checkpoint, if there is one."""
        keep_freed_memory()
        parts: dict[str, Any] = {"model": self._model, "best": self._best, "optimiser": self._optimiser}
        if saved := load_checkpoint(self._context.checkpoint):
            self._scores, self._seconds = saved["scores"], saved.get("seconds")
            for name, part in parts.items():
                part.load_state_dict(saved[name])
        for epoch in range(len(self._scores), self._job.epochs):
            started = time.perf_counter()
            with seeded(derive_seed("dropout", self._job.seed, epoch), torch.device(self._context.device)):
                self._train(epoch)
            self._validate(epoch)
            if self._seconds is not None:
                self._seconds += time.perf_counter() - started
            state = {name: part.state_dict() for name, part in parts.items()}
            save_checkpoint(
                self._context.checkpoint, state | {"scores": self._scores, "seconds": self._seconds}
            )
        best = self._best_epoch()
        accuracy, area = self._scores[best]
        parameters = sum(weight.numel() for weight in self._best.parameters())
        return self._best.eval(), Trained(
            parameters=parameters,
            best_epoch=best + 1,
            val_accuracy=accuracy,
            val_auc=area,
            seconds=self._seconds,
            precision="bfloat16" if self.recipe.bfloat16 else "float32",
            curve=self._scores,
        )

    def _train(self, epoch: int) -> None:
        job, steps = self._job, self._job.steps_per_epoch
        random = np.random.default_rng(derive_seed("retraining batches", job.seed, epoch))
        best = f": best validation AUC {self._scores[self._best_epoch()][1]:.3f}" if self._scores else ""
        for step, batch in enumerate(self._feed.epoch(job.batch_size, random), start=epoch * steps):
            if len(batch[0]) > 1:  # Batch norm may have nothing to compare one image with.
                self._optimiser.param_groups[0]["lr"] = self.recipe.rate(step)
                self._optimiser.zero_grad()
                self.recipe.loss(self._model, batch, random).backward()
                self._optimiser.step()
            self._context.update(step + 1, job.epochs * steps, f"epoch {epoch + 1}/{job.epochs}{best}")

    def _validate(self, epoch: int) -> None:
        val = self._job.val
        with self.recipe.precision():
            probabilities = self._model.predict(val.images)
        if not np.isfinite(probabilities).all():
            raise Diverged(epoch + 1, "retrain_learning_rate")
        plain = float(correct(probabilities, val.labels).mean())
        accuracy = balanced_accuracy(probabilities, val.labels) if self._job.balanced else plain
        self._scores.append([accuracy, auc(probabilities, val.labels)])
        if self._best_epoch() == epoch:
            self._best.load_state_dict(self._model.state_dict())

    def _best_epoch(self) -> int:
        """Of equals, the later: on an easy set the AUC reaches 1 before training is done.

        An epoch may order the images well and still name one class for all, so a balanced job adds accuracy.
        """
        merits = [area + accuracy * self._job.balanced for accuracy, area in self._scores]
        return max(range(len(merits)), key=lambda epoch: (merits[epoch], epoch))
