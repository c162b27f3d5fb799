"""A search table's text."""

from __future__ import annotations

from collections import defaultdict
from itertools import zip_longest
from typing import TYPE_CHECKING

from harness.experiments.images.table import MAJORITY_ROW
from harness.experiments.search import comparisons, percentiles
from harness.experiments.search.comparisons import unequal_load as unequal_load
from harness.experiments.search.rows import MAX_SEEDS_SHOWN, MIN_SEEDS_TO_JUDGE, SearchRow, SearchRun, Spread
from harness.report.layout import (
    Answer,
    Citations,
    Grid,
    Section,
    format_interval,
    format_number,
    leader_sentence,
    listed,
    signed,
)
from harness.report.published import published, published_methods
from harness.spaces.nb201.cell import KERNEL_SIZES, abbreviate, is_cell, live_operations, parse
from harness.stats.interval import Interval, direction

if TYPE_CHECKING:
    from harness.experiments.search.table import SearchTable

COLLAPSED = "A cell with no convolution on a path to its output, kept in the means"
READING_GUIDE = (
    "In a search table, accuracy and AUC are MedMNIST's: on the test split, at the epoch with the best "
    "validation AUC. ± is the standard deviation over seeds, and brackets hold 95% Student intervals over "
    "test images and seeds. A failed run is counted, and left out of the means. A pass is one forward and "
    "backward run of the supernet. A method has shown something only if it beats its controls: a random cell "
    "and, for a zeroth-order method, the same search with a random sign for its signal. A cell is written as "
    "the inputs of its three vertices, in order. A percentile is the share of random cells, trained in the "
    "same way, that a found cell beats on the test split: 50 is chance, and a failed run counts as 0. Its "
    "interval is over seeds and random cells. A random search trains random cells until it has spent the "
    "method's search seconds, and keeps the best on validation. A method that is not shown to beat the "
    "majority baseline, which always names the commonest class, is compared with nothing."
)


def section(table: SearchTable) -> Section:
    citations = Citations()
    grids = [
        percentiles.grid(table),
        _metrics(table, citations),
        _costs(table, citations),
        _changes(table),
        _runs(table),
    ]
    notes = [
        *table.notes,
        table.majority_note(),
        *_baseline_notes(table),
        *_stopping_notes(table),
        *_load_notes(table),
        *_run_notes(table),
    ]
    notes += citations.notes()
    if len(table.seeds) < MIN_SEEDS_TO_JUDGE:
        notes.insert(0, "With one seed the intervals miss the variation between runs, and rank no method.")
    if len(table.timed_on) > 1:
        notes.append(
            "Searches timed under different conditions get no time ratio. Run them in a new --store."
        )
    filled = [grid for grid in grids if grid.rows]
    return Section(_title(table), _protocol(table), filled, notes, READING_GUIDE, _finding(table))


def answer(table: SearchTable) -> Answer:
    text = "No table has both random cells and several seeds, which it takes to tell."
    if table.is_placed or _is_limited_by_baseline(table):
        budget = f"{len(table.seeds)} seeds of {table.epochs} epochs"
        text = f"{_accuracy_finding(table)} That is on {table.dataset}, with {budget}."
    return Answer("Which searches beat random?", text, _title(table))


def _title(table: SearchTable) -> str:
    return f"{table.suite}: search on {table.dataset}"


def _is_limited_by_baseline(table: SearchTable) -> bool:
    has_weak_random_cells = bool(table.random_cells) and not table.has_percentiles
    return has_weak_random_cells or any(row.is_at_baseline for row in table.rows)


def _finding(table: SearchTable) -> str:
    unlisted = {table.reference, *(row.control for row in table.rows)}
    ratios = [
        f"{row.method} {row.time_ratio:.2f}"
        for row in table.rows
        if row.time_ratio and row.method not in unlisted
    ]
    times = f" Search time, with {table.reference} as 1: {listed(ratios)}." if ratios else ""
    return _accuracy_finding(table) + times


