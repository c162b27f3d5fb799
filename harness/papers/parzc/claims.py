"""This module judges the claims of NAS-Bench-Suite-Zero and of ParZC."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.metric import ACCURACY
from harness.experiments.ranking.rows import Importance, Row
from harness.experiments.ranking.table import RankingTable
from harness.experiments.sample.table import SampleTable
from harness.experiments.selection.table import SelectionTable
from harness.papers.verdicts import (
    NB201_MARGINS,
    NO_FIGURE,
    Claim,
    Decision,
    Verdict,
    VerdictKind,
    decide_all,
    decide_figure,
    decide_gain,
    describe_margins,
)
from harness.report.layout import comma_list, format_difference, format_interval
from harness.report.published import Published, citation_of, figures_from
from harness.report.results import Results
from harness.spaces.sizes import Sizes
from harness.stats.interval import Interval, significant_direction

SUITE_ZERO_TOPIC = "Suite-Zero's correlations"
PARZC_TOPIC = "ParZC"
MIN_ARCHITECTURES = 1000
"""A smaller sample's interval would hold almost any figure."""
METRIC_SYMBOLS = {"kendall": "τ", "spearman": "ρ"}
DAGGER_PROXIES = {"fisher", "grad_norm", "grasp", "l2_norm", "plain", "snip", "synflow", "synflow_bn"}
"""The claim that ParZC† improves any proxy is tested on these proxies."""
ABLATION_BENCHMARK = "nb201/cifar10"
ABLATION_CLAIMS = {
    "parzc[loss=mse]": "DiffKendall beats the squared error",
    "parzc[loss=pairwise]": "DiffKendall beats the pairwise loss",
    "parzc[bayesian=False]": "The Bayesian layers help",
    "parzc[mixer=none]": "The mixer helps",
}
"""Each variant of ParZC, which lacks one of its parts, maps to the claim that it tests."""
AnySample = TypeVar("AnySample", bound=SampleTable)


def judge_rankings(results: Results) -> Iterator[Verdict]:
    """Yield a verdict on each claim of NAS-Bench-Suite-Zero and of ParZC.

    `figures_from` lists the published figures of one source. A figure is `second_hand` if we know it only
    from someone else's account of the paper. ParZC† is the training-free variant, which reweights a proxy's
    nodes.
    """
    tables = [table for table in results.of(RankingTable) if is_admissible(table)]
    for figure in figures_from("suite-zero"):
        yield _judge_correlation(SUITE_ZERO_TOPIC, figure, tables, second_hand=False)
    for figure in figures_from("parzc"):
        yield _judge_correlation(PARZC_TOPIC, figure, tables, second_hand=True)
    for figure in figures_from("parzc-logs"):
        yield _judge_correlation(PARZC_TOPIC, figure, tables, second_hand=False)
    yield _judge_dagger(tables)
    for variant, claim_text in ABLATION_CLAIMS.items():
        yield _judge_ablation(variant, claim_text, tables)
    yield _judge_deep_nodes(tables)
    yield _judge_uncertain_nodes(tables)
    for figure in figures_from("parzc-search"):
        yield _judge_picked_accuracy(figure, results.of(SelectionTable))


def is_admissible(table: RankingTable) -> bool:
    """Say whether the table may decide a claim: it needs our scores, a benchmark and a reported sample.

    A table of a user's scores has no batch size, and development architectures are not a reported sample.
    """
    has_users_scores = not table.batch_size
    # A benchmark is named SPACE/TASK. A user's ground truth is named after its file, or names a column.
    has_users_truth = "/" not in table.benchmark or bool(table.truth_column)
    return not (has_users_scores or has_users_truth or table.development)


