"""This module holds the protocol of ZO-DARTS+'s paper, and says how far a search table follows it."""

from collections.abc import Callable, Iterable

from harness.experiments.search.comparisons import share_enough_seeds
from harness.experiments.search.rows import SearchRow
from harness.experiments.search.table import SearchTable
from harness.report.layout import joined_with_and

SUITE = "zo-darts-plus"
"""This shipped suite fills the paper's tables."""
METHOD = "zo-darts+"
RIVALS = ("darts2", "milenas", "zo-darts")
DATASETS = ("breastmnist", "pneumoniamnist", "organamnist", "organsmnist", "octmnist")
SUITE_DATASETS = DATASETS[:3]
"""SUITE runs these. Each of the others has a suite under its own name."""
PAPER_SEARCH_EPOCHS = 50
PAPER_RETRAIN_EPOCHS = 300
PAPER_MIN_ALPHA_STEPS = 80
"""On BreastMNIST, the paper's smallest set, ZO-DARTS+ moves α twice in each of its 40 epochs."""


def rows_by_method(table: SearchTable) -> dict[str, SearchRow]:
    return {row.method: row for row in table.rows}


def is_from_papers_suite(table: SearchTable) -> bool:
    """Say whether the table is from SUITE, or from a part of it, whose name begins with the suite's."""
    return table.suite.startswith(SUITE)


def has_papers_epochs(table: SearchTable) -> bool:
    """Say whether the searches ran the paper's whole schedule, though perhaps on a smaller scale."""
    return table.epochs >= PAPER_SEARCH_EPOCHS


def has_papers_search(table: SearchTable) -> bool:
    """Say whether the table's searches had the paper's images, epochs, recipe and skeleton."""
    return not _search_departures(table)


def has_papers_budget(table: SearchTable) -> bool:
    """Say whether both the searches and the retrainings were as large as the paper's."""
    return has_papers_search(table) and not _retraining_departures(table)


def has_enough_alpha_steps(table: SearchTable) -> bool:
    """Say whether ZO-DARTS+ moved α as often as it does in the paper on at least one data set."""
    searches = rows_by_method(table)[METHOD].searches
    moved_enough = any(found.alpha_steps >= PAPER_MIN_ALPHA_STEPS for found in searches)
    return has_papers_search(table) or (has_papers_epochs(table) and moved_enough)


def describe_departures(table: SearchTable) -> str:
    """Say in one sentence in which ways the table's budget is below the paper's, or return ""."""
    departures = _search_departures(table) + _retraining_departures(table)
    if table.images["test"] < table.whole_splits["test"]:
        departures.append("a part of the test split")
    return f"Unlike the paper, we use {joined_with_and(departures)}." if departures else ""


def _search_departures(table: SearchTable) -> list[str]:
    """Name each way in which the table's searches are smaller than the paper's."""
    departures = []
    if table.skeleton != "paper":
        departures.append(f"the {table.skeleton} skeleton")
    if table.recipe != "paper":
        departures.append(f"the {table.recipe} recipe")
    if not has_papers_epochs(table):
        departures.append(f"{table.epochs} search epochs in place of {PAPER_SEARCH_EPOCHS}")
    # The paper's epoch draws half of the training and validation images, so a larger cap changes nothing.
    papers_epoch_images = (table.images["train"] + table.images["val"]) / 2
    if table.search_epoch_cap and table.search_epoch_cap < papers_epoch_images:
        departures.append(f"at most {table.search_epoch_cap:,} images in a search epoch")
    for split, title in (("train", "training"), ("val", "validation")):
        if table.images[split] < table.whole_splits[split]:
            departures.append(f"a part of the {title} split")
    return departures


def _retraining_departures(table: SearchTable) -> list[str]:
    """Name each way in which the table's retrainings are shorter than the paper's."""
    departures = []
    if table.retrain_epochs < PAPER_RETRAIN_EPOCHS:
        departures.append(f"{table.retrain_epochs} retraining epochs in place of {PAPER_RETRAIN_EPOCHS}")
    if table.epoch_images:
        departures.append(f"{table.epoch_images:,} images in a retraining epoch")
    return departures


def largest_budget_tables(
    tables: Iterable[SearchTable], has_evidence: Callable[[SearchTable], object]
) -> dict[str, SearchTable]:
    """Map each data set to its table with the largest budget, among the tables that have the evidence.

    The budget here is the effort behind a table, and no result enters it. The paper's number of search epochs
    counts most, then enough seeds for a verdict, and then the paper's whole budget. Among tables that are
    equal in those, that of SUITE is preferred. The data sets come in the order of DATASETS.
    """

    def budget(table: SearchTable) -> tuple[int, ...]:
        row = rows_by_method(table).get(METHOD)
        has_seeds = row is not None and share_enough_seeds(row)
        preferences = has_papers_budget(table), is_from_papers_suite(table), has_papers_search(table)
        sizes = table.retrain_epochs, len(table.seeds), table.epochs
        return has_papers_epochs(table), has_seeds, *preferences, *sizes

    # A larger budget comes later, and so replaces a smaller one.
    largest = {table.dataset: table for table in sorted(filter(has_evidence, tables), key=budget)}
    return {dataset: largest[dataset] for dataset in DATASETS if dataset in largest}
