"""What a long report says first, and what it folds away."""

import re
from itertools import combinations

import pytest
from markdown_it import MarkdownIt
from tables import ranking, results_of, row, search, search_row

from harness.commands.report import write_report
from harness.experiments.ranking.rows import Pair
from harness.report.documents import Page
from harness.stats.interval import Interval


def table(benchmark, taus, suite="main", **fields):
    """By method: its τ, its seconds and its labels. The paired test tells apart what differs by 0.1."""
    rows = [
        row(method, tau, *labels, margin=0.02).model_copy(update={"seconds_per_arch": seconds})
        for method, (tau, seconds, *labels) in taus.items()
    ]
    gaps = {
        (i, j): rows[i].kendall.value - rows[j].kendall.value
        for i, j in combinations(sorted(range(len(rows)), key=lambda i: -rows[i].kendall.value), 2)
    }
    pairs = [
        Pair(rows=its, difference=Interval(value=gap, low=0, high=1), p=0, p_holm=0.01 if gap > 0.1 else 0.5)
        for its, gap in gaps.items()
    ]
    return ranking(rows, suite=suite, benchmark=benchmark, pairs=pairs, **fields)


CELLS = {
    "random": (0, 0),
    "params": (0.3, 0.01),
    "synflow": (0.35, 0.02),
    "snip": (0.5, 0.05),
    "meco": (0.7, 0.1),
    "zico": (0.75, 2),
    "gp": (0.9, 0.1, 78),
}
OTHER = {"random": (0, 0), "params": (0.6, 1), "meco": (0.2, 1), "zico": (0.3, 1), "gp": (0.65, 1, 100)}
MEDICAL = {"random": (0, 0), "snip": (0.25, 1), "zico": (0.1, 1)}


def long_report(*changed, medical=MEDICAL):
    studies = [table("nb201/cifar10", {"vkdnw": (0.99, 0.001)}, f"study <{n}>") for n in range(4)]
    main = changed or [table("nb201/cifar10", CELLS), table("nb101/cifar10", OTHER)]
    return results_of(*studies, *main, table("nb201/organamnist", medical), search([search_row("a", 0.8)]))


def answers(results):
    return {answer.topic: (answer.text, answer.section) for answer in Page.of(results).answers}


def test_a_slower_proxy_is_named_only_if_it_is_shown_to_be_better():
    assert answers(long_report())["Which proxy, at which cost?"] == (
        "On nb201/cifar10, meco has τ = 0.70 [0.68, 0.72] for 0.1 s a network, and nothing slower is shown "
        "to beat it. For less: snip, 0.50 [0.48, 0.52] for 0.05 s; params, 0.30 [0.28, 0.32] for 0.01 s.",
        "main: nb201/cifar10",
    )


@pytest.mark.parametrize(
    ("other", "text"),
    [
        (
            OTHER,
            "No, among those run in every space. The highest is zico on nb201/cifar10. On nb101/cifar10, the "
            "highest is not shown to beat size and chance.",
        ),
        (
            OTHER | {"meco": (0.8, 1)},
            "Never shown to be beaten: meco. The highest is zico on nb201/cifar10, meco on nb101/cifar10.",
        ),
    ],
)
def test_whether_one_proxy_is_best_everywhere(other, text):
    results = long_report(table("nb201/cifar10", CELLS), table("nb101/cifar10", other))
    assert answers(results)["Is one proxy best in every space?"][0] == text


def test_labels_win_only_by_the_paired_test():
    assert (
        "a ranker beats the best proxy on 1 of 2"
        in answers(long_report())["Do a few trained networks help?"][0]
    )


@pytest.mark.parametrize(("tau", "opening"), [(0.25, "Weakly. On"), (0.36, "On"), (0.01, "Not shown. On")])
def test_proxies_carry_over_weakly_if_the_best_is_surely_under_half(tau, opening):
    found = answers(long_report(medical=MEDICAL | {"snip": (tau, 1), "zico": (-0.1, 1)}))
    text, section = found["Do proxies carry over to medical images?"]
    assert text.startswith(f"{opening} nb201/organamnist, the highest τ with no labels is snip's {tau}")
    assert text.endswith("zico, the best on nb201/cifar10, has -0.10 [-0.12, -0.08].")
    assert section == "main: nb201/organamnist"


