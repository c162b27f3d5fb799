"""A selection table's text."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from harness.experiments.sample.table import describe_sample, failure_notes, starred
from harness.experiments.selection.rows import Pick
from harness.report.layout import NO_ENDS, Grid, Section, format_interval, listed, tie_sentence
from harness.stats.interval import ends

if TYPE_CHECKING:
    from harness.experiments.selection.table import SelectionTable

READING_GUIDE = (
    "In a selection table, a method may train so many architectures, and picks the most accurate of them. A "
    "training-free method trains its favourites. One that learns spends half the budget on random labels, "
    "and half on its favourites. Brackets hold 95% Student intervals over seeds; a single run has none."
)
TEST_ACCURACY = (
    "Queries read the very accuracy that judges a pick. A real search would choose by a validation accuracy, "
    "and do somewhat worse."
)


def section(table: SelectionTable) -> Section:
    protocol = describe_sample(table.model_copy(update={"architectures": table.drawn or table.architectures}))
    protocol |= {"Limits": f"{limits(table)}, which leave {table.architectures:,}"} if table.limits else {}
    protocol |= {"Seeds": listed(table.seeds), "Best": f"{table.best:.2f}%"}
    rows = [
        [method, *(_cell(picks.get(b)) for b in table.budgets)] for method, picks in table.curves().items()
    ]
    grid = Grid(
        "Accuracy of the pick, in percent", ["Method", *(f"{b} trained" for b in table.budgets)], rows
    )
    methods = list(table.curves())
    for budget in table.budgets:
        best, ties = _leaders([pick for pick in table.rows if pick.budget == budget])
        rows_of = ([methods.index(pick.method) for pick in picks] for picks in (best, ties))
        grid = grid.marked(f"{budget} trained", *rows_of)
    notes = [*_query_notes(table), *table.notes, *failure_notes(table)]
    title = f"{table.suite}: selection on {table.benchmark}"
    return Section(title, protocol, [grid, *_costs(table)], notes, READING_GUIDE, _finding(table))


def _finding(table: SelectionTable) -> str:
    """Say which method picks best at the largest budget that any of them finished."""
    finished = [pick for pick in table.rows if pick.accuracy]
    if not finished:
        return "Every run failed."
    budget = max(pick.budget for pick in finished)
    picks = [pick for pick in finished if pick.budget == budget]
    opening = f"With {budget} of {table.architectures:,} architectures trained,"
    possible = f"of a possible {table.best:.2f}%."
    best, ties = _leaders(picks)
    if best:
        names = " and ".join(pick.method for pick in best)
        verb = "picks" if len(best) == 1 else "pick"
        rivals = tie_sentence([pick.method for pick in ties])
        return f"{opening} {names} {verb} best: {_cell(best[0])}, {possible}{rivals}"
    highest = max(picks, key=_accuracy)
    if highest.seeds == 1 and len(picks) > 1:
        figure = f"{highest.method} has the highest pick, from one run with no interval: {_cell(highest)}"
        return f"{opening} {figure}, {possible}"
    figure = f"The highest is {_cell(highest)}, {possible}"
    return f"{opening} no method is shown to pick better than another. {figure}"


def _costs(table: SelectionTable) -> list[Grid]:
    def hours(pick: Pick | None) -> str:
        return f"{pick.train_seconds / 3600:,.2f}" if pick and pick.train_seconds else ""

    curves = table.curves()
    columns = {f"{b} trained": [hours(picks.get(b)) for picks in curves.values()] for b in table.budgets}
    grid = Grid.of("Hours of training, as the benchmark recorded them", {"Method": list(curves)} | columns)
    return [grid] * (len(grid.headers) > 1)


def _query_notes(table: SelectionTable) -> list[str]:
    validation = (
        "Queries read validation accuracy, and the table gives the pick's test accuracy. Training every "
        f"architecture would give {table.best_by_query or 0:.2f}%."
    )
    notes = [TEST_ACCURACY if table.query == "test" else validation]
    return notes + [f"Left out, as a limited quantity was not measured: {table.unmeasured:,}."] * bool(
        table.unmeasured
    )


def limits(table: SelectionTable) -> str:
    return listed(f"{name} ≤ {most:g}" for name, most in table.limits.items())


def _accuracy(pick: Pick) -> float:
    return pick.accuracy.value if pick.accuracy else -math.inf


def _margin(pick: Pick) -> float:
    return _accuracy(pick) - ends(pick.accuracy)[0] if pick.accuracy else 0


def _leaders(picks: list[Pick]) -> tuple[list[Pick], list[Pick]]:
    """Return the best picks, and those whose gap to them is within the two margins, added in quadrature.

    None is the best without an interval, or if it beats no other. A method with failed runs does not compete,
    because its mean is of the runs that survived.
    """
    competing = [pick for pick in picks if pick.accuracy and not pick.failed]
    top = max(competing, key=_accuracy, default=None)
    if top is None or top.accuracy is None or top.accuracy.low is None:
        return [], []
    best, ties = [], []
    for pick in sorted(competing, key=_accuracy, reverse=True):
        if math.isclose(_accuracy(pick), _accuracy(top)):
            best.append(pick)
        elif _accuracy(top) - _accuracy(pick) <= math.hypot(_margin(pick), _margin(top)):
            ties.append(pick)
    return (best, ties) if len(best) + len(ties) < len(competing) else ([], [])


def _cell(pick: Pick | None) -> str:
    if pick is None or pick.accuracy is None:
        return "failed" if pick else ""
    text = format_interval(pick.accuracy, decimals=2).removesuffix(NO_ENDS)
    return starred(text, pick.shipped) + f", {pick.failed} failed" * bool(pick.failed)