def _accuracy_finding(table: SearchTable) -> str:
    accuracies = [run.accuracy for row in table.rows for run in row.runs if run.accuracy is not None]
    if not accuracies:
        return "Every run failed, so no method is ranked."
    learned = [row for row in table.rows if row.beats_majority]
    at_baseline = [row.method for row in table.rows if row.is_at_baseline]
    baseline = f"the majority baseline of {table.baseline_text}"
    if not learned and not any(map(table.is_above_baseline, accuracies)):
        return f"{table.nothing_learned()} So no method is ranked."
    if not learned:
        return f"No method's mean accuracy is shown to beat {baseline}, so no method is ranked."
    if table.is_placed and any(row.searches and row.percentile for row in table.rows):
        text = percentiles.finding(table)
    elif at_baseline and len(learned) == 1:
        return f"Only one of {len(table.rows)} methods is shown to beat {baseline}, so no method is ranked."
    else:
        text = _ranking_finding(table)
    if at_baseline:
        text += f" Not shown to beat {baseline}, and so not compared: {listed(at_baseline)}."
    return text


def _ranking_finding(table: SearchTable) -> str:
    if len(comparisons.contenders(table)) < 2:
        return "Too few runs to rank the methods by accuracy."
    best, ties = comparisons.leaders(table)
    if not best:
        return "The highest accuracy cannot be told from any other, so no method is ahead."
    best_names, tied_names = ([row.method for row in rows] for rows in (best, ties))
    accuracy = format_interval(best[0].accuracy_interval)
    return leader_sentence(best_names, tied_names, "the highest accuracy", accuracy)


def _baseline_notes(table: SearchTable) -> list[str]:
    notes = []
    if any(row.is_at_baseline for row in table.rows):
        notes.append(
            f"A method that is not shown to beat that gets no difference and no percentile. {table.remedy()}"
        )
    if table.random_cells and not table.has_percentiles:
        notes.append("The median random cell is not shown to beat that, so there are no percentiles.")
    return notes


def _protocol(table: SearchTable) -> dict[str, str]:
    cells = f"{len(table.random_cells):,}, shared out among the seeds"
    protocol = table.protocol() | {
        "Search": table.schedule(table.epochs, table.batch_size, table.learning_rate),
        "Timed on": "; ".join(table.timed_on),
        "Random cells": cells if table.random_cells else "none, so no percentiles; `random_cells` adds them",
    }
    return {name: text for name, text in protocol.items() if text}


def _metrics(table: SearchTable, citations: Citations) -> Grid:
    def figures(row: SearchRow) -> list[str]:
        return [_spread(row.accuracy), _ends(row.accuracy_interval), _spread(row.auc), _spread(row.val_auc)]

    headers = ["Method", "Failed", "Accuracy", "95% interval", "AUC", "Validation AUC"]
    rows = [[row.method, str(row.failed), *figures(row)] for row in table.rows]
    rows.append([MAJORITY_ROW, "", table.baseline_text, "", "0.500", "0.500"])
    for method in published_methods(table.dataset):
        accuracy, area = (published(table.dataset, method, metric) for metric in ("accuracy", "auc"))
        if accuracy and area:
            name = f"{method}, published {citations.cite(accuracy.source)}"
            rows.append([name, "", f"{accuracy.value:.3f}", "", f"{area.value:.3f}", ""])
    if any(row.is_at_baseline for row in table.rows):
        headers.append("Beats the baseline")
        verdicts = [row.beats_majority for row in table.rows]
        for cells, verdict in zip_longest(rows, verdicts):
            cells.append({True: "yes", False: "not shown", None: ""}[verdict])
    best, ties = ([table.rows.index(row) for row in group] for group in comparisons.leaders(table))
    return Grid("Test accuracy and AUC after retraining", headers, rows).marked("Accuracy", best, ties)


