"""This module lays out the tables and the figure of ZO-DARTS+'s paper, with our results."""

from collections.abc import Callable
from functools import partial

from harness.experiments.sample.table import SHIPPED_NOTE, starred
from harness.experiments.search.comparisons import rests_on_one_run, share_enough_seeds
from harness.experiments.search.content import format_spread
from harness.experiments.search.drawing import probability_figure
from harness.experiments.search.rows import SearchRow
from harness.experiments.search.table import SearchTable
from harness.papers.zo_darts_plus.accuracy_claims import format_lead
from harness.papers.zo_darts_plus.claim_context import TOPIC
from harness.papers.zo_darts_plus.protocol import (
    DATASETS,
    METHOD,
    RIVALS,
    SUITE,
    describe_departures,
    is_from_papers_suite,
    largest_budget_tables,
    rows_by_method,
)
from harness.papers.zo_darts_plus.search_claims import time_ratios
from harness.report.layout import Citations, Grid, Section, comma_list, format_interval
from harness.report.paper import DASH, PaperDocument
from harness.report.pictures import Picture
from harness.report.published import published
from harness.report.results import Results
from harness.stats.interval import mean_with_interval
from harness.training.jobs import RESNET18

INTRODUCTION = [
    "These are the tables of “A Lightweight Neural Architecture Search Model for Medical Image "
    "Classification” (Xie et al., arXiv 2405.03462), as nas-harness measures them. Each method searches for "
    "a NAS-Bench-201 cell on a MedMNIST image set, and the cell is then trained from scratch and tested. "
    "ZO-DARTS estimates the gradient of the architecture at zeroth order. ZO-DARTS+ adds an annealed "
    "sparsemax, and stops after 80% of the epochs.",
    "A figure is our measurement unless it is called published. We know the paper only from its abstract, a "
    "translation without the tables, and its authors' code, so its own accuracies and times cannot be shown. "
    "The authors keep the epoch that is best on the test split, and we choose it on the validation split. "
    "The figure after ± is the standard deviation over seeds, and brackets hold a 95% interval.",
]
DASH_NOTE = (
    f"A dash ({DASH}) marks an entry without data: this report did not run it or cannot compare it, or no "
    f"published figure is known. The command nas-harness run {SUITE} organsmnist octmnist --tier cpu runs "
    "every image set, and names any data that it lacks."
)
INTERVAL_NOTE = (
    "An interval is over test images and seeds, and a difference is paired by both. In a column with one "
    "seed, the intervals miss the variation between runs."
)
AT_BASELINE_NOTE = (
    "A dagger (†) marks networks that are not shown to beat the majority class. Their accuracy says "
    "nothing about the search, so they are compared with no others."
)
FAILED_NOTE = (
    "A failed run has no accuracy, and is left out of the mean. A search fails if it keeps the operation "
    "none on so many edges that its cell has no path to the output. tables/search_runs.csv gives the reasons."
)
TITLES = dict(
    zip(DATASETS, ("BreastMNIST", "PneumoniaMNIST", "OrganAMNIST", "OrganSMNIST", "OCTMNIST"), strict=True)
)
HEADERS = ["Method", *TITLES.values()]
SEARCHES = {
    "darts1": "DARTS, first order",
    "darts2": "DARTS, second order",
    "milenas": "MiLeNAS",
    "zo-darts": "ZO-DARTS",
    METHOD: "ZO-DARTS+",
}
CONTROLS = {RESNET18: "ResNet-18, our training", "random": "A random cell"}
PAPERS_METHODS = {METHOD, *RIVALS}
PUBLISHED_RESNET = "ResNet-18 at 28 px"
PUBLISHED_METHODS = (PUBLISHED_RESNET, "ResNet-18 at 224 px", "AutoKeras", "Google AutoML Vision")

Tables = dict[str, SearchTable]
"""This maps each image set that was run to the table that fills its column."""
Entry = Callable[[SearchTable, SearchRow], str]
"""An Entry writes one method's figure on one image set."""


