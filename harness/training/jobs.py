"""The inputs and the result of a training. Importing this module does not import torch."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from harness.core.console import ProgressCallback
from harness.data.images.splits import MEDMNIST_SHIFT, Split
from harness.spaces.base import Skeleton, Space
from harness.spaces.nb201.cell import is_cell, is_connected, parse

RecipeName = Literal["paper", "fast"]
KeptEpoch = Literal["auc", "accuracy", "last", "average"]
FAST_EPOCH_IMAGES = 2048
"""By default an epoch of the fast recipe draws at most this many images, so large sets cost no more."""
RESNET18 = "resnet18"
NO_PATH = "the cell has no path from its input to its output, so it was not retrained"


def has_path(architecture: str) -> bool:
    """Return False for a NAS-Bench-201 cell whose input cannot reach its output, and True for all else."""
    return not is_cell(architecture) or is_connected(parse(architecture))


class Diverged(Exception):
    """A search or a training raises this when its numbers stop being finite. It names the rate to lower."""

    def __init__(self, epoch: int, setting: str) -> None:
        """Word the message. `setting` names the learning rate that the user should lower."""
        super().__init__(f"diverged in epoch {epoch}; lower `{setting}`")


@dataclass(frozen=True, eq=False)
class Job:
    """A Job holds all that a training's or a search's result depends on, except the architecture or method.

    The names of its fields are part of the keys of stored results.
    """

    train: Split
    val: Split
    classes: int
    flip: bool
    epochs: int
    batch_size: int
    learning_rate: float
    seed: int
    space: str = "nb201"
    recipe: RecipeName = "paper"
    skeleton: Skeleton = "paper"
    epoch_images: int | None = None
    """If given, an epoch draws at most this many images, in place of the recipe's number."""
    size: tuple[int, int] | None = None
    """If given, this width and number of cells in each stage replace the skeleton's."""
    balanced: bool = False
    """If set, every class has the same weight in an epoch's draws and in the validation accuracy."""
    own_space: Space | None = None
    """A plug-in space travels with the job, because a worker loads no plug-in. Its version is in the key."""
    max_shift: float = MEDMNIST_SHIFT
    """The paper's recipe crops at random, which moves an image by at most this share of its shorter side."""
    keep_epoch: KeptEpoch = "auc"
    """A training keeps the epoch with the best validation AUC, or the best accuracy, or else the last one.

    Under "average", the last epoch ends with the mean of the weights over the last quarter of the epochs.
    """
    shift_and_mix: bool = False
    """If set, the fast recipe shifts each image a little, and applies CutMix to half of the batches."""

    def parameters(self) -> dict[str, Any]:
        """Return the job's part of a store key.

        A field at its default is left out, so that adding a field does not change the keys of stored results.
        A split of images is represented by its hash, and a plug-in space (`own_space`) by its version.
        """
        parameters = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if value != field.default:
                parameters[field.name] = value.digest if isinstance(value, Split) else value
        if self.own_space:
            parameters["own_space"] = self.own_space.version
        return parameters

    def images_per_epoch(self, available: int) -> int:
        """Return the number of images that one epoch draws from a split of `available` images.

        The job's own cap, `epoch_images`, comes first. Without one, only the fast recipe has a cap.
        """
        if self.epoch_images:
            return min(available, self.epoch_images)
        if self.recipe == "fast":
            return min(available, FAST_EPOCH_IMAGES)
        return available

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.images_per_epoch(len(self.train)) / self.batch_size)

    @property
    def channels(self) -> int:
        """Return the number of colour channels of the images, which are stored as (N, H, W, C)."""
        return self.train.images.shape[3]


class Trained(BaseModel):
    """This record describes a finished training. Its accuracies are shares from 0 to 1."""

    parameters: int
    """The network has this many weights."""
    best_epoch: int
    """The weights of this epoch, counted from one, were kept. The next two fields are its scores."""
    val_accuracy: float
    val_auc: float
    seconds: float | None = None
    """Training and validation took this long, not counting the writing of checkpoints."""
    precision: str = "float32"
    curve: list[list[float]] = []
    """The curve holds the validation accuracy and AUC of each epoch."""


def ignore_progress(done: int, total: int, status: str = "") -> None:
    """Do nothing. This is the progress callback of work that nobody watches."""


@dataclass(frozen=True)
class Context:
    """A Context says where a job runs. Unlike the job, it is not part of a result's key."""

    device: str
    checkpoint: Path
    conditions: str = ""
    """This text describes what the speed depends on, such as the hardware and the number of threads."""
    update: ProgressCallback = ignore_progress
    """It is called after each step, with the steps done, the total and a line of status."""