def _judge_correlation(
    topic: str, figure: Published, tables: list[RankingTable], second_hand: bool
) -> Verdict:
    """Hold a published τ or ρ against our row with the same method, label count and split."""
    text = f"The {METRIC_SYMBOLS[figure.metric]} of {figure.method} on {figure.benchmark}"
    if figure.labels:
        text += f" with {figure.labels} labels"
    command = _command_for_correlation(figure, tables)
    claim = Claim(topic, text, figure.source, f"{figure.value:g}", command, second_hand)

    def matching_rows(table: RankingTable) -> list[Row]:
        return [
            row
            for row in table.rows
            if table.published_name(row) == figure.method and row.labels == figure.labels
        ]

    table = _largest_table(tables, figure.benchmark, matching_rows)
    if not table:
        return claim.not_run()
    row = matching_rows(table)[0]
    protocol = _describe_protocol(table, row)
    if row.not_applicable:
        reason = f"{figure.method} is not applicable, as {row.not_applicable}."
        return claim.not_comparable("not applicable", reason, protocol)
    ours = getattr(row, figure.metric)
    if not ours:
        reason = "Our correlation is undefined, because our scores failed or are all equal."
        return claim.not_comparable("undefined", reason, protocol)
    measured = format_interval(ours)
    if row.failed:
        measured += f"; {row.failed} scores failed, and rank last"
    obstacle = _other_scoring_obstacle(figure) or _small_sample_obstacle(table)
    return claim.judge(measured, decide_figure(ours, figure.value), protocol, obstacle)


def _other_scoring_obstacle(figure: Published) -> str:
    """Return a sentence saying that we scored other images or networks than the paper, or "" if we did not.

    A size depends on no image, so it can be compared wherever the space builds the network that was trained.
    """
    benchmark = BENCHMARKS[figure.benchmark]
    is_comparable_size = figure.method in Sizes._fields and "params" in benchmark.countable_sizes
    if is_comparable_size or not benchmark.proxy_caveat:
        return ""
    return "The paper scored each task's own network on its own images, and we did not."


def _command_for_correlation(figure: Published, tables: list[RankingTable]) -> str:
    """Return the arguments of `nas-harness run` that measure a published correlation.

    The suite `rankers` measures the figures that need labels. Any other is in the suite named after its
    space, without any variant: `transnas` has both `transnas-micro` and `transnas-macro`.
    """
    space, _, _ = figure.benchmark.partition("/")
    suite = "rankers" if figure.labels else space.partition("-")[0]
    # If the suite's cpu tier has run and still lacks the figure, only the full tier has it.
    cpu_tier_has_run = any(table.suite == suite and table.tier == "cpu" for table in tables)
    return f"{suite} --tier {'full' if cpu_tier_has_run else 'cpu'}"


def _judge_dagger(tables: list[RankingTable]) -> Verdict:
    """Test whether ParZC† raises τ in every case, where a case is one proxy on one benchmark.

    ParZC† is ParZC's training-free variant, which reweights a proxy's node values. Cases with small samples
    are used only if there are no others. An `obstacle` turns the verdict into "not comparable": either every
    sample is small, or the claim holds so far but some proxies were not tried.
    """
    claim = _qualitative_claim("ParZC† improves any proxy", suite="nb201")
    changes = _dagger_changes(tables)
    if not changes:
        return claim.not_run()
    obstacle = ""
    large_sample_changes = {case: change for case, (change, is_large) in changes.items() if is_large}
    if large_sample_changes:
        by_case = large_sample_changes
    else:
        by_case = {case: change for case, (change, _) in changes.items()}
        obstacle = f"Every sample is too small: a verdict needs {MIN_ARCHITECTURES:,} architectures."

    def describe(case: tuple[str, str]) -> str:
        benchmark, proxy = case
        return f"{format_difference(by_case[case])} for {proxy} on {benchmark}"

    lowest = min(by_case, key=lambda case: by_case[case].value)
    highest = max(by_case, key=lambda case: by_case[case].value)
    measured = f"Δτ from {describe(lowest)} to {describe(highest)}"
    counts = Counter(significant_direction(change) for change in by_case.values())
    reason = (
        f"ParZC† raises τ in {counts['better']} and lowers it in {counts['worse']} of {len(by_case)} "
        "combinations of proxy and benchmark."
    )
    outcome = decide_all(map(decide_gain, by_case.values())).outcome
    untried_proxies = DAGGER_PROXIES - {proxy for _, proxy in by_case}
    if outcome is VerdictKind.REPRODUCED and untried_proxies and not obstacle:
        obstacle = f"{reason} It was not tried on {comma_list(sorted(untried_proxies))}."
    benchmarks = comma_list(dict.fromkeys(benchmark for benchmark, _ in by_case))
    protocol = f"We take paired differences from the raw proxy, at frequency 0.25, on {benchmarks}."
    return claim.judge(measured, Decision(outcome, reason), protocol, obstacle)


