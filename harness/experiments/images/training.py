"""The suite keys that say how networks are trained on an image set, and the training jobs that they give."""

import math
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from harness.core.errors import HarnessError
from harness.core.options import DistinctList, Epochs, Seeds, StrictModel
from harness.data.images.datasets import load_dataset, locate_dataset
from harness.data.images.splits import MIN_IMAGE_SIDE
from harness.execution.executor import Executor
from harness.experiments.suite.document import Place
from harness.experiments.suite.kind import Suite
from harness.spaces import SPACES
from harness.spaces.base import Skeleton
from harness.training.jobs import Job, KeptEpoch, RecipeName
from harness.training.resumable import Complete, complete_on_workers

KILOBYTES_PER_PIXEL = 12
"""Training the supernet or ResNet-18 takes about this much memory for each pixel of a batch."""
FAST_BATCH_SIZE = 32
DEFAULT_LEARNING_RATES = {"paper": 0.1, "fast": 0.005}

Count = Annotated[int, Field(ge=1)]
BatchSize = Annotated[int, Field(ge=2)]
ImageSide = Annotated[int, Field(ge=MIN_IMAGE_SIDE, le=512)]
Rate = Annotated[float, Field(gt=0)]


class TrainingSettings(StrictModel):
    """Search and truth suites share these keys. docs/training.md explains each."""

    datasets: DistinctList[str] = []
    seeds: Seeds = [1, 2, 3]
    recipe: RecipeName = "paper"
    skeleton: Skeleton = "paper"
    retrain_epochs: Epochs = 300
    retrain_batch_size: BatchSize | None = None
    retrain_learning_rate: Rate | None = None
    keep_epoch: KeptEpoch = "auc"
    shift_and_mix: bool = False
    epoch_images: BatchSize | None = None
    image_size: ImageSide | None = None
    train_images: Count | None = None
    val_images: Count | None = None
    test_images: Count | None = None

    @field_validator("shift_and_mix")
    @classmethod
    def _require_fast_recipe(cls, shift_and_mix: bool, info: ValidationInfo) -> bool:
        if shift_and_mix and info.data.get("recipe") == "paper":
            raise HarnessError(
                "the paper recipe has its own augmentation. Remove this key, or set `recipe: fast`."
            )
        return shift_and_mix


def locate_datasets(settings: TrainingSettings, place: Place) -> list[str]:
    """Resolve each entry of `datasets` to a built-in name, or to a path that starts from the suite's folder.

    `place` is the position of that key in the suite file, which an error message points to.
    """
    if not settings.datasets:
        raise place.error("list at least one data set; `nas-harness list datasets` shows them.")
    return place.resolve_each(
        settings.datasets, lambda entry, entry_place: locate_dataset(entry, entry_place.file.parent)
    )


def training_megabytes(batch_size: int, shape: tuple[int, ...]) -> int:
    """Estimate the memory that a training takes for a batch of images of this shape, as (H, W, C)."""
    return KILOBYTES_PER_PIXEL * batch_size * math.prod(shape[:2]) // 1024


class Training:
    """A Training loads one image set, and makes the jobs that train networks on it as a suite asks.

    Args:
        suite: The suite, whose settings are `TrainingSettings` or extend them.
        images: The name of a built-in image set, or the path of a user's.
        space: The name of the search space that the networks belong to.
    """

    def __init__(self, suite: Suite[Any], images: str, space: str = "nb201") -> None:
        """Load the image set, cut its splits down to the suite's caps, and prepare the job that trains on it.

        The sizes before the caps are kept for the report. The job's seed of 0 is a placeholder, which `job`
        replaces. A plug-in space travels with the job as `own_space`, because a worker loads no plug-in.
        """
        self.suite = suite
        settings = suite.settings
        whole_dataset = load_dataset(images, settings.image_size)
        self._whole_splits = {name: len(split) for name, split in whole_dataset.splits.items()}
        self.dataset = whole_dataset.capped(settings.train_images, settings.val_images, settings.test_images)
        defaults = self.dataset.defaults
        default_batch_size = FAST_BATCH_SIZE if settings.recipe == "fast" else defaults.retrain_batch_size
        self._job = Job(
            self.dataset.train,
            self.dataset.val,
            self.dataset.classes,
            defaults.flip,
            epochs=settings.retrain_epochs,
            batch_size=settings.retrain_batch_size or default_batch_size,
            learning_rate=settings.retrain_learning_rate or DEFAULT_LEARNING_RATES[settings.recipe],
            seed=0,
            space=space,
            own_space=None if SPACES[space].is_builtin else SPACES[space],
            recipe=settings.recipe,
            skeleton=settings.skeleton,
            epoch_images=settings.epoch_images,
            max_shift=defaults.max_shift,
            keep_epoch=settings.keep_epoch,
            shift_and_mix=settings.shift_and_mix,
        )

    def job(self, seed: int) -> Job:
        """Return the suite's training job under one seed."""
        return replace(self._job, seed=seed)

    def megabytes(self, batch_size: int = 0) -> int:
        """Estimate a task's memory at `batch_size`, or at the training's batch size if that is larger."""
        return training_megabytes(max(batch_size, self._job.batch_size), self.dataset.shape)

    def on_workers(self, executor: Executor) -> Complete:
        """Return a function that runs tasks on the executor and shows their progress."""
        return partial(complete_on_workers, executor, f"{self.suite.name} · {self.dataset.name}")

    def table_fields(self) -> dict[str, Any]:
        """Return the fields of a `TrainedTable`, except `trained_on` and `notes`, which depend on results.

        `majority` is the majority baseline on the test split. `epoch_images` is None if an epoch uses every
        training image.
        """
        dataset = self.dataset
        job = self._job
        images_per_epoch = job.images_per_epoch(len(dataset.train))
        return {
            "suite": self.suite.name,
            "tier": self.suite.tier,
            "seeds": self.suite.settings.seeds,
            "dataset": dataset.name,
            "origin": dataset.origin,
            "shape": dataset.shape,
            "classes": dataset.classes,
            "images": {name: len(split) for name, split in dataset.splits.items()},
            "whole_splits": self._whole_splits,
            "digests": {name: split.digest for name, split in dataset.splits.items()},
            "majority": np.bincount(dataset.test.labels).max() / len(dataset.test),
            "flip": job.flip,
            "recipe": job.recipe,
            "skeleton": job.skeleton,
            "epoch_images": images_per_epoch if images_per_epoch < len(dataset.train) else None,
            "retrain_epochs": job.epochs,
            "retrain_batch_size": job.batch_size,
            "retrain_learning_rate": job.learning_rate,
            "keep_epoch": job.keep_epoch,
            "shift_and_mix": job.shift_and_mix,
        }
