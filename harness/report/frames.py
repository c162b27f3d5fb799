"""Results as DataFrames, and as the CSV files of the same columns."""

from typing import Any

import pandas as pd

from harness.report.published import published
from harness.results import Interval, NotRun, Results, Row, Table

METRICS = ("kendall", "spearman")
ENDS = {"value": "", "low": "_low", "high": "_high"}
RANKING_COLUMNS = {
    **dict.fromkeys(("suite", "benchmark", "method"), object),
    **dict.fromkeys(("labels", "n", "seeds", "failed"), int),
    **{f"{metric}{end}": float for metric in METRICS for end in ENDS.values()},
    **dict.fromkeys(("seconds_per_arch", "fit_seconds"), float),
    "tier": object,
    "batch_size": int,
    "images": object,
    "control": object,
    **{f"{metric}_change{end}": float for metric in METRICS for end in ENDS.values()},
    **{f"published_{metric}": float for metric in METRICS},
    **{f"published_{metric}_source": object for metric in METRICS},
}


def frames(results: Results) -> dict[str, pd.DataFrame]:
    records = [_record(table, row) for table in results.tables for row in table.rows]
    not_run = [entry.model_dump() for entry in results.not_run]
    return {
        "ranking": pd.DataFrame(records, columns=list(RANKING_COLUMNS)).astype(RANKING_COLUMNS),
        "not_run": pd.DataFrame(not_run, columns=list(NotRun.model_fields)),
    }


def to_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def defuse(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    return frame.map(defuse).to_csv(index=False, lineterminator="\n")


def _record(table: Table, row: Row) -> dict[str, Any]:
    record = {"suite": table.suite, "benchmark": table.benchmark, "tier": table.tier, "images": table.images}
    fields: dict[str, Any] = {}
    for name, value in row:
        if isinstance(value, Interval):
            fields |= {f"{name}{ENDS[end]}": number for end, number in value}
        else:
            fields[name] = value
    for metric in METRICS:
        if figure := published(table.benchmark, row.method, metric):
            fields |= {f"published_{metric}": figure.value, f"published_{metric}_source": figure.source}
    return record | fields
