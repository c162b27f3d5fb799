"""This module judges the claims of ZO-DARTS+."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from harness.experiments.search.comparisons import rests_on_one_run, share_enough_seeds, unequal_load
from harness.experiments.search.rows import SearchRow
from harness.experiments.search.table import SearchTable
from harness.papers.verdicts import (
    NO_FIGURE,
    ONE_SEED,
    TIME_TOLERANCE,
    Claim,
    Decision,
    Margins,
    Verdict,
    VerdictKind,
    decide_all,
    decide_equivalence,
    decide_figure,
    decide_gain,
    decide_precision,
)
from harness.papers.zo_darts_plus.protocol import (
    DATASETS,
    METHOD,
    PAPER_RETRAIN_EPOCHS,
    RIVALS,
    SUITE,
    SUITE_DATASETS,
    describe_departures,
    has_enough_alpha_steps,
    has_papers_budget,
    has_papers_epochs,
    has_papers_search,
    largest_budget_tables,
    rows_by_method,
)
from harness.report.layout import comma_list, format_difference, format_interval, joined_with_and
from harness.report.published import Published, citation_of, figures_from, published
from harness.report.results import Results
from harness.stats.interval import interval_ends, mean_with_interval

TOPIC = "ZO-DARTS+"
RESNET_IMAGE_SIDES = (28, 224)
"""MedMNIST publishes ResNet-18's accuracy at both sizes, and we do not know which the paper means."""
AUTOML_WINS = 3
"""The paper claims to beat each AutoML tool on this many of its five data sets. We do not know on which."""
MIN_SPARSE_SHARE = 0.5
"""We call the operation probabilities sparse if more than this share of them ends at zero."""
AUTHORS_TWIN_VARIANT = "zo-darts+[twin=authors]"
SHORTER_SEARCH = "Our search had fewer epochs than the paper's."
SMALLER_SEARCH = "Our search was on a smaller scale than the paper's."


def judge_searches(results: Results) -> Iterator[Verdict]:
    """Yield a verdict on each claim of ZO-DARTS+.

    Only tables that ran ZO-DARTS+ on one of its paper's data sets count. A claim is `second_hand` if we know
    it only from someone else's account of the paper.
    """
    tables = [
        table
        for table in results.of(SearchTable)
        if table.dataset in DATASETS and METHOD in rows_by_method(table)
    ]
    yield _judge_time_ratio(
        "Second-order DARTS takes up to 3 times as long as ZO-DARTS+",
        figures_from("zo-darts-abstract")[0],
        tables,
        is_maximum=True,
        second_hand=False,
    )
    yield _judge_time_ratio(
        "ZO-DARTS+ saves 17.2% of ZO-DARTS's time, a ratio of 1.21",
        figures_from("zo-darts-translation")[0],
        tables,
        is_maximum=False,
        second_hand=True,
    )
    yield _judge_sparsity(tables)
    for dataset in DATASETS:
        yield _judge_matching_rivals(dataset, tables)
    for dataset in DATASETS:
        yield _judge_beating_resnet(dataset, tables)
    for tool in ("AutoKeras", "Google AutoML Vision"):
        yield _judge_beating_automl(tool, tables)


