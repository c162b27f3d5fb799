"""A ranking table's text."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from harness.experiments.ranking.rows import Importance, NodeSpread, Row
from harness.experiments.sample.methods import PAPERS_SPLIT_TAG
from harness.experiments.sample.table import describe_sample, failure_notes, starred
from harness.report.layout import (
    Citations,
    Grid,
    Section,
    format_interval,
    format_number,
    listed,
    signed,
    tie_sentence,
)
from harness.report.published import published, published_rankers
from harness.stats.interval import direction

if TYPE_CHECKING:
    from harness.experiments.ranking.table import RankingTable

SIGNIFICANT = 0.05
READING_GUIDE = (
    "τ is Kendall's tau-b and ρ is Spearman's, both signed and averaged over seeds. Brackets hold 95% "
    "bootstrap intervals over architectures and seeds. A failed score ranks last. A learned ranker is "
    "scored only on architectures outside its labels. The p-values test τ against the table's best, with "
    "Holm's correction for all its pairs: above 0.05, the two cannot be told apart. Regret is the best "
    "accuracy in the sample less the best among a method's top 1 or top 10, in points."
)


def best_first(table: RankingTable) -> list[Row]:
    """Return the rows by falling τ. Those under the papers' split come after all the others."""
    return sorted(table.rows, key=lambda row: (not row.competes, -row.kendall.value if row.kendall else 2))


def published_name(table: RankingTable, row: Row) -> str | None:
    """Return the row's name among published figures, or None if its protocol is not the papers'.

    Papers score a learned ranker on every unlabelled architecture. Our default does so too wherever no two
    architectures of the sample are equivalent.
    """
    if row.labels and row.n + row.labels < table.architectures:
        return None
    return row.method.replace(PAPERS_SPLIT_TAG, "")


def row_name(row: Row) -> str:
    return starred(plain_name(row), row.shipped)


def plain_name(row: Row) -> str:
    return f"{row.method}, {row.labels} labels" if row.labels else row.method


def title(table: RankingTable) -> str:
    return f"{table.suite}: {table.benchmark}"


def section(table: RankingTable) -> Section:
    citations = Citations()
    grids = [
        _ranking(table, citations),
        _rivals(table, citations),
        _scrutiny(table),
        _changes(table),
        _sensitivity(table),
    ]
    notes = [
        *table.notes,
        *_split_notes(table),
        *_ceiling_notes(table),
        *map(_importance_note, table.importances),
        *map(_spread_note, table.node_spreads),
        *failure_notes(table),
        *citations.notes(),
    ]
    return Section(
        title(table),
        _protocol(table),
        [grid for grid in grids if grid.rows],
        notes,
        READING_GUIDE,
        _finding(table),
    )


def pairs_grid(table: RankingTable) -> Grid:
    rows = [
        [
            *(row_name(table.rows[position]) for position in pair.rows),
            signed(pair.difference),
            *map(_format_p, (pair.p, pair.p_holm)),
        ]
        for pair in table.pairs
    ]
    return Grid("Paired tests of Kendall τ", ["Method", "Other", "Δτ", "p", "Holm's p"], rows)


def _finding(table: RankingTable) -> str:
    best, *others = best_first(table)
    if not best.kendall:
        return "No correlation is defined."
    if best.kendall.low is None:
        return f"{best.n:,} architectures are too few for intervals, so no method is ahead."
    opening = f"On {table.architectures:,} architectures,"
    if not is_best(best, table):
        rival = "another" if direction(best.kendall) == "better" else "chance"
        return f"{opening} no method is shown to rank better than {rival}."

    def name(row: Row) -> str:
        method = starred(row.method, row.shipped)
        return f"{method} with {row.labels} labels" if row.labels else method

    leaders = [row for row in (best, *others) if is_best(row, table)]
    verb = "has" if len(leaders) == 1 else "share"
    text = f"{opening} {' and '.join(map(name, leaders))} {verb} the highest τ: {tau(best)}."
    text += tie_sentence([name(row) for row in others if is_tied(row) and row not in leaders])
    free = next((row for row in others if row.kendall and not row.labels), None)
    if best.labels and free and direction(free.kendall) == "better":
        text += f" The highest with no labels is {name(free)}: {tau(free)}."
    return text


