"""This module judges what ZO-DARTS+ claims of its networks' accuracy."""

from collections import defaultdict

from harness.experiments.search.comparisons import rests_on_one_run, share_enough_seeds
from harness.experiments.search.table import SearchTable
from harness.papers.verdicts import (
    ONE_SEED,
    Claim,
    Decision,
    Verdict,
    VerdictKind,
    decide_equivalence,
    decide_precision,
)
from harness.papers.zo_darts_plus.claim_context import (
    SHORTER_SEARCH,
    TOPIC,
    command_for,
    describe_protocol,
    qualitative_claim,
    row_of,
    with_scale,
)
from harness.papers.zo_darts_plus.protocol import (
    DATASETS,
    METHOD,
    RIVALS,
    has_papers_budget,
    has_papers_epochs,
    largest_budget_tables,
)
from harness.report.layout import comma_list, format_difference, format_interval, joined_with_and
from harness.report.published import Published, citation_of, published
from harness.stats.interval import interval_ends

RESNET_IMAGE_SIDES = (28, 224)
"""MedMNIST publishes ResNet-18's accuracy at both sizes, and we do not know which the paper means."""
AUTOML_WINS = 3
"""The paper claims to beat each AutoML tool on this many of its five data sets. We do not know on which."""


def judge_matching_rivals(dataset: str, tables: list[SearchTable]) -> Verdict:
    """Test whether the accuracy of ZO-DARTS+ is within the margin of each rival's on one data set.

    `row.over` holds the paired difference in accuracy from each rival. The verdict is "not comparable" if a
    method fails to beat the majority baseline, or searched for fewer epochs than in the paper.
    """
    text = f"ZO-DARTS+ matches DARTS, MiLeNAS and ZO-DARTS in accuracy on {dataset}"
    claim = qualitative_claim(text, dataset)

    def has_all_accuracies(table: SearchTable) -> bool:
        return {row.method for row in table.rows if row.accuracy} >= {METHOD, *RIVALS}

    table = largest_budget_tables(tables, has_all_accuracies).get(dataset)
    if not table:
        return claim.not_run()
    row = row_of(table)
    protocol = describe_protocol([table])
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
    return claim.judge(measured, with_scale(decision, [table]), protocol, obstacle)


def _decide_matching(table: SearchTable) -> Decision:
    """Decide whether ZO-DARTS+ matches its rivals. A rival that nearly always fails leaves the claim open."""
    over = row_of(table).over
    judged = [rival for rival in RIVALS if rival in over and _has_enough_seeds(table, METHOD, rival)]
    decision = decide_equivalence(TOPIC, {rival: over[rival] for rival in judged}) if judged else ONE_SEED
    left_out = [rival for rival in RIVALS if rival not in judged]
    failures = [
        f"{method} failed under {count} of {len(table.seeds)} seeds"
        for method in (METHOD, *left_out)
        if (count := row_of(table, method).failed)
    ]
    if not (left_out and failures) or decision.outcome is VerdictKind.DIFFERS:
        return decision
    reason = f"Too few runs are left for an interval, because {joined_with_and(failures)}."
    if judged:
        reason += f" The following covers only {joined_with_and(judged)}. {decision.reason}"
    return Decision(VerdictKind.INCONCLUSIVE, reason)


def judge_beating_resnet(dataset: str, tables: list[SearchTable]) -> Verdict:
    """Test whether ZO-DARTS+ beats the published ResNet-18 on one data set, at both of its image sizes."""
    figures = {side: _published_accuracy(f"ResNet-18 at {side} px", dataset) for side in RESNET_IMAGE_SIDES}
    claim = Claim(
        TOPIC,
        f"ZO-DARTS+ beats ResNet-18's accuracy on {dataset}",
        source=f"{citation_of('zo-darts-claims')} {citation_of('medmnist')}",
        published="; ".join(f"{figure.value:g} at {side} px" for side, figure in figures.items()),
        command=command_for(dataset),
        second_hand=True,
    )
    table = largest_budget_tables(tables, lambda table: row_of(table).accuracy).get(dataset)
    if not table:
        return claim.not_run()
    row = row_of(table)
    measured = format_interval(row.accuracy_interval)
    if "resnet18" in row.over:
        measured += f"; {format_difference(row.over['resnet18'])} over resnet18 under our recipe"
    decision, at_other_size = (_decide_win(table, figure) for figure in figures.values())
    if decision.outcome != at_other_size.outcome:
        reason = "The verdict depends on ResNet-18's image size, and we do not know which the paper means."
        decision = Decision(VerdictKind.INCONCLUSIVE, reason)
    return claim.judge(measured, decision, describe_protocol([table]))


def judge_beating_automl(tool: str, tables: list[SearchTable]) -> Verdict:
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
    chosen = list(largest_budget_tables(tables, lambda table: row_of(table).accuracy).values())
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
        f"{format_interval(row_of(table).accuracy_interval)} on {table.dataset}" for table in chosen
    )
    return claim.judge(measured, decision, describe_protocol(chosen))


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
    ours = row_of(table).accuracy_interval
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


def _has_enough_seeds(table: SearchTable, *methods: str) -> bool:
    """Say whether enough seeds gave all of these methods a network for a verdict between them."""
    return share_enough_seeds(*(row_of(table, method) for method in methods))


def _majority_baseline_obstacle(table: SearchTable, *methods: str) -> str:
    """Name those methods whose networks do not beat the majority baseline, or return "" if all of them do."""
    at_baseline = [method for method in methods if row_of(table, method).is_at_baseline]
    if not at_baseline:
        return ""
    return (
        f"The networks of {comma_list(at_baseline)} are not shown to beat the majority baseline of "
        f"{table.baseline_text}, so their accuracy says nothing about the search."
    )


def format_lead(table: SearchTable, rival: str) -> str:
    """Write the paired lead in accuracy of ZO-DARTS+ over a rival, with an interval unless it had one run."""
    lead = row_of(table).over[rival]
    if rests_on_one_run(table, row_of(table), row_of(table, rival)):
        return f"{lead.value:+.3f} from one run"
    return format_difference(lead)


def _published_accuracy(method: str, dataset: str) -> Published:
    figure = published(dataset, method, "accuracy")
    assert figure
    return figure
