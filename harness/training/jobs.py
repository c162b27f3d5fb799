"""What a training is given, and what comes of it."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from harness.core.console import Update
from harness.data.images.splits import Split
from harness.spaces.base import Skeleton, Space
from harness.spaces.nb201.cell import is_cell, is_connected, parse

RecipeName = Literal["paper", "fast"]
FAST_EPOCH_IMAGES = 2048
"""The most that an epoch of the fast recipe draws by default, so that its cost does not grow with the set."""
RESNET18 = "resnet18"
NO_PATH = "the cell has no path from its input to its output, so it was not retrained"


def has_path(architecture: str) -> bool:
    return not is_cell(architecture) or is_connected(parse(architecture))


class Diverged(Exception):
    def __init__(self, epoch: int, setting: str) -> None:
        super().__init__(f"diverged in epoch {epoch}; lower `{setting}`")


@dataclass(frozen=True, eq=False)
class Job:
    """All that the outcome depends on, besides the method or the architecture."""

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
    size: tuple[int, int] | None = None
    """A width and a number of cells a stage, in place of the skeleton's."""
    balanced: bool = False
    """Whether every class weighs the same: in an epoch's draws, and in the validation accuracy."""
    own_space: Space | None = None
    """A user's travels with the job, since a worker loads no plug-in. Its version is in the key."""

    def parameters(self) -> dict[str, Any]:
        """A field at its default is left out, so that a new one orphans no stored result."""
        values = {
            its.name: value for its in fields(self) if (value := getattr(self, its.name)) != its.default
        }
        values |= {"own_space": self.own_space.version} if self.own_space else {}
        return {name: value.digest if isinstance(value, Split) else value for name, value in values.items()}

    def images_an_epoch(self, available: int) -> int:
        return min(
            available, self.epoch_images or (FAST_EPOCH_IMAGES if self.recipe == "fast" else available)
        )

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.images_an_epoch(len(self.train)) / self.batch_size)

    @property
    def channels(self) -> int:
        return self.train.images.shape[3]


class Trained(BaseModel):
    parameters: int
    best_epoch: int
    """Counted from one."""
    val_accuracy: float
    val_auc: float
    seconds: float | None = None
    """Of its training and validation, without checkpoints."""
    precision: str = "float32"
    curve: list[list[float]] = []
    """The validation accuracy and AUC of each epoch."""


def unwatched(done: int, total: int, status: str = "") -> None:
    pass


@dataclass(frozen=True)
class Context:
    """Where a job runs."""

    device: str
    checkpoint: Path
    conditions: str = ""
    """All that its speed depends on, in words."""
    update: Update = unwatched
