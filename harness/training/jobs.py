"""What a training is given, and what comes of it."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness.core.console import Update
from harness.data.splits import Split
from harness.spaces.nb201.cell import is_cell, is_connected, parse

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

    def parameters(self) -> dict[str, Any]:
        """A field at its default is left out, so that a new one orphans no stored result."""
        values = {
            its.name: value for its in fields(self) if (value := getattr(self, its.name)) != its.default
        }
        return {name: value.digest if isinstance(value, Split) else value for name, value in values.items()}

    @property
    def channels(self) -> int:
        return self.train.images.shape[3]


class Trained(BaseModel):
    parameters: int
    best_epoch: int
    """Counted from one."""
    val_accuracy: float
    val_auc: float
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
