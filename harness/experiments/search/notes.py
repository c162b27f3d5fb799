"""This module writes the notes under a search table, which say what limits its figures."""

from collections import defaultdict

from harness.experiments.search.comparisons import rests_on_one_run, unequal_load
from harness.experiments.search.data import SearchData
from harness.experiments.search.rows import MIN_SEEDS_TO_JUDGE, convolutions
from harness.report.layout import joined_with_and
from harness.spaces.nb201.cell import is_cell

ONE_SEED = "With one seed, the intervals miss the variation between runs, so no method is ranked."
MIXED_CONDITIONS = (
    "Some searches were timed under different conditions, so they have no time ratio. "
    "To get one, run them all with a new --store."
)
SHIPPED = "A star (*) marks a method that picks by scores that came with the package."
COLLAPSED = "Some runs found a cell with no convolution on a path to its output. They are kept in the means."


def table_notes(table: SearchData) -> list[str]:
    """Return all of a search table's notes, except for its citations."""
    notes = []
    if len(table.seeds) < MIN_SEEDS_TO_JUDGE:
        notes.append(ONE_SEED)
    notes += [
        f"Only one run of {row.method} succeeded, so its figures miss the variation between runs."
        for row in table.rows
        if rests_on_one_run(table, row)
    ]
    if any(row.shipped for row in table.rows):
        notes.append(SHIPPED)
    notes += table.notes
    notes += _baseline_notes(table)
    notes += _early_stopping_notes(table)
    notes += _timing_notes(table)
    notes += _run_notes(table)
    return notes


def _baseline_notes(table: SearchData) -> list[str]:
    """Give the majority baseline, and say which comparisons are missing because of it."""
    notes = [table.majority_note()]
    if any(row.is_at_baseline for row in table.rows):
        notes.append(
            "A method that is not shown to beat this majority baseline gets no paired difference and no "
            f"percentile. {table.remedy()}"
        )
    if table.random_cells and not table.has_percentiles:
        notes.append(
            "The median random cell is not shown to beat the majority baseline, so there are no percentiles."
        )
    return notes


def _early_stopping_notes(table: SearchData) -> list[str]:
    """Say so if the reference method stops before the last epoch, as that alone makes it look faster.

    The reference is ZO-DARTS+, by whose search time the others' are divided. Sparsemax is its mixing, which a
    reader might otherwise credit with the saving.
    """
    epochs_run = table.epochs
    for row in table.rows:
        if row.method == table.reference and row.passes and row.searches:
            epochs_run = row.searches[-1].epochs
    if epochs_run == table.epochs:
        return []
    return [
        f"{table.reference} stops after {epochs_run} of {table.epochs} epochs, so it saves "
        f"{1 - epochs_run / table.epochs:.0%} of its search by construction. Sparsemax itself does not "
        "reduce the number of passes."
    ]


def _timing_notes(table: SearchData) -> list[str]:
    """Warn if the searches were timed under unequal load, or under different conditions."""
    notes = []
    loads = unequal_load(table.rows)
    if loads:
        notes.append(
            f"The machine's load differed between the searches, from {min(loads):.1f} to {max(loads):.1f} "
            "busy cores, which can bias the time ratios. For equal load, use --workers 1 and a new --store."
        )
    if len(table.timed_on) > 1:
        notes.append(MIXED_CONDITIONS)
    return notes


def _run_notes(table: SearchData) -> list[str]:
    """List the runs that failed or found a collapsed cell. Runs with the same problem share a note.

    A collapsed cell has no convolution on any path from its input to its output.
    """
    seeds_by_problem: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in table.rows:
        for run in row.runs:
            if not run.trained:
                problem = f"Some runs failed ({run.status}), because {run.reason}."
                seeds_by_problem[problem][row.method].append(run.seed)
            elif run.found and _has_collapsed(run.found.architecture):
                seeds_by_problem[COLLAPSED][row.method].append(run.seed)
    notes = []
    for problem, seeds_by_method in seeds_by_problem.items():
        runs = "; ".join(name_runs(method, seeds) for method, seeds in seeds_by_method.items())
        notes.append(f"{problem} Runs: {runs}.")
    return notes


def name_runs(method: str, seeds: list[int]) -> str:
    """Name a method's runs under these seeds, as in "darts1 seeds 1 and 3"."""
    noun = "seed" if len(seeds) == 1 else "seeds"
    return f"{method} {noun} {joined_with_and(seeds)}"


def _has_collapsed(architecture: str) -> bool:
    """Say whether the architecture is a cell with no convolution on any path from input to output."""
    return is_cell(architecture) and convolutions(architecture) == 0
