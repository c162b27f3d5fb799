"""A ranking table, and the rows of ranking.csv and pairs.csv."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

from harness.kinds.ranking import content, figures, overview
from harness.kinds.ranking.rows import Importance, NodeSpread, Pair, Row
from harness.kinds.sample.table import PROTOCOL, Sample
from harness.report.published import published_columns
from harness.report.table import Part, Record, Watched
from harness.stats.interval import Interval, ends_of

METRICS = ("kendall", "spearman")
RANKING_COLUMNS = {
    **dict.fromkeys(("suite", "benchmark", "method"), object),
    **dict.fromkeys(("labels", "n", "seeds", "failed"), int),
    **dict.fromkeys((*ends_of("kendall"), *ends_of("spearman"), "seconds_per_arch", "fit_seconds"), float),
    "tier": object,
    "batch_size": "Int64",
    "images": object,
    "control": object,
    **dict.fromkeys((*ends_of("kendall_change"), *ends_of("spearman_change")), float),
    **{f"published_{metric}": float for metric in METRICS},
    **{f"published_{metric}_source": object for metric in METRICS},
    "not_applicable": object,
    **dict.fromkeys((*ends_of("partial_spearman"), *ends_of("top_kendall")), float),
    **dict.fromkeys(
        ("regret_top1", "regret_top10", "p_against_best", "coverage", *ends_of("ceiling")), float
    ),
}
PAIR_COLUMNS = {
    **dict.fromkeys(("suite", "benchmark", "method"), object),
    "labels": int,
    "other": object,
    "other_labels": int,
    **dict.fromkeys((*ends_of("difference"), "p", "p_holm"), float),
}


class RankingTable(Sample):
    listed_under = "tables"
    columns = {"ranking": RANKING_COLUMNS, "pairs": PAIR_COLUMNS}
    watched = Watched(
        "benchmark", METRICS, PROTOCOL, ("method", "labels"), ("batch_size",), platform="scored_on"
    )

    timed_on: str = ""
    timed_architectures: int = 0
    rows: list[Row]
    pairs: list[Pair] = []
    ceiling: Interval | None = None
    """Kendall between the truth and `second_training`, on this sample."""
    second_training: str = ""
    importances: list[Importance] = []
    node_spreads: list[NodeSpread] = []

    section = content.section
    figures = figures.draw

    @classmethod
    def parts(cls, tables: Sequence[Self], stems: Sequence[str]) -> list[Part]:
        summarised = overview.long_suites(tables)
        parts = [
            (replace(section, finding="") if table.suite in summarised else section, draw)
            for table, (section, draw) in zip(tables, super().parts(tables, stems), strict=True)
        ]
        return (
            [(overview.section(tables), partial(overview.draw, tables)), *parts] if len(tables) > 1 else parts
        )

    def records(self) -> dict[str, list[Record]]:
        return {"ranking": list(map(self._row, self.rows)), "pairs": list(map(self._pair, self.pairs))}

    def _row(self, row: Row) -> Record:
        record = {"tier": self.tier, "images": self.images, "ceiling": self.ceiling, **dict(row)}
        return record | published_columns(self.benchmark, row.method, *METRICS)

    def _pair(self, pair: Pair) -> Record:
        first, second = (self.rows[position] for position in pair.rows)
        return dict(first) | dict(pair) | {"other": second.method, "other_labels": second.labels}