def tau(row: Row) -> str:
    return "not applicable" if row.not_applicable else format_interval(row.kendall)


def is_best(row: Row, table: RankingTable) -> bool:
    """Whether the row has the highest τ, and is shown to be above zero and above some other row."""
    if not (row.competes and direction(row.kendall) == "better"):
        return False
    if row.kendall != best_first(table)[0].kendall:
        return False
    tested = [other for other in table.rows if other.p_against_best is not None]
    return not tested or not all(map(is_tied, tested))


def is_tied(row: Row) -> bool:
    return row.p_against_best is not None and row.p_against_best > SIGNIFICANT


def _protocol(table: RankingTable) -> dict[str, str]:
    if table.batch_size is None:
        sample = f"your scores of {table.architectures:,} of {table.population:,} architectures"
        return {"Sample": sample, "Truth": table.truth}
    batches = defaultdict(list)
    for row in table.rows:
        batches[row.batch_size].append(row.method)
    exceptions = [
        f"{size} for {listed(dict.fromkeys(names))}"
        for size, names in batches.items()
        if size != table.batch_size
    ]
    protocol = describe_sample(table)
    draws = f" for weights, each with {listed(table.batch_seeds)} for batches" if table.batch_seeds else ""
    if "Proxy batch" in protocol:
        protocol["Proxy batch"] = "; ".join([protocol["Proxy batch"], *exceptions])
    return protocol | {
        "Seeds": f"{listed(table.proxy_seeds)}{draws or ' for weights and batches'}; "
        f"{listed(table.seeds)} for labels and fits",
        "Timed on": f"{table.timed_on}; each method alone, on {table.timed_architectures} architectures",
    }


def _ranking(table: RankingTable, citations: Citations) -> Grid:
    def cite(row: Row, metric: str) -> str:
        figure = published(table.benchmark, published_name(table, row) or "", metric, row.labels)
        return f"{figure.value:g} {citations.cite(figure.source)}" if figure else ""

    rows = best_first(table)
    columns = {
        "Method": [starred(row.method, row.shipped) for row in rows],
        "Labels": [str(row.labels) for row in rows],
        "Epochs seen": [f"{row.epochs} of {table.epochs}" * bool(row.epochs) for row in rows],
        "Their seconds": [format_number(row.train_seconds, 1) for row in rows],
        "n": [str(row.n) for row in rows],
        "Failed": ["" if row.not_applicable else str(row.failed) for row in rows],
        "Kendall τ": list(map(tau, rows)),
        "Spearman ρ": ["" if row.not_applicable else format_interval(row.spearman) for row in rows],
        "s/arch": [format_number(row.seconds_per_arch, 3) for row in rows],
        "Fit s": [format_number(row.fit_seconds, 1) for row in rows],
        "Published τ": [cite(row, "kendall") for row in rows],
        "Published ρ": [cite(row, "spearman") for row in rows],
    }
    best = [y for y, row in enumerate(rows) if is_best(row, table)]
    ties = [y for y, row in enumerate(rows) if is_tied(row)]
    return Grid.of("Rank correlation with trained accuracy", columns).marked("Kendall τ", best, ties)


def _rivals(table: RankingTable, citations: Citations) -> Grid:
    """Set published rankers that we do not run beside each of ours with their labels and their split."""
    own = {row.method for row in table.rows}
    rows = [
        [row_name(row), tau(row), rival.method, f"{rival.value:g} {citations.cite(rival.source)}"]
        for rival in published_rankers(table.benchmark)
        for row in best_first(table)
        if row.labels == rival.labels and rival.method not in own and not row.epochs
        if published_name(table, row)
    ]
    return Grid(
        "Beside published rankers with as many labels", ["Method", "Kendall τ", "Published", "Its τ"], rows
    )


