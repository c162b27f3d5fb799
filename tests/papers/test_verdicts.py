import pandas as pd
import pytest
from tables import picks, ranking, results_of, row, search, search_row

from harness.commands.report import write_report
from harness.experiments.ranking.rows import Importance, NodeSpread
from harness.papers.parzc import DAGGER_PROXIES
from harness.papers.section import judge, section
from harness.papers.zo_darts_plus import DATASETS
from harness.rankers.parzc import Parzc
from harness.stats.interval import Interval


def around(value, margin=0.01):
    return Interval(value=value, low=value - margin, high=value + margin)


def verdict(words, *tables):
    (found,) = [its for its in judge(results_of(*tables)) if words in f"{its.claim.text} "]
    return found


def test_with_no_results_every_claim_names_a_command_and_a_source(command):
    verdicts = judge(results_of())
    assert {its.outcome for its in verdicts} == {"not run"}
    assert len({its.claim.text for its in verdicts}) == len(verdicts)
    assert all("(" in its.claim.source and its.claim.published for its in verdicts)
    suites = {suite for its in verdicts for suite in its.claim.command.partition(" --")[0].split()}
    assert command("validate", *suites)[0] == 0


@pytest.mark.parametrize(
    ("rho", "margin", "cells", "outcome"),
    [
        (0.66, 0.09, 2000, "reproduced"),
        (0.61, 0.01, 2000, "reproduced"),
        (0.55, 0.01, 2000, "reproduced"),
        (0.611, 0.01, 2000, "differs"),
        (-0.58, 0.01, 2000, "differs"),
        (0.58, 0.01, 999, "not comparable"),
    ],
)
def test_a_figure_holds_in_the_interval_or_within_three_hundredths(rho, margin, cells, outcome):
    table = ranking([row("snip", rho, margin=margin)], architectures=cells)
    found = verdict("ρ of snip on nb201/cifar10 ", table)
    assert (found.outcome, found.claim.published) == (outcome, "0.58")
    assert found.measured.startswith(f"{rho:.3f} [")


def test_the_largest_sample_decides_and_not_the_kindest():
    near, far = (
        ranking([row("snip", rho, margin=0.01)], architectures=n) for rho, n in [(0.58, 1000), (0.7, 2000)]
    )
    assert {verdict("ρ of snip on nb201/cifar10 ", *its).outcome for its in [(near, far), (far, near)]} == {
        "differs"
    }


@pytest.mark.parametrize("fields", [{"batch_size": None}, {"development": True}])
def test_users_scores_and_development_cells_decide_nothing(fields):
    table = ranking([row("snip", 0.58)], architectures=2000, **fields)
    assert verdict("ρ of snip on nb201/cifar10 ", table).outcome == "not run"


def test_parzcs_figure_is_judged_at_one_label_count_even_if_another_is_nearer():
    papers = {"method": "parzc-graph[split=architecture]", "split": "architecture", "margin": 0.01}
    rows = [row(tau=tau, labels=count, n=2000 - count, **papers) for count, tau in [(78, 0.706), (156, 0.8)]]
    rows.insert(0, row("parzc-graph", 0.706, labels=156, n=1200, split="function"))
    found = verdict("τ of parzc-graph on nb201/cifar10 with 156", ranking(rows, architectures=2000))
    assert (found.outcome, found.measured) == ("differs", "0.800 [0.790, 0.810]")


@pytest.mark.parametrize(
    ("change", "outcome"), [(-0.05, "reproduced"), (-0.005, "differs"), (0.05, "differs")]
)
@pytest.mark.parametrize(
    ("option", "words"),
    [
        ({"loss": "mse"}, "squared"),
        ({"loss": "pairwise"}, "pairwise"),
        ({"bayesian": False}, "Bayesian"),
        ({"mixer": "none"}, "mixer"),
    ],
)
def test_a_part_helps_if_its_removal_clearly_harms(option, words, change, outcome):
    without = row(Parzc(**option).label, 0.6, labels=78, control="parzc", kendall_change=around(change))
    found = verdict(words, ranking([without], architectures=2000))
    assert (found.outcome, found.measured[:9]) == (outcome, f"Δτ {-change:+.3f}")


