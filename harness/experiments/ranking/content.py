"""This module writes the report's section on one ranking table: its finding, protocol, grids and notes."""

from collections import defaultdict

from harness.experiments.ranking.data import RankingData
from harness.experiments.ranking.rows import Importance, NodeSpread, Row, RowKey
from harness.experiments.sample.table import describe_sample, failure_notes, starred
from harness.report.layout import (
    Citations,
    Grid,
    Section,
    comma_list,
    format_difference,
    format_interval,
    format_number,
    leader_sentence,
)
from harness.report.published import published, published_rankers
from harness.stats.interval import significant_direction
from harness.stats.ties import SIGNIFICANCE_LEVEL, Leaders

CORRELATION_GUIDE = (
    "τ is Kendall's tau-b and ρ is Spearman's rank correlation. Both keep their sign and are averaged over "
    "seeds. Brackets hold 95% bootstrap intervals over architectures and seeds. A failed score ranks last."
)
METRICS_GUIDE = (
    "Each p-value tests a method's τ against the table's highest, with Holm's correction for all pairs of "
    f"methods; above {SIGNIFICANCE_LEVEL}, the two are statistically tied. Regret is the sample's best "
    "trained result minus the best among a method's top 1 or top 10 architectures."
)
LABELS_GUIDE = (
    "A label is a trained architecture that a ranker learns from. Such a ranker is scored only on "
    "architectures that it was not trained on."
)


def title(table: RankingData) -> str:
    return f"{table.suite}: {table.benchmark}"


def plain_name(row: Row) -> str:
    """Return the method's display name with its label count, such as "gp, 78 labels"."""
    return f"{row.method}, {row.labels} labels" if row.labels else row.method


def starred_name(row: Row) -> str:
    """Return `plain_name`, with a star if the row rests on shipped results."""
    return starred(plain_name(row), row.shipped)


def format_tau(row: Row) -> str:
    return "not applicable" if row.not_applicable else format_interval(row.kendall)


def leader_marks(leaders: Leaders[RowKey]) -> dict[RowKey, str]:
    """Return the mark that a grid gives to each leading row: "best" or "tie"."""
    return dict.fromkeys(leaders.best, "best") | dict.fromkeys(leaders.tied, "tie")


def section(table: RankingData) -> Section:
    """Return everything that the report says about the table. Empty grids are left out."""
    citations = Citations()
    grids = [
        _correlations_grid(table, citations),
        _published_rankers_grid(table, citations),
        _further_metrics_grid(table),
        _control_grid(table),
        _seeds_grid(table),
    ]
    notes = [
        *table.notes,
        *_split_notes(table),
        *_ceiling_notes(table),
        *map(_importance_note, table.importances),
        *map(_node_spread_note, table.node_spreads),
        *_constant_score_notes(table),
        *failure_notes(table),
        *citations.notes(),
    ]
    filled_grids = [grid for grid in grids if grid.rows]
    guide = [CORRELATION_GUIDE, METRICS_GUIDE]
    if any(row.labels for row in table.rows):
        guide.append(LABELS_GUIDE)
    return Section(title(table), _protocol(table), filled_grids, notes, guide, _finding(table))


def pairs_grid(table: RankingData) -> Grid:
    """Return a grid with the paired test of every two methods."""
    lines = []
    for pair in table.pairs:
        names = [starred_name(table.rows[position]) for position in pair.rows]
        lines.append([*names, format_difference(pair.difference), _format_p(pair.p), _format_p(pair.p_holm)])
    return Grid("Paired tests of Kendall τ", ["Method", "Other", "Δτ", "p", "Holm's p"], lines)


def _finding(table: RankingData) -> str:
    """Say which method ranks best and which are tied with it, or why no method is ahead."""
    rows = table.best_first()
    highest = rows[0]
    if not highest.kendall:
        return f"No method has a defined correlation with {table.metric.name}."
    if highest.kendall.low is None:
        return f"{highest.n:,} architectures are too few for intervals, so no method is shown to be ahead."
    opening = f"On {table.architectures:,} architectures,"
    leaders = table.leaders()
    if not leaders.best:
        rival = "another" if significant_direction(highest.kendall) == "better" else "chance"
        return f"{opening} no method is shown to rank better than {rival}."

    best_names = [_name_in_sentence(row) for row in rows if row.key in leaders.best]
    tied_names = [_name_in_sentence(row) for row in rows if row.key in leaders.tied]
    finding = f"{opening} {leader_sentence(best_names, tied_names, 'the highest τ', format_tau(highest))}"
    best_unlabelled = next((row for row in rows if row.kendall and not row.labels), None)
    if highest.labels and best_unlabelled and significant_direction(best_unlabelled.kendall) == "better":
        finding += (
            f" Among the methods that use no labels, {_name_in_sentence(best_unlabelled)} has the highest: "
            f"{format_tau(best_unlabelled)}."
        )
    return finding


def _name_in_sentence(row: Row) -> str:
    """Name a row as "gp with 78 labels". A star after the method marks one that rests on shipped results."""
    method = starred(row.method, row.shipped)
    return f"{method} with {row.labels} labels" if row.labels else method


