"""A search suite's keys, and the searches that they give on one image set."""

from typing import Annotated, Any

from pydantic import Field

from harness.core.errors import HarnessError
from harness.core.options import Epochs
from harness.experiments.images.training import FAST_BATCH_SIZE, BatchSize, Rate, Training, TrainingSettings
from harness.experiments.suite.kind import Suite
from harness.optimizers import Optimizer
from harness.optimizers.base import SearchJob
from harness.training.jobs import Job

DEFAULT_RANDOM_CELLS = 100


class SearchSettings(TrainingSettings):
    """docs/search.md explains each. The defaults are the paper's protocol."""

    methods: list[Any] = []
    epochs: Epochs = 50
    batch_size: BatchSize | None = None
    learning_rate: Rate = 0.1
    random_cells: Annotated[int, Field(ge=0, le=10_000)] | None = None


class SearchExperiment(Training):
    def __init__(self, suite: Suite[SearchSettings], methods: list[Optimizer], images: str) -> None:
        super().__init__(suite, images)
        settings, fast = suite.settings, suite.settings.recipe == "fast"
        self.settings, self.methods = settings, methods
        usual = self.dataset.defaults.batch_size
        self.batch_size = settings.batch_size or (min(usual, FAST_BATCH_SIZE) if fast else usual)
        # Under the paper's recipe they would take many times as long as the searches.
        self.random_cells = (
            DEFAULT_RANDOM_CELLS * fast if settings.random_cells is None else settings.random_cells
        )
        for searcher in methods:
            try:
                searcher.check(self.search_job(0))
            except HarnessError as error:
                raise HarnessError(f"on {self.dataset.name}, {error}") from None

    @property
    def schedule(self) -> dict[str, Any]:
        return self.settings.model_dump(include={"epochs", "learning_rate"}) | {"batch_size": self.batch_size}

    def search_job(self, seed: int) -> SearchJob:
        return SearchJob(**vars(self.job(seed)) | self.schedule)

    def to_train(self, found: str, seed: int) -> tuple[str, Job]:
        """The network that is trained for what a search found."""
        return found, self.job(seed)

    @property
    def task_megabytes(self) -> int:
        return self.megabytes(self.batch_size)
