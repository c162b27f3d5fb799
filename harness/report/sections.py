"""A report's sections, of every kind and in order."""

from dataclasses import replace

from harness.report.layout import Section
from harness.report.ranking import content as ranking
from harness.report.ranking import overview
from harness.report.search import content as search
from harness.report.selection import content as selection
from harness.results import Results


def sections(results: Results) -> list[Section]:
    summary = [overview.section(results.tables)] if len(results.tables) > 1 else []
    summarised = overview.long_suites(results.tables)
    rankings = [
        replace(ranking.section(table), finding="") if table.suite in summarised else ranking.section(table)
        for table in results.tables
    ]
    return [
        *summary,
        *rankings,
        *map(selection.section, results.selections),
        *map(search.section, results.searches),
    ]


def guides(all_sections: list[Section]) -> list[str]:
    return list(dict.fromkeys(section.guide for section in all_sections if section.guide))
