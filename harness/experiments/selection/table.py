"""A selection table joins its data to its text and figures, and gives selection.csv and regret.csv."""

from collections.abc import Iterator
from typing import Any

from harness.experiments.sample.table import SAMPLE_PROTOCOL
from harness.experiments.selection import content, figures
from harness.experiments.selection.data import SelectionData
from harness.experiments.selection.rows import Pick, Trace
from harness.report.table import ComparisonSpec, Record
from harness.stats.interval import interval_column_names

SELECTION_COLUMNS = {
    **dict.fromkeys(("suite", "benchmark", "method"), object),
    **dict.fromkeys(("budget", "n", "seeds", "failed"), int),
    **dict.fromkeys((*interval_column_names("accuracy"), "regret"), float),
    "tier": object,
    "shipped": bool,
    **dict.fromkeys(("regret_low", "regret_high", "train_seconds"), float),
    **dict.fromkeys(("query", "limits"), object),
    **dict.fromkeys(("cost_trainings", "percentile"), float),
    "metric": object,
}
REGRET_COLUMNS = {
    **dict.fromkeys(("suite", "benchmark", "method"), object),
    **dict.fromkeys(("budget", "seed", "draw", "query"), int),
    "arch": object,
    "short": bool,
    **dict.fromkeys(("val_accuracy", "regret", "cost_trainings", "train_seconds"), float),
    "metric": object,
}


class SelectionTable(SelectionData):
    """A SelectionTable is the result of one selection suite on one benchmark."""

    json_key = "selections"
    columns = {"selection": SELECTION_COLUMNS, "regret": REGRET_COLUMNS}
    comparison_spec = ComparisonSpec(
        "benchmark",
        ("accuracy",),
        (*SAMPLE_PROTOCOL, "query", "limits"),
        ("method", "budget"),
        platform="scored_on",
        tag=" (selection)",
    )

    section = content.section
    figures = figures.draw

    def provenance(self) -> dict[str, Any]:
        """Return the table's entry in provenance.json, which leaves out the picks and each run's course."""
        return self.model_dump(exclude={"rows", "traces"})

    def records(self) -> dict[str, list[Record]]:
        """Return a row of selection.csv for each method and budget, and one of regret.csv for each query."""
        metric = {"metric": self.metric.label}
        return {
            "selection": [self._pick_record(pick) | metric for pick in self.rows],
            "regret": [record | metric for trace in self.traces for record in _query_records(trace)],
        }

    def _pick_record(self, pick: Pick) -> Record:
        """Return the row of selection.csv for one method at one budget."""
        record: Record = {
            "tier": self.tier,
            "n": self.architectures,
            "query": self.query,
            "limits": self.describe_limits() or None,
            **dict(pick),
        }
        if pick.accuracy:
            record["regret"] = -(pick.accuracy - self.best)
        return record


def _query_records(trace: Trace) -> Iterator[Record]:
    """Yield the rows of regret.csv for one run. Each is one query, and queries are counted from 1."""
    run = {"method": trace.method, "budget": trace.budget, "seed": trace.seed, "draw": trace.draw}
    for index, arch in enumerate(trace.architectures):
        yield run | {
            "query": index + 1,
            "arch": arch,
            "short": trace.short[index],
            "val_accuracy": trace.val_accuracies[index],
            "regret": trace.regrets[index],
            "cost_trainings": trace.cost_trainings[index],
            "train_seconds": trace.train_seconds[index],
        }