def _dagger_changes(tables: list[RankingTable]) -> dict[tuple[str, str], tuple[Interval, bool]]:
    """Map (benchmark, proxy) to ParZC†'s change in τ, and to whether its sample is large enough to judge.

    ParZC† reweights a proxy's node values without labels. Its row's control is the raw proxy.
    """
    changes = {}
    # A larger sample comes later, and so replaces a smaller one.
    for table in sorted(tables, key=lambda table: table.architectures):
        for row in table.rows:
            proxy = row.control or ""
            if proxy in DAGGER_PROXIES and row.method == f"parzc-dagger:{proxy}" and row.kendall_change:
                changes[table.benchmark, proxy] = row.kendall_change, _is_large_enough(table)
    return changes


def _judge_ablation(variant: str, claim_text: str, tables: list[RankingTable]) -> Verdict:
    """Test whether the complete ParZC beats `variant` at every label count.

    The variant is the display name of a ParZC that lacks one part.
    """
    claim = _qualitative_claim(claim_text, suite="ablations")

    def variant_rows(table: RankingTable) -> list[Row]:
        return [row for row in table.rows if row.method == variant and row.kendall_change]

    table = _largest_table(tables, ABLATION_BENCHMARK, variant_rows)
    if not table:
        return claim.not_run()
    rows = variant_rows(table)
    # A row holds the variant's change from the complete ParZC, which is minus the missing part's gain.
    gains = {row.labels: -row.kendall_change for row in rows if row.kendall_change}
    measured = "; ".join(
        f"Δτ {format_difference(gain)} with {labels} labels" for labels, gain in gains.items()
    )
    weakest = decide_all(map(decide_gain, gains.values()))
    protocol = (
        f"{_describe_protocol(table, rows[0])} We ablate ParZC without its graph encoder, and do not tune "
        "its settings again for a variant."
    )
    return claim.judge(measured, weakest, protocol, _small_sample_obstacle(table))


def _judge_deep_nodes(tables: list[RankingTable]) -> Verdict:
    """Test whether ParZC depends more on the deeper half of a network than on the shallower half."""
    claim = _qualitative_claim("Deep nodes matter more", suite="ablations")

    def parzc_importances(table: RankingTable) -> list[Importance]:
        return [importance for importance in table.importances if importance.method == "parzc"]

    table = _largest_table(tables, ABLATION_BENCHMARK, parzc_importances)
    if not table:
        return claim.not_run()
    importance = parzc_importances(table)[0]
    difference = importance.deep_less_shallow
    measured = (
        f"share of importance in the deeper half, minus the shallower half: {format_difference(difference)}"
    )
    protocol = (
        f"{_describe_protocol(table)} A depth segment's importance is how far the ranks of ParZC, with "
        f"{importance.labels} labels, move when that segment is shuffled between architectures."
    )
    return claim.judge(measured, decide_gain(difference), protocol, _small_sample_obstacle(table))


def _judge_uncertain_nodes(tables: list[RankingTable]) -> Verdict:
    """Report how much node values vary between draws. The claim is too vague to be confirmed or refuted."""
    claim = _qualitative_claim("Node statistics are uncertain", suite="ablations")
    table = _largest_table(tables, ABLATION_BENCHMARK, lambda table: table.node_spreads)
    if not table:
        return claim.not_run()
    measured = "; ".join(f"{spread.proxy} {format_interval(spread.overall)}" for spread in table.node_spreads)
    protocol = (
        f"{_describe_protocol(table)} We give the standard deviation of a node's value over "
        f"{len(table.draws)} draws of weights and batch, as a share of its mean magnitude. The table's "
        "section plots it by depth."
    )
    reason = "Any amount of variation would fit the claim, and we know of no figure for it in the paper."
    return claim.not_comparable(measured, reason, protocol)


