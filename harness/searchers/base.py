"""What a search method is, what it is given and what it finds."""

import math
from abc import abstractmethod
from typing import ClassVar

from pydantic import BaseModel

from harness.core.options import Configurable
from harness.data.splits import Split
from harness.training.jobs import Context, Job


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
    """A search pools the two splits, and cuts them in halves. It never sees the test split."""

    @property
    def weight_images(self) -> int:
        return (len(self.train) + len(self.val)) // 2

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.images_an_epoch(self.weight_images) / self.batch_size)

    def halves(self) -> tuple[Split, Split]:
        """For the weights, and for α."""
        return (self.train + self.val).cut(self.weight_images, self.seed)


class Searcher(Configurable):
    version: ClassVar[int | str] = 1
    """Raise it when what it finds changes, so that stored searches are not reused."""

    cost: ClassVar[float] = 0

    @abstractmethod
    def find(self, job: SearchJob, context: Context) -> Found:
        """May raise `Diverged`."""

    def fixed(self, job: SearchJob) -> str | None:
        """The network of a method that does not search."""
        return None

    def check(self, job: SearchJob) -> None:
        """Refuse a job on which the method would mean nothing."""

    def control(self) -> "Searcher | None":
        """The same method with its signal removed. Tables give the paired difference from it."""
        return None

    def relative_cost(self) -> float:
        """Roughly, in passes a step. The longest searches start first, so that all run under a like load."""
        return self.cost