def _protocol(table: RankingData) -> dict[str, str]:
    """Describe the sample, the batches, the seeds and the timings, each under its heading."""
    if table.batch_size is None:  # The scores are a user's, so we know nothing of how they were made.
        sample = f"your scores of {table.architectures:,} of {table.population:,} architectures"
        return {"Sample": sample, "Truth": table.truth}
    protocol = describe_sample(table)
    if "Proxy batch" in protocol:
        protocol["Proxy batch"] = "; ".join([protocol["Proxy batch"], *_other_batch_sizes(table)])
    if table.batch_seeds:
        batch_seeds = comma_list(table.batch_seeds)
        draws = f"{comma_list(table.proxy_seeds)} for weights, each with {batch_seeds} for batches"
    else:
        draws = f"{comma_list(table.proxy_seeds)} for weights and batches"
    protocol["Seeds"] = f"{draws}; {comma_list(table.seeds)} for labels and fits"
    timed = (
        "1 architecture" if table.timed_architectures == 1 else f"{table.timed_architectures} architectures"
    )
    protocol["Timed on"] = f"{table.timed_on}; each method was timed alone, on {timed}"
    return protocol


def _other_batch_sizes(table: RankingData) -> list[str]:
    """Return a phrase such as "64 for jacov, nwot" for each batch size that is not the suite's."""
    methods_by_size = defaultdict(list)
    for row in table.rows:
        if row.batch_size != table.batch_size:
            methods_by_size[row.batch_size].append(row.method)
    return [f"{size} for {comma_list(dict.fromkeys(methods))}" for size, methods in methods_by_size.items()]


def _correlations_grid(table: RankingData, citations: Citations) -> Grid:
    """Return the main grid: each method's correlations and costs, beside any published figures.

    It has a line for each row, best first, and marks the τ of the leaders. `n` counts the architectures that
    were scored. "Epochs seen" and "Training s" apply to a method that reads the start of learning curves.
    """

    def cite_published(row: Row, metric: str) -> str:
        figure = published(table.benchmark, table.published_name(row) or "", metric, row.labels)
        return f"{figure.value:g} {citations.cite(figure.source)}" if figure else ""

    rows = table.best_first()
    columns = {
        "Method": [starred(row.method, row.shipped) for row in rows],
        "Labels": [str(row.labels) for row in rows],
        "Epochs seen": [f"{row.epochs} of {table.epochs}" if row.epochs else "" for row in rows],
        "Training s": [format_number(row.train_seconds, 1) for row in rows],
        "n": [str(row.n) for row in rows],
        "Failed": ["" if row.not_applicable else str(row.failed) for row in rows],
        "Kendall τ": [format_tau(row) for row in rows],
        "Spearman ρ": ["" if row.not_applicable else format_interval(row.spearman) for row in rows],
        "s/arch": [format_number(row.seconds_per_arch, 3) for row in rows],
        "Fit s": [format_number(row.fit_seconds, 1) for row in rows],
        "Published τ": [cite_published(row, "kendall") for row in rows],
        "Published ρ": [cite_published(row, "spearman") for row in rows],
    }
    leaders = table.leaders()
    best_lines = [line for line, row in enumerate(rows) if row.key in leaders.best]
    tied_lines = [line for line, row in enumerate(rows) if row.key in leaders.tied]
    grid = Grid.of(f"Rank correlation with trained {table.metric.name}", columns)
    return grid.marked("Kendall τ", best_lines, tied_lines)


def _published_rankers_grid(table: RankingData, citations: Citations) -> Grid:
    """Set each published ranker that we did not run beside our rows with its label count and its split.

    A row has a `published_name` only if it was scored as in the papers, on every unlabelled architecture.
    Rows that saw `epochs` of the learning curves are left out, since they know more than their labels.
    """
    our_methods = {row.method for row in table.rows}
    comparable_rows = [row for row in table.best_first() if table.published_name(row) and not row.epochs]
    lines = []
    for figure in published_rankers(table.benchmark):
        if figure.method in our_methods:
            continue
        for row in comparable_rows:
            if row.labels == figure.labels:
                cited_tau = f"{figure.value:g} {citations.cite(figure.source)}"
                lines.append([starred_name(row), format_tau(row), figure.method, cited_tau])
    headers = ["Method", "Kendall τ", "Published ranker", "Published τ"]
    return Grid("Comparison with published rankers that have as many labels", headers, lines)


def _further_metrics_grid(table: RankingData) -> Grid:
    """Return the grid of p-values, partial and top-tenth correlations, regrets and interval coverage.

    "ρ given params" is Spearman's ρ with the parameter count held fixed. Coverage is the share of held-out
    accuracies that lie in a ranker's predicted 95% intervals.
    """
    rows = [row for row in table.best_first() if row.kendall]
    best_keys = table.leaders().best
    columns = {
        "Method": [starred_name(row) for row in rows],
        "p against best": ["best" if row.key in best_keys else _format_p(row.p_against_best) for row in rows],
        "ρ given params": [
            format_interval(row.partial_spearman) if row.partial_spearman else "" for row in rows
        ],
        "τ in best tenth": [format_interval(row.top_kendall) if row.top_kendall else "" for row in rows],
        "Regret, top 1": [format_number(row.regret_top1, table.metric.decimals) for row in rows],
        "Regret, top 10": [format_number(row.regret_top10, table.metric.decimals) for row in rows],
        "95% coverage": [format_number(row.coverage, 2) for row in rows],
    }
    return Grid.of(f"Beyond the overall correlation, with regret in {table.metric.difference_unit}", columns)


