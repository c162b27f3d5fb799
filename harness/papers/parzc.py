"""The claims of NAS-Bench-Suite-Zero and of ParZC."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from harness.experiments.ranking.content import published_name
from harness.experiments.ranking.rows import Row
from harness.experiments.ranking.table import RankingTable
from harness.experiments.sample.table import Sample
from harness.experiments.selection.table import SelectionTable
from harness.papers.verdicts import NO_FIGURE, Claim, Verdict, VerdictKind, beats, matches
from harness.report.layout import format_interval, listed, signed
from harness.report.published import Published, figures_from, source
from harness.report.results import Results
from harness.stats.interval import Interval, direction

MIN_ARCHITECTURES = 1000
"""A smaller sample's interval would hold almost any figure."""
SYMBOLS = {"kendall": "τ", "spearman": "ρ"}
DAGGER_PROXIES = {"fisher", "grad_norm", "grasp", "l2_norm", "plain", "snip", "synflow", "synflow_bn"}
ABLATED_ON = "nb201/cifar10"
ABLATIONS = {
    "loss=mse": "DiffKendall beats the squared error",
    "loss=pairwise": "DiffKendall beats the pairwise loss",
    "bayesian=False": "The Bayesian layers help",
    "mixer=none": "The mixer helps",
}
AnySample = TypeVar("AnySample", bound=Sample)


def judge_rankings(results: Results) -> Iterator[Verdict]:
    # A user's own scores have no batch, and their own ground truth is named after its file, or has a column.
    tables = [
        its
        for its in results.of(RankingTable)
        if its.batch_size and "/" in its.benchmark and not (its.development or its.truth_column)
    ]
    yield from (_correlation("Suite-Zero's correlations", its, tables) for its in figures_from("suite-zero"))
    for figure in (*figures_from("parzc"), *figures_from("parzc-logs")):
        yield _correlation("ParZC", figure, tables)
    yield _dagger(tables)
    yield from (_ablation(option, text, tables) for option, text in ABLATIONS.items())
    yield _deep_nodes(tables)
    yield _uncertain_nodes(tables)
    yield from (_pick(figure, results.of(SelectionTable)) for figure in figures_from("parzc-search"))


def _correlation(topic: str, figure: Published, tables: list[RankingTable]) -> Verdict:
    text = f"The {SYMBOLS[figure.metric]} of {figure.method} on {figure.benchmark}"
    text += f" with {figure.labels} labels" * bool(figure.labels)
    suite = "rankers" if figure.labels else figure.benchmark.partition("/")[0]
    # What a finished cpu tier lacks, only the full one has.
    tier = "full" if any((table.suite, table.tier) == (suite, "cpu") for table in tables) else "cpu"
    claim = Claim(topic, text, figure.source, f"{figure.value:g}", f"{suite} --tier {tier}")

    def rows(table: RankingTable) -> list[Row]:
        wanted = (figure.method, figure.labels)
        return [row for row in table.rows if (published_name(table, row), row.labels) == wanted]

    if not (table := _largest(tables, figure.benchmark, rows)):
        return claim.not_run()
    row = rows(table)[0]
    if not (ours := getattr(row, figure.metric)):
        return claim.judge(
            "undefined", (None, "Our scores failed, or are all the same."), _protocol(table, row)
        )
    measured = format_interval(ours) + f"; {row.failed} failed, and rank last" * bool(row.failed)
    return claim.judge(measured, matches(ours, figure.value), _protocol(table, row), _too_small(table))


def _dagger(tables: list[RankingTable]) -> Verdict:
    claim = _parzc_claim("ParZC† improves any proxy", "nb201")
    cases = {
        (table.benchmark, row.control): (table, row.kendall_change)
        for table in sorted(tables, key=lambda table: table.architectures)
        for row in table.rows
        if row.control in DAGGER_PROXIES
        and row.method == f"parzc-dagger:{row.control}"
        and row.kendall_change
    }
    if not cases:
        return claim.not_run()
    large = {case: its for case, its in cases.items() if not _too_small(its[0])}
    changes = {case: change for case, (_, change) in (large or cases).items()}
    counts = Counter(map(direction, changes.values()))
    extremes = (choose(changes, key=lambda case: changes[case].value) for choose in (min, max))
    measured = "Δτ from " + " to ".join(
        f"{signed(changes[case])} for {case[1]} on {case[0]}" for case in extremes
    )
    reason = f"Of {len(changes)} cases, it is better in {counts['better']} and worse in {counts['worse']}."
    protocol = (
        f"Paired, at frequency 0.25, on {listed(dict.fromkeys(benchmark for benchmark, _ in changes))}."
    )
    obstacle = "" if large else "Every sample is too small."
    holds = counts["better"] == len(changes)
    if holds and (untried := DAGGER_PROXIES - {proxy for _, proxy in changes}):
        obstacle = obstacle or f"{reason} It was not tried on {listed(sorted(untried))}."
    return claim.judge(measured, (holds, reason), protocol, obstacle)


