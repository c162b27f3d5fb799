"""The fields of a search table, which its text, its figures and its CSV files all read."""

from statistics import median

from harness.core.status import Status
from harness.experiments.images.table import TrainedTable
from harness.experiments.search.rows import MIN_SEEDS_TO_JUDGE, SearchRow
from harness.stats.interval import Interval


class SearchData(TrainedTable):
    """SearchData holds what each method found on one image set, how good that is, and what it cost."""

    epochs: int
    """A supernet is searched for this many epochs, with `batch_size` and `learning_rate`."""
    batch_size: int
    learning_rate: float
    search_epoch_images: int | None = None
    """If given, this replaces `epoch_images` in a supernet's search."""
    budget: int | None = None
    """A sequential method may spend this many trainings. It is None if the table has no such method."""
    scored_cells: int | None = None
    """A sequential method that reads proxies chooses among this many cells. It is None if none does."""
    reference: str
    """Time ratios and pass ratios divide by the cost of this method."""
    timed_on: list[str]
    """Each entry describes hardware, a torch version and a worker count under which a search was timed."""
    rows: list[SearchRow]
    random_cells: list[float] = []
    """These are the test accuracies of random cells under the same training, in rising order."""
    broken_cells: int = 0
    """The training of this many random cells broke down."""
    random_search: list[tuple[float, Interval]] = []
    """Entry k holds the seconds and the percentile of a random search that trains k + 1 cells."""

    @property
    def search_epoch_cap(self) -> int | None:
        """Return the most images that an epoch of a supernet's search draws, or None if it has no cap."""
        return self.search_epoch_images or self.epoch_images

    @property
    def breakdowns(self) -> int:
        """Count the runs and random cells whose computation went wrong."""
        broken_runs = sum(Status(run.status).breakdown for row in self.rows for run in row.runs)
        return self.broken_cells + broken_runs

    @property
    def has_percentiles(self) -> bool:
        """Say whether the table has random cells, and their median beats the majority baseline.

        A percentile places a found cell among trained random cells, and means nothing if those did not learn.
        """
        return bool(self.random_cells) and self.is_above_baseline(median(self.random_cells))

    @property
    def has_percentile_intervals(self) -> bool:
        """Say whether the table has percentiles, and enough seeds to give them intervals."""
        return self.has_percentiles and len(self.seeds) >= MIN_SEEDS_TO_JUDGE
