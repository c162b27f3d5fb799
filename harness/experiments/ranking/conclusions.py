"""What many ranking tables say together. "Beats" always means by a table's paired test."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from harness.experiments.ranking import overview
from harness.experiments.ranking.content import title
from harness.experiments.ranking.main_tables import (
    beats,
    by_space,
    is_baseline,
    is_medical,
    space_of,
    training_free,
    with_fewest_labels,
)
from harness.experiments.ranking.rows import Row
from harness.experiments.sample.table import starred
from harness.report.layout import Answer, format_interval, listed
from harness.stats.interval import direction, ends

if TYPE_CHECKING:
    from harness.experiments.ranking.table import RankingTable


def answers(tables: Sequence[RankingTable]) -> list[Answer]:
    main = [table for table in by_space(tables) if _has_intervals(table)]
    natural = [table for table in main if not is_medical(table)]
    found = [*map(_at_which_cost, main[:1]), _elsewhere(natural), _labels(main)]
    found += [_medical(table, natural) for table in main if is_medical(table)]
    return list(filter(None, found))


def _has_intervals(table: RankingTable) -> bool:
    return any(row.kendall and row.kendall.low is not None for row in training_free(table))


def _at_which_cost(table: RankingTable) -> Answer | None:
    """From the cheapest that is better than chance, each that beats the last one taken."""
    steps: list[Row] = []
    rows = [row for row in training_free(table) if direction(row.kendall) == "better"]
    for row in sorted((row for row in rows if row.seconds_per_arch), key=attrgetter("seconds_per_arch")):
        if not steps or beats(table, row, steps[-1]):
            steps.append(row)
    if not steps:
        return None
    *cheaper, best = steps
    text = (
        f"On {table.benchmark}, {_name(best)} has τ = {_tau(best)} for {best.seconds_per_arch:.2g} s a "
        "network, and nothing slower is shown to beat it."
    )
    rest = "; ".join(f"{_name(row)}, {_tau(row)} for {row.seconds_per_arch:.2g} s" for row in cheaper[::-1])
    untimed = listed(_name(row) for row in rows if not row.seconds_per_arch and beats(table, row, best))
    text += f" For less: {rest}." * bool(rest) + f" Better, at an unknown cost: {untimed}." * bool(untimed)
    return Answer("Which proxy, at which cost?", text, title(table))


def _elsewhere(tables: Sequence[RankingTable]) -> Answer | None:
    if len(tables) < 2:
        return None
    leaders, unbeaten, contenders = [], [], []
    for table in tables:
        best, *_ = rows = training_free(table)
        contenders.append({row.method for row in rows if not beats(table, best, row)})
        baselines = list(filter(is_baseline, rows))
        if baselines and all(beats(table, best, row) for row in baselines):
            leaders.append(f"{_name(best)} on {table.benchmark}")
        else:
            unbeaten.append(table.benchmark)
    shipped = {row.method for table in tables for row in table.rows if row.shipped}
    always = listed(starred(method, method in shipped) for method in sorted(set.intersection(*contenders)))
    text = f"Never shown to be beaten: {always}." if always else "No, among those run in every space."
    if always and not leaders:
        text = "These samples cannot tell."
    text += f" The highest is {listed(leaders)}." * bool(leaders)
    text += f" On {listed(unbeaten)}, the highest is not shown to beat size and chance." * bool(unbeaten)
    return Answer("Is one proxy best in every space?", text, overview.TITLE)


def _labels(tables: Sequence[RankingTable]) -> Answer | None:
    contests = [(its, rows[0], training_free(its)[0]) for its in tables if (rows := with_fewest_labels(its))]
    if not contests:
        return None
    table, learned, free = contests[0]
    text = (
        f"With {learned.labels} trained, {_name(learned)} has τ = {_tau(learned)} on {table.benchmark}, "
        f"against {_name(free)}'s {_tau(free)}."
    )
    if len(contests) == 1:
        return Answer("Do a few trained networks help?", text, title(table))
    wins, most = sum(beats(*its) for its in contests), max(row.labels for _, row, _ in contests)
    text += f" With up to {most}, a ranker beats the best proxy on {wins} of {len(contests)} main benchmarks."
    return Answer("Do a few trained networks help?", text, overview.TITLE)


def _medical(table: RankingTable, natural: Sequence[RankingTable]) -> Answer:
    rows = training_free(table)
    text = f"On {table.benchmark}, the highest τ with no labels is {_name(rows[0])}'s {_tau(rows[0])}."
    verdict = "Not shown. " * (is_baseline(rows[0]) or direction(rows[0].kendall) != "better")
    for other in (its for its in natural if space_of(its) == space_of(table)):
        there = training_free(other)[0]
        assert there.kendall and rows[0].kendall
        verdict = verdict or "Weakly. " * (ends(rows[0].kendall)[1] < there.kendall.value / 2)
        for here in (row for row in rows if row.method == there.method):
            text += f" {_name(here)}, the best on {other.benchmark}, has {_tau(here)}."
    if table.ceiling:
        text += f" A second training agrees with that truth at {format_interval(table.ceiling, decimals=2)}."
    return Answer("Do proxies carry over to medical images?", verdict + text, title(table))


def _name(row: Row) -> str:
    return starred(row.method, row.shipped)


def _tau(row: Row) -> str:
    return format_interval(row.kendall, decimals=2)
