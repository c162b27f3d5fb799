"""The keys of a search suite, and the searches that they give on one image set."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from harness.core.errors import HarnessError
from harness.core.options import Epochs
from harness.experiments.images.training import FAST_BATCH_SIZE, BatchSize, Rate, Training, TrainingSettings
from harness.experiments.search.tasks import SearchTask, TrialSettings
from harness.experiments.suite.kind import Suite
from harness.optimizers import Given, Optimizer
from harness.optimizers.base import SearchJob
from harness.spaces import SPACES
from harness.spaces.sizes import Limits
from harness.training.jobs import Job

DEFAULT_RANDOM_CELLS = 100

Budget = Annotated[int, Field(ge=1, le=2000)]
ScoredCells = Annotated[int, Field(ge=2, le=15_000)]


class SearchSettings(TrainingSettings):
    """docs/search.md explains each key. The defaults of a one-shot search are the protocol of ZO-DARTS+."""

    methods: list[Any] = []
    controls: bool = True
    epochs: Epochs = 50
    batch_size: BatchSize | None = None
    learning_rate: Rate = 0.1
    search_epoch_images: BatchSize | None = None
    random_cells: Annotated[int, Field(ge=0, le=10_000)] | None = None
    budget: Budget = 20
    scored_cells: ScoredCells = 200


class SearchExperiment(Training):
    """A search experiment holds one suite's methods and one image set, and has checked that they fit."""

    limits = Limits()
    """A network that would pass these limits is shrunk before it is trained."""

    def __init__(self, suite: Suite[SearchSettings], methods: list[Optimizer], images: str) -> None:
        """Load the image set, fill in the suite's defaults, and let each method check its job.

        `batch_size` is that of a supernet's search. `random_cells` is the number of cells that are trained so
        that each found cell can be given a percentile among them. A `Given` method reads cells that were
        found elsewhere, and has them dealt out to the seeds. The check uses seed 0 as a placeholder.
        """
        super().__init__(suite, images)
        self.settings = settings = suite.settings
        is_fast = settings.recipe == "fast"
        self.batch_size = self.dataset.defaults.batch_size
        if settings.batch_size:
            self.batch_size = settings.batch_size
        elif is_fast:
            self.batch_size = min(self.batch_size, FAST_BATCH_SIZE)
        # Under the paper's recipe, random cells would take many times as long as the searches.
        self.random_cells = DEFAULT_RANDOM_CELLS if is_fast else 0
        if settings.random_cells is not None:
            self.random_cells = settings.random_cells
        self.methods = [
            method.paired_with(settings.seeds, SPACES["nb201"]) if isinstance(method, Given) else method
            for method in methods
        ]
        for optimizer in self.methods:
            try:
                optimizer.check(self.search_job(0))
            except HarnessError as error:
                raise HarnessError(f"on {self.dataset.name}, {error}") from None

    @property
    def schedule(self) -> dict[str, Any]:
        """These keys set the length and the rate of a one-shot search."""
        return self.settings.model_dump(include={"epochs", "learning_rate"}) | {"batch_size": self.batch_size}

    @property
    def task_megabytes(self) -> int:
        """Estimate the memory of one task, at the larger of the search's and the retraining's batch sizes."""
        return self.megabytes(self.batch_size)

    def search_job(self, seed: int) -> SearchJob:
        """Return the job of a one-shot search: the training job, with the search's own schedule.

        `keep_epoch` and `shift_and_mix` concern only a training. They are left out, so that changing them
        does not repeat stored searches.
        """
        fields = vars(self.job(seed)) | self.schedule
        del fields["keep_epoch"], fields["shift_and_mix"]
        if self.settings.search_epoch_images:
            fields["epoch_images"] = self.settings.search_epoch_images
        return SearchJob(**fields)

    def training_job(self, seed: int) -> Job:
        """Return the job that trains a found cell, and also each trial of a sequential search."""
        return self.job(seed)

    def search_task(self, optimizer: Optimizer, seed: int, checkpoints: Path) -> SearchTask:
        """Return the task that runs one optimizer's search under one seed, resuming from `checkpoints`.

        The trial settings matter only to a sequential optimizer. One that reads proxies chooses among
        `scored_cells` random cells, which must be enough to fill its budget. Any other gets 0, which stands
        for every cell of the space. `limits` bounds the parameters and FLOPs of a trained network.
        """
        proxies = tuple(optimizer.inputs())
        scored_cells = max(self.settings.scored_cells, self.settings.budget) if proxies else 0
        trials = TrialSettings(
            self.training_job(seed), self.settings.budget, self.limits, proxies, scored_cells
        )
        return SearchTask(checkpoints, optimizer, self.search_job(seed), trials)
