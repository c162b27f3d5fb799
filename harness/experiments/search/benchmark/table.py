"""A benchmark's search table joins its data to its text and figures, and gives the rows of its CSV files.

It shares those files with the searches on image sets, in which an accuracy is a fraction.
"""

from collections.abc import Sequence
from typing import Any, Self

from harness.experiments.search.benchmark import content, figures
from harness.experiments.search.benchmark.data import BenchmarkSearchData
from harness.experiments.search.benchmark.findings import headline
from harness.experiments.search.benchmark.rows import BenchmarkRow, BenchmarkRun
from harness.experiments.search.columns import SEARCH_FILES
from harness.report.layout import SummaryLine
from harness.report.table import ComparisonSpec, Record
from harness.stats.interval import Interval


class BenchmarkSearchTable(BenchmarkSearchData):
    """This table is the result of one search suite on one benchmark."""

    json_key = "benchmark_searches"
    columns = SEARCH_FILES
    comparison_spec = ComparisonSpec(
        "dataset",
        ("accuracy",),
        ("truth_checksum", "seeds", "search", "scored_cells"),
        row_protocol=("budget",),
        counts=("passes",),
        platform="timed_on",
        sensitive_to_rounding=True,
        tag=" (search)",
    )

    section = content.section
    figures = figures.draw

    @classmethod
    def summary_lines(cls, tables: Sequence[Self]) -> list[SummaryLine]:
        """Give the finding of the table that compares the most runs with random search."""
        chosen = max(tables, key=lambda table: sum(len(row.runs) for row in table.rows if row.random_search))
        topic = f"Which searches beat random search on {chosen.dataset}?"
        return [SummaryLine(topic, headline(chosen), content.title(chosen))]

    def provenance(self) -> dict[str, Any]:
        """Return the table's entry in provenance.json, which leaves out the results.

        A table without images has no `search`, so that it can be compared with one that has.
        """
        return self.model_dump(exclude={"rows", "random_search"}, exclude_none=True)

    def records(self) -> dict[str, list[Record]]:
        """Return the rows of two CSV files, by the file's stem: one for each method, and one for each run."""
        runs = [{"method": row.method} | _run_record(run) for row in self.rows for run in row.runs]
        return {"search": [self._method_record(row) for row in self.rows], "search_runs": runs}

    def _method_record(self, row: BenchmarkRow) -> Record:
        """Return one method's row of search.csv, which also repeats the protocol that applies to it."""
        record: Record = {
            "method": row.method,
            "tier": self.tier,
            "seeds": len(row.runs),
            "failed": row.failed,
            "collapsed": row.collapsed,
            "percentile": row.percentile,
            "cost_trainings": row.cost_trainings,
            "passes": row.mean_count("passes") if row.cells else None,
            "timed_on": "; ".join(row.timed_on) or None,
            "control": row.control,
            "shipped": row.shipped,
            "win_rate": row.win_rate,
            "accuracy": _as_fraction(row.accuracy_interval),
        }
        if row.family == "sequential":
            record["budget"] = self.budget
        if self.search and row.family == "one-shot":
            record |= dict(self.search) | {"epochs": row.options.get("epochs") or self.search.epochs}
        if row.seconds:
            record |= {"search_seconds": row.seconds.mean, "search_seconds_std": row.seconds.std}

        spreads = {"accuracy": row.accuracy, "val_accuracy": row.val_accuracy}
        spreads |= {f"accuracy_{task}": spread for task, spread in row.task_accuracies.items()}
        for column, spread in spreads.items():
            if spread:
                record.setdefault(column, spread.mean / 100)
                record[f"{column}_std"] = _fraction(spread.std)
        return record | _comparison_columns(row)


def _comparison_columns(row: BenchmarkRow) -> Record:
    """Return the columns of search.csv that compare a method with random search and with its control."""
    record: Record = {}
    if row.random_search and (comparison := row.over_random_search):
        record |= {
            "random_search": row.random_search.percentile,
            "random_search_accuracy": row.random_search.accuracy / 100,
            "over_random_search": comparison.percentile,
            "accuracy_over_random_search": _as_fraction(comparison.accuracy),
            "p_random_search": comparison.p_value,
            "verdict_random_search": comparison.verdict,
        }
    if comparison := row.over_control:
        record |= {
            "over_control": _as_fraction(comparison.accuracy),
            "percentile_over_control": comparison.percentile,
            "p_control": comparison.p_value,
            "verdict_control": comparison.verdict,
        }
    return record


def _run_record(run: BenchmarkRun) -> Record:
    """Return a run's row of search_runs.csv."""
    record = run.model_dump(include={"seed", "status", "reason", "percentile", "cost_trainings"})
    if run.found:
        record |= {
            "cell": run.found.cell,
            "search_seconds": run.seconds,
            "passes": run.passes,
            "alpha_steps": run.alpha_steps,
            "accuracy": run.found.accuracy / 100,
            "val_accuracy": _fraction(run.val_accuracy),
        }
    return record | {f"accuracy_{task}": accuracy / 100 for task, accuracy in run.task_accuracies.items()}


def _fraction(percent: float | None) -> float | None:
    return None if percent is None else percent / 100


def _as_fraction(percent: Interval | None) -> Interval | None:
    if percent is None:
        return None
    return Interval(value=percent.value / 100, low=_fraction(percent.low), high=_fraction(percent.high))
