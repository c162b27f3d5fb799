"""A ranking table, and the rows of ranking.csv and pairs.csv."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from harness.experiments.ranking import content, figures, overview, paper_table
from harness.experiments.ranking.conclusions import answers
from harness.experiments.ranking.rows import Importance, NodeSpread, Pair, Row
from harness.experiments.sample.table import PROTOCOL, Sample
from harness.report.layout import Answer, Section
from harness.report.published import published_columns
from harness.report.table import OTHERS, Part, Record, Watched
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
    "kendall_std": float,
    **dict.fromkeys(("truth_column", "precision", "skeleton"), object),
    "shipped": bool,
    "epochs": int,
    "train_seconds": float,
    "split": object,
}
PAIR_COLUMNS = {
    **dict.fromkeys(("suite", "benchmark", "method"), object),
    "labels": int,
    "other": object,
    "other_labels": int,
    **dict.fromkeys((*ends_of("difference"), "p", "p_holm", "agreement"), float),
    "truth_column": object,
    "shipped": bool,
}
SEED_COLUMNS = {
    **dict.fromkeys(("suite", "benchmark", "method"), object),
    "labels": int,
    **dict.fromkeys(("proxy_seed", "batch_seed", "seed"), "Int64"),
    "kendall": float,
    "shipped": bool,
}
SCORE_COLUMNS = {**dict.fromkeys(("suite", "benchmark", "arch"), object), "accuracy": float, OTHERS: float}


class RankingTable(Sample):
    listed_under = "tables"
    columns = {
        "ranking": RANKING_COLUMNS,
        "pairs": PAIR_COLUMNS,
        "seeds": SEED_COLUMNS,
        "scores": SCORE_COLUMNS,
    }
    watched = Watched(
        "benchmark", METRICS, PROTOCOL, ("method", "labels"), ("batch_size", "n"), platform="scored_on"
    )

    timed_on: str = ""
    timed_architectures: int = 0
    rows: list[Row]
    pairs: list[Pair] = []
    ceiling: Interval | None = None
    """Kendall between the truth and `second_training`, on this sample."""
    second_training: str = ""
    epochs: int = 0
    """Of a whole learning curve, if a method reads them."""
    importances: list[Importance] = []
    node_spreads: list[NodeSpread] = []
    accuracies: dict[str, float] = {}
    """Of the sample, by architecture."""

    section = content.section
    figures = figures.draw

    @classmethod
    def parts(cls, tables: Sequence[Self], stems: Sequence[str]) -> list[Part]:
        lead = [(overview.section(tables), partial(overview.draw, tables))] if len(tables) > 1 else []
        return [*lead, *super().parts(tables, stems)]

    @classmethod
    def answers(cls, tables: Sequence[Self]) -> list[Answer]:
        return answers(tables)

    @classmethod
    def extracts(cls, tables: Sequence[Self]) -> dict[str, list[Section]]:
        return {"paper": paper_table.sections(tables)}

    def provenance(self) -> dict[str, Any]:
        return self.model_dump(exclude={"rows", "pairs", "accuracies"})

    def records(self) -> dict[str, list[Record]]:
        truth = {"truth_column": self.truth_column or None}
        return {
            "ranking": [self._row(row) | truth for row in self.rows],
            "pairs": [self._pair(pair) | truth for pair in self.pairs],
            "seeds": [dict(row) | run._asdict() for row in self.rows for run in row.runs],
            "scores": self._scores(),
        }

    def _scores(self) -> list[Record]:
        uses, columns = Counter(row.method for row in self.rows), {}
        for row in filter(lambda row: row.scores, self.rows):
            name = content.plain_name(row) if uses[row.method] > 1 else row.method
            columns[name + " (method)" * (name in SCORE_COLUMNS)] = row.scores
        return [
            {"arch": arch, "accuracy": accuracy} | dict(zip(columns, scores, strict=True))
            for (arch, accuracy), *scores in zip(self.accuracies.items(), *columns.values(), strict=True)
        ]

    def _row(self, row: Row) -> Record:
        record = {"tier": self.tier, "images": self.images, "ceiling": self.ceiling, **dict(row)}
        record["kendall_std"] = row.spread()
        if self.batch_size is None:  # A user's own scores.
            record |= {"precision": None, "skeleton": None}
        name = content.published_name(self, row) or ""
        return record | published_columns(self.benchmark, name, *METRICS, labels=row.labels)

    def _pair(self, pair: Pair) -> Record:
        first, second = (self.rows[position] for position in pair.rows)
        other = {"other": second.method, "other_labels": second.labels}
        return dict(first) | dict(pair) | other | {"shipped": first.shipped or second.shipped}
