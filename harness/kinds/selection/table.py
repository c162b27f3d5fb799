"""A selection table: its text and its records."""

import math
from collections import defaultdict

from harness.kinds.sample.table import PROTOCOL, Sample, describe_sample, failure_notes, starred
from harness.kinds.selection import figures
from harness.kinds.selection.rows import Pick
from harness.report.layout import Grid, Section, format_interval, listed, tie_sentence
from harness.report.table import Record, Watched
from harness.stats.interval import ends, ends_of

SELECTION_COLUMNS = {
    **dict.fromkeys(("suite", "benchmark", "method"), object),
    **dict.fromkeys(("budget", "n", "seeds", "failed"), int),
    **dict.fromkeys((*ends_of("accuracy"), "regret"), float),
    "tier": object,
    "shipped": bool,
    **dict.fromkeys(("regret_low", "regret_high", "train_seconds"), float),
    **dict.fromkeys(("query", "limits"), object),
}


READING_GUIDE = (
    "In a selection table, a method may train so many architectures, and picks the most accurate of them. A "
    "training-free method trains its favourites. One that learns spends half the budget on random labels, "
    "and half on its favourites. Brackets hold 95% Student intervals over seeds; a single run has none."
)
TEST_ACCURACY = (
    "Queries read the table's test accuracy. A real search would choose by a noisier figure, as under "
    "`query: validation`, and do somewhat worse."
)


class SelectionTable(Sample):
    listed_under = "selections"
    columns = {"selection": SELECTION_COLUMNS}
    watched = Watched(
        "benchmark",
        ("accuracy",),
        (*PROTOCOL, "query", "limits"),
        ("method", "budget"),
        platform="scored_on",
        tag=" (selection)",
    )

    budgets: list[int]
    query: str = "test"
    limits: dict[str, float] = {}
    drawn: int | None = None
    """Architectures in the sample before the limits, of which `unmeasured` lack a limited quantity."""
    unmeasured: int = 0
    fronts: dict[str, list[tuple[float, float]]] = {}
    best: float
    best_by_query: float | None = None
    """The accuracy of the architecture that queries like most."""
    rows: list[Pick]

    def curves(self) -> dict[str, dict[int, Pick]]:
        """By method and budget, with the best at the largest budget first."""
        picks: dict[str, dict[int, Pick]] = defaultdict(dict)
        for row in self.rows:
            picks[row.method][row.budget] = row
        last = {row.method: row.accuracy.value for row in self.rows if row.accuracy}
        return dict(sorted(picks.items(), key=lambda item: -last.get(item[0], 0)))

    def section(self) -> Section:
        protocol = describe_sample(
            self.model_copy(update={"architectures": self.drawn or self.architectures})
        )
        protocol |= {"Limits": f"{self._limits()}, which leave {self.architectures:,}"} if self.limits else {}
        protocol |= {"Seeds": listed(self.seeds), "Best": f"{self.best:.2f}%"}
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
        notes = [*self._query_notes(), *self.notes, *failure_notes(self)]
        title = f"{self.suite}: selection on {self.benchmark}"
        return Section(title, protocol, [grid, *self._costs()], notes, READING_GUIDE, finding)

    def _costs(self) -> list[Grid]:
        def hours(pick: Pick | None) -> str:
            return f"{pick.train_seconds / 3600:,.2f}" if pick and pick.train_seconds else ""

        curves = self.curves()
        columns = {f"{b} trained": [hours(picks.get(b)) for picks in curves.values()] for b in self.budgets}
        grid = Grid.of(
            "Hours of training, as the benchmark recorded them", {"Method": list(curves)} | columns
        )
        return [grid] * (len(grid.headers) > 1)

    def _query_notes(self) -> list[str]:
        validation = (
            "Queries read validation accuracy, and the table gives the pick's test accuracy. Training every "
            f"architecture would give {self.best_by_query or 0:.2f}%."
        )
        notes = [TEST_ACCURACY if self.query == "test" else validation]
        return notes + [f"Left out, as a limited quantity was not measured: {self.unmeasured:,}."] * bool(
            self.unmeasured
        )

    def _limits(self) -> str:
        return listed(f"{name} ≤ {most:g}" for name, most in self.limits.items())

    figures = figures.draw

    def records(self) -> dict[str, list[Record]]:
        shared = {
            "tier": self.tier,
            "n": self.architectures,
            "query": self.query,
            "limits": self._limits() or None,
        }
        regrets = [{"regret": -(row.accuracy - self.best)} if row.accuracy else {} for row in self.rows]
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
