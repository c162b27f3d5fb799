"""Every kind. It is not in `__init__`, so that a worker imports a task without the report's libraries."""

from typing import Any

from harness.experiments.ranking.suite import RankingSuite
from harness.experiments.search.suite import SearchSuite
from harness.experiments.selection.suite import SelectionSuite
from harness.experiments.suite.kind import Suite
from harness.experiments.truth.suite import TruthSuite
from harness.report.table import Table

# In the order of a report. The first is that of a suite which names none.
KINDS: dict[str, type[Suite[Any]]] = {
    its.kind: its for its in (RankingSuite, SelectionSuite, SearchSuite, TruthSuite)
}


def table_kinds() -> list[type[Table]]:
    return [kind.table_model for kind in KINDS.values()]