def _control_grid(table: RankingData) -> Grid:
    """Return the grid of paired changes between each method and the control that it claims to improve."""
    lines = []
    for row in table.rows:
        if row.control and not row.not_applicable:
            changes = [format_difference(row.kendall_change), format_difference(row.spearman_change)]
            lines.append(
                [starred_name(row), row.control, *changes, significant_direction(row.kendall_change)]
            )
    return Grid("Paired change from the control", ["Method", "Control", "Δτ", "Δρ", "Verdict on τ"], lines)


def _seeds_grid(table: RankingData) -> Grid:
    """Return the grid of τ's range and spread, for the rows with more than one draw of weights and batch.

    "From the weights" and "From the batch" give the standard deviation when only that seed varies.
    """
    rows = []
    for row in table.best_first():
        draws = {(run.proxy_seed, run.batch_seed) for run in row.runs}
        if row.kendall and len(draws) > 1:
            rows.append(row)
    taus_by_row = [[run.kendall for run in row.runs if run.kendall is not None] for row in rows]
    columns = {
        "Method": [starred_name(row) for row in rows],
        "Runs": [str(len(row.runs)) for row in rows],
        "Lowest": [format_number(min(taus), 3) for taus in taus_by_row],
        "Highest": [format_number(max(taus), 3) for taus in taus_by_row],
        "Standard deviation": [format_number(row.kendall_std(), 3) for row in rows],
        "From the weights": [format_number(row.kendall_std("proxy_seed"), 3) for row in rows],
        "From the batch": [format_number(row.kendall_std("batch_seed"), 3) for row in rows],
    }
    return Grid.of("Kendall τ by seed", columns)


def _format_p(p_value: float | None) -> str:
    if p_value is not None and p_value < 0.001:
        return "< 0.001"
    return format_number(p_value, 3)


def _importance_note(importance: Importance) -> str:
    """Say whether a learned ranker depends more on the deeper or on the shallower half of a network.

    A segment's importance is how far the ranks move when its features are shuffled between architectures.
    """
    return (
        f"For {importance.method}, the share of importance in the deeper half of the network, minus that in "
        f"the shallower half, is {format_difference(importance.deep_less_shallow)}."
    )


def _node_spread_note(spread: NodeSpread) -> str:
    """Say how much a proxy's value for a node varies between draws of weights and batch, on average."""
    return (
        f"For {spread.proxy}, the standard deviation of a node's value over the proxy seeds is "
        f"{format_interval(spread.overall)} of its mean magnitude."
    )


def _split_notes(table: RankingData) -> list[str]:
    """Explain on which architectures the table's learned rankers were scored.

    A row's `n` counts the architectures that it was scored on. If `n` and its labels fall short of the
    sample, the equivalents of the labels were left out. A row that kept them, as the papers do, does not
    compete for best. A row with no `split` was saved by release 0.1.0, which always kept them.
    """
    learned = [row for row in table.rows if row.labels]
    notes = []
    if any(row.n + row.labels < table.architectures for row in learned):
        notes.append(
            "A learned ranker is not scored on architectures that compute the same function as one that it "
            "was trained on. Its n is the lowest count over the seeds. This leaves out most of the simplest "
            "architectures, so a paired test measures the other method again on the same architectures."
        )
    if any(not row.competes for row in learned):
        notes.append(
            "Rows with split=architecture follow the papers, which score every unlabelled architecture, even "
            "one that is equivalent to a labelled one. They serve only for comparison with published figures."
        )
    if any(row.split is None and row.n + row.labels == table.architectures for row in learned):
        notes.append(
            "Release 0.1.0 made this table. It scored learned rankers on architectures that are equivalent "
            "to labelled ones, which inflates their τ on NAS-Bench-201 and Macro. Run the suite again."
        )
    return notes


def _constant_score_notes(table: RankingData) -> list[str]:
    """Explain each correlation that is undefined because a method gave every architecture the same score."""
    notes = []
    for row in table.rows:
        scores = set(row.scores)
        if row.kendall is None and len(scores) == 1 and None not in scores:
            notes.append(
                f"{_name_in_sentence(row)} gave every architecture the score {scores.pop():g}, so its "
                "correlations are undefined."
            )
    return notes


def _ceiling_notes(table: RankingData) -> list[str]:
    if not table.ceiling:
        return []
    return [
        f"Noise ceiling: a second training of the same architectures ({table.second_training}) ranks this "
        f"sample at τ = {format_interval(table.ceiling)}."
    ]
