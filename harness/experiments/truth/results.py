"""This module holds the data of a truth table, which its text and its figures are made from."""

from typing import Self

from pydantic import model_validator

from harness.experiments.images.table import TrainedTable
from harness.experiments.truth.agreement import MIN_RELIABILITY, measure_agreement
from harness.experiments.truth.rows import Agreement, TruthRow
from harness.training.jobs import has_path


class TruthResults(TrainedTable):
    """This class holds the trainings of a sample of architectures, and how reliably they order the sample.

    Attributes:
        space: The name of the search space.
        architectures: The size of the sample.
        reliability: The agreement of the first seed with the others, on the architectures that trained.
        reliability_above_baseline: The same, on only those that beat the majority baseline under some seed.
            It is measured only if the rest, which learned nothing, may have made the table look reliable.
        longer_agreement: The agreement of the longer trainings with the seeds after the first.
        rows: The trainings of each architecture.
    """

    space: str
    architectures: int
    reliability: Agreement = Agreement()
    reliability_above_baseline: Agreement | None = None
    longer_agreement: Agreement | None = None
    rows: list[TruthRow]

    @model_validator(mode="after")
    def _measure_agreements(self) -> Self:
        """Fill in the three agreements of a new table, and correct those that an earlier release saved.

        Each is Kendall's τ between trainings: under different seeds, the same for only the architectures that
        beat the majority baseline, and against the longer trainings. Networks that learn nothing come last
        under every seed, which looks like agreement. So the second is measured if they may explain a good τ.
        """
        trained_rows = self.trained_rows
        self.reliability = measure_agreement([row.runs for row in trained_rows], self.reliability)

        learned_runs = [row.runs for row in trained_rows if self.has_learned(row)]
        only_some_learned = 0 < len(learned_runs) < len(trained_rows)
        kendall = self.reliability.accuracy
        if only_some_learned and kendall and kendall.value >= MIN_RELIABILITY:
            self.reliability_above_baseline = measure_agreement(learned_runs, self.reliability_above_baseline)

        # The first seed is left out: it shares its initial weights with the longer training, which raises τ.
        longer_and_other_runs = [
            [row.longer, *row.runs[1:]]
            for row in trained_rows
            if row.longer and row.longer.accuracy is not None
        ]
        if len(longer_and_other_runs) > 1:
            self.longer_agreement = measure_agreement(longer_and_other_runs, self.longer_agreement)
        else:
            self.longer_agreement = None
        return self

    @property
    def trained_rows(self) -> list[TruthRow]:
        """Return the rows that trained under every seed, except cells with no path from input to output."""
        rows = []
        for row in self.rows:
            every_seed_trained = len(row.accuracies) == len(row.runs)
            if every_seed_trained and (self.space != "nb201" or has_path(row.arch)):
                rows.append(row)
        return rows

    def has_learned(self, row: TruthRow) -> bool:
        """Return True if the architecture clearly beats the majority baseline under at least one seed."""
        return any(self.is_above_baseline(accuracy) for accuracy in row.accuracies)

    @property
    def any_learned(self) -> bool:
        """Return True if at least one architecture clearly beats the majority baseline."""
        return any(self.has_learned(row) for row in self.rows)

    @property
    def breakdowns(self) -> int:
        """Return the number of trainings whose computation went wrong."""
        return sum(run.status.breakdown for row in self.rows for run in row.all_runs)
