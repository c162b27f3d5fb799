"""The figures of a selection table."""

from __future__ import annotations

from itertools import cycle, product
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from harness.report.pictures import MARKERS, PALETTE, Picture, canvas
from harness.stats.interval import ends

if TYPE_CHECKING:
    from harness.experiments.selection.table import SelectionTable

LINEAR_BELOW = 0.1


def draw(table: SelectionTable, stem: str) -> list[Picture]:
    caption = "Regret against budget, with 95% intervals over seeds. Lower is better."
    pictures = [Picture.of(_regrets(table), f"{stem}-regret", caption)]
    for number, name in enumerate(table.limits, start=1):
        caption = f"The best accuracy for each {name}, and the mean picks at the largest budget."
        pictures.append(Picture.of(_front(table, name), f"{stem}-limit-{number}", caption))
    return pictures


def _regrets(table: SelectionTable) -> Figure:
    figure, axes = canvas(f"{table.benchmark}, {table.architectures:,} architectures", height=4.2)
    lines = cycle(product(("-", "--"), PALETTE))
    for (method, picks), (dashes, colour), marker in zip(table.curves().items(), lines, cycle(MARKERS)):
        points = [
            (b, pick.accuracy.value, *ends(pick.accuracy)) for b, pick in picks.items() if pick.accuracy
        ]
        if points:
            budgets, *accuracies = np.array(points).T
            regret, most, least = (table.best - np.array(accuracies)).clip(min=0)
            axes.plot(
                budgets, regret, dashes + marker, color=colour, markersize=4, label=method, clip_on=False
            )
            axes.fill_between(budgets, least, most, color=colour, alpha=0.15, linewidth=0)
    axes.set_yscale("symlog", linthresh=LINEAR_BELOW, linscale=0.4)
    axes.set(
        xscale="log",
        xlabel="Architectures trained",
        ylabel="Regret, in points of accuracy",
        ylim=(0, None),
    )
    levels = [y for y in (0, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50) if y <= axes.get_ylim()[1]]
    axes.set_yticks(levels, [f"{y:g}" for y in levels])
    axes.set_xticks(table.budgets, map(str, table.budgets))
    axes.minorticks_off()
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _front(table: SelectionTable, name: str) -> Figure:
    figure, axes = canvas(f"{table.benchmark}, {table.drawn:,} architectures", height=4)
    quantities, accuracies = np.array(table.fronts[name]).T
    ending = max(quantities[-1], table.limits[name]) * 1.05
    axes.step(
        [*quantities, ending],
        [*accuracies, accuracies[-1]],
        where="post",
        color="grey",
        label="best possible",
    )
    axes.axvline(table.limits[name], color="black", linestyle="--", linewidth=0.8, label="limit")
    shown = [table.best]
    for (method, picks), colour, marker in zip(table.curves().items(), cycle(PALETTE), cycle(MARKERS)):
        if (pick := picks.get(table.budgets[-1])) and pick.accuracy:
            axes.plot(
                pick.quantities[name], pick.accuracy.value, marker, color=colour, markersize=4, label=method
            )
            axes.vlines(pick.quantities[name], *ends(pick.accuracy), color=colour, linewidth=1)
            shown.append(pick.accuracy.value)
    span = max(accuracies[-1] - min(shown), 0.5)  # The smallest networks would squeeze the rest together.
    axes.set(
        xlabel=name, ylabel="Accuracy, in percent", ylim=(min(shown) - 2 * span, accuracies[-1] + span / 4)
    )
    figure.legend(loc="outside lower center", ncols=3)
    return figure
