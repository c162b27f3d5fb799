"""A search suite's keys, and the jobs that they give on one image set."""

import math
from typing import Annotated, Any

from pydantic import Field

from harness.core.errors import HarnessError
from harness.core.options import Distinct, Seed, Strict
from harness.data.datasets import load_dataset
from harness.data.splits import SHORTEST_SIDE
from harness.searchers import Searcher
from harness.searchers.base import SearchJob
from harness.suite.kind import Suite
from harness.training.jobs import Job

BATCH_SIZES = ("batch_size", "retrain_batch_size")
KILOBYTES_PER_PIXEL = 12
"""Of a batch, in the supernet or in ResNet-18."""


Count = Annotated[int, Field(ge=1)]
BatchSize = Annotated[int, Field(ge=2)]
Rate = Annotated[float, Field(gt=0)]


class SearchSettings(Strict):
    """docs/search.md explains each. The defaults are the paper's protocol."""

    datasets: Distinct[str] = []
    methods: list[Any] = []
    seeds: Distinct[Seed] = [1, 2, 3]
    epochs: Count = 50
    batch_size: BatchSize | None = None
    learning_rate: Rate = 0.1
    retrain_epochs: Count = 300
    retrain_batch_size: BatchSize | None = None
    retrain_learning_rate: Rate = 0.1
    image_size: Annotated[int, Field(ge=SHORTEST_SIDE, le=512)] | None = None
    train_images: Count | None = None
    val_images: Count | None = None
    test_images: Count | None = None


class SearchExperiment:
    def __init__(self, suite: Suite[SearchSettings], methods: list[Searcher], images: str) -> None:
        settings, whole = suite.settings, load_dataset(images, suite.settings.image_size)
        habits = {name: getattr(settings, name) or getattr(whole.habits, name) for name in BATCH_SIZES}
        self.suite, self.methods = suite, methods
        self.settings: Any = settings.model_copy(update=habits)
        self.dataset = whole.capped(settings.train_images, settings.val_images, settings.test_images)
        self._images = self.dataset.train, self.dataset.val, whole.classes, whole.habits.flip
        self.whole_splits = {name: len(split) for name, split in whole.splits.items()}
        for searcher in methods:
            try:
                searcher.check(self.search_job(0))
            except HarnessError as error:
                raise HarnessError(f"on {whole.name}, {error}") from None

    def search_job(self, seed: int) -> SearchJob:
        its = self.settings
        return SearchJob(*self._images, its.epochs, its.batch_size, its.learning_rate, seed)

    def retraining_job(self, seed: int) -> Job:
        its = self.settings
        return Job(*self._images, its.retrain_epochs, its.retrain_batch_size, its.retrain_learning_rate, seed)

    @property
    def task_megabytes(self) -> int:
        batch_size = max(self.settings.batch_size, self.settings.retrain_batch_size)
        return KILOBYTES_PER_PIXEL * batch_size * math.prod(self.dataset.shape[:2]) // 1024
