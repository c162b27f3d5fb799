"""This module judges what ZO-DARTS+ claims of its search: that it is quick, and that it becomes sparse."""

import numpy as np

from harness.experiments.search.comparisons import unequal_load
from harness.experiments.search.table import SearchTable
from harness.papers.verdicts import (
    ONE_SEED,
    TIME_TOLERANCE,
    Claim,
    Decision,
    Margins,
    Verdict,
    VerdictKind,
    decide_all,
    decide_figure,
    decide_gain,
)
from harness.papers.zo_darts_plus.claim_context import (
    SHORTER_SEARCH,
    TOPIC,
    describe_protocol,
    qualitative_claim,
    row_of,
    with_scale,
)
from harness.papers.zo_darts_plus.protocol import (
    DATASETS,
    METHOD,
    SUITE,
    has_enough_alpha_steps,
    has_papers_epochs,
    largest_budget_tables,
    rows_by_method,
)
from harness.report.layout import comma_list, format_interval, joined_with_and
from harness.report.published import Published
from harness.stats.interval import mean_with_interval

MIN_SPARSE_SHARE = 0.5
"""We call the operation probabilities sparse if more than this share of them ends at zero."""
AUTHORS_TWIN_VARIANT = "zo-darts+[twin=authors]"


def judge_time_ratio(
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
    if not obstacle and any(unequal_load([row_of(table, rival), row_of(table)]) for table in chosen):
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
    pass_ratios = comma_list(dict.fromkeys(f"{row_of(table, rival).pass_ratio:.2f}" for table in counted))
    measured += f"; the ratio of network passes is {pass_ratios}"
    protocol = (
        f"{describe_protocol(chosen)} ZO-DARTS+ stops after 80% of the epochs, which alone gives a ratio "
        "of 1.25."
    )
    return claim.judge(measured, with_scale(decision, chosen), protocol, obstacle)


def time_ratios(table: SearchTable, rival: str) -> np.ndarray:
    """Return the rival's search seconds over those of ZO-DARTS+, for each seed under which both ended.

    There are none if the rival was not run, or was not timed under the same conditions.
    """
    rival_row = rows_by_method(table).get(rival)
    if rival_row is None or not rival_row.time_ratio:
        return np.empty(0)
    ratios = []
    for rival_run, run in zip(rival_row.runs, row_of(table).runs, strict=True):
        if rival_run.found and run.found:
            ratios.append(rival_run.found.seconds / run.found.seconds)
    return np.array(ratios)


def _prefer_papers_epochs(tables: dict[str, SearchTable]) -> tuple[list[SearchTable], str]:
    """Return the tables with the paper's number of search epochs and "", or else all and the obstacle.

    The obstacle is a sentence that says why shorter searches cannot decide a claim.
    """
    long_enough = [table for table in tables.values() if has_papers_epochs(table)]
    if long_enough:
        return long_enough, ""
    return list(tables.values()), SHORTER_SEARCH


def judge_sparsity(tables: list[SearchTable]) -> Verdict:
    """Test whether enough of the operation probabilities end at zero on every data set.

    A row's `zeros` is that share. Any table with the variant that handles the twin network as the authors do
    is described too, but decides nothing. A search that moves α less often than any of the
    paper's is used only if there is no other. It is an `obstacle`, which makes the claim "not comparable".
    """
    claim = qualitative_claim("The operation probabilities of ZO-DARTS+ become sparse", DATASETS[0])
    with_zeros = [table for table in tables if row_of(table).zeros]
    chosen = list(largest_budget_tables(with_zeros, has_enough_alpha_steps).values())
    obstacle = ""
    if not chosen:
        chosen = list(largest_budget_tables(with_zeros, lambda table: True).values())
        obstacle = "Our search moved α less often than any of the paper's, and sparsity takes many steps."
    zero_shares = {table.dataset: share for table in chosen if (share := row_of(table).zeros)}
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
    return claim.judge(measured, with_scale(decision, chosen), describe_protocol(chosen), obstacle)


def _describe_variants_sparsity(table: SearchTable) -> str:
    """List the shares of zeros of ZO-DARTS+, of its variant with the authors' twin, and of its control.

    The share is that of the operation probabilities which end at zero. The variant handles its twin network
    as the authors do.
    """
    variants = {METHOD, AUTHORS_TWIN_VARIANT, row_of(table).control}
    shares = comma_list(
        f"{row.method} {format_interval(row.zeros, decimals=2)}"
        for row in table.rows
        if row.method in variants and row.zeros
    )
    return (
        f"In the suite {table.suite}, which searches for {table.epochs} epochs on {table.dataset}, its "
        f"variants have these shares: {shares}"
    )
