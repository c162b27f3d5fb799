"""A selection table's text."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from harness.kinds.sample.table import describe_sample, failure_notes, starred
from harness.kinds.selection.rows import Pick
from harness.report.layout import NO_ENDS, Grid, Section, format_interval, listed, tie_sentence
from harness.stats.interval import ends

if TYPE_CHECKING:
    from harness.kinds.selection.table import SelectionTable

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
    methods, finding = list(table.curves()), "Every run failed."
    for budget in table.budgets:
        best, ties = _leaders([pick for pick in table.rows if pick.budget == budget])
        rows_of = ([methods.index(pick.method) for pick in picks] for picks in (best, ties))
        grid = grid.marked(f"{budget} trained", *rows_of)
        if ran := [(its.accuracy.value, its) for its in table.rows if its.budget == budget and its.accuracy]:
            _, highest = max(ran, key=lambda pair: pair[0])
            words = "picks best" if best else "has the highest pick, from one run with no interval"
            finding = (
                f"With {budget} of {table.architectures:,} architectures trained, {highest.method} "
                f"{words}: {_cell(highest)}, of a possible {table.best:.2f}%."
            ) + tie_sentence([pick.method for pick in ties])
    notes = [*_query_notes(table), *table.notes, *failure_notes(table)]
    title = f"{table.suite}: selection on {table.benchmark}"
    return Section(title, protocol, [grid, *_costs(table)], notes, READING_GUIDE, finding)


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


def _leaders(picks: list[Pick]) -> tuple[list[Pick], list[Pick]]:
    """The best, if it has an interval; and those whose gap to it is within the two margins, in quadrature."""
    found = sorted(((its.accuracy, its) for its in picks if its.accuracy), key=lambda pair: -pair[0].value)
    if not found or found[0][0].low is None:
        return [], []
    ties = [
        pick
        for own, pick in found[1:]
        if found[0][0].value - own.value
        <= math.hypot(*(its.value - ends(its)[0] for its in (own, found[0][0])))
    ]
    return [pick for _, pick in found[:1]], ties


def _cell(pick: Pick | None) -> str:
    if pick is None or pick.accuracy is None:
        return "failed" if pick else ""
    text = format_interval(pick.accuracy, decimals=2).removesuffix(NO_ENDS)
    return starred(text, pick.shipped) + f", {pick.failed} failed" * bool(pick.failed)