def test_no_proxy_is_recommended_that_ranks_backwards_and_an_untimed_winner_is_named():
    backwards = table("nb201/cifar10", {"random": (0, 0), "params": (-0.5, 1), "snip": (-0.3, 2)})
    assert "Which proxy, at which cost?" not in answers(long_report(backwards))
    own = answers(long_report(table("nb201/cifar10", CELLS | {"mine": (0.9, None)})))
    assert own["Which proxy, at which cost?"][0].endswith("Better, at an unknown cost: mine.")


def test_without_intervals_nothing_is_answered_or_folded():
    tables = [table(f"{number}.csv", CELLS) for number in range(7)]
    for its in (its for table in tables for its in table.rows):
        its.kendall.low = its.kendall.high = None
    page = Page.of(results_of(*tables))
    assert (page.folded, len(page.answers)) == (False, 7)


def test_a_benchmarks_leader_is_in_the_first_table_however_rare():
    common = {f"proxy{number}": (0.1, 1) for number in range(20)}
    tables = table("nb201/cifar10", common), table("nb101/cifar10", common | {"rare": (0.9, 1)})
    assert Page.of(long_report(*tables)).shown[0][0].grids[0].rows[0][0] == "rare"


def test_the_provenance_keeps_every_checksum_of_a_benchmark():
    tables = [ranking([row("snip", 0.5)], suite=name, truth_checksum=name) for name in "ab"]
    assert Page.of(results_of(*tables)).provenance["nb201/cifar10"] == "a | b"


def test_searches_with_no_random_cells_decide_nothing():
    assert answers(long_report())["Which searches beat random?"][0].startswith("No table has both")


def test_the_first_table_has_a_column_a_space_and_leaves_side_studies_out():
    grid = Page.of(long_report()).shown[0][0].grids[0]
    rows = {name: [cell.partition(" ")[0] for cell in cells] for name, *cells in grid.rows}
    assert grid.headers[1:] == ["nb201/cifar10", "nb101/cifar10", "nb201/organamnist"]
    assert (rows["zico"], rows["gp, 78 to 100 labels"]) == (["0.75", "0.30", "0.10"], ["0.90", "0.65", ""])
    assert "vkdnw" not in rows
    marks = {(grid.rows[y][0], x): mark for (y, x), mark in grid.marks.items()}
    assert marks == {("zico", 1): "best", ("meco", 1): "tie", ("params", 2): "best", ("snip", 3): "best"}


def test_the_overview_names_no_leader_among_equals_or_at_chance():
    equals = table("nb201/cifar10", {"snip": (0.5, 1), "meco": (0.5, 1)})
    at_chance = table("nb101/cifar10", {"snip": (0.01, 1), "meco": (-0.5, 1)})
    main_methods, highest = Page.of(long_report(equals, at_chance)).shown[0][0].grids
    assert {column for _, column in main_methods.marks} == {3}
    assert [line[2] for line in highest.rows] == ["snip = meco", "none shown above zero", "snip"]


def test_tables_with_no_proxy_or_no_figure_still_make_a_report(tmp_path):
    rows = [[row("gp", 0.5, labels=10)], [row("snip", None)], [row("params", 0.2)]]
    write_report(results_of(*(ranking(rows[n % 3], benchmark=f"{n}.csv") for n in range(7))), tmp_path)
    assert "| gp, 10 labels | 0.500 " in (tmp_path / "report.md").read_text(encoding="utf-8")


def test_every_answer_links_to_a_section_and_all_but_the_first_are_folded(tmp_path):
    write_report(long_report(), tmp_path)
    markdown, html = ((tmp_path / f"report.{its}").read_text(encoding="utf-8") for its in ("md", "html"))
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
    assert [page.count("</details>") for page in (markdown, html)] == [8, 8]
    assert "study <0>" not in markdown + html