def document(results: Results, claims: Section) -> PaperDocument | None:
    """Lay out the tables of ZO-DARTS+, or return None if none of its methods searched on its image sets.

    Args:
        results: The tables of a report, from any suites.
        claims: The section with the verdicts on the paper's claims.
    """
    tables = _choose_tables(results)
    if not tables:
        return None
    resnet_tables = _choose_resnet_tables(results, tables)
    joined = tables | {name: _with_resnet(tables[name], other) for name, other in resnet_tables.items()}
    sections = [_accuracy_section(joined, resnet_tables), _time_section(tables), _sparsity_section(tables)]
    details = [_auc_section(joined), *map(_conditions_section, tables.values())]
    draw = partial(_draw_probabilities, tables)
    return PaperDocument(SUITE, TOPIC, INTRODUCTION, sections, claims, details, draw)


def _choose_tables(results: Results) -> Tables:
    """Choose each image set's table: that of the paper's suite, or else the one with the largest budget.

    A column comes from a single table, since only then were its methods trained and timed alike.
    """
    candidates = [
        table
        for table in results.of(SearchTable)
        if table.dataset in DATASETS and PAPERS_METHODS & rows_by_method(table).keys()
    ]
    chosen = largest_budget_tables(candidates, lambda table: True)
    chosen |= largest_budget_tables(candidates, is_from_papers_suite)
    return {dataset: chosen[dataset] for dataset in DATASETS if dataset in chosen}


def _choose_resnet_tables(results: Results, tables: Tables) -> Tables:
    """Find a table with ResNet-18 for each column that lacks it, in another part of the paper's suite.

    ResNet-18 costs far more to train than a cell, so that part has fewer seeds and its own schedule.
    It must have been trained and tested on the same images as the column.
    """
    chosen = {}
    for other in results.of(SearchTable):
        table = tables.get(other.dataset)
        if table is None or RESNET18 in rows_by_method(table):
            continue
        if (
            is_from_papers_suite(other)
            and RESNET18 in rows_by_method(other)
            and other.digests == table.digests
        ):
            chosen[other.dataset] = other
    return chosen


def _with_resnet(table: SearchTable, resnet_table: SearchTable) -> SearchTable:
    return table.model_copy(update={"rows": [*table.rows, rows_by_method(resnet_table)[RESNET18]]})


def _describe_resnet(resnet_tables: Tables) -> list[str]:
    """Say how ResNet-18 was trained where that differs from the searches' cells, in one note or none."""
    sentences = [
        f"On {TITLES[table.dataset]}: {table.protocol()['Training']}; seeds {comma_list(table.seeds)}."
        for table in resnet_tables.values()
    ]
    if not sentences:
        return []
    return [" ".join(["Our ResNet-18 has its own training, so no difference from it is paired.", *sentences])]


def _grid(caption: str, lines: list[list[str]]) -> Grid:
    return Grid(caption, HEADERS, lines)


def _line(title: str, tables: Tables, entry: Callable[[SearchTable], str]) -> list[str]:
    """Return a line with an entry for each image set that was run, and a dash for each other."""
    return [title, *(entry(tables[dataset]) if dataset in tables else DASH for dataset in DATASETS)]


def _method_lines(titles: dict[str, str], tables: Tables, entry: Entry) -> list[list[str]]:
    """Return a line for each method. First-order DARTS is not in the paper, and has one only if it ran."""

    def entry_of(method: str, table: SearchTable) -> str:
        row = rows_by_method(table).get(method)
        return starred(entry(table, row), row.shipped) if row else DASH

    methods_run = {row.method for table in tables.values() for row in table.rows}
    return [
        _line(title, tables, partial(entry_of, method))
        for method, title in titles.items()
        if method in methods_run or method in PAPERS_METHODS or method in CONTROLS
    ]


def _published_lines(metric: str, citations: Citations) -> list[list[str]]:
    """Return MedMNIST's published accuracies or AUCs, of which the paper quotes the former."""
    lines = []
    for method in PUBLISHED_METHODS:
        figures = [figure for dataset in DATASETS if (figure := published(dataset, method, metric))]
        title = f"{method}, published {citations.cite(figures[0].source)}"
        lines.append([title, *(f"{figure.value:.3f}" for figure in figures)])
    return lines


