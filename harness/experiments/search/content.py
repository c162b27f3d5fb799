"""This module lays out a search table's section of the report: its protocol and its grids."""

from itertools import zip_longest
from statistics import fmean

from harness.experiments.images.table import MAJORITY_ROW, describe_schedule
from harness.experiments.sample.table import starred
from harness.experiments.search import comparisons, percentiles
from harness.experiments.search.data import SearchData
from harness.experiments.search.findings import finding
from harness.experiments.search.guide import reading_guide
from harness.experiments.search.notes import table_notes
from harness.experiments.search.rows import SearchRow, SearchRun, Spread
from harness.report.layout import Citations, Grid, Section, format_difference, format_interval, format_number
from harness.report.published import published, published_methods
from harness.spaces.nb201.cell import abbreviate, is_cell
from harness.stats.interval import Interval, significant_direction

MAX_SEEDS_SHOWN = 3
"""A table with more seeds than this lists only the runs of its first seed."""
CHANCE_AUC = "0.500"


def section(table: SearchData) -> Section:
    """Return the table's section of the report, without the grids that would have no rows."""
    citations = Citations()
    grids = [
        percentiles.grid(table),
        _accuracy_grid(table, citations),
        _cost_grid(table, citations),
        _gain_grid(table),
        _run_grid(table),
    ]
    filled_grids = [grid for grid in grids if grid.rows]
    notes = table_notes(table) + citations.notes()
    return Section(title(table), _protocol(table), filled_grids, notes, reading_guide(table), finding(table))


def title(table: SearchData) -> str:
    return f"{table.suite}: search on {table.dataset}"


def _protocol(table: SearchData) -> dict[str, str]:
    """Describe how the methods searched and were timed, after the images and the retraining.

    The random cells are trained so that each found cell can be given a percentile among them.
    """
    protocol = table.protocol()
    if any(found.passes for row in table.rows for found in row.searches):  # Only a supernet has passes.
        protocol["Search"] = describe_schedule(
            table.epochs, table.search_epoch_cap, table.batch_size, table.learning_rate
        )
    if table.budget is not None:
        trainings = "1 training" if table.budget == 1 else f"{table.budget} trainings"
        protocol["Budget"] = f"{trainings} for each run of a sequential method"
    protocol["Timed on"] = "; ".join(table.timed_on)
    if table.random_cells:
        protocol["Random cells"] = f"{len(table.random_cells):,}, divided among the seeds"
    else:
        protocol["Random cells"] = "none, so there are no percentiles; set `random_cells` to get them"
    return {name: text for name, text in protocol.items() if text}


def _accuracy_grid(table: SearchData, citations: Citations) -> Grid:
    """Return each method's accuracy and AUC, above the majority baseline and any published figures."""
    headers = ["Method", "Failed", "Accuracy", "95% interval", "AUC", "Validation AUC"]
    lines = [
        [
            starred(row.method, row.shipped),
            str(row.failed),
            format_spread(row.accuracy),
            "one run" if comparisons.rests_on_one_run(table, row) else _format_ends(row.accuracy_interval),
            format_spread(row.auc),
            format_spread(row.val_auc),
        ]
        for row in table.rows
    ]
    lines.append([MAJORITY_ROW, "", table.baseline_text, "", CHANCE_AUC, CHANCE_AUC])
    for method in published_methods(table.dataset):
        accuracy = published(table.dataset, method, "accuracy")
        auc = published(table.dataset, method, "auc")
        if accuracy and auc:
            name = f"{method}, published {citations.cite(accuracy.source)}"
            lines.append([name, "", f"{accuracy.value:.3f}", "", f"{auc.value:.3f}", ""])

    if any(row.is_at_baseline for row in table.rows):
        headers.append("Beats the baseline")
        verdicts = {True: "yes", False: "not shown", None: ""}
        for line, beats_majority in zip_longest(lines, [row.beats_majority for row in table.rows]):
            line.append(verdicts[beats_majority])

    methods = [row.method for row in table.rows]
    best, tied = comparisons.leaders(table)
    grid = Grid("Test accuracy and AUC after retraining", headers, lines)
    return grid.marked("Accuracy", map(methods.index, best), map(methods.index, tied))


