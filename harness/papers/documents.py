"""This module lists the papers that get a document of their own in a report."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from harness.experiments.ranking.table import RankingTable
from harness.experiments.search.table import SearchTable
from harness.papers.parzc import tables as parzc
from harness.papers.parzc.claims import PARZC_TOPIC
from harness.papers.section import judge, topic_section
from harness.papers.zo_darts_plus import tables as zo_darts_plus
from harness.papers.zo_darts_plus.claim_context import TOPIC as ZO_DARTS_PLUS_TOPIC
from harness.papers.zo_darts_plus.protocol import SUITE as ZO_DARTS_PLUS_SUITE
from harness.report.layout import Section
from harness.report.paper import PaperDocument
from harness.report.results import Results
from harness.report.shipped import marked
from harness.report.table import Table


class Paper(NamedTuple):
    """A Paper says how one paper's document is made.

    Attributes:
        name: The name of its document's files, and of the shipped suite that fills them.
        topic: The topic of its claims.
        kind: The class of the tables that its document reads.
        document: A function of the results and the section on the claims. It returns None if no table is
            about this paper.
    """

    name: str
    topic: str
    kind: type[Table]
    document: Callable[[Results, Section], PaperDocument | None]


PAPERS = (
    Paper(parzc.SUITE, PARZC_TOPIC, RankingTable, parzc.document),
    Paper(ZO_DARTS_PLUS_SUITE, ZO_DARTS_PLUS_TOPIC, SearchTable, zo_darts_plus.document),
)


def paper_documents(results: Results) -> list[PaperDocument]:
    """Lay out the tables of each paper for which the results have figures.

    Args:
        results: The tables of a report. They may be of any kind, and there may be none.

    Returns:
        A document for each such paper.

    Example:
        >>> paper_documents(Results(kinds=[], tables=[]))
        []
    """
    verdicts = judge(results)
    documents = []
    for paper in PAPERS:
        sources = results.of(paper.kind)
        if document := paper.document(results, marked(topic_section(paper.topic, verdicts), sources)):
            tables = [marked(section, sources) for section in document.tables]
            details = [marked(section, sources) for section in document.details]
            documents.append(replace(document, tables=tables, details=details))
    return documents
