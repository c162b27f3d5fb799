"""A search table, and the rows of search.csv and search_runs.csv."""

from collections.abc import Sequence
from statistics import median
from typing import Any, Self

from pydantic import model_validator

from harness.core.status import Status
from harness.experiments.images.table import TRAINING_PROTOCOL, TrainedTable
from harness.experiments.search import comparisons, content, figures
from harness.experiments.search.rows import MIN_SEEDS_TO_JUDGE, SearchRow, SearchRun
from harness.report.layout import Answer
from harness.report.published import published_columns
from harness.report.table import Record, Watched
from harness.stats.interval import Interval, ends_of

SEARCH_COLUMNS = {
    **dict.fromkeys(("suite", "dataset", "method"), object),
    "seeds": int,
    "search_seconds": float,
    "passes": "Int64",
    **dict.fromkeys(("accuracy", "accuracy_std", "auc", "auc_std", "accuracy_low", "accuracy_high"), float),
    **dict.fromkeys(("val_auc", "val_auc_std", "search_seconds_std", "time_ratio", "pass_ratio"), float),
    "busy_cores": float,
    "failed": int,
    **dict.fromkeys(ends_of("over_random"), float),
    "control": object,
    **dict.fromkeys(ends_of("over_control"), float),
    "tier": object,
    **dict.fromkeys(("epochs", "batch_size", "retrain_epochs"), int),
    **dict.fromkeys(("train_images", "val_images", "test_images"), int),
    "published_time_ratio": float,
    "published_time_ratio_source": object,
    **dict.fromkeys(
        (*ends_of("percentile"), *ends_of("random_search"), *ends_of("over_random_search")), float
    ),
    **dict.fromkeys((*ends_of("percentile_over_control"), *ends_of("zeros")), float),
    "random_cells": int,
    "recipe": object,
    "skeleton": object,
    "majority": float,
    "beats_majority": "boolean",
}
RUN_COLUMNS = {
    **dict.fromkeys(("suite", "dataset", "method"), object),
    "seed": int,
    "status": object,
    "cell": object,
    "search_seconds": float,
    **dict.fromkeys(("passes", "alpha_steps", "parameters", "best_epoch"), "Int64"),
    **dict.fromkeys(("val_accuracy", "val_auc", "accuracy", "auc"), float),
    "reason": object,
    "percentile": float,
    "majority": float,
}


class SearchTable(TrainedTable):
    listed_under = "searches"
    columns = {"search": SEARCH_COLUMNS, "search_runs": RUN_COLUMNS}
    watched = Watched(
        "dataset",
        ("accuracy", "auc"),
        (*TRAINING_PROTOCOL, "epochs", "batch_size", "learning_rate"),
        counts=("passes",),
        platform="trained_on",
        chaotic=True,
    )

    epochs: int
    batch_size: int
    learning_rate: float
    budget: int | None = None
    reference: str
    """The method that the ratios divide by."""
    timed_on: list[str]
    rows: list[SearchRow]
    random_cells: list[float] = []
    """Their test accuracies, rising."""
    broken_cells: int = 0
    random_search: list[tuple[float, Interval]] = []
    """The seconds and the percentile of a random search of one cell, of two, and so on."""

    @model_validator(mode="after")
    def _keep_supported_comparisons(self) -> Self:
        """Every format and every claim reads the rows, of a new table or a saved one, only after this."""
        self.rows = comparisons.supported_rows(self)
        if not self.has_percentiles:
            self.random_search = []
        return self

    @property
    def breakdowns(self) -> int:
        return self.broken_cells + sum(Status(run.status).breakdown for row in self.rows for run in row.runs)

    section = content.section
    figures = figures.draw

    @classmethod
    def answers(cls, tables: Sequence[Self]) -> list[Answer]:
        searched = [table for table in tables if any(row.searches for row in table.rows)]
        fullest = sorted(searched, key=lambda table: (not table.is_placed, -len(table.seeds)))
        return list(map(content.answer, fullest[:1]))

    @property
    def has_percentiles(self) -> bool:
        """Whether it has random cells, and the median one beats the majority baseline."""
        return bool(self.random_cells) and self.is_above_baseline(median(self.random_cells))

    @property
    def is_placed(self) -> bool:
        """Whether its percentiles have intervals."""
        return self.has_percentiles and len(self.seeds) >= MIN_SEEDS_TO_JUDGE

    def provenance(self) -> dict[str, Any]:
        return self.model_dump(exclude={"rows", "random_cells", "random_search"})

    def records(self) -> dict[str, list[Record]]:
        runs = [
            {"method": row.method, "majority": self.majority} | _run(run)
            for row in self.rows
            for run in row.runs
        ]
        return {"search": list(map(self._row, self.rows)), "search_runs": runs}

    def _row(self, row: SearchRow) -> Record:
        record: Record = (
            dict(self) | {f"{split}_images": count for split, count in self.images.items()} | dict(row)
        )
        record |= {
            name: getattr(row, name) for name in ("failed", "busy_cores", "over_random", "over_control")
        }
        record |= {
            "seeds": len(row.runs),
            "search_seconds": row.seconds,
            "random_cells": len(self.random_cells),
        }
        for name in ("search_seconds", "accuracy", "auc", "val_auc"):
            if spread := record[name]:
                record |= {name: spread.mean, f"{name}_std": spread.std}
        if interval := row.accuracy_interval:
            record |= {"accuracy_low": interval.low, "accuracy_high": interval.high}
        return record | published_columns(self.dataset, row.method, "time_ratio")


def _run(run: SearchRun) -> Record:
    found = {"cell": run.found.architecture, "search_seconds": run.found.seconds} if run.found else {}
    return dict(run.found or {}) | found | dict(run.trained or {}) | dict(run)
