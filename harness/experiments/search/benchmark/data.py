"""The fields of a benchmark's search table, which its text, its figures and its CSV files all read.

They hold the accuracies of the found cells, and summaries of the rest, but no copy of the benchmark.
"""

from pydantic import BaseModel

from harness.core.status import Status
from harness.experiments.search.benchmark.rows import BenchmarkRow, RandomSearchPoint
from harness.report.table import Table


class ImageProtocol(BaseModel):
    """This says on which images, and with which supernet and schedule, the methods searched."""

    images: str
    origin: str
    digests: dict[str, str]
    shape: list[int]
    """An image has this height, width and number of channels."""
    train_images: int
    val_images: int
    augment: bool
    recipe: str
    skeleton: str
    cells_per_stage: int
    stride: int
    epochs: int
    steps_per_epoch: int
    batch_size: int
    learning_rate: float


class BenchmarkSearchData(Table):
    """This holds what each method found, as one benchmark judges it, and what that cost."""

    dataset: str
    """This is the benchmark's name, such as nb201/cifar10."""
    description: str
    truth_checksum: str
    tier: str
    seeds: list[int]
    search: ImageProtocol | None
    """It is None if no method needs images."""
    budget: int | None
    """A sequential method may spend this many trainings. It is None if the table has no such method."""
    scored_cells: int | None = None
    """A sequential method that reads proxies chooses among this many cells. It is None if none does."""
    has_validation: bool
    """If this is false, the benchmark has only one accuracy, so that searches also choose by it."""
    best_accuracy: float
    median_accuracy: float
    timed_on: list[str]
    notes: list[str]
    rows: list[BenchmarkRow]
    random_search: list[RandomSearchPoint]
    """This curve starts at one training. A search that costs less is compared with that first point."""

    @property
    def checksum(self) -> str:
        return self.truth_checksum

    @property
    def breakdowns(self) -> int:
        """Count the runs whose computation went wrong."""
        return sum(Status(run.status).breakdown for row in self.rows for run in row.runs)
