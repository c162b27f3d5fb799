"""A truth table, and the rows of truth.csv and truth_runs.csv."""

from typing import Self

from pydantic import model_validator

from harness.experiments.images.table import TRAINING_PROTOCOL, TrainedTable
from harness.experiments.truth import content, figures
from harness.experiments.truth.agreement import measure_agreement
from harness.experiments.truth.rows import LONGER, Agreement, TruthRow, TruthRun
from harness.report.table import Record, Watched
from harness.training.jobs import has_path

NAMES = dict.fromkeys(("suite", "dataset", "arch"), object)
TRUTH_COLUMNS = {
    **NAMES,
    "params": "Int64",
    **dict.fromkeys(("seconds", "val_accuracy", "accuracy", "accuracy_2", "majority"), float),
}
RUN_COLUMNS = {
    **NAMES,
    **dict.fromkeys(("seed", "epochs"), int),
    **dict.fromkeys(("seconds", "val_accuracy", "accuracy", "auc", "loss"), float),
    **dict.fromkeys(("curve", "status", "reason"), object),
    "majority": float,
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
    reliability: Agreement = Agreement()
    """The agreement of the first seed with the others, on the trained architectures."""
    reliability_above_baseline: Agreement | None = None
    """The same on those that beat the majority baseline under some seed, if the others may have made
    the table look reliable."""
    longer_agreement: Agreement | None = None
    """The agreement of the longer trainings with those other seeds."""
    rows: list[TruthRow]

    @model_validator(mode="after")
    def _measure_agreements(self) -> Self:
        """Measure them for a new table, and again for a saved one that counted failures as agreement."""
        trained = self.trained_rows
        self.reliability = measure_agreement([row.runs for row in trained], self.reliability)
        learned = [row.runs for row in trained if self.has_learned(row)]
        kendall = self.reliability.accuracy
        if 0 < len(learned) < len(trained) and kendall and kendall.value >= content.LEAST_RELIABILITY:
            self.reliability_above_baseline = measure_agreement(learned, self.reliability_above_baseline)
        # The first seed would share its starting weights with the longer training, and flatter it.
        longer = [
            [row.longer, *row.runs[1:]] for row in trained if row.longer and row.longer.accuracy is not None
        ]
        self.longer_agreement = measure_agreement(longer, self.longer_agreement) if len(longer) > 1 else None
        return self

    @property
    def trained_rows(self) -> list[TruthRow]:
        """The architectures that trained under every seed. A cell with no path to its output cannot."""
        return [
            row
            for row in self.rows
            if len(row.accuracies) == len(row.runs) and (self.space != "nb201" or has_path(row.arch))
        ]

    def has_learned(self, row: TruthRow) -> bool:
        return any(map(self.is_above_baseline, row.accuracies))

    @property
    def breakdowns(self) -> int:
        return sum(run.status.breakdown for row in self.rows for run in row.all_runs)

    section = content.section
    figures = figures.draw

    def records(self) -> dict[str, list[Record]]:
        truth = [
            dict(row) | dict(row.runs[0]) | {"accuracy_2": row.runs[1].accuracy, "majority": self.majority}
            for row in self.rows
        ]
        return {
            "truth": truth,
            "truth_runs": [self._run(row, run) for row in self.rows for run in row.all_runs],
        }

    def _run(self, row: TruthRow, run: TruthRun) -> Record:
        epochs = self.retrain_epochs * (LONGER if run is row.longer else 1)
        texts = {"curve": " ".join(map(str, run.curve)), "status": run.status.value}
        return dict(run) | texts | {"arch": row.arch, "epochs": epochs, "majority": self.majority}
