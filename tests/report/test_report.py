import re
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from tables import picks, ranking, results_of, row, search

from harness.commands.report import read_results, render, write_report
from harness.experiments.ranking.overview import taus_by_benchmark
from harness.experiments.ranking.table import RankingTable
from harness.experiments.sample.table import Failure
from harness.report.documents import Page as Document
from harness.report.documents import render_latex
from harness.report.escaping import escape_latex
from harness.report.layout import format_interval
from harness.report.results import NotRun
from harness.stats.interval import Interval

HOSTILE = r"=<script>a|b</script> *x* _y_ [z](u) 5% & $1 \input{f}"


def results(suite="mine"):
    worse = Interval(value=-0.1, low=-0.15, high=-0.05)
    table = ranking(
        suite=suite,
        images=suite,
        failures=[Failure(method="zen", status="error", count=200, reason=suite, example="|none~0|")],
        rows=[
            row("zen", None, failed=200),
            row("plain", -0.25),
            row("snip", 0.5),
            row("parzc-dagger:snip", 0.4, control="snip", kendall_change=worse, spearman_change=worse),
            row("parzc", 0.6, labels=78, fit_seconds=2),
        ],
    )
    missing = NotRun(suite=suite, benchmark="nb201/cifar100", reason="get the data")
    return results_of(table, missing)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_terminal_table():
    lines = [" ".join(line.split()) for line in render(results()).splitlines()]
    rows = [line for line in lines if re.match(r"\S+ \d+ \d+ \d+ ", line)]
    assert [line.split()[0] for line in rows] == ["parzc", "snip", "parzc-dagger:snip", "plain", "zen"]
    assert rows[0] == "parzc 78 122 0 0.600 [0.500, 0.700] 0.600 [0.500, 0.700] 0.100 2.0"
    assert "-0.250 [-0.350, -0.150]" in rows[3]
    assert rows[4].startswith("zen 0 200 200 undefined undefined")
    assert "parzc-dagger:snip snip -0.100 [-0.150, -0.050] -0.100 [-0.150, -0.050] worse" in lines
    assert "A failed score ranks last" in " ".join(lines)


def test_a_published_figure_stands_only_beside_as_many_labels():
    shown = results()
    shown.tables[0].rows = [row("parzc-graph", 0.6, labels=labels) for labels in (64, 156)]
    shown.tables[0].pairs = []
    lines = [" ".join(line.split()) for line in render(shown).splitlines()]
    assert [line.split()[1] for line in lines if line.endswith("0.706 (1) 0.904 (1)")] == ["156"]
    assert "parzc-graph, 64 labels 0.600 [0.500, 0.700] FLAN 0.732 (2)" in lines


def test_the_overview_puts_each_figure_under_its_benchmark(tmp_path):
    both = results()
    rows = [row("snip", -0.75), row("zen", None, not_applicable="a reason"), row("dss", 0.25)]
    both.tables.append(both.tables[0].model_copy(update={"benchmark": "pit/flowers", "rows": rows}))
    axes = taus_by_benchmark(both.tables).axes[0]
    xs, ys = ([label.get_text() for label in axis.get_ticklabels()] for axis in (axes.xaxis, axes.yaxis))
    cells = {(xs[x], ys[y]): text.get_text() for text in axes.texts for x, y in [text.get_position()]}
    assert {name: text for (benchmark, name), text in cells.items() if benchmark == "pit/flowers"} == {
        "snip": "-0.75",
        "zen": "n/a",
        "dss": "0.25",
    }
    assert [cells["nb201/cifar10", name] for name in ("zen", "parzc, 78 labels")] == ["?", "0.60"]
    assert axes.images[0].get_array()[ys.index("snip")].tolist() == [0.5, -0.75]
    write_report(both, tmp_path)
    overview = (tmp_path / "report.md").read_text(encoding="utf-8").split("\n## ")[1]
    assert ("| pit/flowers | 200 | dss | 0.250" in overview, "overview.svg" in overview) == (True, True)


@pytest.fixture(scope="module")
def hostile_report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report(results(HOSTILE), folder)
    return folder


def test_the_html_is_self_contained_and_users_text_stays_text(hostile_report):
    page = Page((hostile_report / "report.html").read_text(encoding="utf-8"))
    assert (page.tags.count("script"), page.tags.count("img")) == (1, 2)
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert f"{HOSTILE}: nb201/cifar10" in page.texts


def test_the_markdown_renders_as_tables_and_text(hostile_report):
    markdown = (hostile_report / "report.md").read_text(encoding="utf-8")
    page = Page(MarkdownIt().enable("table").render(markdown))
    assert not {"script", "em"} & set(page.tags)
    assert (page.tags.count("table"), page.tags.count("td")) == (3, 5 * 10 + 4 * 2 + 5)
    assert f"{HOSTILE}: nb201/cifar10" in page.texts
    link, *figures = page.addresses
    assert (link[0], [(hostile_report / address).is_file() for address in figures]) == ("#", [True, True])


def test_latex_and_csv_keep_users_text_as_text(hostile_report):
    assert escape_latex(r"5% a_b \x{$} -0.5 τ") == r"5\% a\_b \textbackslash{}x\{\$\} $-$0.5 $\tau$"
    latex = (hostile_report / "tables/ranking.tex").read_text(encoding="ascii")
    assert (r"\input" in latex, latex.count(r"\toprule")) == (False, 3)
    table = pd.read_csv(hostile_report / "tables/ranking.csv")
    assert (table.suite[0], table.kendall[1]) == (f"'{HOSTILE}", -0.25)