def _judge_time_ratio(
    text: str, figure: Published, tables: list[SearchTable], is_maximum: bool, second_hand: bool
) -> Verdict:
    """Hold a published ratio of a rival's search time to ZO-DARTS+'s against ours.

    If the figure `is_maximum`, ours is that of the data set with the highest ratio. Otherwise it is the mean
    over all data sets. An `obstacle` turns the verdict into "not comparable". It is set if our searches were
    shorter than the paper's, or ran under unequal load.
    """
    claim = Claim(TOPIC, text, figure.source, f"{figure.value:.2f}", f"{SUITE} --tier cpu", second_hand)
    rival = figure.method
    timed_tables = largest_budget_tables(tables, lambda table: len(time_ratios(table, rival)) > 0)
    chosen, obstacle = _prefer_papers_epochs(timed_tables)
    if not chosen:
        return claim.not_run()
    highest = max(chosen, key=lambda table: time_ratios(table, rival).mean())
    counted = [highest] if is_maximum else chosen
    ours = mean_with_interval(np.concatenate([time_ratios(table, rival) for table in counted]))
    if not ours:
        return claim.not_run()
    if not obstacle and any(unequal_load([_row(table, rival), _row(table)]) for table in chosen):
        obstacle = "The machine's load differed between the searches, which can bias a time ratio."

    decision = decide_figure(ours, figure.value, Margins(TIME_TOLERANCE * figure.value))
    if len(chosen) < len(DATASETS) and decision.outcome.is_decided:
        reason = f"{decision.reason} We measured {len(chosen)} of the paper's {len(DATASETS)} data sets."
        # The missing data sets could make up for a shortfall, and could also lower a mean.
        could_change = [VerdictKind.DIFFERS] if is_maximum else [VerdictKind.DIFFERS, VerdictKind.EXCEEDED]
        if decision.outcome in could_change:
            decision = Decision(VerdictKind.NOT_COMPARABLE, f"{reason} The rest could change the verdict.")
        else:
            decision = Decision(decision.outcome, reason)
    measured = f"{format_interval(ours, decimals=2)} on {joined_with_and(table.dataset for table in counted)}"
    if len(chosen) > 1:
        measured += f", the highest of {len(chosen)} data sets" if is_maximum else " together"
    pass_ratios = comma_list(dict.fromkeys(f"{_row(table, rival).pass_ratio:.2f}" for table in counted))
    measured += f"; the ratio of network passes is {pass_ratios}"
    protocol = (
        f"{_describe_protocol(chosen)} ZO-DARTS+ stops after 80% of the epochs, which alone gives a ratio "
        "of 1.25."
    )
    return claim.judge(measured, _with_scale(decision, chosen), protocol, obstacle)


def _judge_sparsity(tables: list[SearchTable]) -> Verdict:
    """Test whether enough of the operation probabilities end at zero on every data set.

    A row's `zeros` is that share. Any table with the variant that handles the twin network as the authors do
    is described too, but decides nothing. A search that moves α less often than any of the
    paper's is used only if there is no other. It is an `obstacle`, which makes the claim "not comparable".
    """
    claim = _qualitative_claim("The operation probabilities of ZO-DARTS+ become sparse", DATASETS[0])
    with_zeros = [table for table in tables if _row(table).zeros]
    chosen = list(largest_budget_tables(with_zeros, has_enough_alpha_steps).values())
    obstacle = ""
    if not chosen:
        chosen = list(largest_budget_tables(with_zeros, lambda table: True).values())
        obstacle = "Our search moved α less often than any of the paper's, and sparsity takes many steps."
    zero_shares = {table.dataset: share for table in chosen if (share := _row(table).zeros)}
    if not zero_shares:
        return claim.not_run()
    measured = "share that ends at zero: " + "; ".join(
        f"{format_interval(share, decimals=2)} on {dataset}" for dataset, share in zero_shares.items()
    )
    with_variants = largest_budget_tables(tables, lambda table: AUTHORS_TWIN_VARIANT in rows_by_method(table))
    for table in with_variants.values():
        measured += f". {_describe_variants_sparsity(table)}"
    decision = decide_all(decide_gain(share - MIN_SPARSE_SHARE) for share in zero_shares.values())
    reason = (
        f"We call the probabilities sparse if the share that ends at zero has its whole interval above "
        f"{MIN_SPARSE_SHARE}. Keeping one operation on each edge would give 0.8."
    )
    if decision != ONE_SEED:
        decision = Decision(decision.outcome, reason)
    return claim.judge(measured, _with_scale(decision, chosen), _describe_protocol(chosen), obstacle)


def _describe_variants_sparsity(table: SearchTable) -> str:
    """List the shares of zeros of ZO-DARTS+, of its variant with the authors' twin, and of its control.

    The share is that of the operation probabilities which end at zero. The variant handles its twin network
    as the authors do.
    """
    variants = {METHOD, AUTHORS_TWIN_VARIANT, _row(table).control}
    shares = comma_list(
        f"{row.method} {format_interval(row.zeros, decimals=2)}"
        for row in table.rows
        if row.method in variants and row.zeros
    )
    return (
        f"In the suite {table.suite}, which searches for {table.epochs} epochs on {table.dataset}, its "
        f"variants have these shares: {shares}"
    )