def _cost_grid(table: SearchData, citations: Citations) -> Grid:
    """Return the work, time and cost of each method that searches, without the empty columns.

    The ratios divide a method's supernet passes, or its seconds, by those of the table's reference method.
    "Busy cores" is the whole machine's load during the searches, which can bias their times.
    """

    def published_time_ratio(row: SearchRow) -> str:
        ratio = published(table.dataset, row.method, "time_ratio")
        if ratio and row.pass_ratio:
            return f"{ratio.value:.2f} {citations.cite(ratio.source)}"
        return ""

    rows = [row for row in table.rows if row.searches]
    first_searches = [row.searches[0] for row in rows]
    # A sequential method may stop before its budget is spent, so the number of trials can vary by seed.
    mean_trials = [round(fmean(len(found.trials) for found in row.searches), 1) for row in rows]
    columns = {
        "Method": [row.method for row in rows],
        "Epochs": [format_count(found.epochs) for found in first_searches],
        "α steps": [format_count(found.alpha_steps) for found in first_searches],
        "Passes": [format_count(found.passes) for found in first_searches],
        "Cells scored": [format_count(found.candidates) for found in first_searches],
        "Trials": [f"{trials:,g}" if trials else "" for trials in mean_trials],
        "Seconds": [format_spread(row.seconds, decimals=1) for row in rows],
        "Cost in trainings": [format_cost(row.cost_trainings) for row in rows],
        "Busy cores": [format_number(row.busy_cores, 1) for row in rows],
        "Pass ratio": [format_number(row.pass_ratio, 2) for row in rows],
        "Time ratio": [format_number(row.time_ratio, 2) for row in rows],
        "Published": [published_time_ratio(row) for row in rows],
    }
    caption = "Search time and cost"
    if any(columns["Pass ratio"]):
        caption += f", with ratios to {table.reference}"
    return Grid.of(caption, columns)


def _gain_grid(table: SearchData) -> Grid:
    """Return each method's paired gain in test accuracy over a random cell, and over its control.

    The control of a zeroth-order method is the same search with a random sign in place of its signal.
    """
    by_method = {row.method: row for row in table.rows}

    def entry(row: SearchRow, other: str | None, gain: Interval | None) -> str:
        """Write a gain, followed by "better", "worse" or "unclear" if there are enough seeds to judge it."""
        if other is None or gain is None:
            return ""
        if comparisons.rests_on_one_run(table, row, by_method[other]):
            return f"{gain.value:+.3f} from one run"
        if comparisons.share_enough_seeds(row, by_method[other]):
            return f"{format_difference(gain)} {significant_direction(gain)}"
        return format_difference(gain)

    rows = [row for row in table.rows if row.over_random or row.over_control]
    columns = {
        "Method": [row.method for row in rows],
        "From a random cell": [entry(row, "random", row.over_random) for row in rows],
        "From its random-sign control": [entry(row, row.control, row.over_control) for row in rows],
    }
    return Grid.of("Paired change in test accuracy", columns)


def _run_grid(table: SearchData) -> Grid:
    """Return the cell and the test figures of every run, or of the first seed's runs if there are many."""
    if len(table.seeds) <= MAX_SEEDS_SHOWN:
        caption = "Every run"
        lines = [_run_line(row.method, run) for row in table.rows for run in row.runs]
    else:
        caption = "The first seed's runs; tables/search_runs.csv has them all"
        lines = [_run_line(row.method, row.runs[0]) for row in table.rows]
    lines.append([MAJORITY_ROW, "", "", "", table.baseline_text, CHANCE_AUC])
    return Grid(caption, ["Method", "Seed", "Cell", "Parameters", "Accuracy", "AUC"], lines)


def _run_line(method: str, run: SearchRun) -> list[str]:
    """Return a run's method, seed, cell, parameter count, test accuracy and test AUC as a line of a grid."""
    cell = ""
    if run.found and is_cell(run.found.architecture):
        cell = abbreviate(run.found.architecture)
    if not run.trained:
        return [method, str(run.seed), cell, "", "failed", "failed"]
    parameters = f"{run.trained.parameters:,}"
    return [
        method,
        str(run.seed),
        cell,
        parameters,
        format_number(run.accuracy, 3),
        format_number(run.auc, 3),
    ]


def format_count(count: int) -> str:
    """Write a count, or nothing for zero, which means that the method does no such work."""
    return f"{count:,}" if count else ""


def format_cost(cost_trainings: float | None) -> str:
    """Write a cost with four significant digits, since costs range from 0.001 to 100 full trainings."""
    return "" if cost_trainings is None else f"{cost_trainings:.4g}"


def format_spread(spread: Spread | None, decimals: int = 3) -> str:
    """Write "mean ± deviation", the mean alone for one seed, or "failed" if no run gave the figure."""
    if spread is None:
        return "failed"
    if spread.std is None:
        return f"{spread.mean:.{decimals}f}"
    return f"{spread.mean:.{decimals}f} ± {spread.std:.{decimals}f}"


def _format_ends(interval: Interval | None) -> str:
    """Write an interval as "[low, high]", without its value."""
    _value, _, ends = format_interval(interval).partition(" ")
    return ends
