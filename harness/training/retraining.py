"""Trains a network from scratch, and keeps the epoch with the best validation AUC. It sees no test image."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from harness.core.hashing import derive_seed
from harness.core.randomness import seeded
from harness.kernels.allocator import keep_freed_memory
from harness.stats.classification import auc, correct
from harness.training.batches import Feed, mix
from harness.training.checkpoint import load_checkpoint, save_checkpoint
from harness.training.classifier import Classifier
from harness.training.jobs import Context, Diverged, Job, Trained

WARM_UP = 10 / 300
"""As a share of the epochs."""
FIRST_RATE = 0.01
"""As a share of the peak."""
LABEL_SMOOTHING = 0.1


def retraining_rate(peak: float, epoch: int, epochs: int) -> float:
    """A straight climb, then half a cosine down to zero."""
    warm_up = math.ceil(round(WARM_UP * epochs, 9))
    if epoch < warm_up:
        return peak * (FIRST_RATE + (1 - FIRST_RATE) * epoch / warm_up)
    return peak * (1 + math.cos(math.pi * (epoch - warm_up) / (epochs - warm_up))) / 2


class Retraining:
    def __init__(self, architecture: str, job: Job, context: Context) -> None:
        self._job, self._context = job, context
        self._feed = Feed.of(job.train, job.flip, context.device)
        with seeded(derive_seed("retraining", architecture, job.seed)):
            model = Classifier(architecture, job.train.images.shape[1:], job.classes, job.space)
        self._model = model.to(context.device)
        self._best = copy.deepcopy(self._model)
        self._optimiser = torch.optim.SGD(self._model.parameters(), momentum=0.9, weight_decay=3e-4)
        self._scores: list[list[float]] = []
        """The validation accuracy and AUC of each epoch."""

    def run(self) -> tuple[Classifier, Trained]:
        """From the checkpoint, if there is one."""
        keep_freed_memory()
        parts: dict[str, Any] = {"model": self._model, "best": self._best, "optimiser": self._optimiser}
        if saved := load_checkpoint(self._context.checkpoint):
            self._scores = saved["scores"]
            for name, part in parts.items():
                part.load_state_dict(saved[name])
        for epoch in range(len(self._scores), self._job.epochs):
            self._train(epoch)
            self._validate(epoch)
            state = {name: part.state_dict() for name, part in parts.items()}
            save_checkpoint(self._context.checkpoint, state | {"scores": self._scores})
        best = self._best_epoch()
        accuracy, area = self._scores[best]
        parameters = sum(weight.numel() for weight in self._best.parameters())
        return self._best.eval(), Trained(
            parameters=parameters,
            best_epoch=best + 1,
            val_accuracy=accuracy,
            val_auc=area,
            curve=self._scores,
        )

    def _train(self, epoch: int) -> None:
        job, steps = self._job, math.ceil(len(self._job.train) / self._job.batch_size)
        random = np.random.default_rng(derive_seed("retraining batches", job.seed, epoch))
        self._optimiser.param_groups[0]["lr"] = retraining_rate(job.learning_rate, epoch, job.epochs)
        best = f": best validation AUC {self._scores[self._best_epoch()][1]:.3f}" if self._scores else ""
        for step, (images, labels) in enumerate(self._feed.epoch(job.batch_size, random), start=1):
            if len(images) > 1:  # Batch norm may have nothing to compare one image with.
                inputs, targets = mix(images, functional.one_hot(labels, job.classes).float(), random)
                self._optimiser.zero_grad()
                functional.cross_entropy(
                    self._model(inputs), targets, label_smoothing=LABEL_SMOOTHING
                ).backward()
                self._optimiser.step()
            self._context.update(
                epoch * steps + step, job.epochs * steps, f"epoch {epoch + 1}/{job.epochs}{best}"
            )

    def _validate(self, epoch: int) -> None:
        val = self._job.val
        probabilities = self._model.predict(val.images)
        if not np.isfinite(probabilities).all():
            raise Diverged(epoch + 1, "retrain_learning_rate")
        self._scores.append(
            [float(correct(probabilities, val.labels).mean()), auc(probabilities, val.labels)]
        )
        if self._best_epoch() == epoch:
            self._best.load_state_dict(self._model.state_dict())

    def _best_epoch(self) -> int:
        """Of equals, the later: on an easy set the AUC reaches 1 before training is done."""
        return max(range(len(self._scores)), key=lambda epoch: (self._scores[epoch][1], epoch))
