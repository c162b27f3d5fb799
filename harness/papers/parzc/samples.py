"""This module names the benchmarks of ParZC's tables, and gathers each one's rows from a report."""

from dataclasses import dataclass
from typing import NamedTuple

from harness.experiments.ranking.rows import Row
from harness.experiments.ranking.table import RankingTable
from harness.experiments.sample.table import SAMPLE_PROTOCOL
from harness.papers.parzc.claims import is_admissible
from harness.report.published import Published, published
from harness.report.results import Results

HYBRID = "parzc-graph"
"""The published figures are those of this ranker, which joins the mixer with a graph encoder."""
NAS_BENCH = "NAS-Bench-101 and 201"
NDS = "NDS"
DISTILLED = "ViT-Bench-101, trained with distillation"
PLAIN = "ViT-Bench-101, trained without distillation"
ADDED = "benchmarks that are not in the paper"


class Benchmark(NamedTuple):
    """A Benchmark is one column of ParZC's tables.

    Attributes:
        name: Its name in a suite.
        title: The heading of its column.
        group: The name of the benchmarks with which it shares a table of intervals.
        labels: The number of labels that we take the authors to have used. Of the counts that were run, the
            nearest is shown, so the choice never depends on a result.
        is_main: True if the first table has a column for it even without data.
    """

    name: str
    title: str
    group: str
    labels: int
    is_main: bool = False

    def published_parzc(self, metric: str) -> Published | None:
        """Return the published τ or ρ of ParZC on this benchmark, if we know one."""
        return published(self.name, HYBRID, metric, self.labels)


def _transformers(group: str, suffix: str, ending: str) -> list[Benchmark]:
    """Return ViT-Bench-101's benchmarks under one kind of training, whose names end in `suffix`."""
    spaces = {"autoformer": "AutoFormer", "pit": "PiT"}
    tasks = {"cifar100": "C100", "flowers": "Flowers", "chaoyang": "Chaoyang"}
    return [
        Benchmark(
            f"{space}/{task}{suffix}",
            f"{space_title} {task_title}{ending}",
            group,
            labels=90,
            is_main=(group, task) == (DISTILLED, "cifar100"),
        )
        for space, space_title in spaces.items()
        for task, task_title in tasks.items()
    ]


BENCHMARKS = (
    Benchmark("nb101/cifar10", "NB101", NAS_BENCH, 172, is_main=True),
    Benchmark("nb201/cifar10", "NB201 C10", NAS_BENCH, 156, is_main=True),
    Benchmark("nb201/cifar100", "NB201 C100", NAS_BENCH, 156, is_main=True),
    Benchmark("nb201/imagenet16", "NB201 IN16", NAS_BENCH, 156, is_main=True),
    Benchmark("nds/darts", "NDS DARTS", NDS, 600, is_main=True),
    Benchmark("nds/nasnet", "NDS NASNet", NDS, 600, is_main=True),
    Benchmark("nds/enas", "NDS ENAS", NDS, 600, is_main=True),
    *_transformers(DISTILLED, "-kd", ""),
    *_transformers(PLAIN, "", ", plain"),
    Benchmark("nb201/cifar10-analog", "NB201 Analog", ADDED, 156),
    Benchmark("darts/swap", "SWAP DARTS", ADDED, 600),
)


@dataclass(frozen=True)
class Sample:
    """A Sample holds all of a report's tables that rank the same architectures of one benchmark.

    It has no tables if the benchmark was not run.
    """

    benchmark: Benchmark
    tables: list[RankingTable]

    @property
    def rows(self) -> list[Row]:
        """Return the rows of all the tables. Several tables may have a row for the same method."""
        return [row for table in self.tables for row in table.rows]

    def row(self, method: str, labels: int = 0) -> Row | None:
        """Return the first row of this method with this many labels, if there is one."""
        return next((row for row in self.rows if (row.method, row.labels) == (method, labels)), None)

    def row_as_published(self, method: str, labels: int) -> Row | None:
        """Return the row in which a learned ranker is scored as in the papers, on all unlabelled cells."""
        for table in self.tables:
            for row in table.rows:
                if (table.published_name(row), row.labels) == (method, labels):
                    return row
        return None

    @property
    def label_counts(self) -> list[int]:
        """Return, in rising order, the numbers of labels with which some form of ParZC was fitted."""
        return sorted({row.labels for row in self.rows if is_parzc(row) and row.labels})

    @property
    def labels(self) -> int | None:
        """Return the number of labels that is nearest to the authors', or None if ParZC was not fitted."""
        return min(self.label_counts, key=lambda count: abs(count - self.benchmark.labels), default=None)


def is_parzc(row: Row) -> bool:
    """Say whether the row is of ParZC, of one of its variants, or of ParZC†."""
    name, _, _ = row.method.partition("[")
    return name in ("parzc", HYBRID) or name.startswith("parzc-dagger:")


def gather_samples(results: Results) -> list[Sample]:
    """Return a Sample for each of BENCHMARKS, from the tables that may also decide the paper's claims."""
    tables = [table for table in results.of(RankingTable) if is_admissible(table)]
    return [
        Sample(benchmark, _on_one_sample([table for table in tables if table.benchmark == benchmark.name]))
        for benchmark in BENCHMARKS
    ]


def _on_one_sample(tables: list[RankingTable]) -> list[RankingTable]:
    """Return the largest table that has ParZC, or else the largest, and those with the same protocol.

    Figures in one column must be comparable, so a table with another sample or other batches is left out.
    """
    if not tables:
        return []
    main = max(tables, key=lambda table: (any(map(is_parzc, table.rows)), table.architectures))
    return [
        table
        for table in tables
        if all(getattr(table, field) == getattr(main, field) for field in SAMPLE_PROTOCOL)
    ]