def _accuracy_section(tables: Tables, resnet_tables: Tables) -> Section:
    """Return the test accuracies, and the paired differences of ZO-DARTS+ from each other method."""
    citations = Citations()
    lines = _method_lines(SEARCHES | CONTROLS, tables, _format_accuracy)
    lines.append(_line("The majority class", tables, lambda table: table.baseline_text))
    lines += _published_lines("accuracy", citations)
    lines.append(_line("Seeds", tables, lambda table: str(len(table.seeds))))
    lines.append(_line("Search epochs", tables, lambda table: str(table.epochs)))
    lines.append(_line("Retraining epochs", tables, lambda table: str(table.retrain_epochs)))
    lines.append(_line("Tier", tables, lambda table: table.tier))
    others = {method: title for method, title in (SEARCHES | CONTROLS).items() if method != METHOD}
    grids = [
        _grid("Test accuracy after retraining", lines),
        _grid("The accuracy of ZO-DARTS+ minus each other's", _method_lines(others, tables, _format_lead)),
    ]

    rows = [row for table in tables.values() for row in table.rows if row.method in SEARCHES | CONTROLS]
    notes = [DASH_NOTE, INTERVAL_NOTE]
    if any(row.failed for row in rows):
        notes.append(FAILED_NOTE)
    if any(row.is_at_baseline for row in rows):
        notes.append(AT_BASELINE_NOTE)
    if any(row.shipped for row in rows):
        notes.append(SHIPPED_NOTE)
    notes += _describe_resnet(resnet_tables)
    notes += map(_compare_with_resnet, tables.values())
    return Section("Accuracy", {}, grids, notes + citations.numbered(), [])


def _format_accuracy(table: SearchTable, row: SearchRow) -> str:
    """Write a method's mean accuracy, its deviation and its interval, and count the runs that failed."""
    if row.accuracy is None:
        return "failed"
    _, _, ends = format_interval(row.accuracy_interval).partition(" ")
    text = f"{format_spread(row.accuracy)} {'from one run' if rests_on_one_run(table, row) else ends}"
    if row.is_at_baseline:
        text += " †"
    return f"{text}, {row.failed} failed" if row.failed else text


def _format_lead(table: SearchTable, row: SearchRow) -> str:
    """Write the paired difference in accuracy of ZO-DARTS+ from this row's method."""
    ours = rows_by_method(table).get(METHOD)
    return format_lead(table, row.method) if ours and row.method in ours.over else DASH


def _compare_with_resnet(table: SearchTable) -> str:
    """Say how far the most accurate search is from the published ResNet-18, and how our budget differs.

    A search with only one successful run counts only if none has more, since that run may have been lucky.
    """
    searches = [row for row in table.rows if row.method in SEARCHES]
    searches = [row for row in searches if share_enough_seeds(row)] or searches
    means = {row.method: row.accuracy.mean for row in searches if row.accuracy}
    resnet = published(table.dataset, PUBLISHED_RESNET, "accuracy")
    assert resnet
    if means:
        best = max(means, key=lambda method: means[method])
        side = "above" if means[best] > resnet.value else "below"
        finding = (
            f"the highest mean of a search is {means[best]:.3f} ({SEARCHES[best]}), which is "
            f"{abs(means[best] - resnet.value):.3f} {side} the published {PUBLISHED_RESNET}"
        )
    else:
        finding = "every search failed"
    return f"On {TITLES[table.dataset]}, {finding}. {describe_departures(table)}".strip()