def _ablation(option: str, text: str, tables: list[RankingTable]) -> Verdict:
    claim = _parzc_claim(text, "ablations")

    def rows(table: RankingTable) -> list[Row]:
        return [row for row in table.rows if row.method == f"parzc[{option}]" and row.kendall_change]

    if not (table := _largest(tables, ABLATED_ON, rows)):
        return claim.not_run()
    gains = {row.labels: -row.kendall_change for row in rows(table) if row.kendall_change}
    measured = "; ".join(f"Δτ {signed(gain)} with {labels} labels" for labels, gain in gains.items())
    weakest = min(map(beats, gains.values()), key=lambda test: bool(test[0]))
    protocol = (
        f"{_protocol(table, rows(table)[0])} The whole ParZC's settings were not tuned again for a variant."
    )
    return claim.judge(measured, weakest, protocol, _too_small(table))


def _deep_nodes(tables: list[RankingTable]) -> Verdict:
    claim = _parzc_claim("Deep nodes matter more", "ablations")
    table = _largest(
        tables, ABLATED_ON, lambda table: any(its.method == "parzc" for its in table.importances)
    )
    if not table:
        return claim.not_run()
    importance = next(its for its in table.importances if its.method == "parzc")
    measured = f"the deeper half's share less the other's: {signed(importance.deep_less_shallow)}"
    protocol = (
        f"{_protocol(table)} Importance is how far ParZC's ranks move, with {importance.labels} labels, when "
        "one depth segment is shuffled between architectures."
    )
    return claim.judge(measured, beats(importance.deep_less_shallow), protocol, _too_small(table))


def _uncertain_nodes(tables: list[RankingTable]) -> Verdict:
    claim = _parzc_claim("Node statistics are uncertain", "ablations")
    if not (table := _largest(tables, ABLATED_ON, lambda table: table.node_spreads)):
        return claim.not_run()
    measured = "; ".join(f"{its.proxy} {format_interval(its.overall)}" for its in table.node_spreads)
    protocol = (
        f"{_protocol(table)} A node's standard deviation over {len(table.draws)} draws of weights and "
        "batch, as a share of its mean size. A figure gives it by depth."
    )
    reason = "Any spread would fit the claim, and no figure of the paper's is known."
    return Verdict(claim, measured, VerdictKind.NOT_COMPARABLE, reason, protocol)


def _pick(figure: Published, tables: list[SelectionTable]) -> Verdict:
    text = f"The accuracy of ParZC's pick on {figure.benchmark}"
    claim = Claim("ParZC", text, figure.source, f"{figure.value:g}%", "selection --tier full")

    def picks(table: SelectionTable) -> dict[int, Interval]:
        return {row.budget: row.accuracy for row in table.rows if row.method == "parzc" and row.accuracy}

    if not (
        table := _largest(
            [its for its in tables if not (its.development or its.limits)], figure.benchmark, picks
        )
    ):
        return claim.not_run()
    budget, ours = max(picks(table).items())
    measured = f"{format_interval(ours, decimals=2)} after training {budget}"
    obstacle = (
        f"It chose among {table.architectures:,} cells, whose best has {table.best:.2f}%, and not among all."
    )
    protocol = f"{_protocol(table)} It picks by {table.query} accuracy. The tolerance is in points."
    whole = table.architectures == table.population
    return claim.judge(measured, matches(ours, figure.value), protocol, "" if whole else obstacle)


def _parzc_claim(text: str, suite: str) -> Claim:
    return Claim("ParZC", text, source("parzc-claims"), NO_FIGURE, f"{suite} --tier cpu")


def _largest(
    tables: Iterable[AnySample], benchmark: str, has: Callable[[AnySample], object]
) -> AnySample | None:
    """Of the benchmark's tables that have what a claim needs."""
    suitable = (table for table in tables if table.benchmark == benchmark and has(table))
    return max(suitable, key=lambda table: table.architectures, default=None)


def _too_small(table: Sample) -> str:
    enough = table.architectures >= min(MIN_ARCHITECTURES, table.population)
    reason = f"{table.architectures} architectures are too few; it takes {MIN_ARCHITECTURES:,}."
    return "" if enough else reason


def _protocol(table: Sample, row: Row | None = None) -> str:
    held_out = ""
    if row and row.labels:
        held_out = " Held out." if row.competes else " Scored on every unlabelled cell, as in the paper."
        if row.method.startswith("parzc["):
            held_out += " No graph encoder."
    batch_size = row.batch_size if row else table.batch_size
    shipped = " From shipped results." * table.shipped
    return (
        f"{table.architectures:,} of {table.population:,} architectures of {table.benchmark}, against test "
        f"accuracy. Batches of {batch_size}: {table.images}.{held_out}{shipped}"
    )