def _judge_matching_rivals(dataset: str, tables: list[SearchTable]) -> Verdict:
    """Test whether the accuracy of ZO-DARTS+ is within the margin of each rival's on one data set.

    `row.over` holds the paired difference in accuracy from each rival. The verdict is "not comparable" if a
    method fails to beat the majority baseline, or searched for fewer epochs than in the paper.
    """
    text = f"ZO-DARTS+ matches DARTS, MiLeNAS and ZO-DARTS in accuracy on {dataset}"
    claim = _qualitative_claim(text, dataset)

    def has_all_accuracies(table: SearchTable) -> bool:
        return {row.method for row in table.rows if row.accuracy} >= {METHOD, *RIVALS}

    table = largest_budget_tables(tables, has_all_accuracies).get(dataset)
    if not table:
        return claim.not_run()
    row = _row(table)
    protocol = _describe_protocol([table])
    if obstacle := _majority_baseline_obstacle(table, METHOD, *RIVALS):
        return claim.not_comparable(format_interval(row.accuracy_interval), obstacle, protocol)
    if not any(rival in row.over for rival in RIVALS):
        return claim.not_run()

    measured = "; ".join(f"{format_lead(table, rival)} over {rival}" for rival in RIVALS if rival in row.over)
    if row.percentile:
        measured += f"; percentile {format_interval(row.percentile, decimals=0)} among random cells"
    decision = _decide_matching(table)
    if not has_papers_epochs(table):
        obstacle = f"{SHORTER_SEARCH} The following holds only for our budget. {decision.reason}"
    return claim.judge(measured, _with_scale(decision, [table]), protocol, obstacle)


def _decide_matching(table: SearchTable) -> Decision:
    """Decide whether ZO-DARTS+ matches its rivals. A rival that nearly always fails leaves the claim open."""
    over = _row(table).over
    judged = [rival for rival in RIVALS if rival in over and _has_enough_seeds(table, METHOD, rival)]
    decision = decide_equivalence(TOPIC, {rival: over[rival] for rival in judged}) if judged else ONE_SEED
    left_out = [rival for rival in RIVALS if rival not in judged]
    failures = [
        f"{method} failed under {count} of {len(table.seeds)} seeds"
        for method in (METHOD, *left_out)
        if (count := _row(table, method).failed)
    ]
    if not (left_out and failures) or decision.outcome is VerdictKind.DIFFERS:
        return decision
    reason = f"Too few runs are left for an interval, because {joined_with_and(failures)}."
    if judged:
        reason += f" The following covers only {joined_with_and(judged)}. {decision.reason}"
    return Decision(VerdictKind.INCONCLUSIVE, reason)


def _judge_beating_resnet(dataset: str, tables: list[SearchTable]) -> Verdict:
    """Test whether ZO-DARTS+ beats the published ResNet-18 on one data set, at both of its image sizes."""
    figures = {side: _published_accuracy(f"ResNet-18 at {side} px", dataset) for side in RESNET_IMAGE_SIDES}
    claim = Claim(
        TOPIC,
        f"ZO-DARTS+ beats ResNet-18's accuracy on {dataset}",
        source=f"{citation_of('zo-darts-claims')} {citation_of('medmnist')}",
        published="; ".join(f"{figure.value:g} at {side} px" for side, figure in figures.items()),
        command=_command(dataset),
        second_hand=True,
    )
    table = largest_budget_tables(tables, lambda table: _row(table).accuracy).get(dataset)
    if not table:
        return claim.not_run()
    row = _row(table)
    measured = format_interval(row.accuracy_interval)
    if "resnet18" in row.over:
        measured += f"; {format_difference(row.over['resnet18'])} over resnet18 under our recipe"
    decision, at_other_size = (_decide_win(table, figure) for figure in figures.values())
    if decision.outcome != at_other_size.outcome:
        reason = "The verdict depends on ResNet-18's image size, and we do not know which the paper means."
        decision = Decision(VerdictKind.INCONCLUSIVE, reason)
    return claim.judge(measured, decision, _describe_protocol([table]))


