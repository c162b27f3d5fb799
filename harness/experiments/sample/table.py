"""The base class of ranking and selection tables, and the text that describes their sample."""

from collections import defaultdict

from pydantic import BaseModel

from harness.core.status import Status
from harness.data.metric import ACCURACY, Metric
from harness.experiments.sample.settings import Draw, list_draws
from harness.report.layout import comma_list
from harness.report.table import Table

SAMPLE_PROTOCOL = (
    *("truth_checksum", "images_digest", "architectures", "sample_digest", "development", "sample_seed"),
    *("proxy_seeds", "batch_seeds", "init", "seeds", "batch_size", "classes"),
)
"""Two tables must agree in these fields before `compare` compares their results."""
SHORTCUTS_NOTE = (
    "A method with precision=bf16 or skeleton=compact in its name uses cheaper scores, which differ from the "
    "proxy's exact values."
)
SHIPPED_NOTE = (
    "A star (*) marks a figure that rests on results that came with the package. As a check, 1% of those "
    "results were computed again, and they agree."
)


def starred(text: str, shipped: bool) -> str:
    """Add a star to a figure that rests on shipped results."""
    return f"{text}*" if shipped else text


class Failure(BaseModel):
    """A Failure counts the scores of one proxy, or the fits of one ranker, that failed in the same way."""

    method: str
    status: str
    count: int
    reason: str
    example: str
    """This names one architecture, or one seed, on which the failure happened."""


class SampleTable(Table):
    """A SampleTable records the architectures and the protocol behind one suite's table on one benchmark.

    Many fields have defaults, because a table of a user's scores comes with no protocol.
    """

    benchmark: str
    tier: str = ""
    architectures: int
    """The sample has this many architectures, out of the benchmark's `population`."""
    population: int
    sample_digest: str = ""
    development: bool = False
    sample_seed: int | None = None
    proxy_seeds: list[int] = []
    batch_seeds: list[int] = []
    init: str = "default"
    seeds: list[int]
    batch_size: int | None = None
    truth: str
    """This text describes the ground truth."""
    truth_checksum: str
    truth_column: str = ""
    metric: Metric = ACCURACY
    """Every field that is named for an accuracy holds this metric."""
    images: str = ""
    images_digest: str = ""
    classes: int
    scored_on: list[str] = []
    """Each entry names a device and a torch version that computed some result."""
    shipped: bool = False
    notes: list[str]
    failures: list[Failure] = []

    @property
    def draws(self) -> list[Draw]:
        """Return each draw as a pair: the seed of the weights, and the seed of the batch."""
        return list_draws(self.proxy_seeds, self.batch_seeds)

    @property
    def checksum(self) -> str:
        """Return the checksum of the ground truth, by which a report identifies its input data."""
        return self.truth_checksum

    @property
    def breakdowns(self) -> int:
        """Count the scores and fits whose computation went wrong."""
        return sum(failure.count for failure in self.failures if Status(failure.status).breakdown)


def describe_sample(table: SampleTable) -> dict[str, str]:
    """Return the report's lines on the sample, its ground truth and its scoring, by heading."""
    noun = "development architectures" if table.development else "architectures"
    sample = f"tier {table.tier}; {table.architectures:,} of {table.population:,} {noun}"
    if table.architectures < table.population:
        sample += f", drawn uniformly with seed {table.sample_seed}"
    lines = {"Sample": sample, "Truth": table.truth}
    if table.images:
        lines["Proxy batch"] = f"{table.images}; {table.classes} classes; size {table.batch_size}"
    if table.init != "default":
        lines["Weights"] = table.init
    if table.scored_on:
        lines["Scored on"] = "; ".join(table.scored_on)
    if table.shipped:
        lines["Shipped"] = SHIPPED_NOTE
    return lines


def failure_notes(table: SampleTable) -> list[str]:
    """Return a note for each kind of failure. Methods that failed in the same way share one."""
    methods_by_failure = defaultdict(list)
    for failure in table.failures:
        key = (failure.count, failure.status, failure.reason, failure.example)
        methods_by_failure[key].append(failure.method)
    notes = []
    for (count, status, reason, example), methods in methods_by_failure.items():
        if status == Status.NOT_APPLICABLE.value and count >= table.architectures:
            notes.append(f"{comma_list(methods)}: not applicable, as {reason}.")
        else:
            # No full stop follows the example, so that an architecture can be copied from the note.
            notes.append(
                f"{comma_list(methods)}: {count} failed ({status}: {reason}). One example is {example}"
            )
    return notes
