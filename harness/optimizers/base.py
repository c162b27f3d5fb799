"""What a search method is, what it is given and what it finds."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel

from harness.core.hashing import digest
from harness.core.options import Configurable
from harness.data.images.splits import Split, draw_half
from harness.training.jobs import Context, Job
from harness.training.rehearsals import Rehearsal


class Found(BaseModel):
    """What a search found, and its course."""

    architecture: str
    """A cell, or the name of a fixed network."""
    epochs: int = 0
    seconds: float = 0
    busy_core_seconds: float = 0
    """Of the whole machine, during `seconds`."""
    passes: int = 0
    candidates: int = 0
    """Cells scored, by a search that has no supernet."""
    alpha_steps: int = 0
    probabilities: list[list[list[float]]] = []
    """(epochs, edges, candidates), at the end of each epoch."""
    parameter_free_edges: list[int] = []
    """Of the leading cell, at the end of each epoch."""
    rounds: list[dict[str, float]] = []
    """The slope s, μ and ‖w̃ − w‖ of each zeroth-order round. For zo-darts-steady, s is ‖ĝ‖."""
    timed_on: list[str] = []
    """Several, if it was resumed under other conditions."""

    @property
    def searched(self) -> bool:
        return bool(self.passes or self.candidates)


class SearchJob(Job):
    """A search pools two splits, and cuts them in halves that share no group. It never sees the test."""

    def parameters(self) -> dict[str, Any]:
        groups = self._groups()
        return super().parameters() | ({} if groups is None else {"groups": digest(groups.tolist())})

    @cached_property
    def weight_images(self) -> int:
        return int(self._is_for_weights().sum())

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.images_an_epoch(self.weight_images) / self.batch_size)

    def halves(self) -> tuple[Split, Split]:
        """The images that train the weights, and those that train α."""
        pooled, is_for_weights = self.train + self.val, self._is_for_weights()
        return pooled.take(is_for_weights), pooled.take(~is_for_weights)

    def _is_for_weights(self) -> np.ndarray:
        return draw_half(np.concatenate([self.train.labels, self.val.labels]), self._groups(), self.seed)

    def _groups(self) -> np.ndarray | None:
        """The number of each pooled image's group, or None if no two images share one."""
        if self.train.groups is None or self.val.groups is None:
            return None
        names, numbers = np.unique(np.concatenate([self.train.groups, self.val.groups]), return_inverse=True)
        return numbers if len(names) < len(numbers) else None


class Optimizer(Configurable):
    version: ClassVar[int | str] = 1
    """Raise it when what it finds changes, so that stored searches are not reused."""

    cost: ClassVar[float] = 0

    @abstractmethod
    def find(self, job: SearchJob, context: Context) -> Found:
        """May raise `Diverged`."""

    def rehearsals(self) -> list[Rehearsal]:
        """Short calls of the users' code that it runs, which show whether stored searches are stale."""
        return []

    def fixed(self, job: SearchJob) -> str | None:
        """The network of a method that does not search."""
        return None

    def check(self, job: SearchJob) -> None:
        """Refuse a job on which the method would mean nothing."""

    def control(self) -> "Optimizer | None":
        """The same method with its signal removed. Tables give the paired difference from it."""
        return None

    def relative_cost(self) -> float:
        """Roughly, in passes a step. The longest searches start first, so that all run under a like load."""
        return self.cost
