"""These tests render made-up results in every format, and merge the results of two runs."""

import re
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest
from blank_figures import save_blank_figures
from markdown_it import MarkdownIt
from tables import ranking, results_of, row, search

from harness.commands.report import read_results, render, write_report
from harness.experiments.ranking.overview import taus_by_benchmark
from harness.experiments.ranking.table import RankingTable
from harness.experiments.sample.table import Failure
from harness.report.documents import Page, render_latex
from harness.report.escaping import escape_latex
from harness.report.layout import format_interval
from harness.report.results import NotRun
from harness.stats.interval import Interval

HOSTILE = r"=<script>a|b</script> *x* _y_ [z](u) 5% & $1 \input{f}"


def results(suite="mine"):
    """Return a ranking table and a skipped benchmark. The suite's name also fills other fields of text."""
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


class ParsedHtml(HTMLParser):
    """This parser collects a page's tags, the addresses that it refers to, and its text."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.addresses = []
        self.texts = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_terminal_table_lists_the_best_first_and_failures_last():
    lines = [" ".join(line.split()) for line in render(results()).splitlines()]
    rows = [line for line in lines if re.match(r"\S+ \d+ \d+ \d+ ", line)]
    assert [line.split()[0] for line in rows] == ["parzc", "snip", "parzc-dagger:snip", "plain", "zen"]
    assert rows[0] == "parzc 78 122 0 0.600 [0.500, 0.700] 0.600 [0.500, 0.700] 0.100 2.0"
    assert "-0.250 [-0.350, -0.150]" in rows[3]
    assert rows[4].startswith("zen 0 200 200 undefined undefined")
    assert "parzc-dagger:snip snip -0.100 [-0.150, -0.050] -0.100 [-0.150, -0.050] worse" in lines
    assert "A failed score ranks last" in " ".join(lines)


def test_a_published_figure_stands_only_beside_as_many_labels():
    report = results()
    report.tables[0].rows = [row("parzc-graph", 0.6, labels=labels) for labels in (64, 156)]
    report.tables[0].pairs = []
    lines = [" ".join(line.split()) for line in render(report).splitlines()]
    assert [line.split()[1] for line in lines if line.endswith("0.706 (1) 0.904 (1)")] == ["156"]
    assert "parzc-graph, 64 labels 0.600 [0.500, 0.700] FLAN 0.732 (2)" in lines


def test_the_overview_puts_each_figure_under_its_benchmark(tmp_path, monkeypatch):
    save_blank_figures(monkeypatch)
    both = results()
    rows = [row("snip", -0.75), row("zen", None, not_applicable="a reason"), row("dss", 0.25)]
    both.tables.append(both.tables[0].model_copy(update={"benchmark": "pit/flowers", "rows": rows}))
    axes = taus_by_benchmark(both.tables).axes[0]
    xs, ys = ([label.get_text() for label in axis.get_ticklabels()] for axis in (axes.xaxis, axes.yaxis))
    entries = {}
    for text in axes.texts:
        x, y = text.get_position()
        entries[xs[x], ys[y]] = text.get_text()
    assert {name: text for (benchmark, name), text in entries.items() if benchmark == "pit/flowers"} == {
        "snip": "-0.75",
        "zen": "n/a",
        "dss": "0.25",
    }
    assert [entries["nb201/cifar10", name] for name in ("zen", "parzc, 78 labels")] == ["?", "0.60"]
    assert axes.images[0].get_array()[ys.index("snip")].tolist() == [0.5, -0.75]
    write_report(both, tmp_path)
    overview = (tmp_path / "report.md").read_text(encoding="utf-8").split("\n## ")[1]
    assert "| pit/flowers | 200 | dss | 0.250" in overview
    assert "overview.svg" in overview


@pytest.fixture(scope="module")
def hostile_report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report(results(HOSTILE), folder)
    return folder


def test_the_html_is_self_contained_and_users_text_stays_text(hostile_report):
    page = ParsedHtml((hostile_report / "report.html").read_text(encoding="utf-8"))
    assert page.tags.count("script") == 1
    assert page.tags.count("img") == 2
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert f"{HOSTILE}: nb201/cifar10" in page.texts


def test_the_markdown_renders_as_tables_and_text(hostile_report):
    markdown = (hostile_report / "report.md").read_text(encoding="utf-8")
    page = ParsedHtml(MarkdownIt().enable("table").render(markdown))
    assert not {"script", "em"} & set(page.tags)
    assert page.tags.count("table") == 3
    assert page.tags.count("td") == 5 * 10 + 4 * 1 + 5
    assert f"{HOSTILE}: nb201/cifar10" in page.texts
    link, *figures = page.addresses
    assert link[0] == "#"
    assert [(hostile_report / address).is_file() for address in figures] == [True, True]


def test_latex_and_csv_keep_users_text_as_text(hostile_report):
    assert escape_latex(r"5% a_b \x{$} -0.5 τ") == r"5\% a\_b \textbackslash{}x\{\$\} $-$0.5 $\tau$"
    latex = (hostile_report / "tables/ranking.tex").read_text(encoding="ascii")
    assert r"\input" not in latex
    assert latex.count(r"\toprule") == 3
    table = pd.read_csv(hostile_report / "tables/ranking.csv")
    assert table.suite[0] == f"'{HOSTILE}"
    assert table.kendall[1] == -0.25


def test_the_csv_starts_with_the_promised_columns(hostile_report):
    assert (
        (hostile_report / "tables/ranking.csv")
        .read_text(encoding="utf-8")
        .startswith(
            "suite,benchmark,method,labels,n,seeds,failed,kendall,kendall_low,kendall_high,"
            "spearman,spearman_low,spearman_high,seconds_per_arch,fit_seconds,"
        )
    )


def test_a_new_report_replaces_the_old_figures_and_keeps_the_users(tmp_path, monkeypatch):
    save_blank_figures(monkeypatch)
    write_report(results("old"), tmp_path)
    Path(tmp_path, "figures/own.svg").touch()
    write_report(results("new"), tmp_path)
    assert {path.name.split("-")[0] for path in tmp_path.glob("figures/*-*")} == {"new"}
    assert Path(tmp_path, "figures/own.svg").exists()
    assert read_results(tmp_path) == results("new")


def test_suites_whose_names_differ_only_in_signs_keep_their_own_figures(tmp_path, monkeypatch):
    save_blank_figures(monkeypatch)
    write_report(
        results_of(*(ranking([row("snip", 0.5)], suite=name) for name in ("a+", "a/", "b"))), tmp_path
    )
    stems = {path.name.removesuffix("-intervals.svg") for path in tmp_path.glob("figures/*-intervals.svg")}
    assert stems == {"a-nb201-cifar10", "a-nb201-cifar10_2", "b-nb201-cifar10"}


def test_no_more_tables_wait_for_a_page_than_the_18_that_every_latex_holds():
    many = results_of(*(results(f"suite{number}").tables[0] for number in range(20)))
    counts = [part.count(r"\begin{table}") for part in render_latex(Page.of(many)).split(r"\clearpage")]
    assert sum(counts) > 40
    assert max(counts) <= 18


def marks_and_finding(table):
    """Return a table's highlights, by row name and column header, and its finding."""
    section = table.section()
    grid = section.grids[0]
    marks = {(grid.rows[y][0], grid.headers[x]): mark for (y, x), mark in grid.marks.items()}
    return marks, section.finding


