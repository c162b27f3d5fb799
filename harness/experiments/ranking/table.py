"""This module joins a ranking table's numbers with its text, its figures and the rows of its CSV files."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from harness.experiments.ranking import content, figures, overview, paper_table, tasks_table
from harness.experiments.ranking.conclusions import answers
from harness.experiments.ranking.data import RankingData
from harness.experiments.ranking.rows import Pair, Row
from harness.experiments.sample.table import SAMPLE_PROTOCOL
from harness.report.layout import Section, SummaryLine
from harness.report.pictures import Picture
from harness.report.published import published_columns
from harness.report.shipped import marked
from harness.report.table import EXTRA_COLUMNS, ComparisonSpec, Part, Record
from harness.stats.interval import interval_column_names

METRICS = ("kendall", "spearman")
RANKING_COLUMNS = {
    **dict.fromkeys(("suite", "benchmark", "method"), object),
    **dict.fromkeys(("labels", "n", "seeds", "failed"), int),
    **dict.fromkeys(
        (
            *interval_column_names("kendall"),
            *interval_column_names("spearman"),
            "seconds_per_arch",
            "fit_seconds",
        ),
        float,
    ),
    "tier": object,
    "batch_size": "Int64",
    "images": object,
    "control": object,
    **dict.fromkeys(
        (*interval_column_names("kendall_change"), *interval_column_names("spearman_change")), float
    ),
    **{f"published_{metric}": float for metric in METRICS},
    **{f"published_{metric}_source": object for metric in METRICS},
    "not_applicable": object,
    **dict.fromkeys(
        (*interval_column_names("partial_spearman"), *interval_column_names("top_kendall")), float
    ),
    **dict.fromkeys(
        ("regret_top1", "regret_top10", "p_against_best", "coverage", *interval_column_names("ceiling")),
        float,
    ),
    "kendall_std": float,
    **dict.fromkeys(("truth_column", "precision", "skeleton"), object),
    "shipped": bool,
    "epochs": int,
    "train_seconds": float,
    "split": object,
    "metric": object,
}
PAIR_COLUMNS = {
    **dict.fromkeys(("suite", "benchmark", "method"), object),
    "labels": int,
    "other": object,
    "other_labels": int,
    **dict.fromkeys((*interval_column_names("difference"), "p", "p_holm", "agreement"), float),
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
SCORE_COLUMNS = {
    **dict.fromkeys(("suite", "benchmark", "arch"), object),
    "accuracy": float,
    EXTRA_COLUMNS: float,
}


class RankingTable(RankingData):
    """A RankingTable is the outcome of one ranking suite on one benchmark, as the report shows it."""

    json_key = "tables"
    columns = {
        "ranking": RANKING_COLUMNS,
        "pairs": PAIR_COLUMNS,
        "seeds": SEED_COLUMNS,
        "scores": SCORE_COLUMNS,
    }
    comparison_spec = ComparisonSpec(
        "benchmark",
        METRICS,
        SAMPLE_PROTOCOL,
        row_names=("method", "labels"),
        row_protocol=("batch_size", "n"),
        platform="scored_on",
        failures_out_of="n",
    )

    def section(self) -> Section:
        return content.section(self)

    def figures(self, stem: str) -> list[Picture]:
        return figures.draw(self, stem)

    @classmethod
    def parts(cls, tables: Sequence[Self], stems: Sequence[str]) -> list[Part]:
        """Return each table's section and figures, after the overviews if there are several tables."""
        table_parts = super().parts(tables, stems)
        if len(tables) < 2:
            return table_parts
        by_tasks: list[Part] = [(marked(section, tables), list) for section in tasks_table.sections(tables)]
        summary = marked(overview.section(tables), tables), partial(overview.draw, tables)
        return [summary, *by_tasks, *table_parts]

    @classmethod
    def summary_lines(cls, tables: Sequence[Self]) -> list[SummaryLine]:
        """Answer the questions that open a long report, such as which proxy is worth its cost."""
        return answers(tables)

    @classmethod
    def extracts(cls, tables: Sequence[Self]) -> dict[str, list[Section]]:
        """Return the table of every method on every benchmark, by the stem of the files that it gets."""
        return {paper_table.FILE_STEM: paper_table.sections(tables)}

    def provenance(self) -> dict[str, Any]:
        """Return the table's entry in provenance.json, which leaves out the bulky results."""
        return self.model_dump(exclude={"rows", "pairs", "accuracies"})

    def records(self) -> dict[str, list[Record]]:
        """Return the rows of ranking.csv, pairs.csv, seeds.csv and scores.csv, by the file's stem."""
        truth = {"truth_column": self.truth_column or None}
        metric = {"metric": self.metric.label}
        return {
            "ranking": [self._row_record(row) | truth | metric for row in self.rows],
            "pairs": [self._pair_record(pair) | truth for pair in self.pairs],
            "seeds": [dict(row) | run._asdict() for row in self.rows for run in row.runs],
            "scores": self._score_records(),
        }

    def _score_records(self) -> list[Record]:
        """Return a record for each architecture, with its accuracy and a column for each method's score."""
        row_counts = Counter(row.method for row in self.rows)
        records: list[Record] = [
            {"arch": arch, "accuracy": accuracy} for arch, accuracy in self.accuracies.items()
        ]
        for row in self.rows:
            if not row.scores:
                continue
            column = content.plain_name(row) if row_counts[row.method] > 1 else row.method
            if column in SCORE_COLUMNS:  # A user's method may be called "accuracy", for example.
                column += " (method)"
            for record, score in zip(records, row.scores, strict=True):
                record[column] = score
        return records

    def _row_record(self, row: Row) -> Record:
        """Return the row's fields, with the table's protocol and any published figures for the method."""
        record = {"tier": self.tier, "images": self.images, "ceiling": self.ceiling, **dict(row)}
        record["kendall_std"] = row.kendall_std()
        if self.batch_size is None:  # The scores are a user's, so we know nothing of how they were made.
            record |= {"precision": None, "skeleton": None}
        name = self.published_name(row) or ""
        return record | published_columns(self.benchmark, name, *METRICS, labels=row.labels)

    def _pair_record(self, pair: Pair) -> Record:
        """Return the row of pairs.csv for one paired test. The method with the higher τ comes first.

        The test counts as shipped if either of its rows rests on shipped results.
        """
        higher, lower = (self.rows[position] for position in pair.rows)
        other = {"other": lower.method, "other_labels": lower.labels}
        return dict(higher) | dict(pair) | other | {"shipped": higher.shipped or lower.shipped}