def _time_section(tables: Tables) -> Section:
    """Return the search times, and their ratios to that of ZO-DARTS+ beside the published ratios."""
    citations = Citations()
    rivals = {method: title for method, title in SEARCHES.items() if method != METHOD}
    ratio_lines = _method_lines(rivals, tables, _format_time_ratio)
    figures = {title: published(DATASETS[0], method, "time_ratio") for method, title in rivals.items()}
    for line in ratio_lines:
        figure = figures[line[0]]  # The paper gives one ratio for all its image sets.
        line.append(f"{figure.value:.2f} {citations.cite(figure.source)}" if figure else DASH)
    grids = [
        _grid("Seconds of one search, and its passes", _method_lines(SEARCHES, tables, _format_time)),
        Grid("Search time as a multiple of ZO-DARTS+'s", [*HEADERS, "Published"], ratio_lines),
    ]
    note = (
        "A pass is one forward and backward run of the supernet, so its count does not depend on the "
        "machine. A time ratio is the mean over seeds, and is given only for searches that were timed "
        "alike. The image sets may have been timed on different machines, which their conditions name."
    )
    return Section("Search time", {}, grids, [note, *citations.numbered()], [])


def _format_time(table: SearchTable, row: SearchRow) -> str:
    seconds = format_spread(row.seconds, decimals=1)
    return f"{seconds}; {row.passes:,} passes" if row.passes else seconds


def _format_time_ratio(table: SearchTable, row: SearchRow) -> str:
    """Write a method's search time as a multiple of ZO-DARTS+'s, and the same ratio of their passes."""
    if row.pass_ratio is None:
        return DASH
    ratio = mean_with_interval(time_ratios(table, row.method))
    return f"{format_interval(ratio, decimals=2) if ratio else DASH}; passes {row.pass_ratio:.2f}"


def _sparsity_section(tables: Tables) -> Section:
    """Return the share of each method's operation probabilities that end at zero. The figures follow it."""

    def format_zeros(table: SearchTable, row: SearchRow) -> str:
        return format_interval(row.zeros, decimals=2) if row.zeros else DASH

    lines = _method_lines({METHOD: SEARCHES[METHOD]}, tables, format_zeros)
    grid = _grid("Share of the operation probabilities that end at exactly zero", lines)
    note = "Keeping one operation on each edge would give 0.8. The other methods' softmax never gives a zero."
    return Section("Operation probabilities", {}, [grid], [note], [])


def _draw_probabilities(tables: Tables) -> list[Picture]:
    """Draw each method's operation probabilities by epoch on each image set, under the first seed."""
    pictures = []
    for dataset, table in tables.items():
        first_searches = {row.method: row.runs[0].found for row in table.rows}
        searches = {
            title: found
            for method, title in SEARCHES.items()
            if (found := first_searches.get(method)) and found.probabilities
        }
        if searches:
            caption = (
                f"The probabilities of each edge's operations by epoch, on {TITLES[dataset]} under seed "
                f"{table.seeds[0]}. Each method has its own scale."
            )
            pictures.append(Picture.of(probability_figure(searches), f"{SUITE}-epochs-{dataset}", caption))
    return pictures


def _auc_section(tables: Tables) -> Section:
    """Return the test AUCs, which MedMNIST publishes although the paper does not use them."""
    citations = Citations()
    lines = _method_lines(SEARCHES | CONTROLS, tables, lambda table, row: format_spread(row.auc))
    grid = _grid("Test AUC after retraining", lines + _published_lines("auc", citations))
    return Section("AUC", {}, [grid], citations.numbered(), [])


def _conditions_section(table: SearchTable) -> Section:
    """Return the protocol of one image set, as the report's own section on that table gives it."""
    section = table.section()
    rows = [row for row in table.rows if row.method in SEARCHES | CONTROLS]
    protocol = {"Suite": table.suite} | section.protocol
    loads = [f"{row.busy_cores:.1f} for {row.method}" for row in rows if row.busy_cores]
    if loads:
        protocol["Busy cores during the searches"] = ", ".join(loads)
    if not table.from_reference:  # Otherwise the section is marked as a whole.
        protocol["Shipped results"] = "the starred figures" if any(row.shipped for row in rows) else "none"
    return Section(f"Conditions on {TITLES[table.dataset]}", protocol, [], table.notes, [])
