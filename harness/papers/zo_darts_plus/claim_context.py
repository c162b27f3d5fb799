"""This module holds what the claims of ZO-DARTS+ share: their topic, and how our protocol is described."""

from harness.experiments.search.rows import SearchRow
from harness.experiments.search.table import SearchTable
from harness.papers.verdicts import NO_FIGURE, Claim, Decision
from harness.papers.zo_darts_plus.protocol import (
    METHOD,
    PAPER_RETRAIN_EPOCHS,
    SUITE,
    SUITE_DATASETS,
    describe_departures,
    has_papers_search,
    rows_by_method,
)
from harness.report.published import citation_of

TOPIC = "ZO-DARTS+"
SHORTER_SEARCH = "Our search had fewer epochs than the paper's."
SMALLER_SEARCH = "Our search was on a smaller scale than the paper's."


def row_of(table: SearchTable, method: str = METHOD) -> SearchRow:
    """Return the table's row of `method`, which is ZO-DARTS+ by default."""
    return rows_by_method(table)[method]


def qualitative_claim(text: str, dataset: str) -> Claim:
    """Return a claim of ZO-DARTS+ for which we know no published figure, and which `dataset` can test.

    It is second-hand, as we know it only from an account of the paper.
    """
    return Claim(
        TOPIC, text, citation_of("zo-darts-claims"), NO_FIGURE, command_for(dataset), second_hand=True
    )


def command_for(dataset: str) -> str:
    """Return the arguments of `nas-harness run` that can decide a claim on this data set.

    In the data sets' own suites, the tier cpu searches too briefly and tests on only a part of the images.
    """
    return f"{SUITE} --tier cpu" if dataset in SUITE_DATASETS else f"{dataset} --tier full"


def describe_protocol(tables: list[SearchTable]) -> str:
    """Describe each table's budget, and how it differs from the authors'."""
    sentences = [
        f"On {table.dataset}, the suite {table.suite} searches for {table.epochs} epochs and retrains for "
        f"{table.retrain_epochs}, on {table.images['train']:,} training images; {row_of(table).failed} of "
        f"{len(table.seeds)} runs failed. {describe_departures(table)}".strip()
        for table in tables
    ]
    sentences.append(
        f"The authors retrain for {PAPER_RETRAIN_EPOCHS} epochs and keep the epoch that is best on the test "
        "split; we choose it on the validation split."
    )
    return " ".join(sentences)


def with_scale(decision: Decision, tables: list[SearchTable]) -> Decision:
    """Add to the reason that the searches were smaller than the paper's, if any was."""
    if all(map(has_papers_search, tables)):
        return decision
    return Decision(decision.outcome, f"{decision.reason} {SMALLER_SEARCH}")
