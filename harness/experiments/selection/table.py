"""A selection table, and the rows of selection.csv."""

from collections import defaultdict

from harness.experiments.sample.table import PROTOCOL, Sample
from harness.experiments.selection import content, figures
from harness.experiments.selection.rows import Pick, Trace
from harness.report.table import Record, Watched
from harness.stats.interval import ends_of

SELECTION_COLUMNS = {
    **dict.fromkeys(("suite", "benchmark", "method"), object),
    **dict.fromkeys(("budget", "n", "seeds", "failed"), int),
    **dict.fromkeys((*ends_of("accuracy"), "regret"), float),
    "tier": object,
    "shipped": bool,
    **dict.fromkeys(("regret_low", "regret_high", "train_seconds"), float),
    **dict.fromkeys(("query", "limits"), object),
}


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
    traces: list[Trace] = []

    def curves(self) -> dict[str, dict[int, Pick]]:
        """By method and budget, with the best at the largest budget first."""
        picks: dict[str, dict[int, Pick]] = defaultdict(dict)
        for row in self.rows:
            picks[row.method][row.budget] = row
        last = {row.method: row.accuracy.value for row in self.rows if row.accuracy}
        return dict(sorted(picks.items(), key=lambda item: -last.get(item[0], 0)))

    section = content.section
    figures = figures.draw

    def records(self) -> dict[str, list[Record]]:
        shared = {
            "tier": self.tier,
            "n": self.architectures,
            "query": self.query,
            "limits": content.limits(self) or None,
        }
        regrets = [{"regret": -(row.accuracy - self.best)} if row.accuracy else {} for row in self.rows]
        return {"selection": [shared | dict(row) | its for row, its in zip(self.rows, regrets, strict=True)]}
