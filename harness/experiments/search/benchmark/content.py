"""This module lays out the section of a benchmark's search table: its protocol, its grids and its notes."""

from collections import Counter, defaultdict
from statistics import fmean

from harness.data.benchmarks.nb201_tasks import CELL_COUNT, NB201_TASKS
from harness.experiments.sample.table import starred
from harness.experiments.search.benchmark import comparisons
from harness.experiments.search.benchmark.data import BenchmarkSearchData
from harness.experiments.search.benchmark.findings import finding
from harness.experiments.search.benchmark.rows import BenchmarkRow, Comparison
from harness.experiments.search.content import format_cost, format_count, format_spread
from harness.experiments.search.guide import PASSES, TRIALS
from harness.experiments.search.notes import SHIPPED, name_runs
from harness.experiments.search.rows import Spread
from harness.report.layout import (
    UNKNOWN_ENDS,
    Grid,
    Section,
    comma_list,
    format_interval,
    format_number,
    joined_with_and,
)
from harness.spaces.nb201.cell import abbreviate
from harness.stats.interval import Interval

FEW_SEEDS = 5
READING_GUIDE = [
    "In a search on a benchmark, the found cell is looked up and not retrained. Accuracies are in percent. "
    "The figure after ± is the standard deviation over seeds, and brackets hold 95% Student intervals over "
    "seeds. A percentile is the share of all cells that the found cell beats in test accuracy. A failed run "
    "is left out of the means, and ranks last. A parameter-free cell has no convolution on a path to its "
    "output.",
    "On a benchmark, a cost in full trainings is the search's multiply-accumulates, divided by those of "
    "training the space's mean network as the benchmark did. Random search at the same cost trains that many "
    "random cells, or at least one, and keeps the best on validation. Its figures are exact. The win rate is "
    "the chance that the method's cell beats that search's pick, so 50 is even.",
    "A benchmark's accuracies are very skewed, which makes their intervals rough. So each p-value comes from "
    "an exact rank test, with Holm's correction for the methods of its grid. A verdict needs p ≤ 0.05, an "
    "interval of the win rate or the percentile that agrees, and a mean accuracy on the same side.",
    PASSES,
    TRIALS,
]


def section(table: BenchmarkSearchData) -> Section:
    """Return the table's section of the report, without the grids that would have no rows."""
    grids = [
        _accuracy_grid(table),
        _random_search_grid(table),
        _control_grid(table),
        _cost_grid(table),
        _cell_grid(table),
    ]
    filled_grids = [grid for grid in grids if grid.rows]
    return Section(title(table), _protocol(table), filled_grids, _notes(table), READING_GUIDE, finding(table))


def title(table: BenchmarkSearchData) -> str:
    return f"{table.suite}: search on {table.dataset}"


def _protocol(table: BenchmarkSearchData) -> dict[str, str]:
    """Describe the benchmark and how the methods searched, by heading."""
    protocol = {
        "Judged by": (
            f"{table.description}. Of its {CELL_COUNT:,} cells, the best has {table.best_accuracy:.2f}% and "
            f"the median {table.median_accuracy:.2f}%"
        ),
        "Tier": table.tier,
        "Seeds": comma_list(table.seeds),
    }
    if search := table.search:
        protocol["Images"] = (
            f"{search.origin}; {' × '.join(map(str, search.shape))}; {search.train_images:,} for the weights "
            f"and {search.val_images:,} for α; {'augmented' if search.augment else 'not augmented'}"
        )
        if any(row.family == "one-shot" for row in table.rows):
            protocol["One-shot search"] = (
                f"{search.epochs} epochs of {search.steps_per_epoch:,} steps, batch {search.batch_size}, "
                f"learning rate {search.learning_rate:g}, cells a stage {search.cells_per_stage}, stride "
                f"{search.stride}, unless a method's options say otherwise"
            )
    if table.budget is not None:
        trainings = "1 training" if table.budget == 1 else f"{table.budget} trainings"
        protocol["Budget"] = f"{trainings} for each run of a sequential method"
    for conditions, number in _hardware_numbers(table).items():
        protocol[f"Hardware {number}"] = conditions
    return protocol


def _hardware_numbers(table: BenchmarkSearchData) -> dict[str, str]:
    """Number the conditions under which searches were timed, so that each row can cite its own."""
    conditions = dict.fromkeys(text for row in table.rows for text in row.timed_on)
    return {text: str(number) for number, text in enumerate(conditions, start=1)}


def _accuracy_grid(table: BenchmarkSearchData) -> Grid:
    """Return the accuracies of each method's cells, with the best methods and their ties marked."""
    rows = table.rows
    columns = {
        "Method": [starred(row.method, row.shipped) for row in rows],
        "Runs": [str(len(row.runs)) for row in rows],
        "Failed": [format_count(row.failed) for row in rows],
        "Test accuracy": [format_spread(row.accuracy, 2) for row in rows],
        "95% interval": [_format_accuracy_ends(row.accuracy_interval) for row in rows],
        "Percentile": [_format_mean(row.percentile, decimals=1) for row in rows],
        "Validation": [_format_known(row.val_accuracy, 2) for row in rows],
    }
    for name, task in NB201_TASKS.items():
        if table.dataset != f"nb201/{name}":  # The benchmark's own task is the column of test accuracies.
            columns[task.title] = [_format_known(row.task_accuracies.get(name), 2) for row in rows]
    methods = [row.method for row in rows]
    best, tied = comparisons.leaders(rows)
    grid = Grid.of("Accuracy of the found cells", columns)
    return grid.marked("Test accuracy", map(methods.index, best), map(methods.index, tied))


