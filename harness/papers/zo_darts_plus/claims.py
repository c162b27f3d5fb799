"""This module lists the claims of ZO-DARTS+, and has each one judged."""

from collections.abc import Iterator

from harness.experiments.search.table import SearchTable
from harness.papers.verdicts import Verdict
from harness.papers.zo_darts_plus.accuracy_claims import (
    judge_beating_automl,
    judge_beating_resnet,
    judge_matching_rivals,
)
from harness.papers.zo_darts_plus.protocol import DATASETS, METHOD, rows_by_method
from harness.papers.zo_darts_plus.search_claims import judge_sparsity, judge_time_ratio
from harness.report.published import figures_from
from harness.report.results import Results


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
    yield judge_time_ratio(
        "Second-order DARTS takes up to 3 times as long as ZO-DARTS+",
        figures_from("zo-darts-abstract")[0],
        tables,
        is_maximum=True,
        second_hand=False,
    )
    yield judge_time_ratio(
        "ZO-DARTS+ saves 17.2% of ZO-DARTS's time, a ratio of 1.21",
        figures_from("zo-darts-translation")[0],
        tables,
        is_maximum=False,
        second_hand=True,
    )
    yield judge_sparsity(tables)
    for dataset in DATASETS:
        yield judge_matching_rivals(dataset, tables)
    for dataset in DATASETS:
        yield judge_beating_resnet(dataset, tables)
    for tool in ("AutoKeras", "Google AutoML Vision"):
        yield judge_beating_automl(tool, tables)