def _judge_beating_automl(tool: str, tables: list[SearchTable]) -> Verdict:
    """Test whether ZO-DARTS+ beats an AutoML tool's published accuracy on enough of the data sets."""
    figures = {dataset: _published_accuracy(tool, dataset) for dataset in DATASETS}
    claim = Claim(
        TOPIC,
        f"ZO-DARTS+ beats {tool}'s accuracy on {AUTOML_WINS} of {len(DATASETS)} data sets",
        source=f"{citation_of('zo-darts-claims')} {citation_of('medmnist')}",
        published="; ".join(f"{figure.value:g} on {dataset}" for dataset, figure in figures.items()),
        command=f"{' '.join(DATASETS)} --tier full",
        second_hand=True,
    )
    chosen = list(largest_budget_tables(tables, lambda table: _row(table).accuracy).values())
    if not chosen:
        return claim.not_run()
    decisions = {table.dataset: _decide_win(table, figures[table.dataset]) for table in chosen}
    outcomes = [decision.outcome for decision in decisions.values()]
    wins = outcomes.count(VerdictKind.REPRODUCED)
    losses = outcomes.count(VerdictKind.DIFFERS)
    reason = (
        f"ZO-DARTS+ is shown to win on {wins} of the {len(DATASETS)} data sets. {_describe_wins(decisions)}"
    )
    if wins > AUTOML_WINS:
        decision = Decision(VerdictKind.EXCEEDED, reason)
    elif wins == AUTOML_WINS:
        decision = Decision(VerdictKind.REPRODUCED, reason)
    elif losses > len(DATASETS) - AUTOML_WINS:
        decision = Decision(VerdictKind.DIFFERS, reason)
    elif wins + losses + outcomes.count(VerdictKind.INCONCLUSIVE) == len(DATASETS):
        decision = Decision(VerdictKind.INCONCLUSIVE, reason)
    else:
        decision = Decision(VerdictKind.NOT_COMPARABLE, reason)
    measured = "; ".join(
        f"{format_interval(_row(table).accuracy_interval)} on {table.dataset}" for table in chosen
    )
    return claim.judge(measured, decision, _describe_protocol(chosen))


def _describe_wins(decisions: dict[str, Decision]) -> str:
    """Give the reason for each data set's decision, and name the paper's data sets that have none."""
    datasets_by_reason = defaultdict(list)
    for dataset, decision in decisions.items():
        datasets_by_reason[decision.reason].append(dataset)
    sentences = [f"On {joined_with_and(names)}: {reason}" for reason, names in datasets_by_reason.items()]
    if missing := [dataset for dataset in DATASETS if dataset not in decisions]:
        sentences.append(f"We have no result on {joined_with_and(missing)}.")
    return " ".join(sentences)


def _decide_win(table: SearchTable, figure: Published) -> Decision:
    """Decide whether ZO-DARTS+ beats a published accuracy.

    A published figure allows no paired test, so our whole interval must be above it. A loss counts
    against the claim only at the paper's full budget.
    """
    if table.images["test"] < table.whole_splits["test"]:
        reason = "We scored only a part of the test split, and the published figure covers all."
        return Decision(VerdictKind.NOT_COMPARABLE, reason)
    if obstacle := _majority_baseline_obstacle(table, METHOD):
        return Decision(VerdictKind.NOT_COMPARABLE, obstacle)
    ours = _row(table).accuracy_interval
    if not ours or not _has_enough_seeds(table, METHOD):
        return ONE_SEED
    if imprecise := decide_precision(ours):
        return imprecise
    low, high = interval_ends(ours)
    if low > figure.value:
        return Decision(VerdictKind.REPRODUCED, "Our whole 95% interval is above the published accuracy.")
    if high >= figure.value:
        return Decision(VerdictKind.INCONCLUSIVE, "The published accuracy lies in our 95% interval.")
    loss = "Our whole 95% interval is below the published accuracy"
    if not has_papers_budget(table):
        return Decision(VerdictKind.NOT_COMPARABLE, f"{loss}, but our budget is smaller than the paper's.")
    return Decision(VerdictKind.DIFFERS, f"{loss}.")


