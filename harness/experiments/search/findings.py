"""This module writes the sentences that say what a search table shows."""

from harness.experiments.search import comparisons, percentiles
from harness.experiments.search.data import SearchData
from harness.report.layout import format_interval, joined_with_and, leader_sentence


def finding(table: SearchData) -> str:
    """Say what the table shows about the methods' accuracies, and then about their search times.

    The times are ratios to that of the table's reference method, so it and the controls are not listed.
    """
    left_out = {table.reference, *(row.control for row in table.rows)}
    time_ratios = [
        f"{row.time_ratio:.2f} for {row.method}"
        for row in table.rows
        if row.time_ratio and row.method not in left_out
    ]
    text = _accuracy_finding(table)
    if time_ratios:
        text += f" Search time relative to {table.reference} is {joined_with_and(time_ratios)}."
    return text


def answer(table: SearchData) -> str:
    """Answer the question "Which searches beat random?" from one table, for a long report's opening.

    The question can be answered only with percentiles among random cells, under several seeds. A table whose
    methods or random cells do not beat the majority baseline is reported too, as that is a finding.
    """
    has_weak_random_cells = bool(table.random_cells) and not table.has_percentiles
    has_weak_methods = any(row.is_at_baseline for row in table.rows)
    if not (table.has_percentile_intervals or has_weak_random_cells or has_weak_methods):
        return "No table has both random cells and several seeds, and an answer needs both."
    seeds = "1 seed" if len(table.seeds) == 1 else f"{len(table.seeds)} seeds"
    epochs = "1 search epoch" if table.epochs == 1 else f"{table.epochs} search epochs"
    text = f"{_accuracy_finding(table)} This was measured on {table.dataset}, with {seeds} and {epochs}."
    if table.budget is not None:
        text += f" Sequential methods had a training budget of {table.budget}."
    return text


def _accuracy_finding(table: SearchData) -> str:
    """Say how the methods compare, by percentile if possible and else by accuracy, or say why they cannot."""
    accuracies = [run.accuracy for row in table.rows for run in row.runs if run.accuracy is not None]
    if not accuracies:
        return "Every run failed, so no method is ranked."
    above_baseline = [row.method for row in table.rows if row.beats_majority]
    at_baseline = [row.method for row in table.rows if row.is_at_baseline]
    baseline = f"the majority baseline of {table.baseline_text}"
    if not above_baseline:
        if any(map(table.is_above_baseline, accuracies)):
            return f"No method's mean accuracy is shown to beat {baseline}, so no method is ranked."
        return f"{table.nothing_learned()} No method is ranked."

    if table.has_percentile_intervals and any(row.searches and row.percentile for row in table.rows):
        text = percentiles.finding(table)
    elif at_baseline and len(above_baseline) == 1:
        return f"Only one of {len(table.rows)} methods is shown to beat {baseline}, so no method is ranked."
    else:
        text = _leader_finding(table)
    if at_baseline:
        verb = "is" if len(at_baseline) == 1 else "are"
        text += (
            f" {joined_with_and(at_baseline)} {verb} not shown to beat {baseline}, and {verb} not compared."
        )
    return text


def _leader_finding(table: SearchData) -> str:
    """Say which method has the highest accuracy, if it is shown to beat some other."""
    rows = {row.method: row for row in comparisons.rankable_rows(table)}
    if len(rows) < 2:
        return "There are too few runs to rank the methods by accuracy."
    best, tied = comparisons.leaders(table)
    if not best:
        return (
            "After a correction for all pairs of methods, the most accurate one is not shown to beat any "
            "other, so no method is ahead."
        )
    accuracy = format_interval(rows[best[0]].accuracy_interval)
    return leader_sentence(best, tied, "the highest accuracy", accuracy)
