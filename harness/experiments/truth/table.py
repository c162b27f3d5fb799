"""This module joins a truth table's data with its text, its figures and the rows of its CSV files."""

from harness.experiments.images.table import TRAINING_PROTOCOL
from harness.experiments.truth.content import build_section
from harness.experiments.truth.figures import draw_scatter_plots
from harness.experiments.truth.results import TruthResults
from harness.experiments.truth.rows import LONGER_FACTOR, TruthRow, TruthRun
from harness.report.layout import Section
from harness.report.pictures import Picture
from harness.report.table import ComparisonSpec, Record

NAME_COLUMNS = dict.fromkeys(("suite", "dataset", "arch"), object)
TRUTH_COLUMNS = {
    **NAME_COLUMNS,
    "params": "Int64",
    **dict.fromkeys(("seconds", "val_accuracy", "accuracy", "accuracy_2", "majority"), float),
}
RUN_COLUMNS = {
    **NAME_COLUMNS,
    **dict.fromkeys(("seed", "epochs"), int),
    **dict.fromkeys(("seconds", "val_accuracy", "accuracy", "auc", "loss"), float),
    **dict.fromkeys(("curve", "status", "reason"), object),
    "majority": float,
}


class TruthTable(TruthResults):
    """A TruthTable is the result of a suite of `kind: truth` on one image set."""

    json_key = "truths"
    columns = {"truth": TRUTH_COLUMNS, "truth_runs": RUN_COLUMNS}
    comparison_spec = ComparisonSpec(
        "dataset",
        metrics=("accuracy", "accuracy_2"),
        protocol=(*TRAINING_PROTOCOL, "space"),
        row_names=("arch",),
        counts=("params",),
        platform="trained_on",
        sensitive_to_rounding=True,
        tag=" (truth)",
        better="neither",
    )

    def section(self) -> Section:
        return build_section(self)

    def figures(self, stem: str) -> list[Picture]:
        return draw_scatter_plots(self, stem)

    def records(self) -> dict[str, list[Record]]:
        """Return a row of truth.csv for each architecture, and a row of truth_runs.csv for each training."""
        return {
            "truth": [self._architecture_record(row) for row in self.rows],
            "truth_runs": [self._run_record(row, run) for row in self.rows for run in row.all_runs],
        }

    def _architecture_record(self, row: TruthRow) -> Record:
        """Return an architecture's results under the first seed, with the second seed's as `accuracy_2`."""
        first_run, second_run = row.runs[:2]
        return dict(row) | dict(first_run) | {"accuracy_2": second_run.accuracy, "majority": self.majority}

    def _run_record(self, row: TruthRow, run: TruthRun) -> Record:
        """Return one training's row of truth_runs.csv, with its curve as numbers separated by spaces."""
        epochs = LONGER_FACTOR * self.retrain_epochs if run is row.longer else self.retrain_epochs
        return dict(run) | {
            "arch": row.arch,
            "epochs": epochs,
            "curve": " ".join(map(str, run.curve)),
            "status": run.status.value,
            "majority": self.majority,
        }
