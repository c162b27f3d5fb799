"""A search table joins its data to its text and figures, and gives the rows of its three CSV files."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from harness.experiments.images.table import TRAINING_PROTOCOL
from harness.experiments.search import comparisons, content, figures, findings
from harness.experiments.search.columns import SEARCH_FILES
from harness.experiments.search.data import SearchData
from harness.experiments.search.rows import SearchRow, SearchRun
from harness.report.layout import SummaryLine
from harness.report.published import published_columns
from harness.report.table import ComparisonSpec, Record


class SearchTable(SearchData):
    """A SearchTable is the result of one search suite on one image set."""

    json_key = "searches"
    columns = SEARCH_FILES
    comparison_spec = ComparisonSpec(
        "dataset",
        ("accuracy", "auc"),
        (*TRAINING_PROTOCOL, "epochs", "batch_size", "learning_rate", "search_epoch_images", "scored_cells"),
        # `compare` reads the budget from the rows, where an empty one agrees with any other.
        # So a suite that gains its first sequential method can still be compared with its earlier report.
        row_protocol=("budget",),
        counts=("passes",),
        platform="trained_on",
        sensitive_to_rounding=True,
    )

    section = content.section
    figures = figures.draw

    @model_validator(mode="after")
    def _keep_supported_comparisons(self) -> Self:
        """Remove the comparisons that mean nothing, before any format or claim can read them.

        This is a validator so that it covers saved tables as well as new ones.
        """
        self.rows = comparisons.supported_rows(self)
        if not self.has_percentiles:
            self.random_search = []
        return self

    @classmethod
    def summary_lines(cls, tables: Sequence[Self]) -> list[SummaryLine]:
        """Say which searches beat a random cell, judging by the table that has the most evidence.

        A table whose percentiles have intervals is preferred, and then the one with the most seeds.
        """
        with_searches = [table for table in tables if any(row.searches for row in table.rows)]
        if not with_searches:
            return []
        chosen = max(with_searches, key=lambda table: (table.has_percentile_intervals, len(table.seeds)))
        return [SummaryLine("Which searches beat random?", findings.answer(chosen), content.title(chosen))]

    def provenance(self) -> dict[str, Any]:
        """Return the table's entry in provenance.json, which leaves out the bulky results.

        A table without `scored_cells` omits that field, so that it can be compared with one that has it.
        """
        unused = {"scored_cells"} if self.scored_cells is None else set()
        return self.model_dump(exclude={"rows", "random_cells", "random_search", *unused})

    def records(self) -> dict[str, list[Record]]:
        """Return the rows of three CSV files, by the file's stem: one for each method, run and trial.

        Each run's row repeats the majority baseline, against which its accuracy is to be read.
        """
        runs: list[Record] = []
        trials: list[Record] = []
        for row in self.rows:
            for run in row.runs:
                runs.append({"method": row.method, "majority": self.majority} | _run_record(run))
                trials.extend(_trial_records(row.method, run))
        methods = [self._method_record(row) for row in self.rows]
        return {"search": methods, "search_runs": runs, "search_trials": trials}

    def _method_record(self, row: SearchRow) -> Record:
        """Return one method's row of search.csv, which also repeats the table's protocol."""
        image_counts = {f"{split}_images": count for split, count in self.images.items()}
        record: Record = dict(self) | image_counts | dict(row)
        record |= {
            "seeds": len(row.runs),
            "epochs": row.own_epochs or self.epochs,
            "failed": row.failed,
            "busy_cores": row.busy_cores,
            "cost_trainings": row.cost_trainings,
            "over_random": row.over_random,
            "over_control": row.over_control,
            "random_cells": len(self.random_cells),
            "timed_on": "; ".join(self.timed_on) or None,
        }
        spreads = {
            "search_seconds": row.seconds,
            "accuracy": row.accuracy,
            "auc": row.auc,
            "val_auc": row.val_auc,
        }
        for column, spread in spreads.items():
            if spread:
                record |= {column: spread.mean, f"{column}_std": spread.std}
        if row.accuracy_interval:
            record |= {"accuracy_low": row.accuracy_interval.low, "accuracy_high": row.accuracy_interval.high}
        return record | published_columns(self.dataset, row.method, "time_ratio")


def _run_record(run: SearchRun) -> Record:
    """Return a run's row of search_runs.csv, with the fields of each stage that the run finished."""
    record: Record = {}
    if run.found:
        record |= dict(run.found) | {"cell": run.found.architecture, "search_seconds": run.found.seconds}
    if run.trained:
        record |= dict(run.trained)
    return record | dict(run)


def _trial_records(method: str, run: SearchRun) -> Iterator[Record]:
    """Yield a run's rows of search_trials.csv, one for each training that its search asked for.

    Costs are cumulative. The best accuracy so far covers only full trainings, since a search picks among
    those, so it is empty before the first of them.
    """
    if run.found is None:
        return
    best_val_accuracy = math.nan
    cost_trainings = seconds = 0.0
    for query, trial in enumerate(run.found.trials, start=1):
        cost_trainings += trial.cost_trainings
        seconds += math.nan if trial.seconds is None else trial.seconds  # One unknown leaves the sum unknown.
        if not trial.short:
            best_val_accuracy = np.fmax(best_val_accuracy, trial.val_accuracy)
        yield {
            "method": method,
            "seed": run.seed,
            "query": query,
            "arch": trial.architecture,
            "short": trial.short,
            "val_accuracy": trial.val_accuracy,
            "best_val_accuracy": best_val_accuracy,
            "cost_trainings": cost_trainings,
            "seconds": seconds,
        }