@pytest.mark.parametrize(("least", "outcome"), [(0.02, "reproduced"), (0.005, "differs"), (-0.1, "differs")])
def test_the_dagger_must_improve_every_proxy(least, outcome):
    rows = [
        row(f"parzc-dagger:{proxy}", 0.5, control=proxy, kendall_change=around(change))
        for proxy, change in (dict.fromkeys(DAGGER_PROXIES, 0.2) | {"grasp": least, "own": -0.3}).items()
    ]
    found = verdict("ParZC†", ranking(rows, architectures=2000))
    assert (found.outcome, f"from {least:+.3f}" in found.measured) == (outcome, True)
    one = [its for its in rows if its.control == "snip"]
    assert verdict("ParZC†", ranking(one, architectures=2000)).outcome == "not comparable"
    assert verdict("ParZC†", ranking(rows, architectures=2000, benchmark="own.csv")).outcome == "not run"


@pytest.mark.parametrize(("lead", "outcome"), [(0.2, "reproduced"), (-0.2, "differs")])
def test_deep_nodes(lead, outcome):
    importance = Importance(method="parzc", labels=78, shares=[], deep_less_shallow=around(lead))
    assert verdict("Deep", ranking([], architectures=2000, importances=[importance])).outcome == outcome


def test_a_claim_that_no_figure_could_refute_is_measured_and_not_judged():
    spread = NodeSpread(proxy="snip", by_depth=[], overall=around(0.3))
    found = verdict("uncertain", ranking([], node_spreads=[spread]))
    assert (found.outcome, found.measured) == ("not comparable", "snip 0.300 [0.290, 0.310]")


@pytest.mark.parametrize(
    ("cells", "accuracy", "outcome"),
    [(15_625, 94.34, "reproduced"), (15_625, 94.2, "differs"), (2000, 94.36, "not comparable")],
)
def test_parzcs_pick_is_judged_on_the_whole_space(cells, accuracy, outcome):
    table = picks({"parzc": around(accuracy)}, architectures=cells)
    assert verdict("pick on nb201/cifar10 ", table).outcome == outcome


@pytest.mark.parametrize(
    ("ratio", "epochs", "outcome"),
    [(2.75, 50, "reproduced"), (2.6, 50, "not comparable"), (3, 10, "not comparable")],
)
def test_a_time_ratio_holds_within_a_tenth(ratio, epochs, outcome):
    rows = [search_row("zo-darts+", 0.8), search_row("darts2", 0.8, seconds=100 * ratio)]
    found = verdict("times as long", search(rows, epochs=epochs))
    assert (found.outcome, found.measured[:4]) == (outcome, f"{ratio:.2f}")


def test_only_all_five_sets_refute_a_time_ratio():
    rows = [search_row("zo-darts+", 0.8), search_row("darts2", 0.8, seconds=260)]
    assert verdict("times as long", *(search(rows, dataset=name) for name in DATASETS)).outcome == "differs"


def test_a_time_ratio_needs_shared_seeds_and_equal_load_but_not_the_longest_retraining():
    own, rival = search_row("zo-darts+", 0.8), search_row("darts2", 0.8, seconds=300)
    tables = search([own, rival]), search([own], retrain_epochs=600)
    assert verdict("times as long", *tables).outcome == "reproduced"
    own.runs[0].found.busy_core_seconds, rival.runs[0].found.busy_core_seconds = 100, 600
    assert "load differed" in verdict("times as long", *tables).reason
    own.runs[0].found.busy_core_seconds = 200
    rival.runs[1].found = rival.runs[2].found = None
    assert verdict("times as long", *tables).reason == "One seed decides nothing."
    own.runs[0].found = None
    assert verdict("times as long", *tables).outcome == "not run"


def test_a_correlation_that_failed_is_not_called_not_run():
    found = verdict("ρ of snip on nb201/cifar10 ", ranking([row("snip", None)], architectures=2000))
    assert (found.outcome, found.measured) == ("not comparable", "undefined")


