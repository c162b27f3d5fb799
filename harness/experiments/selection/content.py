"""This module writes a selection table's section of the report: its finding, its grids and its notes."""

from harness.data.metric import Metric
from harness.experiments.sample.table import describe_sample, failure_notes, starred
from harness.experiments.selection.comparisons import leaders
from harness.experiments.selection.data import SelectionData
from harness.experiments.selection.rows import Pick
from harness.report.layout import UNKNOWN_ENDS, Grid, Section, comma_list, format_interval, tie_sentence

BUDGET_GUIDE = (
    "In a selection table, each method has a budget of trainings, and picks the best architecture that it "
    'trained in full. Brackets hold 95% Student intervals over the runs. The manual\'s page "Selection" says '
    "how each method spends its budget."
)
COST_GUIDE = (
    "A selection's cost in full trainings is a run's multiply-accumulates, divided by those of training the "
    "space's mean network on the benchmark's schedule."
)
ONE_RUN_GUIDE = (
    "A selection method that ignores the seed has one run and no interval. It is compared as a constant, so "
    "that comparison holds only for the weights and batch that its proxies were given."
)


def section(table: SelectionData) -> Section:
    """Return the table's section of the report."""
    title = f"{table.suite}: selection on {table.benchmark}"
    grids = [_accuracy_grid(table)]
    if any(map(_cost_entry, table.rows)):
        grids.append(_cost_grid(table))
    notes = [*_query_notes(table), *table.notes, *failure_notes(table)]
    return Section(title, _protocol(table), grids, notes, _reading_guide(table), _finding(table))


def _reading_guide(table: SelectionData) -> list[str]:
    """Return the paragraphs that explain what this table shows."""
    paragraphs = [BUDGET_GUIDE]
    if any(pick.cost_trainings is not None for pick in table.rows):
        paragraphs.append(COST_GUIDE)
    if any(pick.seeds < len(table.seeds) and not pick.found_elsewhere for pick in table.rows):
        paragraphs.append(ONE_RUN_GUIDE)
    return paragraphs


def _protocol(table: SelectionData) -> dict[str, str]:
    """Describe the sample as it was drawn, and then the limits that reduced it.

    A limit bounds a quantity such as the parameter count. `drawn` is the size of the sample before the
    limits, and `architectures` its size after them.
    """
    before_limits = table.model_copy(update={"architectures": table.drawn or table.architectures})
    protocol = describe_sample(before_limits)
    if table.limits:
        protocol["Limits"] = f"{table.describe_limits()}, which leaves {table.architectures:,} architectures"
    protocol["Seeds"] = comma_list(table.seeds)
    protocol["Best possible"] = table.metric.format(table.best)
    return protocol


def _finding(table: SelectionData) -> str:
    """Say which method picks best at the largest budget that any method finished."""
    finished = [pick for pick in table.rows if pick.accuracy]
    if not finished:
        return "Every run failed."
    budget = max(pick.budget for pick in finished)
    picks = {pick.method: pick for pick in finished if pick.budget == budget}
    trainings = "1 training" if budget == 1 else f"{budget} trainings"
    opening = f"With a budget of {trainings} among {table.architectures:,} architectures,"
    best_possible = f"The best possible is {table.metric.format(table.best)}."

    metric = table.metric
    best, tied = leaders(table, budget)
    if best:
        winners = f"{best[0]} picks" if len(best) == 1 else f"{comma_list(best[:-1])} and {best[-1]} pick"
        mean = f"a mean {metric.name} of {_accuracy_entry(picks[best[0]], metric, metric.symbol)}"
        return f"{opening} {winners} best, with {mean}.{tie_sentence(tied)} {best_possible}"

    highest = max(picks.values(), key=lambda pick: pick.accuracy.value if pick.accuracy else 0)
    highest_accuracy = f"The highest {metric.name} is {_accuracy_entry(highest, metric, metric.symbol)}"
    if highest.seeds == 1:
        highest_accuracy += f", from one run of {highest.method} with no interval"
    return f"{opening} no method is shown to pick better than another. {highest_accuracy}. {best_possible}"


def _budget_header(budget: int) -> str:
    return f"{budget} trained"


def _accuracy_grid(table: SelectionData) -> Grid:
    """Return the accuracies by method and budget, with each budget's best and tied methods marked."""
    picks_by_method = table.picks_by_method()
    rows = [
        [method, *(_accuracy_entry(picks.get(budget), table.metric) for budget in table.budgets)]
        for method, picks in picks_by_method.items()
    ]
    headers = ["Method", *map(_budget_header, table.budgets)]
    grid = Grid(f"The picked architecture's {table.metric.label}", headers, rows)
    row_of = {method: position for position, method in enumerate(picks_by_method)}
    for budget in table.budgets:
        best, tied = leaders(table, budget)
        best_rows = [row_of[method] for method in best]
        tied_rows = [row_of[method] for method in tied]
        grid = grid.marked(_budget_header(budget), best_rows, tied_rows)
    return grid


def _accuracy_entry(pick: Pick | None, metric: Metric, unit: str = "") -> str:
    """Write a pick's accuracy with its interval, a star if it is shipped, and a count of any failed runs."""
    if pick is None:
        return ""
    if pick.accuracy is None:
        return "not applicable" if pick.not_applicable else "failed"
    value, space, interval = (
        format_interval(pick.accuracy, decimals=metric.decimals).removesuffix(UNKNOWN_ENDS).partition(" ")
    )
    text = starred(f"{value}{unit}{space}{interval}", pick.shipped)
    if pick.failed:
        text += f", {pick.failed} failed"
    return text


def _cost_grid(table: SelectionData) -> Grid:
    """Return the cost of a run by method and budget, under a caption that names the units that are known."""
    picks_by_method = table.picks_by_method()
    columns = {"Method": list(picks_by_method)}
    for budget in table.budgets:
        entries = [_cost_entry(picks.get(budget)) for picks in picks_by_method.values()]
        columns[_budget_header(budget)] = entries
    units = []
    if any(pick.cost_trainings is not None for pick in table.rows):
        units.append("in full trainings")
    if any(pick.train_seconds for pick in table.rows):
        units.append("in hours of training as the benchmark recorded them")
    return Grid.of(f"Cost of a run, {' and '.join(units)}", columns)


def _cost_entry(pick: Pick | None) -> str:
    """Write a pick's cost in full trainings and in hours, as "10.2 (4.92 h)", or whichever is known."""
    if pick is None:
        return ""
    trainings = "" if pick.cost_trainings is None else f"{pick.cost_trainings:.4g}"
    hours = f"{pick.train_seconds / 3600:,.2f} h" if pick.train_seconds else ""
    if trainings and hours:
        return f"{trainings} ({hours})"
    return trainings or hours


def _query_notes(table: SelectionData) -> list[str]:
    """Say which accuracy the methods chose by, and how many architectures they could not choose.

    A suite may limit a quantity such as latency. An architecture that lacks that measure is `unmeasured`.
    """
    if table.query == "test":
        notes = [
            f"Methods choose by the very {table.metric.name} that judges a pick. A real search is judged on "
            "other images than it chooses by, and would do somewhat worse."
        ]
    else:
        notes = [
            "Methods choose by validation accuracy, and the table gives the test accuracy of their picks. "
            f"A method that trained every architecture would reach {table.best_by_query or 0:.2f}%."
        ]
    if table.unmeasured:
        notes.append(
            f"Architectures left out because a limited quantity was not measured: {table.unmeasured:,}."
        )
    return notes