def _costs(table: SearchTable, citations: Citations) -> Grid:
    def claim(row: SearchRow) -> str:
        figure = published(table.dataset, row.method, "time_ratio")
        return f"{figure.value:.2f} {citations.cite(figure.source)}" if figure and row.pass_ratio else ""

    def count(number: int) -> str:
        return f"{number:,}" if number else ""

    rows = [row for row in table.rows if row.searches]
    searches = [row.searches[0] for row in rows]
    columns = {
        "Method": [row.method for row in rows],
        "Epochs": [count(found.epochs) for found in searches],
        "α steps": [count(found.alpha_steps) for found in searches],
        "Passes": [count(found.passes) for found in searches],
        "Cells scored": [count(found.candidates) for found in searches],
        "Seconds": [_spread(row.seconds, 1) for row in rows],
        "Busy cores": [format_number(row.busy_cores, 1) for row in rows],
        "Pass ratio": [format_number(row.pass_ratio, 2) for row in rows],
        "Time ratio": [format_number(row.time_ratio, 2) for row in rows],
        "Published": [claim(row) for row in rows],
    }
    return Grid.of(
        "Search time" + f", with ratios to {table.reference}" * any(columns["Pass ratio"]), columns
    )


def _changes(table: SearchTable) -> Grid:
    by_method = {row.method: row for row in table.rows}

    def change(row: SearchRow, control: str | None, interval: Interval | None) -> str:
        if control is None or interval is None:
            return ""
        if comparisons.share_enough_seeds(row, by_method[control]):
            return f"{signed(interval)} {direction(interval)}"
        return signed(interval)

    rows = [row for row in table.rows if row.over_random or row.over_control]
    columns = {
        "Method": [row.method for row in rows],
        "From a random cell": [change(row, "random", row.over_random) for row in rows],
        "From its random-sign control": [change(row, row.control, row.over_control) for row in rows],
    }
    return Grid.of("Paired change in test accuracy", columns)


def _runs(table: SearchTable) -> Grid:
    def cells(run: SearchRun) -> list[str]:
        cell = abbreviate(run.found.architecture) if run.found and is_cell(run.found.architecture) else ""
        if not run.trained:
            return [cell, "", "failed", "failed"]
        return [cell, f"{run.trained.parameters:,}", *(format_number(x, 3) for x in (run.accuracy, run.auc))]

    rows = [[row.method, str(run.seed), *cells(run)] for row in table.rows for run in row.runs]
    caption = "Every run"
    if len(table.seeds) > MAX_SEEDS_SHOWN:
        caption = "The first seed's runs; tables/search_runs.csv has them all"
        rows = rows[:: len(table.seeds)]
    rows.append([MAJORITY_ROW, "", "", "", table.baseline_text, "0.500"])
    return Grid(caption, ["Method", "Seed", "Cell", "Parameters", "Accuracy", "AUC"], rows)


def _stopping_notes(table: SearchTable) -> list[str]:
    epochs = {
        row.method: run.found.epochs for row in table.rows if row.passes for run in row.runs if run.found
    }
    if (stop := epochs.get(table.reference, table.epochs)) == table.epochs:
        return []
    return [
        f"{table.reference} stops after {stop} of {table.epochs} epochs, so it saves "
        f"{1 - stop / table.epochs:.0%} of its search by construction. Sparsemax itself saves no pass."
    ]


def _load_notes(table: SearchTable) -> list[str]:
    if not (loads := unequal_load(table.rows)):
        return []
    return [
        f"The machine's load differed between the searches, from {min(loads):.1f} to {max(loads):.1f} busy "
        "cores, which can bias the time ratios. For equal load, use --workers 1 and a new --store."
    ]


def _run_notes(table: SearchTable) -> list[str]:
    """Runs with the same trouble share a line."""
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in table.rows:
        for run in row.runs:
            if not run.trained:
                groups[f"Failed ({run.status}), as {run.reason}"][row.method].append(run.seed)
            elif run.found and _has_collapsed(run.found.architecture):
                groups[COLLAPSED][row.method].append(run.seed)
    return [
        f"{trouble}. Runs: {'; '.join(f'{method} seed {listed(seeds)}' for method, seeds in runs.items())}."
        for trouble, runs in groups.items()
    ]


def _has_collapsed(architecture: str) -> bool:
    return is_cell(architecture) and not KERNEL_SIZES.keys() & live_operations(parse(architecture))


def _spread(spread: Spread | None, decimals: int = 3) -> str:
    if spread is None:
        return "failed"
    return f"{spread.mean:.{decimals}f}" + ("" if spread.std is None else f" ± {spread.std:.{decimals}f}")


def _ends(interval: Interval | None) -> str:
    return format_interval(interval).partition(" ")[2]
