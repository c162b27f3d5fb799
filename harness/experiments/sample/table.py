"""What a table says of its sample."""

from collections import defaultdict

from pydantic import BaseModel

from harness.core.status import Status
from harness.experiments.sample.settings import Draw, list_draws
from harness.report.layout import listed
from harness.report.table import Table

PROTOCOL = (
    *("truth_checksum", "images_digest", "architectures", "sample_digest", "development", "sample_seed"),
    *("proxy_seeds", "batch_seeds", "init", "seeds", "batch_size", "classes"),
)
CHEAPER = (
    "A method with precision=bf16 or skeleton=compact in its name reads cheaper scores, which are not the "
    "proxy's exact values."
)
SHIPPED = (
    "A star (*) marks what rests on results that came with the package. 1% were computed again, and agree."
)


def starred(text: str, shipped: bool) -> str:
    return text + "*" * shipped


class Failure(BaseModel):
    """Scores of one proxy, or fits of one ranker, that failed in the same way."""

    method: str
    status: str
    count: int
    reason: str
    example: str
    """One architecture, or seed, on which it happened."""


class Sample(Table):
    """One suite on one benchmark, and the protocol behind it. A user's scores come with no protocol."""

    benchmark: str
    tier: str = ""
    architectures: int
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
    truth_checksum: str
    truth_column: str = ""
    images: str = ""
    images_digest: str = ""
    classes: int
    scored_on: list[str] = []
    """Each device and torch version that computed a stored result."""
    shipped: bool = False
    notes: list[str]
    failures: list[Failure] = []

    @property
    def draws(self) -> list[Draw]:
        return list_draws(self.proxy_seeds, self.batch_seeds)

    @property
    def checksum(self) -> str:
        return self.truth_checksum

    @property
    def breakdowns(self) -> int:
        return sum(failure.count for failure in self.failures if Status(failure.status).breakdown)


def describe_sample(table: Sample) -> dict[str, str]:
    kind = "development architectures" if table.development else "architectures"
    drawn = f", drawn uniformly with seed {table.sample_seed}" * (table.architectures < table.population)
    batch = f"{table.images}; {table.classes} classes; size {table.batch_size}"
    return {
        "Sample": f"tier {table.tier}; {table.architectures:,} of {table.population:,} {kind}{drawn}",
        "Truth": table.truth,
        **({"Proxy batch": batch} if table.images else {}),
        **({"Weights": table.init} if table.init != "default" else {}),
        "Scored on": "; ".join(table.scored_on) or "nothing",
        **({"Shipped": SHIPPED} if table.shipped else {}),
    }


def failure_notes(table: Sample) -> list[str]:
    """Methods that failed in the same way share a line."""
    groups = defaultdict(list)
    for failure in table.failures:
        groups[failure.count, failure.status, failure.reason, failure.example].append(failure.method)
    return [
        f"{listed(methods)}: not applicable, as {reason}."
        if status == "not applicable" and count >= table.architectures
        else f"{listed(methods)}: {count} failed ({status}: {reason}), such as {example}"
        for (count, status, reason, example), methods in groups.items()
    ]