def test_a_ranking_marks_its_best_and_the_methods_that_are_tied_with_it():
    rows = [
        row("plain", 0.5, p_against_best=0.04),
        row("snip", 0.6, p_against_best=1),
        row("zen", 0.4, p_against_best=0.06),
    ]
    marks, finding = marks_and_finding(ranking(rows))
    assert marks == {("snip", "Kendall τ"): "best", ("zen", "Kendall τ"): "tie"}
    assert "snip has the highest τ: 0.600 [0.500, 0.700]" in finding
    assert "tied with zen" in finding


@pytest.mark.parametrize(
    ("p_of_random", "words"), [(0.5, "5 other methods, including random"), (0.01, "4 other methods.")]
)
def test_a_finding_with_many_ties_says_whether_random_is_one(p_of_random, words):
    tied = [row(name, 0.15, p_against_best=1) for name in ("zen", "plain", "nwot", "meco")]
    rows = [row("snip", 0.2, p_against_best=1), *tied, row("grasp", -0.3, p_against_best=0.001)]
    _, finding = marks_and_finding(ranking([*rows, row("random", 0, p_against_best=p_of_random)]))
    assert words in finding


def test_merging_replaces_a_suite_in_its_place_and_loses_nothing_to_missing_data():
    def table(suite, benchmark, tier):
        return ranking([], suite=suite, benchmark=benchmark, tier=tier)

    def missing(suite, benchmark):
        return NotRun(suite=suite, benchmark=benchmark, reason="")

    old_tables = [table("a", name, "old") for name in "xyz"]
    earlier = results_of(*old_tables, table("b", "x", "old"), missing("a", "w"), missing("c", "x"), torch="1")
    rerun = results_of(table("a", "w", "new"), table("a", "x", "new"), missing("a", "y"), torch="2")
    merged = rerun.merged_into(earlier)
    summaries = [f"{table.suite}{table.benchmark} {table.tier}" for table in merged.tables]
    assert summaries == ["aw new", "ax new", "ay old", "bx old"]
    assert merged.not_run == [missing("c", "x")]
    assert merged.versions == {"torch": "1, 2"}

    of_another_kind = results_of(missing("a", "x"), search([], suite="b"))
    assert of_another_kind.merged_into(earlier).of(RankingTable) == earlier.tables
    all_replaced = results_of(*old_tables, torch="2").merged_into(results_of(*old_tables, torch="1"))
    assert all_replaced.versions == {"torch": "2"}


def test_a_difference_that_rounds_to_zero_keeps_its_sign():
    interval = Interval(value=-0.0, low=-0.0003, high=0.0003)
    assert format_interval(interval, "+") == "+0.000 [-0.000, +0.000]"
    assert format_interval(interval) == "0.000 [0.000, 0.000]"
