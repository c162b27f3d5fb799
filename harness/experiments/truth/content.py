"""This module writes the text and the printed tables of a truth table's section."""

from collections import Counter

import numpy as np

from harness.experiments.images.table import MAJORITY_ROW
from harness.experiments.truth.agreement import GOOD_RELIABILITY, MIN_RELIABILITY
from harness.experiments.truth.results import TruthResults
from harness.experiments.truth.rows import LONGER_FACTOR, Agreement, TruthRun
from harness.report.layout import Grid, Section, format_interval
from harness.stats.interval import significant_direction

READING_GUIDE = (
    "A truth table is ground truth only for its own training recipe: a short training favours networks that "
    "learn quickly. Its reliability is Kendall's τ between the test results of two seeds, with a 95% "
    "bootstrap interval over architectures. The reliability leaves out any architecture whose training "
    "failed under some seed, and any cell with no path from its input to its output."
)
ACCURACY_QUANTILES = {"Worst": 0, "Lower quartile": 0.25, "Median": 0.5, "Upper quartile": 0.75, "Best": 1}
SECONDS_QUANTILES = {"Median seconds": 0.5, "Longest": 1}


def build_section(table: TruthResults) -> Section:
    """Return the table's section of the report: its protocol, reliability, spread of accuracies and notes."""
    return Section(
        title=f"{table.suite}: truth on {table.dataset}",
        protocol={"Sample": f"{table.architectures:,} architectures of {table.space}"} | table.protocol(),
        grids=[_reliability_grid(table), _spread_grid(table)],
        notes=_notes(table),
        guide=[READING_GUIDE],
        finding=_finding(table),
    )


def reliability_warning(table: TruthResults) -> str:
    """Return a warning if the table's accuracies are unfit to rank architectures by, or no text."""
    if not any(row.accuracies for row in table.rows):
        return "Every training failed, so this table cannot rank anything."
    if not table.any_learned:
        return f"{table.nothing_learned()} This table should not be used to rank anything. {table.remedy()}"
    # Networks that learn nothing come last under every seed, which by itself looks like agreement.
    if table.reliability_above_baseline and (warning := _agreement_warning(table.reliability_above_baseline)):
        return warning
    return _agreement_warning(table.reliability)


def _agreement_warning(agreement: Agreement) -> str:
    """Return a warning if the seeds' agreement on accuracy is undefined, low or uncertain, or no text.

    The agreement is Kendall's τ between the architectures' test accuracies under different seeds.
    """
    kendall = agreement.accuracy
    remedy = "Use more epochs, or more test images."
    too_few = (
        "There are too few architectures to show that the seeds agree, so this table should not be used to "
        "rank anything."
    )
    if agreement.architectures < 2:
        return too_few
    if kendall is None:
        return f"Under one seed all the accuracies are equal, so this table cannot rank anything. {remedy}"
    if kendall.value < MIN_RELIABILITY:
        return f"The seeds disagree too much for this table to rank anything. {remedy}"
    is_clearly_positive = significant_direction(kendall) == "better"
    if not is_clearly_positive:
        return too_few
    if kendall.value < GOOD_RELIABILITY:
        return f"The accuracies are noisy, which lowers every method's τ against them. {remedy}"
    return ""


def _notes(table: TruthResults) -> list[str]:
    """Return the notes below the tables: any warning, the failures, what was left out, and the baseline."""
    notes = []
    if warning := reliability_warning(table):
        notes.append(warning)
    failures = Counter(run.reason for row in table.rows for run in row.all_runs if run.accuracy is None)
    for reason, count in failures.items():
        notes.append(f"{count:,} of the trainings failed for this reason: {reason}.")
    if left_out := len(table.rows) - table.reliability.architectures:
        notes.append(
            f"The reliability leaves out {left_out:,} of the architectures, because a training failed or the "
            "cell has no path to its output."
        )
    return [*notes, table.majority_note(), *table.notes]


def _finding(table: TruthResults) -> str:
    """Summarise how well the trainings agree, followed by any warning."""
    if table.reliability.architectures < 2 or not table.any_learned:
        return reliability_warning(table)
    sentences = [
        f"Between seeds, Kendall's τ is {format_interval(table.reliability.accuracy)} for accuracy and "
        f"{format_interval(table.reliability.loss)} for loss."
    ]
    if learned := table.reliability_above_baseline:
        sentences.append(
            f"Among the {learned.architectures:,} that beat the majority baseline, "
            f"it is {format_interval(learned.accuracy)} for accuracy."
        )
    if longer := table.longer_agreement:
        sentences.append(
            f"Against a training {LONGER_FACTOR} times as long, it is {format_interval(longer.accuracy)} "
            "for accuracy."
        )
    if warning := reliability_warning(table):
        sentences.append(warning)
    return " ".join(sentences)


def _reliability_grid(table: TruthResults) -> Grid:
    """Return a table with one row for each agreement that was measured.

    An agreement is Kendall's τ between two trainings of the same architectures, by each of three test
    metrics. "Above the baseline" covers only the architectures that beat the majority baseline.
    """
    agreements = {
        "Between seeds": table.reliability,
        "Between seeds, above the baseline": table.reliability_above_baseline,
        f"With {LONGER_FACTOR} times as long": table.longer_agreement,
    }
    rows = []
    for name, agreement in agreements.items():
        if agreement is not None:
            taus = [format_interval(tau) for tau in (agreement.accuracy, agreement.auc, agreement.loss)]
            rows.append([name, f"{agreement.architectures:,}", *taus])
    headers = ["Agreement", "Architectures", "Accuracy", "AUC", "Loss"]
    return Grid("Reliability, as Kendall's τ", headers, rows)


def _spread_grid(table: TruthResults) -> Grid:
    """Return the quantiles of accuracy and of seconds, for each seed and for the longer trainings."""
    runs_by_group = {
        f"seed {seed}": [row.runs[position] for row in table.rows]
        for position, seed in enumerate(table.seeds)
    }
    longer_group = f"seed {table.seeds[0]}, {LONGER_FACTOR} times as long"
    runs_by_group[longer_group] = [row.longer for row in table.rows if row.longer]
    rows = [[group, *_summarise_runs(runs)] for group, runs in runs_by_group.items() if runs]
    baseline_entries = [table.baseline_text for _ in ACCURACY_QUANTILES]
    rows.append([MAJORITY_ROW, "", "", *baseline_entries, "", ""])
    headers = ["Training", "Networks", "Failed", *ACCURACY_QUANTILES, *SECONDS_QUANTILES]
    return Grid("Test accuracy, and the seconds of a training", headers, rows)


def _summarise_runs(runs: list[TruthRun]) -> list[str]:
    """Format the number of runs and of failures, and the quantiles of their accuracy and seconds."""
    accuracies = [run.accuracy for run in runs if run.accuracy is not None]
    seconds = [run.seconds for run in runs if run.seconds]
    entries = [f"{len(runs):,}", f"{len(runs) - len(accuracies):,}"]
    for level in ACCURACY_QUANTILES.values():
        entries.append(f"{np.quantile(accuracies, level):.3f}" if accuracies else "")
    for level in SECONDS_QUANTILES.values():
        entries.append(f"{np.quantile(seconds, level):.1f}" if seconds else "")
    return entries
