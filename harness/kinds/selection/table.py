"""A selection table: its rows, its text and its figure."""

import math
from collections import defaultdict
from itertools import cycle, product

import numpy as np
from pydantic import BaseModel

from harness.kinds.sample.table import PROTOCOL, Sample, describe_sample, failure_notes, starred
from harness.report.layout import Grid, Section, format_interval, listed, tie_sentence
from harness.report.pictures import MARKERS, PALETTE, Picture, canvas
from harness.report.table import Record, Watched
from harness.stats.interval import Interval, ends, ends_of

SELECTION_COLUMNS = {
    **dict.fromkeys(("suite", "benchmark", "method"), object),
    **dict.fromkeys(("budget", "n", "seeds", "failed"), int),
    **dict.fromkeys((*ends_of("accuracy"), "regret"), float),
    "tier": object,
    "shipped": bool,
}


READING_GUIDE = (
    "In a selection table, a method may train so many architectures, and picks the most accurate of them. A "
    "training-free method trains its favourites. One that learns spends half the budget on random labels, "
    "and half on its favourites. Brackets hold 95% Student intervals over seeds; a single run has none."
)
TEST_ACCURACY = (
    "Queries read the table's test accuracy, as no validation accuracy is at hand. A real search would "
    "choose by a noisier figure, and do somewhat worse."
)
LINEAR_BELOW = 0.1


class Pick(BaseModel):
    """The best accuracy, in percent, that one method finds within one budget. Failed runs are left out."""

    method: str
    budget: int
    seeds: int
    failed: int
    accuracy: Interval | None
    shipped: bool = False


class SelectionTable(Sample):
    listed_under = "selections"
    columns = {"selection": SELECTION_COLUMNS}
    watched = Watched(
        "benchmark", ("accuracy",), PROTOCOL, ("method", "budget"), platform="scored_on", tag=" (selection)"
    )

    budgets: list[int]
    best: float
    rows: list[Pick]

    def curves(self) -> dict[str, dict[int, Pick]]:
        """By method and budget, with the best at the largest budget first."""
        picks: dict[str, dict[int, Pick]] = defaultdict(dict)
        for row in self.rows:
            picks[row.method][row.budget] = row
        last = {row.method: row.accuracy.value for row in self.rows if row.accuracy}
        return dict(sorted(picks.items(), key=lambda item: -last.get(item[0], 0)))

    def section(self) -> Section:
        protocol = describe_sample(self) | {"Seeds": listed(self.seeds), "Best": f"{self.best:.2f}%"}
        rows = [
            [method, *(_cell(picks.get(b)) for b in self.budgets)] for method, picks in self.curves().items()
        ]
        grid = Grid(
            "Accuracy of the pick, in percent", ["Method", *(f"{b} trained" for b in self.budgets)], rows
        )
        methods, finding = list(self.curves()), "Every run failed."
        for budget in self.budgets:
            best, ties = _leaders([pick for pick in self.rows if pick.budget == budget])
            rows_of = ([methods.index(pick.method) for pick in picks] for picks in (best, ties))
            grid = grid.marked(f"{budget} trained", *rows_of)
            if ran := [
                (its.accuracy.value, its) for its in self.rows if its.budget == budget and its.accuracy
            ]:
                _, highest = max(ran, key=lambda pair: pair[0])
                words = "picks best" if best else "has the highest pick, from one run with no interval"
                finding = (
                    f"With {budget} of {self.architectures:,} architectures trained, {highest.method} "
                    f"{words}: {_cell(highest)}, of a possible {self.best:.2f}%."
                ) + tie_sentence([pick.method for pick in ties])
        notes = [TEST_ACCURACY, *self.notes, *failure_notes(self)]
        title = f"{self.suite}: selection on {self.benchmark}"
        return Section(title, protocol, [grid], notes, READING_GUIDE, finding)

    def figures(self, stem: str) -> list[Picture]:
        figure, axes = canvas(f"{self.benchmark}, {self.architectures:,} architectures", height=4.2)
        lines = cycle(product(("-", "--"), PALETTE))
        for (method, picks), (dashes, colour), marker in zip(self.curves().items(), lines, cycle(MARKERS)):
            points = [
                (b, pick.accuracy.value, *ends(pick.accuracy)) for b, pick in picks.items() if pick.accuracy
            ]
            if points:
                budgets, *accuracies = np.array(points).T
                regret, most, least = (self.best - np.array(accuracies)).clip(min=0)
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
        axes.set_xticks(self.budgets, map(str, self.budgets))
        axes.minorticks_off()
        figure.legend(loc="outside lower center", ncols=3)
        caption = "Regret against budget, with 95% intervals over seeds. Lower is better."
        return [Picture.of(figure, f"{stem}-regret", caption)]

    def records(self) -> dict[str, list[Record]]:
        shared = {"tier": self.tier, "n": self.architectures}
        regrets = [{"regret": self.best - row.accuracy.value} if row.accuracy else {} for row in self.rows]
        return {"selection": [shared | dict(row) | its for row, its in zip(self.rows, regrets, strict=True)]}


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
    text = format_interval(pick.accuracy, decimals=2).removesuffix(" [?, ?]")
    return starred(text, pick.shipped) + f", {pick.failed} failed" * bool(pick.failed)
