"""This module draws a selection table's figures: regret against budget, and a front for each limit."""

from itertools import cycle, product

import numpy as np
from matplotlib.figure import Figure

from harness.data.metric import ACCURACY
from harness.experiments.selection.data import SelectionData
from harness.report.pictures import MARKERS, PALETTE, Picture, figure_with_axes
from harness.stats.interval import interval_ends

LINEAR_BELOW = 0.1
"""The regret axis is logarithmic above this many points, and linear below, so that it can show zero."""
REGRET_TICKS = (0, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)


def draw(table: SelectionData, stem: str) -> list[Picture]:
    """Return the table's figures, with file names that begin with `stem`."""
    caption = (
        f"Regret is the best possible {table.metric.name} minus that of a method's pick, so lower is better. "
        "The bands are 95% intervals over the runs."
    )
    pictures = [Picture.of(_regret_against_budget(table), f"{stem}-regret", caption)]
    for number, quantity in enumerate(table.limits, start=1):
        caption = (
            f"The line is the best {table.metric.name} that is possible within each value of {quantity}. "
            "The points are the methods' mean picks at the largest budget."
        )
        pictures.append(Picture.of(_pareto_front(table, quantity), f"{stem}-limit-{number}", caption))
    return pictures


def _point(table: SelectionData) -> float:
    """Return the step that is to the table's metric what a percentage point is to an accuracy."""
    return 10.0 ** (ACCURACY.decimals - table.metric.decimals)


def _regret_against_budget(table: SelectionData) -> Figure:
    """Draw each method's mean regret at each budget as a line, with its interval as a band."""
    figure, axes = figure_with_axes(f"{table.benchmark}, {table.architectures:,} architectures", height=4.2)
    styles = zip(cycle(product(("-", "--"), PALETTE)), cycle(MARKERS))
    for method, picks in table.picks_by_method().items():
        (dashes, colour), marker = next(styles)
        accuracies = {budget: pick.accuracy for budget, pick in picks.items() if pick.accuracy}
        if not accuracies:
            continue
        budgets = list(accuracies)
        means_and_ends = np.array(
            [(accuracy.value, *interval_ends(accuracy)) for accuracy in accuracies.values()]
        )
        # The lower end of an accuracy gives the upper end of its regret.
        regret, regret_high, regret_low = (table.best - means_and_ends.T).clip(min=0)
        axes.plot(budgets, regret, dashes + marker, color=colour, markersize=4, label=method, clip_on=False)
        axes.fill_between(budgets, regret_low, regret_high, color=colour, alpha=0.15, linewidth=0)
    point = _point(table)
    axes.set_yscale("symlog", linthresh=LINEAR_BELOW * point, linscale=0.4)
    axes.set(xscale="log", xlabel="Budget, in trainings")
    axes.set(ylabel=f"Regret, in {table.metric.difference_unit}", ylim=(0, None))
    ticks = [tick * point for tick in REGRET_TICKS if tick * point <= axes.get_ylim()[1]]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_xticks(table.budgets, map(str, table.budgets))
    axes.minorticks_off()
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _pareto_front(table: SelectionData, quantity: str) -> Figure:
    """Draw the best accuracy within each value of a limited quantity, the limit, and the methods' picks."""
    figure, axes = figure_with_axes(f"{table.benchmark}, {table.drawn:,} architectures", height=4)
    front_values, front_accuracies = np.array(table.fronts[quantity]).T
    top_accuracy = front_accuracies[-1]
    right_edge = max(front_values[-1], table.limits[quantity]) * 1.05
    axes.step(
        [*front_values, right_edge],
        [*front_accuracies, top_accuracy],
        where="post",
        color="grey",
        label="best possible",
    )
    axes.axvline(table.limits[quantity], color="black", linestyle="--", linewidth=0.8, label="limit")

    lowest_accuracy = table.best
    for (method, picks), colour, marker in zip(
        table.picks_by_method().items(), cycle(PALETTE), cycle(MARKERS)
    ):
        pick = picks.get(table.budgets[-1])
        if pick and pick.accuracy:
            x = pick.quantities[quantity]
            axes.plot(x, pick.accuracy.value, marker, color=colour, markersize=4, label=method)
            axes.vlines(x, *interval_ends(pick.accuracy), color=colour, linewidth=1)
            lowest_accuracy = min(lowest_accuracy, pick.accuracy.value)

    # The axis covers only the region of the picks. The smallest networks would squeeze them together.
    span = max(top_accuracy - lowest_accuracy, 0.5 * _point(table))
    accuracy_range = (lowest_accuracy - 2 * span, top_accuracy + span / 4)
    axes.set(xlabel=quantity, ylabel=table.metric.title, ylim=accuracy_range)
    figure.legend(loc="outside lower center", ncols=3)
    return figure
