"""A truth table's text."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from harness.experiments.images.table import MAJORITY_ROW
from harness.experiments.truth.rows import LONGER, Agreement, TruthRun
from harness.report.layout import Grid, Section, format_interval
from harness.stats.interval import direction

if TYPE_CHECKING:
    from harness.experiments.truth.table import TruthTable

LEAST_RELIABILITY = 0.3
"""At this Kendall, two seeds order more than one pair of networks in three differently."""
GOOD_RELIABILITY = 0.7
READING_GUIDE = (
    "A truth table is the truth for its own recipe alone: a short training "
    "favours networks that learn quickly. Its reliability is Kendall's τ between the test results of two "
    "seeds, with a 95% bootstrap interval over architectures. It leaves out an architecture whose "
    "training failed under any seed, and a cell with no path to its output."
)


def section(table: TruthTable) -> Section:
    sample = {"Sample": f"{table.architectures:,} architectures of {table.space}"}
    failures = Counter(run.reason for row in table.rows for run in row.all_runs if run.accuracy is None)
    notes = [f"Trainings that failed: {count:,}. Reason: {reason}." for reason, count in failures.items()]
    if left_out := len(table.rows) - table.reliability.architectures:
        notes.append(f"Architectures left out of the reliability, for a failure or no path: {left_out:,}.")
    notes = [*filter(None, [unreliable(table)]), *notes, table.majority_note(), *table.notes]
    title = f"{table.suite}: truth on {table.dataset}"
    grids = [_agreements(table), _spread(table)]
    return Section(title, sample | table.protocol(), grids, notes, READING_GUIDE, _finding(table))


def unreliable(table: TruthTable) -> str:
    """Say what is wrong with ranking by the table's accuracies, if anything."""
    if not any(row.accuracies for row in table.rows):
        return "Every training failed, so this table can rank nothing."
    if not any(map(table.has_learned, table.rows)):
        return f"{table.nothing_learned()} So this table should rank nothing. {table.remedy()}"
    # Networks that learn nothing come last under every seed, which alone would pass for agreement.
    if table.reliability_above_baseline and (caution := _caution(table.reliability_above_baseline)):
        return caution
    return _caution(table.reliability)


def _caution(agreement: Agreement) -> str:
    kendall, remedy = agreement.accuracy, "Use more epochs, or more test images."
    too_few = (
        "There are too few architectures to show that the seeds agree, so this table should rank nothing."
    )
    if agreement.architectures < 2:
        return too_few
    if kendall is None:
        return f"Under some seed all the accuracies are equal, so this table can rank nothing. {remedy}"
    if kendall.value < LEAST_RELIABILITY:
        return f"The seeds disagree too much for this table to rank anything. {remedy}"
    if direction(kendall) != "better":
        return too_few
    if kendall.value < GOOD_RELIABILITY:
        return f"The accuracies are noisy, which lowers every method's τ against them. {remedy}"
    return ""


def _finding(table: TruthTable) -> str:
    if table.reliability.architectures < 2 or not any(map(table.has_learned, table.rows)):
        return unreliable(table)
    by_accuracy, by_loss = map(format_interval, (table.reliability.accuracy, table.reliability.loss))
    text = f"Between seeds, τ = {by_accuracy} by accuracy and {by_loss} by loss."
    if learned := table.reliability_above_baseline:
        text += (
            f" Among the {learned.architectures:,} that beat the majority baseline, "
            f"τ = {format_interval(learned.accuracy)} by accuracy."
        )
    if longer := table.longer_agreement:
        text += (
            f" With a training {LONGER} times as long, τ = {format_interval(longer.accuracy)} by accuracy."
        )
    return f"{text} {unreliable(table)}".strip()


def _agreements(table: TruthTable) -> Grid:
    pairs = {
        "Between seeds": table.reliability,
        "Between seeds, above the baseline": table.reliability_above_baseline,
        f"With {LONGER} times as long": table.longer_agreement,
    }
    rows = [
        [name, f"{its.architectures:,}", *map(format_interval, (its.accuracy, its.auc, its.loss))]
        for name, its in pairs.items()
        if its
    ]
    return Grid(
        "Reliability, as Kendall's τ", ["Agreement", "Architectures", "Accuracy", "AUC", "Loss"], rows
    )


def _spread(table: TruthTable) -> Grid:
    groups = {f"seed {seed}": [row.runs[n] for row in table.rows] for n, seed in enumerate(table.seeds)}
    groups[f"seed {table.seeds[0]}, {LONGER} times as long"] = [
        row.longer for row in table.rows if row.longer
    ]
    headers = [
        "Training",
        "Networks",
        "Failed",
        "Worst",
        "Lower quartile",
        "Median",
        "Upper quartile",
        "Best",
    ]
    rows = [[name, *_figures(runs)] for name, runs in groups.items() if runs]
    rows.append([MAJORITY_ROW, "", "", *[table.baseline_text] * 5, "", ""])
    return Grid("Test accuracy, and the seconds of a training", [*headers, "Median seconds", "Longest"], rows)


def _figures(runs: list[TruthRun]) -> list[str]:
    def quantiles(values: list[float], shares: tuple[float, ...], decimals: int) -> list[str]:
        return [f"{np.quantile(values, share):.{decimals}f}" if values else "" for share in shares]

    accuracies = [run.accuracy for run in runs if run.accuracy is not None]
    return [
        f"{len(runs):,}",
        f"{len(runs) - len(accuracies):,}",
        *quantiles(accuracies, (0, 0.25, 0.5, 0.75, 1), 3),
        *quantiles([run.seconds for run in runs if run.seconds], (0.5, 1), 1),
    ]