def test_seconds_from_different_machines_give_no_verdict():
    rows = [search_row("zo-darts+", 0.8), search_row("darts2", 0.8, seconds=300, time_ratio=None)]
    assert verdict("times as long", search(rows)).outcome == "not run"


@pytest.mark.parametrize(("zeros", "outcome"), [(0.7, "reproduced"), (0.03, "differs")])
def test_sparsity(zeros, outcome):
    assert verdict("sparse", search([search_row("zo-darts+", 0.8, zeros=around(zeros))])).outcome == outcome


@pytest.mark.parametrize(
    ("gap", "margin", "seeds", "outcome"),
    [
        (0.1, 0.01, 3, "differs"),
        (0.04, 0.05, 3, "not comparable"),
        (-0.035, 0.01, 3, "not comparable"),
        (-0.015, 0.01, 3, "reproduced"),
        (0.04, 0.14, 3, "not comparable"),
        (-0.05, 0.06, 3, "not comparable"),
        (-0.05, 0.01, 3, "differs"),
        (0, 0.01, 1, "not comparable"),
    ],
)
def test_matching_the_other_searches(gap, margin, seeds, outcome):
    over = {"darts2": around(0), "milenas": around(gap, margin), "zo-darts": around(0)}
    table = search(
        [
            search_row("zo-darts+", 0.8, seeds=seeds, over=over),
            *(search_row(name, 0.8, seeds=seeds) for name in over),
        ]
    )
    assert verdict("in accuracy on breastmnist", table).outcome == outcome


@pytest.mark.parametrize(
    ("accuracy", "retrain_epochs", "outcome"),
    [
        (0.9, 300, "reproduced"),
        (0.9, 30, "reproduced"),
        (0.84, 300, "differs"),
        (0.87, 300, "not comparable"),
        (0.84, 30, "not comparable"),
    ],
)
def test_a_loss_to_a_published_network_counts_only_at_the_papers_budget(accuracy, retrain_epochs, outcome):
    table = search([search_row("zo-darts+", accuracy)], retrain_epochs=retrain_epochs)
    found = verdict("ResNet-18's accuracy on breastmnist", table)
    assert (found.outcome, found.claim.published) == (outcome, "0.863 at 28 px; 0.833 at 224 px")


@pytest.mark.parametrize(
    ("accuracies", "outcome"),
    [([0.97] * 3, "reproduced"), ([0.6] * 3, "differs"), ([0.97, 0.97, 0.5], "not comparable")],
)
def test_three_of_five_sets_decide_the_automl_claim(accuracies, outcome):
    names = ["breastmnist", "pneumoniamnist", "organamnist"]
    tables = [
        search([search_row("zo-darts+", a)], dataset=name) for name, a in zip(names, accuracies, strict=True)
    ]
    assert verdict("AutoKeras", *tables).outcome == outcome


def test_a_second_hand_figure_says_so_beside_its_verdict():
    rows = [row("parzc-graph", 0.7, labels=156, n=2000 - 156), row("snip", 0.58)]
    grids = section(judge(results_of(ranking(rows, architectures=2000)))).grids[1:]
    said = {line[0].split()[3]: "second-hand" in line[-1] for grid in grids for line in grid.rows}
    assert said == {"parzc-graph": True, "snip": False}


@pytest.mark.parametrize(("cells", "shown"), [(2000, True), (60, False)])
def test_a_report_opens_with_the_verdicts_once_there_are_any(tmp_path, cells, shown):
    write_report(results_of(ranking([row("snip", 0.58)], architectures=cells)), tmp_path)
    table = pd.read_csv(tmp_path / "tables/verdicts.csv")
    assert list(table)[:6] == ["claim", "source", "published", "measured", "verdict", "reason"]
    assert (table.verdict == "reproduced").sum() == shown
    pages = [(tmp_path / name).read_text(encoding="utf-8") for name in ("report.md", "report.html")]
    assert ["correlations: 1 reproduced" in page for page in pages] == [shown, shown]