def _scrutiny(table: RankingTable) -> Grid:
    rows = [row for row in best_first(table) if row.kendall]
    columns = {
        "Method": list(map(row_name, rows)),
        "p against best": ["best" if is_best(row, table) else _format_p(row.p_against_best) for row in rows],
        "ρ given params": [
            format_interval(row.partial_spearman) if row.partial_spearman else "" for row in rows
        ],
        "τ in best tenth": [format_interval(row.top_kendall) if row.top_kendall else "" for row in rows],
        "Regret, top 1": [format_number(row.regret_top1, 2) for row in rows],
        "Regret, top 10": [format_number(row.regret_top10, 2) for row in rows],
        "Own 95% covers": [format_number(row.coverage, 2) for row in rows],
    }
    return Grid.of("Beyond the overall correlation", columns)


def _sensitivity(table: RankingTable) -> Grid:
    """Only where the weights or the batch were drawn more than once."""
    rows = [row for row in best_first(table) if len({run[:2] for run in row.runs}) > 1 and row.kendall]
    taus = [[run.kendall for run in row.runs if run.kendall is not None] for row in rows]
    figures: dict[str, list[float | None]] = {
        "Lowest": list(map(min, taus)),
        "Highest": list(map(max, taus)),
        "Standard deviation": [row.spread() for row in rows],
        "From the weights": [row.spread("proxy_seed") for row in rows],
        "From the batch": [row.spread("batch_seed") for row in rows],
    }
    columns = {"Method": list(map(row_name, rows)), "Runs": [str(len(row.runs)) for row in rows]}
    return Grid.of(
        "Kendall τ by seed",
        columns | {name: [format_number(x, 3) for x in its] for name, its in figures.items()},
    )


def _format_p(p: float | None) -> str:
    return "< 0.001" if p is not None and p < 0.001 else format_number(p, 3)


def _importance_note(importance: Importance) -> str:
    difference = signed(importance.deep_less_shallow)
    return f"{importance.method}: the deeper half's share of importance less the other's is {difference}."


def _spread_note(spread: NodeSpread) -> str:
    share = format_interval(spread.overall)
    return f"{spread.proxy}: over the proxy seeds, a node's standard deviation is {share} of its mean size."


def _split_notes(table: RankingTable) -> list[str]:
    learned, notes = [row for row in table.rows if row.labels], []
    if any(row.n + row.labels < table.architectures for row in learned):
        notes.append(
            "A learned ranker is not scored on an architecture that computes the same function as one of its "
            "labels. Its n is the lowest over the seeds. That leaves out most of the simplest architectures, "
            "so a paired test measures the other method again on those that remain."
        )
    if any(not row.competes for row in learned):
        notes.append(
            "A row with split=architecture follows the papers, which score every unlabelled architecture, "
            "even one that is equivalent to a label. It is only for comparing with their figures."
        )
    if any(row.split is None and row.n + row.labels == table.architectures for row in learned):
        notes.append(
            "Release 0.1.0 made this table. It scored learned rankers on architectures that are equivalent "
            "to their labels, which flatters them on NAS-Bench-201 and Macro. Run the suite again."
        )
    return notes


def _ceiling_notes(table: RankingTable) -> list[str]:
    ceiling = format_interval(table.ceiling)
    note = f"Noise ceiling: another training ({table.second_training}) ranks this sample at τ = {ceiling}."
    return [note] * bool(table.ceiling)


def _changes(table: RankingTable) -> Grid:
    def cells(row: Row) -> list[str]:
        changes = [signed(change) for change in (row.kendall_change, row.spearman_change)]
        return [row_name(row), str(row.control), *changes, direction(row.kendall_change)]

    rows = [cells(row) for row in table.rows if row.control and not row.not_applicable]
    return Grid("Paired change from the control", ["Method", "Control", "Δτ", "Δρ", "By τ"], rows)
