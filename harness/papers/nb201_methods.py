"""This module matches the methods that papers have run on NAS-Bench-201 with the rows of our tables."""

from dataclasses import dataclass, field
from typing import Any

from harness.experiments.search.benchmark.data import BenchmarkSearchData
from harness.experiments.search.benchmark.rows import BenchmarkRow
from harness.report.layout import joined_with_and

BENCHMARK = "nb201/cifar10"
REFERENCE_PROTOCOL = {
    "images": "cifar10",
    "shape": [32, 32, 3],
    "train_images": 25_000,
    "val_images": 25_000,
    "augment": True,
    "recipe": "paper",
    "cells_per_stage": 5,
    "stride": 1,
    "steps_per_epoch": 391,
    "batch_size": 64,
    "learning_rate": 0.025,
    "alpha_rate": 3e-4,
}
"""The published one-shot searches share these settings, by their names in a table's protocol or options."""
MAX_SETTINGS_NAMED = 3


@dataclass(frozen=True)
class PaperMethod:
    """This says which of our methods a paper ran, and under which settings.

    Attributes:
        title: The method's name in baselines/published-nb201-search.csv.
        name: Our name for the method.
        variant: The options without which a row is another method. A saved row may predate an option.
        settings: The further options, and the protocol, under which a row can be compared with the paper.
        obstacle: A reason why no row of ours can be compared with the paper.
        is_in_suite: False if the suite `nb201-search` lacks it, so that it has a claim only once it is run.
    """

    title: str
    name: str
    variant: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    obstacle: str = ""
    is_in_suite: bool = True


DARTS_PT_SETTINGS = REFERENCE_PROTOCOL | {"epochs": 100, "tuning": 0.05, "criterion": "accuracy"}
OTHER_BUDGET = "The paper spends its budget on 12-epoch trainings, and we spend ours on full ones."
OTHER_SCORES = "We draw only connected cells, and score them with our own network and batch."

DARTS1 = PaperMethod("DARTS-V1", "darts1", settings=REFERENCE_PROTOCOL | {"epochs": 50})
DARTS2 = PaperMethod("DARTS-V2", "darts2", settings=REFERENCE_PROTOCOL | {"epochs": 50})
BETA_DARTS = PaperMethod(
    "β-DARTS", "beta-darts", {"restarts": 1}, REFERENCE_PROTOCOL | {"epochs": 100, "strength": 50}
)
DARTS_PT = PaperMethod("DARTS-PT", "darts-pt", {"alpha": "trained"}, DARTS_PT_SETTINGS)
PAPER_METHODS = (
    DARTS1,
    DARTS2,
    PaperMethod("GDAS", "gdas", {"gradient": "straight-through"}, REFERENCE_PROTOCOL | {"epochs": 250}),
    BETA_DARTS,
    DARTS_PT,
    PaperMethod("DARTS-PT (fixed α)", "darts-pt", {"alpha": "uniform"}, DARTS_PT_SETTINGS, is_in_suite=False),
    PaperMethod("random search", "random-search", obstacle=OTHER_BUDGET),
    PaperMethod("REA", "evolution", obstacle=OTHER_BUDGET),
    *(
        PaperMethod(
            f"NASWOT (N={cells})",
            "zero-cost",
            {"cells": cells, "proxies": ["nwot"]},
            obstacle=OTHER_SCORES,
            is_in_suite=False,
        )
        for cells in (10, 100, 1000)
    ),
)


@dataclass(frozen=True)
class Evidence:
    """This is a row of ours that ran a paper's method, with its table."""

    method: PaperMethod
    table: BenchmarkSearchData
    row: BenchmarkRow

    @property
    def settings(self) -> dict[str, Any]:
        """Return the table's protocol together with the row's options, which override it."""
        protocol = dict(self.table.search) if self.table.search else {}
        return protocol | {option: value for option, value in self.row.options.items() if value is not None}

    @property
    def departures(self) -> list[str]:
        """Return the names of the settings in which the row differs from the paper."""
        return [name for name, value in self.method.settings.items() if self.settings.get(name) != value]

    @property
    def obstacle(self) -> str:
        """Say why the row cannot be compared with the paper, or return "" if it can."""
        if not self.departures:
            return self.method.obstacle
        if len(self.departures) > MAX_SETTINGS_NAMED:
            return f"Our search differs from the paper's in {len(self.departures)} settings."
        return f"Our search differs from the paper's in {joined_with_and(self.departures)}."

    def describe(self) -> str:
        """Say how the row was measured, with each setting that departs from the paper's."""
        sentence = f"We ran {self.row.method} under {len(self.row.runs)} seeds"
        if self.row.failed:
            sentence += f", of which {self.row.failed} failed"
        if self.row.family == "sequential":
            sentence += f", with a budget of {self.table.budget} full trainings"
        if not self.departures:
            return f"{sentence}."
        departures = "; ".join(
            f"{name} {self.settings.get(name)} ({self.method.settings[name]})" for name in self.departures
        )
        return f"{sentence}. These settings differ from the paper's, which are in brackets: {departures}."


def find_evidence(method: PaperMethod, tables: list[BenchmarkSearchData]) -> list[Evidence]:
    """Return the rows that ran the method and found a cell, with the nearest to the paper's protocol first.

    The paper's very settings count most, then the depth of the supernet, the number of seeds, and that of
    steps. Of equals, the earlier row comes first. No result has a say in the order.
    """

    def nearness(evidence: Evidence) -> tuple[int, ...]:
        settings = evidence.settings
        depth = settings.get("cells_per_stage", 0)
        steps = settings.get("epochs", 0) * settings.get("steps_per_epoch", 0)
        return not evidence.departures, depth, len(evidence.row.runs), steps

    matches = [
        Evidence(method, table, row)
        for table in tables
        for row in table.rows
        if table.dataset == BENCHMARK
        and row.name == method.name
        and row.cells
        and all(row.options.get(option, value) == value for option, value in method.variant.items())
    ]
    return sorted(matches, key=nearness, reverse=True)
