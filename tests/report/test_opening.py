"""A long report opens with answers and an overview, and folds its tables away."""

import re
from itertools import combinations

import pytest
from markdown_it import MarkdownIt
from tables import ranking, results_of, row, search, search_row

from harness.commands.report import write_report
from harness.experiments.ranking.rows import Pair
from harness.experiments.ranking.table import RankingTable
from harness.experiments.search.table import SearchTable
from harness.report.documents import Page
from harness.stats.interval import Interval

COST_QUESTION = "Which proxy, at which cost?"
NB201_METHODS = {
    "random": (0, 0),
    "params": (0.3, 0.01),
    "synflow": (0.35, 0.02),
    "snip": (0.5, 0.05),
    "meco": (0.7, 0.1),
    "zico": (0.75, 2),
    "gp": (0.9, 0.1, 78),
}
NB101_METHODS = {
    "random": (0, 0),
    "params": (0.6, 1),
    "meco": (0.2, 1),
    "zico": (0.3, 1),
    "gp": (0.65, 1, 100),
}
MEDICAL_METHODS = {"random": (0, 0), "snip": (0.25, 1), "zico": (0.1, 1)}


def table_of(benchmark, methods, suite="main"):
    """Return a ranking table in which the paired test tells apart any two τ that differ by more than 0.1.

    `methods` maps a name to its τ, its seconds and, for a learned ranker, its label count.
    """
    rows = [
        row(method, tau, *labels, margin=0.02).model_copy(update={"seconds_per_arch": seconds})
        for method, (tau, seconds, *labels) in methods.items()
    ]
    best_first = sorted(range(len(rows)), key=lambda position: -rows[position].kendall.value)
    pairs = []
    for higher, lower in combinations(best_first, 2):
        gap = rows[higher].kendall.value - rows[lower].kendall.value
        difference = Interval(value=gap, low=0, high=1)
        pairs.append(
            Pair(rows=(higher, lower), difference=difference, p=0, p_holm=0.01 if gap > 0.1 else 0.5)
        )
    return ranking(rows, suite=suite, benchmark=benchmark, pairs=pairs)


def long_report(*main_tables, medical_methods=MEDICAL_METHODS):
    """Return results with four side studies, the main tables, a medical table and a search."""
    studies = [
        table_of("nb201/cifar10", {"vkdnw": (0.99, 0.001)}, f"study <{number}>") for number in range(4)
    ]
    if not main_tables:
        main_tables = table_of("nb201/cifar10", NB201_METHODS), table_of("nb101/cifar10", NB101_METHODS)
    medical = table_of("nb201/organamnist", medical_methods)
    return results_of(*studies, *main_tables, medical, search([search_row("a", 0.8)]))


def answers_of(results):
    return {answer.topic: answer for answer in Page.of(results).summary}


def overview_of(results):
    overview, _ = Page.of(results).shown[0]
    return overview


def test_a_slower_proxy_is_named_only_if_it_is_shown_to_be_better():
    answer = answers_of(long_report())[COST_QUESTION]
    recommendation, _, cheaper = answer.text.partition("lower cost")
    assert re.search(r"meco .* 0\.70 \[0\.68, 0\.72\] .* 0\.1 s", recommendation)
    assert re.search(r"snip .* 0\.50 .* 0\.05 s; params .* 0\.30 .* 0\.01 s", cheaper)
    assert not re.search("zico|synflow", answer.text)
    assert answer.section == "main: nb201/cifar10"


@pytest.mark.parametrize(
    ("nb101_methods", "phrases"),
    [
        (NB101_METHODS, ["No.", "zico on nb201/cifar10.", "On nb101/cifar10", "not shown to beat"]),
        (
            NB101_METHODS | {"meco": (0.8, 1)},
            ["beat meco.", "zico on nb201/cifar10", "meco on nb101/cifar10"],
        ),
    ],
)
def test_whether_one_proxy_is_best_everywhere(nb101_methods, phrases):
    results = long_report(table_of("nb201/cifar10", NB201_METHODS), table_of("nb101/cifar10", nb101_methods))
    text = answers_of(results)["Is one proxy best in every space?"].text
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_labels_win_only_by_the_paired_test():
    assert "best proxy on 1 of 2" in answers_of(long_report())["Do a few trained networks help?"].text


@pytest.mark.parametrize(
    ("tau", "opening"), [(0.25, "Only weakly"), (0.36, "On "), (0.45, "Yes"), (0.01, "They are not shown")]
)
def test_proxies_carry_over_weakly_if_the_best_is_surely_under_half(tau, opening):
    results = long_report(medical_methods=MEDICAL_METHODS | {"snip": (tau, 1), "zico": (-0.1, 1)})
    answer = answers_of(results)["Do proxies carry over to medical images?"]
    assert answer.text.startswith(opening)
    assert re.search(rf"snip.* {tau}.* nb201/cifar10, zico.* -0\.10 \[-0\.12, -0\.08\]", answer.text)
    assert answer.section == "main: nb201/organamnist"


@pytest.mark.parametrize(("params_tau", "is_tied"), [(0.55, True), (0.3, False)])
def test_the_medical_answer_sets_the_best_proxy_beside_params_and_cifar(params_tau, is_tied):
    methods = {"params": (params_tau, 1), "zico": (0.6, 1), "lookup:nb201/cifar10": (0.65, None)}
    text = answers_of(long_report(medical_methods=methods))["Do proxies carry over to medical images?"].text
    assert ("not shown to beat params" in text) == is_tied
    assert re.search(
        r"method is zico.* 0\.60 .*also the best.* 0\.75 .*accuracies on nb201/cifar10.* 0\.65", text
    )