def test_the_csv_starts_with_the_promised_columns(hostile_report):
    assert (
        (hostile_report / "tables/ranking.csv")
        .read_text(encoding="utf-8")
        .startswith(
            "suite,benchmark,method,labels,n,seeds,failed,kendall,kendall_low,kendall_high,"
            "spearman,spearman_low,spearman_high,seconds_per_arch,fit_seconds,"
        )
    )


def test_a_new_report_replaces_the_old_figures_and_keeps_the_users(tmp_path):
    write_report(results("old"), tmp_path)
    Path(tmp_path, "figures/own.svg").touch()
    write_report(results("new"), tmp_path)
    assert {path.name.split("-")[0] for path in tmp_path.glob("figures/*-*")} == {"new"}
    assert Path(tmp_path, "figures/own.svg").exists()
    assert read_results(tmp_path) == results("new")


def test_suites_whose_names_differ_only_in_signs_keep_their_own_figures(tmp_path):
    write_report(
        results_of(*(ranking([row("snip", 0.5)], suite=name) for name in ("a+", "a/", "b"))), tmp_path
    )
    stems = {path.name.removesuffix("-intervals.svg") for path in tmp_path.glob("figures/*-intervals.svg")}
    assert stems == {"a-nb201-cifar10", "a-nb201-cifar10_2", "b-nb201-cifar10"}


def test_no_more_tables_wait_for_a_page_than_the_18_that_every_latex_holds():
    many = results_of(*(results(f"suite{number}").tables[0] for number in range(20)))
    counts = [part.count(r"\begin{table}") for part in render_latex(Document.of(many)).split(r"\clearpage")]
    assert sum(counts) > 40
    assert max(counts) <= 18


def sections(results):
    return [section for section, _ in Document.of(results).parts]


def marked(table):
    (section,) = sections(results_of(table))
    grid = section.grids[0]
    return {(grid.rows[y][0], grid.headers[x]): mark for (y, x), mark in grid.marks.items()}, section.finding


def test_a_ranking_marks_its_best_and_what_a_paired_test_cannot_tell_from_it():
    ps = {("plain", 0.5): 0.04, ("snip", 0.6): 1, ("zen", 0.4): 0.06}
    marks, finding = marked(ranking([row(*its, p_against_best=p) for its, p in ps.items()]))
    assert marks == {("snip", "Kendall τ"): "best", ("zen", "Kendall τ"): "tie"}
    assert finding.endswith("snip has the highest τ: 0.600 [0.500, 0.700]. It cannot be told from zen.")


@pytest.mark.parametrize(("p_of_random", "ending"), [(0.5, "it, random among them."), (0.01, "from it.")])
def test_a_finding_with_many_ties_says_whether_random_is_one(p_of_random, ending):
    tied = [row(name, 0.15, p_against_best=1) for name in ("zen", "plain", "nwot", "meco")]
    rows = [row("snip", 0.2, p_against_best=1), *tied, row("grasp", -0.3, p_against_best=0.001)]
    assert marked(ranking([*rows, row("random", 0, p_against_best=p_of_random)]))[1].endswith(ending)


def test_a_selection_marks_picks_within_the_joint_margin():
    values = {"near": (93.51, 0.4), "top": (94, 0.3), "far": (93.49, 0.4)}
    table = picks({name: Interval(value=v, low=v - m, high=v + m) for name, (v, m) in values.items()})
    assert marked(table)[0] == {("top", "100 trained"): "best", ("near", "100 trained"): "tie"}


def merge(earlier, new):
    return new.merged_into(earlier)


def test_merging_replaces_a_suite_in_its_place_and_loses_nothing_to_missing_data():
    def table(suite, benchmark, tier):
        return ranking([], suite=suite, benchmark=benchmark, tier=tier)

    def missing(suite, benchmark):
        return NotRun(suite=suite, benchmark=benchmark, reason="")

    old = [table("a", name, "old") for name in "xyz"]
    earlier = results_of(*old, table("b", "x", "old"), missing("a", "w"), missing("c", "x"), torch="1")
    merged = merge(
        earlier, results_of(table("a", "w", "new"), table("a", "x", "new"), missing("a", "y"), torch="2")
    )
    assert [f"{t.suite}{t.benchmark} {t.tier}" for t in merged.tables] == [
        "aw new",
        "ax new",
        "ay old",
        "bx old",
    ]
    assert (merged.not_run, merged.versions) == ([missing("c", "x")], {"torch": "1, 2"})
    assert (
        merge(earlier, results_of(missing("a", "x"), search([], suite="b"))).of(RankingTable)
        == earlier.tables
    )
    assert merge(results_of(*old, torch="1"), results_of(*old, torch="2")).versions == {"torch": "2"}


def test_a_difference_that_rounds_to_zero_keeps_its_sign():
    interval = Interval(value=-0.0, low=-0.0003, high=0.0003)
    assert format_interval(interval, "+") == "+0.000 [-0.000, +0.000]"
    assert format_interval(interval) == "0.000 [0.000, 0.000]"