def _random_search_grid(table: BenchmarkSearchData) -> Grid:
    """Return each search beside a random search of the same cost."""
    lines = [
        [
            starred(row.method, row.shipped),
            format_cost(row.cost_trainings),
            f"{row.random_search.accuracy:.2f}",
            _format_mean(row.over_random_search.accuracy, "+"),
            _format_mean(row.win_rate, decimals=0),
            *_test_entries(row.over_random_search),
        ]
        for row in table.rows
        if row.random_search and row.over_random_search
    ]
    headers = [
        "Method",
        "Cost in trainings",
        "Random search",
        "Change in accuracy",
        "Win rate",
        "p",
        "Verdict",
    ]
    return Grid("Against random search at the same cost", headers, lines)


def _control_grid(table: BenchmarkSearchData) -> Grid:
    """Return each zeroth-order method beside the same search with a random sign in place of its signal."""
    lines = [
        [
            starred(row.method, row.shipped),
            _format_mean(row.over_control.accuracy, "+"),
            _format_mean(row.over_control.percentile, "+", decimals=0),
            *_test_entries(row.over_control),
        ]
        for row in table.rows
        if row.over_control
    ]
    headers = ["Method", "Change in accuracy", "Change in percentile", "p", "Verdict"]
    return Grid("Against the random-sign control", headers, lines)


def _cost_grid(table: BenchmarkSearchData) -> Grid:
    """Return the mean work and time of each method that searches, with the hardware that was timed."""
    rows = [row for row in table.rows if row.cells and row.family not in ("control", "given")]
    hardware = _hardware_numbers(table)
    columns = {
        "Method": [starred(row.method, row.shipped) for row in rows],
        "Cost in trainings": [format_cost(row.cost_trainings) for row in rows],
        "Passes": [format_count(row.mean_count("passes")) for row in rows],
        "Cells scored": [format_count(row.mean_count("scored_cells")) for row in rows],
        "Trials": [format_count(row.mean_count("trials")) for row in rows],
        "Seconds": [_format_known(row.seconds, 1) for row in rows],
        "Hardware": [comma_list(hardware[text] for text in row.timed_on) for row in rows],
    }
    return Grid.of("Search time and cost", columns)


def _cell_grid(table: BenchmarkSearchData) -> Grid:
    """Return what kind of cell each method finds, and the one that it found most often."""
    lines = []
    for row in table.rows:
        if row.cells:
            [(commonest, count)] = Counter(found.cell for found in row.cells).most_common(1)
            lines.append(
                [
                    starred(row.method, row.shipped),
                    format_number(fmean(found.convolutions for found in row.cells), 1),
                    f"{row.collapsed} of {len(row.cells)}",
                    abbreviate(commonest),
                    str(count),
                ]
            )
    headers = ["Method", "Convolutions", "Parameter-free", "Commonest cell", "Times found"]
    return Grid("The found cells; tables/search_runs.csv has them all", headers, lines)


def _notes(table: BenchmarkSearchData) -> list[str]:
    """Say what limits the table's figures."""
    notes = list(table.notes)
    if any(row.shipped for row in table.rows):
        notes.append(f"{SHIPPED} It counts as one run, since its seeds would not be independent.")
    if len(table.seeds) < FEW_SEEDS:
        notes.append(f"With fewer than {FEW_SEEDS} seeds, even a large difference may stay unclear.")
    if not table.has_validation:
        notes.append(
            f"{table.dataset} has only one accuracy, so random search and the sequential methods choose by "
            "the very accuracy that judges them. A real search would do worse."
        )
    unknown = [row.method for row in table.rows if row.cells and row.cost_trainings is None]
    if unknown:
        notes.append(
            f"Random search is not compared with {joined_with_and(unknown)}, for want of a known cost."
        )
    if len(_hardware_numbers(table)) > 1:
        notes.append("Seconds compare only between rows that have the same hardware.")
    return notes + _failure_notes(table.rows)


def _failure_notes(rows: list[BenchmarkRow]) -> list[str]:
    """List the runs that failed. Runs of one method that failed for the same reason share a note."""
    seeds_by_failure: dict[tuple[str, str], list[int]] = defaultdict(list)
    for row in rows:
        for run in row.runs:
            if run.found is None:
                seeds_by_failure[row.method, f"{run.status}: {run.reason}"].append(run.seed)
    return [
        f"The search of {name_runs(method, seeds)} failed ({reason})."
        for (method, reason), seeds in seeds_by_failure.items()
    ]


def _test_entries(comparison: Comparison) -> list[str]:
    """Write a comparison's corrected p-value and its verdict."""
    p_value = "< 0.001" if comparison.p_value < 0.001 else f"{comparison.p_value:.3f}"
    return [p_value, comparison.verdict]


def _format_mean(mean: Interval | None, sign: str = "", decimals: int = 2) -> str:
    """Write a mean over seeds, with its interval only if the ends of that are known."""
    return format_interval(mean, sign, decimals).removesuffix(UNKNOWN_ENDS) if mean else ""


def _format_accuracy_ends(accuracy: Interval | None) -> str:
    return _format_mean(accuracy).partition(" ")[2]


def _format_known(spread: Spread | None, decimals: int) -> str:
    return format_spread(spread, decimals) if spread else ""