def _prefer_papers_epochs(tables: dict[str, SearchTable]) -> tuple[list[SearchTable], str]:
    """Return the tables with the paper's number of search epochs and "", or else all and the obstacle.

    The obstacle is a sentence that says why shorter searches cannot decide a claim.
    """
    long_enough = [table for table in tables.values() if has_papers_epochs(table)]
    if long_enough:
        return long_enough, ""
    return list(tables.values()), SHORTER_SEARCH


def _with_scale(decision: Decision, tables: list[SearchTable]) -> Decision:
    """Add to the reason that the searches were smaller than the paper's, if any was."""
    if all(map(has_papers_search, tables)):
        return decision
    return Decision(decision.outcome, f"{decision.reason} {SMALLER_SEARCH}")


def _has_enough_seeds(table: SearchTable, *methods: str) -> bool:
    """Say whether enough seeds gave all of these methods a network for a verdict between them."""
    return share_enough_seeds(*(_row(table, method) for method in methods))


def _majority_baseline_obstacle(table: SearchTable, *methods: str) -> str:
    """Name those methods whose networks do not beat the majority baseline, or return "" if all of them do."""
    at_baseline = [method for method in methods if _row(table, method).is_at_baseline]
    if not at_baseline:
        return ""
    return (
        f"The networks of {comma_list(at_baseline)} are not shown to beat the majority baseline of "
        f"{table.baseline_text}, so their accuracy says nothing about the search."
    )


def format_lead(table: SearchTable, rival: str) -> str:
    """Write the paired lead in accuracy of ZO-DARTS+ over a rival, with an interval unless it had one run."""
    lead = _row(table).over[rival]
    if rests_on_one_run(table, _row(table), _row(table, rival)):
        return f"{lead.value:+.3f} from one run"
    return format_difference(lead)


def time_ratios(table: SearchTable, rival: str) -> np.ndarray:
    """Return the rival's search seconds over those of ZO-DARTS+, for each seed under which both ended.

    There are none if the rival was not run, or was not timed under the same conditions.
    """
    rival_row = rows_by_method(table).get(rival)
    if rival_row is None or not rival_row.time_ratio:
        return np.empty(0)
    ratios = []
    for rival_run, run in zip(rival_row.runs, _row(table).runs, strict=True):
        if rival_run.found and run.found:
            ratios.append(rival_run.found.seconds / run.found.seconds)
    return np.array(ratios)


def _qualitative_claim(text: str, dataset: str) -> Claim:
    """Return a claim of ZO-DARTS+ for which we know no published figure, and which `dataset` can test.

    It is second-hand, as we know it only from an account of the paper.
    """
    return Claim(TOPIC, text, citation_of("zo-darts-claims"), NO_FIGURE, _command(dataset), second_hand=True)


def _command(dataset: str) -> str:
    """Return the arguments of `nas-harness run` that can decide a claim on this data set.

    In the data sets' own suites, the tier cpu searches too briefly and tests on only a part of the images.
    """
    return f"{SUITE} --tier cpu" if dataset in SUITE_DATASETS else f"{dataset} --tier full"


def _row(table: SearchTable, method: str = METHOD) -> SearchRow:
    """Return the table's row of `method`, which is ZO-DARTS+ by default."""
    return rows_by_method(table)[method]


def _published_accuracy(method: str, dataset: str) -> Published:
    figure = published(dataset, method, "accuracy")
    assert figure
    return figure


def _describe_protocol(tables: list[SearchTable]) -> str:
    """Describe each table's budget, and how it differs from the authors'."""
    sentences = [
        f"On {table.dataset}, the suite {table.suite} searches for {table.epochs} epochs and retrains for "
        f"{table.retrain_epochs}, on {table.images['train']:,} training images; {_row(table).failed} of "
        f"{len(table.seeds)} runs failed. {describe_departures(table)}".strip()
        for table in tables
    ]
    sentences.append(
        f"The authors retrain for {PAPER_RETRAIN_EPOCHS} epochs and keep the epoch that is best on the test "
        "split; we choose it on the validation split."
    )
    return " ".join(sentences)