def test_no_proxy_is_recommended_that_ranks_backwards():
    backwards = table_of("nb201/cifar10", {"random": (0, 0), "params": (-0.5, 1), "snip": (-0.3, 2)})
    assert COST_QUESTION not in answers_of(long_report(backwards))


def test_an_untimed_proxy_that_beats_the_recommended_one_is_named():
    table = table_of("nb201/cifar10", NB201_METHODS | {"mine": (0.9, None)})
    assert "beaten by mine" in answers_of(long_report(table))[COST_QUESTION].text


def test_without_intervals_nothing_is_answered_or_folded():
    tables = [table_of(f"{number}.csv", NB201_METHODS) for number in range(7)]
    for table in tables:
        for method_row in table.rows:
            method_row.kendall.low = method_row.kendall.high = None
    page = Page.of(results_of(*tables))
    assert not page.folded
    assert len(page.summary) == len(tables)


def test_a_benchmarks_leader_is_in_the_first_grid_however_rare():
    common = {f"proxy{number}": (0.1, 1) for number in range(20)}
    tables = table_of("nb201/cifar10", common), table_of("nb101/cifar10", common | {"rare": (0.9, 1)})
    assert overview_of(long_report(*tables)).grids[0].rows[0][0] == "rare"


def test_the_provenance_keeps_every_checksum_of_a_benchmark():
    tables = [ranking([row("snip", 0.5)], suite=name, truth_checksum=name) for name in "ab"]
    assert Page.of(results_of(*tables)).provenance["nb201/cifar10"] == "a | b"


def test_searches_with_no_random_cells_decide_nothing():
    assert "No table" in Page.of(long_report()).summary[-1].text


def test_the_first_grid_has_a_column_for_each_space_and_leaves_side_studies_out():
    grid = overview_of(long_report()).grids[0]
    taus = {name: [entry.partition(" ")[0] for entry in entries] for name, *entries in grid.rows}
    assert grid.headers[1:] == ["nb201/cifar10", "nb101/cifar10", "nb201/organamnist"]
    assert taus["zico"] == ["0.75", "0.30", "0.10"]
    assert taus["gp, 78 to 100 labels"] == ["0.90", "0.65", ""]
    assert "vkdnw" not in taus
    marks = {(grid.rows[line][0], column): mark for (line, column), mark in grid.marks.items()}
    assert marks == {("zico", 1): "best", ("meco", 1): "tie", ("params", 2): "best", ("snip", 3): "best"}


def test_the_overview_names_no_leader_among_equals_or_at_chance():
    equals = table_of("nb201/cifar10", {"snip": (0.5, 1), "meco": (0.5, 1)})
    at_chance = table_of("nb101/cifar10", {"snip": (0.01, 1), "meco": (-0.5, 1)})
    main_methods, highest = overview_of(long_report(equals, at_chance)).grids
    assert {column for _, column in main_methods.marks} == {3}
    assert [line[2] for line in highest.rows] == ["snip = meco", "none shown above zero", "snip"]


@pytest.mark.parametrize(
    ("taus_and_p_values", "marks"),
    [
        ([(0.6, 1), (0.55, 0.4), (0.1, 0.001)], ["best", "tie"]),
        ([(0.6, 1), (0.55, None), (0.1, 0.05)], ["best", "tie"]),
        ([(0.6, 1), (0.55, 0.4)], []),
        ([(0.05, 1), (0.04, 0.9), (-0.5, 0.001)], []),
    ],
)
def test_ties_are_marked_only_beside_a_best_that_beats_zero_and_some_method(taus_and_p_values, marks):
    rows = [row(f"m{number}", tau, p_against_best=p) for number, (tau, p) in enumerate(taus_and_p_values)]
    table = ranking(rows)
    (paper_section,) = RankingTable.extracts([table])["paper"]
    for grid in (table.section().grids[0], paper_section.grids[0]):
        assert [grid.marks[position] for position in sorted(grid.marks)] == marks


@pytest.fixture
def no_table_figures(monkeypatch):
    """Skip the figures of single tables, which are slow to draw and are tested elsewhere."""
    for kind in (RankingTable, SearchTable):
        monkeypatch.setattr(kind, "figures", lambda table, stem: [])


def test_tables_with_no_proxy_or_no_tau_still_make_a_report(tmp_path, no_table_figures):
    rows = [row("gp", 0.5, labels=10), row("snip", None), row("params", 0.2)]
    tables = [ranking([rows[number % 3]], benchmark=f"{number}.csv") for number in range(7)]
    write_report(results_of(*tables), tmp_path)
    assert "| gp, 10 labels | 0.500 " in (tmp_path / "report.md").read_text(encoding="utf-8")


def test_every_link_of_a_long_report_works_and_its_tables_are_folded(tmp_path, no_table_figures):
    results = long_report()
    write_report(results, tmp_path)
    markdown = (tmp_path / "report.md").read_text(encoding="utf-8")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    links = re.findall(r'<li><a href="#(.*?)">', MarkdownIt().render(markdown))
    assert links == re.findall(r'<li><a href="#(.*?)">', html)
    assert links == [
        "main-nb201cifar10",
        "across-benchmarks",
        "across-benchmarks",
        "main-nb201organamnist",
        "mine-search-on-breastmnist",
    ]
    assert set(links) <= set(re.findall(r' id="(.*?)"', html))
    assert markdown.count("</details>") == html.count("</details>") == 8
    assert "study <0>" not in markdown + html
    (named_file,) = re.findall(r"tables/\S+\.md", " ".join(overview_of(results).notes))
    assert (tmp_path / named_file).is_file()
