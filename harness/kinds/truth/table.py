"""A truth table, and the rows of truth.csv and truth_runs.csv."""

from harness.kinds.images.table import TRAINING_PROTOCOL, TrainedTable
from harness.kinds.truth import content, figures
from harness.kinds.truth.rows import LONGER, Agreement, TruthRow, TruthRun
from harness.report.table import Record, Watched

NAMES = dict.fromkeys(("suite", "dataset", "arch"), object)
TRUTH_COLUMNS = {
    **NAMES,
    "params": "Int64",
    **dict.fromkeys(("seconds", "val_accuracy", "accuracy", "accuracy_2"), float),
}
RUN_COLUMNS = {
    **NAMES,
    **dict.fromkeys(("seed", "epochs"), int),
    **dict.fromkeys(("seconds", "val_accuracy", "accuracy", "auc", "loss"), float),
    **dict.fromkeys(("curve", "status", "reason"), object),
}


class TruthTable(TrainedTable):
    listed_under = "truths"
    columns = {"truth": TRUTH_COLUMNS, "truth_runs": RUN_COLUMNS}
    watched = Watched(
        "dataset",
        ("accuracy", "accuracy_2"),
        (*TRAINING_PROTOCOL, "space"),
        row_names=("arch",),
        counts=("params",),
        platform="trained_on",
        chaotic=True,
        tag=" (truth)",
    )

    space: str
    architectures: int
    reliability: Agreement
    """Of the first seed with the others."""
    longer_agreement: Agreement | None
    """Of the longer trainings with those others."""
    rows: list[TruthRow]

    @property
    def breakdowns(self) -> int:
        return sum(run.status.breakdown for row in self.rows for run in row.all_runs)

    section = content.section
    figures = figures.draw

    def records(self) -> dict[str, list[Record]]:
        truth = [dict(row) | dict(row.runs[0]) | {"accuracy_2": row.runs[1].accuracy} for row in self.rows]
        return {
            "truth": truth,
            "truth_runs": [self._run(row, run) for row in self.rows for run in row.all_runs],
        }

    def _run(self, row: TruthRow, run: TruthRun) -> Record:
        epochs = self.retrain_epochs * (LONGER if run is row.longer else 1)
        texts = {"curve": " ".join(map(str, run.curve)), "status": run.status.value}
        return dict(run) | texts | {"arch": row.arch, "epochs": epochs}