def _judge_picked_accuracy(figure: Published, tables: list[SelectionTable]) -> Verdict:
    """Hold the published accuracy of ParZC's pick against ours at the largest budget."""
    text = f"The accuracy of ParZC's pick on {figure.benchmark}"
    command = "selection --tier full"
    claim = Claim(PARZC_TOPIC, text, figure.source, f"{figure.value:g}%", command, second_hand=True)

    def accuracies_by_budget(table: SelectionTable) -> dict[int, Interval]:
        return {row.budget: row.accuracy for row in table.rows if row.method == "parzc" and row.accuracy}

    admissible = [table for table in tables if not (table.development or table.limits)]
    table = _largest_table(admissible, figure.benchmark, accuracies_by_budget)
    if not table:
        return claim.not_run()
    accuracies = accuracies_by_budget(table)
    budget = max(accuracies)
    measured = f"{format_interval(accuracies[budget], decimals=2)} after {budget} trainings"
    obstacle = ""
    if table.architectures != table.population:
        obstacle = (
            f"The paper searches the whole space. Our ParZC chose among {table.architectures:,} "
            f"architectures, of which the best has {table.best:.2f}%."
        )
    margins = NB201_MARGINS[figure.benchmark]
    protocol = (
        f"{_describe_protocol(table)} ParZC picks by {table.query} accuracy. {describe_margins(margins)}"
    )
    decision = decide_figure(accuracies[budget], figure.value, margins)
    return claim.judge(measured, decision, protocol, obstacle)


def _qualitative_claim(text: str, suite: str) -> Claim:
    """Return a claim of ParZC's for which we know no published figure.

    The cpu tier of `suite` tests it. It is second-hand, as we know it only from an account of the paper.
    """
    command = f"{suite} --tier cpu"
    return Claim(PARZC_TOPIC, text, citation_of("parzc-claims"), NO_FIGURE, command, second_hand=True)


def _largest_table(
    tables: Iterable[AnySample], benchmark: str, evidence_in: Callable[[AnySample], object]
) -> AnySample | None:
    """Return the benchmark's table with the most architectures, of those where `evidence_in` finds any."""
    suitable = [table for table in tables if table.benchmark == benchmark and evidence_in(table)]
    return max(suitable, key=lambda table: table.architectures, default=None)


def _is_large_enough(table: SampleTable) -> bool:
    """Say whether the sample has enough architectures for a verdict, or is the whole benchmark."""
    return table.architectures >= min(MIN_ARCHITECTURES, table.population)


def _small_sample_obstacle(table: SampleTable) -> str:
    """Return a sentence saying that the sample is too small for a verdict, or "" if it is large enough."""
    if _is_large_enough(table):
        return ""
    return f"Our sample has {table.architectures} architectures, and a verdict needs {MIN_ARCHITECTURES:,}."


def _describe_protocol(table: SampleTable, row: Row | None = None) -> str:
    """Describe how a table, or one of its rows, was measured.

    A learned row `competes` unless it was scored as in the paper, on equivalents of its labels too.
    """
    batch_size = row.batch_size if row else table.batch_size
    truth = "their test accuracy" if table.metric == ACCURACY else table.truth
    sentences = [
        f"We rank {table.architectures:,} of the {table.population:,} architectures of {table.benchmark} "
        f"against {truth}.",
        f"Proxies read batches of {batch_size} ({table.images}).",
    ]
    if row and row.labels:
        if row.competes:
            sentences.append("The ranker is scored on held-out architectures.")
        else:
            sentences.append("The ranker is scored on every unlabelled architecture, as in the paper.")
    if table.shipped:
        sentences.append("The figures rest on results that came with the package.")
    return " ".join(sentences)
