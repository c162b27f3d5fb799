"""The keys that say how networks are trained on an image set, and the jobs that they give."""

import math
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from harness.core.options import Distinct, Epochs, Seeds, Strict
from harness.data.images.datasets import load_dataset, locate_dataset
from harness.data.images.splits import SHORTEST_SIDE
from harness.execution.executor import Executor
from harness.experiments.suite.document import Place
from harness.experiments.suite.kind import Suite
from harness.spaces import SPACES
from harness.spaces.base import Skeleton
from harness.training.jobs import Job, RecipeName
from harness.training.resumable import Complete, complete_on_workers

KILOBYTES_PER_PIXEL = 12
"""Of a batch, in the supernet or in ResNet-18."""
FAST_BATCH_SIZE = 32
RATES = {"paper": 0.1, "fast": 0.005}

Count = Annotated[int, Field(ge=1)]
BatchSize = Annotated[int, Field(ge=2)]
Rate = Annotated[float, Field(gt=0)]


class TrainingSettings(Strict):
    """docs/training.md explains each."""

    datasets: Distinct[str] = []
    seeds: Seeds = [1, 2, 3]
    recipe: RecipeName = "paper"
    skeleton: Skeleton = "paper"
    retrain_epochs: Epochs = 300
    retrain_batch_size: BatchSize | None = None
    retrain_learning_rate: Rate | None = None
    epoch_images: BatchSize | None = None
    image_size: Annotated[int, Field(ge=SHORTEST_SIDE, le=512)] | None = None
    train_images: Count | None = None
    val_images: Count | None = None
    test_images: Count | None = None


def locate_datasets(settings: TrainingSettings, place: Place) -> list[str]:
    if not settings.datasets:
        raise place.error("list at least one; `nas-harness list datasets` shows them.")
    return place.each(settings.datasets, lambda entry, its: locate_dataset(entry, its.file.parent))


class Training:
    """One suite's training on one image set, with the data in hand."""

    def __init__(self, suite: Suite[Any], images: str, space: str = "nb201") -> None:
        settings, whole = suite.settings, load_dataset(images, suite.settings.image_size)
        self.suite, self._whole_splits = suite, {name: len(split) for name, split in whole.splits.items()}
        self.dataset = data = whole.capped(settings.train_images, settings.val_images, settings.test_images)
        usual_batch = FAST_BATCH_SIZE if settings.recipe == "fast" else data.defaults.retrain_batch_size
        self._job = Job(
            *(data.train, data.val, data.classes, data.defaults.flip),
            epochs=settings.retrain_epochs,
            batch_size=settings.retrain_batch_size or usual_batch,
            learning_rate=settings.retrain_learning_rate or RATES[settings.recipe],
            seed=0,
            space=space,
            own_space=None if SPACES[space].ordinary else SPACES[space],
            **settings.model_dump(include={"recipe", "skeleton", "epoch_images"}),
        )

    def job(self, seed: int) -> Job:
        return replace(self._job, seed=seed)

    def megabytes(self, batch_size: int = 0) -> int:
        """Of a batch of this size, or of the training's own if that is larger."""
        pixels = max(batch_size, self._job.batch_size) * math.prod(self.dataset.shape[:2])
        return KILOBYTES_PER_PIXEL * pixels // 1024

    def on_workers(self, executor: Executor) -> Complete:
        return partial(complete_on_workers, executor, f"{self.suite.name} · {self.dataset.name}")

    def table_fields(self) -> dict[str, Any]:
        """Those of a `TrainedTable`, but for where it was trained and its notes."""
        data, job = self.dataset, self._job
        drawn = job.images_an_epoch(len(data.train))
        return {
            "suite": self.suite.name,
            "tier": self.suite.tier,
            "seeds": self.suite.settings.seeds,
            "dataset": data.name,
            "origin": data.origin,
            "shape": data.shape,
            "classes": data.classes,
            "images": {name: len(split) for name, split in data.splits.items()},
            "whole_splits": self._whole_splits,
            "digests": {name: split.digest for name, split in data.splits.items()},
            "majority": np.bincount(data.test.labels).max() / len(data.test),
            "flip": job.flip,
            "recipe": job.recipe,
            "skeleton": job.skeleton,
            "epoch_images": drawn if drawn < len(data.train) else None,
            **{f"retrain_{name}": getattr(job, name) for name in ("epochs", "batch_size", "learning_rate")},
        }
