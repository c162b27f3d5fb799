"""The papers' claims are judged by fixed rules, on made-up results whose verdicts are known."""

import pandas as pd
import pytest
from tables import picks, ranking, results_of, row, search, search_row

from harness.commands.report import frames, render, write_report
from harness.data.benchmarks.registry import BENCHMARKS
from harness.experiments.ranking.rows import Importance, NodeSpread
from harness.papers.parzc.claims import DAGGER_PROXIES
from harness.papers.section import judge, section
from harness.papers.zo_darts_plus.protocol import DATASETS
from harness.rankers.parzc import Parzc
from harness.stats.interval import Interval

SNIP_CLAIM = "ρ of snip on nb201/cifar10 "
"""The published figure is 0.58. The last space keeps nb201/cifar100 from matching."""
TIME_CLAIM = "times as long"


def around(value, margin=0.01):
    return Interval(value=value, low=value - margin, high=value + margin)


def verdict_on(words, *tables):
    """Return the verdict on the one claim whose text contains `words`."""
    (match,) = [verdict for verdict in judge(results_of(*tables)) if words in f"{verdict.claim.text} "]
    return match


def test_with_no_results_every_claim_names_a_command_and_a_source(command):
    verdicts = judge(results_of())
    claims = [verdict.claim for verdict in verdicts]
    assert {verdict.outcome for verdict in verdicts} == {"not run"}
    assert len({claim.text for claim in claims}) == len(claims)
    assert all("(" in claim.source and claim.published for claim in claims)
    suites = {suite for claim in claims for suite in claim.command.partition(" --")[0].split()}
    exit_code, _, _ = command("validate", *suites)
    assert exit_code == 0


def test_a_claim_is_second_hand_exactly_if_its_citation_says_so():
    for verdict in judge(results_of()):
        assert verdict.claim.second_hand == ("Second-hand" in verdict.claim.source), verdict.claim.text


@pytest.mark.parametrize(
    ("rho", "margin", "architectures", "outcome"),
    [
        (0.62, 0.05, 2000, "reproduced"),
        (0.58, 0.051, 2000, "inconclusive"),
        (0.2, 0.051, 2000, "inconclusive"),
        (0.61, 0.01, 2000, "reproduced"),
        (0.55, 0.01, 2000, "reproduced"),
        (0.611, 0.01, 2000, "exceeded"),
        (0.549, 0.01, 2000, "differs"),
        (-0.58, 0.01, 2000, "differs"),
        (0.58, 0.01, 999, "not comparable"),
    ],
)
def test_a_figure_holds_in_the_interval_or_within_three_hundredths(rho, margin, architectures, outcome):
    table = ranking([row("snip", rho, margin=margin)], architectures=architectures)
    verdict = verdict_on(SNIP_CLAIM, table)
    assert (verdict.outcome, verdict.claim.published) == (outcome, "0.58")
    assert verdict.measured.startswith(f"{rho:.3f} [")


@pytest.mark.parametrize(("rho", "words"), [(0.8, "we exceed 1,"), (0.3, "differ on 1,")])
def test_the_summary_tells_a_better_figure_from_a_worse_one(rho, words):
    table = ranking([row("snip", rho, margin=0.01)], architectures=2000)
    assert words in section(judge(results_of(table))).finding


def test_the_largest_sample_decides_and_not_the_nearest():
    near = ranking([row("snip", 0.58, margin=0.01)], architectures=1000)
    far = ranking([row("snip", 0.7, margin=0.01)], architectures=2000)
    assert verdict_on(SNIP_CLAIM, near, far).outcome == "exceeded"
    assert verdict_on(SNIP_CLAIM, far, near).outcome == "exceeded"


@pytest.mark.parametrize("fields", [{"batch_size": None}, {"development": True}])
def test_users_scores_and_development_architectures_decide_nothing(fields):
    table = ranking([row("snip", 0.58)], architectures=2000, **fields)
    assert verdict_on(SNIP_CLAIM, table).outcome == "not run"


def transnas_verdict(task, result):
    """Return the verdict on one row of a ranking of the whole macro space."""
    benchmark = BENCHMARKS[f"transnas-macro/{task}"]
    truth = {"benchmark": benchmark.name, "truth": benchmark.description, "metric": benchmark.metric}
    table = ranking([result], architectures=benchmark.size, population=benchmark.size, **truth)
    return verdict_on(f"ρ of {result.method} on {benchmark.name} ", table)


@pytest.mark.parametrize(
    ("task", "method", "rho", "outcome"),
    [
        ("class_scene", "nwot", 0.89, "not comparable"),
        ("class_scene", "nwot", 0.2, "not comparable"),
        ("class_scene", "flops", 0.85, "reproduced"),
        ("normal", "flops", 0.76, "not comparable"),  # The published count includes the decoder.
    ],
)
def test_scores_of_other_images_or_heads_decide_nothing(task, method, rho, outcome):
    verdict = transnas_verdict(task, row(method, rho, margin=0.01))
    assert verdict.outcome == outcome
    assert verdict.measured.startswith(f"{rho:.3f} [")


def test_a_verdict_names_the_tasks_metric_and_why_a_proxy_is_not_applicable():
    verdict = transnas_verdict("normal", row("snip", None, not_applicable="the loss needs normals"))
    assert (verdict.outcome, verdict.measured) == ("not comparable", "not applicable")
    assert "needs normals" in verdict.reason
    assert "SSIM" in verdict.protocol
    assert "validation" in verdict.protocol
    assert "accuracy" not in verdict.protocol


def test_parzcs_figure_is_judged_at_one_label_count_even_if_another_is_nearer():
    papers_split = {"method": "parzc-graph[split=architecture]", "split": "architecture", "margin": 0.01}
    rows = [
        row("parzc-graph", 0.706, labels=156, n=1200, split="function"),
        row(tau=0.706, labels=78, n=2000 - 78, **papers_split),
        row(tau=0.8, labels=156, n=2000 - 156, **papers_split),
    ]
    verdict = verdict_on("τ of parzc-graph on nb201/cifar10 with 156", ranking(rows, architectures=2000))
    assert (verdict.outcome, verdict.measured) == ("exceeded", "0.800 [0.790, 0.810]")


@pytest.mark.parametrize(
    ("change", "outcome"), [(-0.05, "reproduced"), (-0.005, "inconclusive"), (0.05, "differs")]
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
    variant = row(Parzc(**option).label, 0.6, labels=78, control="parzc", kendall_change=around(change))
    verdict = verdict_on(words, ranking([variant], architectures=2000))
    assert verdict.outcome == outcome
    assert verdict.measured.startswith(f"Δτ {-change:+.3f}")


@pytest.mark.parametrize(
    ("smallest_change", "outcome"), [(0.02, "reproduced"), (0.005, "inconclusive"), (-0.1, "differs")]
)
def test_the_dagger_must_improve_every_proxy(smallest_change, outcome):
    changes = dict.fromkeys(DAGGER_PROXIES, 0.2) | {"grasp": smallest_change, "a_plugin": -0.3}
    rows = {
        proxy: row(f"parzc-dagger:{proxy}", 0.5, control=proxy, kendall_change=around(change))
        for proxy, change in changes.items()
    }
    all_rows = list(rows.values())
    verdict = verdict_on("ParZC†", ranking(all_rows, architectures=2000))
    assert verdict.outcome == outcome
    assert f"from {smallest_change:+.3f}" in verdict.measured
    assert verdict_on("ParZC†", ranking([rows["snip"]], architectures=2000)).outcome == "not comparable"
    assert "too small" in verdict_on("ParZC†", ranking(all_rows, architectures=200)).reason
    assert verdict_on("ParZC†", ranking(all_rows, architectures=2000, benchmark="a.csv")).outcome == "not run"


@pytest.mark.parametrize(
    ("changes", "outcome"), [((-0.05, 0), "inconclusive"), ((0, 0.05), "differs"), ((0.05, -0.05), "differs")]
)
def test_one_refuted_case_outweighs_an_open_one_and_an_open_one_the_confirmed(changes, outcome):
    rows = [
        row("parzc[mixer=none]", 0.6, labels=labels, control="parzc", kendall_change=around(change))
        for labels, change in zip((78, 156), changes, strict=True)
    ]
    assert verdict_on("mixer", ranking(rows, architectures=2000)).outcome == outcome


@pytest.mark.parametrize(("difference", "outcome"), [(0.2, "reproduced"), (-0.2, "differs")])
def test_deep_nodes_matter_more_if_their_share_is_clearly_larger(difference, outcome):
    importance = Importance(method="parzc", labels=78, shares=[], deep_less_shallow=around(difference))
    assert verdict_on("Deep", ranking([], architectures=2000, importances=[importance])).outcome == outcome


def test_a_claim_that_no_figure_could_refute_is_measured_and_not_judged():
    spread = NodeSpread(proxy="snip", by_depth=[], overall=around(0.3))
    verdict = verdict_on("uncertain", ranking([], node_spreads=[spread]))
    assert (verdict.outcome, verdict.measured) == ("not comparable", "snip 0.300 [0.290, 0.310]")


@pytest.mark.parametrize(
    ("architectures", "accuracy", "outcome"),
    [(15_625, 94.1, "reproduced"), (15_625, 94.0, "differs"), (2000, 94.36, "not comparable")],
)
def test_parzcs_pick_is_judged_on_the_whole_space(architectures, accuracy, outcome):
    table = picks({"parzc": around(accuracy)}, architectures=architectures)
    assert verdict_on("pick on nb201/cifar10 ", table).outcome == outcome


@pytest.mark.parametrize(
    ("ratio", "epochs", "outcome"),
    [(2.75, 50, "reproduced"), (3.4, 50, "exceeded"), (2.6, 50, "not comparable"), (3, 10, "not comparable")],
)
def test_a_time_ratio_holds_within_a_tenth(ratio, epochs, outcome):
    rows = [search_row("zo-darts+", 0.8), search_row("darts2", 0.8, seconds=100 * ratio)]
    verdict = verdict_on(TIME_CLAIM, search(rows, epochs=epochs))
    assert verdict.outcome == outcome
    assert verdict.measured.startswith(f"{ratio:.2f}")


def test_only_all_five_data_sets_refute_a_time_ratio():
    rows = [search_row("zo-darts+", 0.8), search_row("darts2", 0.8, seconds=260)]
    tables = [search(rows, dataset=dataset) for dataset in DATASETS]
    assert verdict_on(TIME_CLAIM, *tables).outcome == "differs"


def test_a_time_ratio_over_several_data_sets_says_whether_it_is_the_highest_or_the_mean():
    def timed(dataset, seconds):
        rivals = [search_row(rival, 0.8, seconds) for rival in ("darts2", "zo-darts")]
        return search([search_row("zo-darts+", 0.8), *rivals], dataset=dataset)

    tables = timed("organamnist", 260), timed("breastmnist", 200)
    assert "2.60] on organamnist, the highest of 2" in verdict_on(TIME_CLAIM, *tables).measured
    mean = verdict_on("17.2%", *tables).measured
    assert (mean[:4], "on breastmnist and organamnist together" in mean) == ("2.30", True)


def test_a_time_ratio_needs_shared_seeds_and_equal_load_but_not_the_longest_retraining():
    zo_darts = search_row("zo-darts+", 0.8)
    darts = search_row("darts2", 0.8, seconds=300)
    tables = search([zo_darts, darts]), search([zo_darts], retrain_epochs=600)
    assert verdict_on(TIME_CLAIM, *tables).outcome == "reproduced"

    zo_darts.runs[0].found.busy_core_seconds = 100
    darts.runs[0].found.busy_core_seconds = 600
    assert "load differed" in verdict_on(TIME_CLAIM, *tables).reason

    zo_darts.runs[0].found.busy_core_seconds = 200
    darts.runs[1].found = darts.runs[2].found = None
    assert "single seed" in verdict_on(TIME_CLAIM, *tables).reason

    zo_darts.runs[0].found = None
    assert verdict_on(TIME_CLAIM, *tables).outcome == "not run"


def test_a_correlation_that_failed_is_not_called_not_run():
    verdict = verdict_on(SNIP_CLAIM, ranking([row("snip", None)], architectures=2000))
    assert (verdict.outcome, verdict.measured) == ("not comparable", "undefined")


def test_seconds_from_different_machines_give_no_verdict():
    rows = [search_row("zo-darts+", 0.8), search_row("darts2", 0.8, seconds=300, time_ratio=None)]
    assert verdict_on(TIME_CLAIM, search(rows)).outcome == "not run"


@pytest.mark.parametrize(
    ("zero_share", "outcome"), [(0.7, "reproduced"), (0.505, "inconclusive"), (0.03, "differs")]
)
def test_probabilities_are_sparse_if_half_of_them_end_at_zero(zero_share, outcome):
    table = search([search_row("zo-darts+", 0.8, zeros=around(zero_share))])
    assert verdict_on("sparse", table).outcome == outcome


def test_sparsity_is_shown_beside_the_authors_variant_and_the_control():
    rows = [
        search_row("zo-darts+", 0.8, zeros=around(0.1), control="zo-darts+[random_sign]"),
        search_row("zo-darts+[twin=authors]", 0.8, zeros=around(0.2)),
        search_row("zo-darts+[random_sign]", 0.8, zeros=around(0.3)),
        search_row("zo-darts", 0.8, zeros=around(0.4)),
    ]
    measured = verdict_on("sparse", search(rows)).measured
    assert "[twin=authors] 0.20" in measured
    assert "[random_sign] 0.30" in measured
    assert "0.40" not in measured


@pytest.mark.parametrize(
    ("gap", "margin", "seeds", "outcome"),
    [
        (0.1, 0.01, 3, "exceeded"),
        (0.04, 0.05, 3, "inconclusive"),
        (-0.035, 0.01, 3, "inconclusive"),
        (-0.015, 0.01, 3, "reproduced"),
        (0.04, 0.14, 3, "inconclusive"),
        (-0.05, 0.06, 3, "inconclusive"),
        (-0.05, 0.01, 3, "differs"),
        (0, 0.01, 1, "inconclusive"),
    ],
)
def test_matching_a_rival_needs_an_interval_inside_the_margin(gap, margin, seeds, outcome):
    differences = {"darts2": around(0), "milenas": around(gap, margin), "zo-darts": around(0)}
    rivals = [search_row(name, 0.8, seeds=seeds) for name in differences]
    table = search([search_row("zo-darts+", 0.8, seeds=seeds, over=differences), *rivals])
    assert verdict_on("in accuracy on breastmnist", table).outcome == outcome


@pytest.mark.parametrize(("gap", "outcome"), [(0, "inconclusive"), (-0.05, "differs")])
def test_a_rival_with_one_successful_run_leaves_matching_open_unless_another_refutes_it(gap, outcome):
    differences = {"darts2": around(gap), "milenas": around(0), "zo-darts": around(0)}
    rivals = [search_row(name, 0.8) for name in differences]
    for run in rivals[1].runs[1:]:
        run.accuracy = None
    table = search([search_row("zo-darts+", 0.8, over=differences), *rivals])
    verdict = verdict_on("in accuracy on breastmnist", table)
    assert verdict.outcome == outcome
    assert ("milenas failed under 2 of 3 seeds" in verdict.reason) == (outcome == "inconclusive")


@pytest.mark.parametrize(
    ("accuracy", "retrain_epochs", "outcome"),
    [
        (0.9, 300, "reproduced"),
        (0.9, 30, "reproduced"),
        (0.8, 300, "differs"),
        (0.845, 300, "inconclusive"),
        (0.87, 300, "inconclusive"),
        (0.85, 30, "inconclusive"),
        (0.8, 30, "not comparable"),
    ],
)
def test_a_loss_to_a_published_network_counts_only_at_the_papers_budget(accuracy, retrain_epochs, outcome):
    table = search([search_row("zo-darts+", accuracy)], retrain_epochs=retrain_epochs)
    verdict = verdict_on("ResNet-18's accuracy on breastmnist", table)
    assert (verdict.outcome, verdict.claim.published) == (outcome, "0.863 at 28 px; 0.833 at 224 px")


@pytest.mark.parametrize(
    ("accuracies", "outcome"),
    [([0.97] * 3, "reproduced"), ([0.6] * 3, "differs"), ([0.97, 0.97, 0.5], "not comparable")],
)
def test_three_of_five_data_sets_decide_the_automl_claim(accuracies, outcome):
    tables = [
        search([search_row("zo-darts+", accuracy)], dataset=dataset)
        for dataset, accuracy in zip(DATASETS[:3], accuracies, strict=True)
    ]
    assert verdict_on("AutoKeras", *tables).outcome == outcome


def test_the_automl_claim_names_a_loss_that_our_budget_keeps_from_counting():
    table = search([search_row("zo-darts+", 0.85)], dataset="pneumoniamnist", retrain_epochs=25)
    reason = verdict_on("Google AutoML", table).reason
    assert "On pneumoniamnist: Our whole 95% interval is below" in reason
    assert "no result on breastmnist, organamnist, organsmnist and octmnist" in reason


def test_a_second_hand_figure_says_so_beside_its_verdict():
    rows = [row("parzc-graph", 0.7, labels=156, n=2000 - 156), row("snip", 0.58, margin=0.01)]
    _, *topic_grids = section(judge(results_of(ranking(rows, architectures=2000)))).grids
    lines = [line for grid in topic_grids for line in grid.rows]
    assert len(lines) == 3
    for claim_text, *_, reason in lines:
        assert ("second-hand" in reason) == ("parzc-graph" in claim_text)


def test_a_report_opens_with_the_verdicts_once_a_claim_is_decided(tmp_path):
    write_report(results_of(ranking([row("snip", 0.58, margin=0.01)], architectures=2000)), tmp_path)
    table = pd.read_csv(tmp_path / "tables/verdicts.csv")
    assert list(table)[:6] == ["claim", "source", "published", "measured", "verdict", "reason"]
    assert (table.verdict == "reproduced").sum() == 1
    for page in ("report.md", "report.html"):
        assert "correlations, we reproduce 1" in (tmp_path / page).read_text(encoding="utf-8")


def test_a_report_that_decides_no_claim_has_verdicts_only_in_its_csv_file():
    results = results_of(ranking([row("snip", 0.58)], architectures=60))
    assert set(frames(results)["verdicts"].verdict) == {"not comparable", "not run"}
    assert "claims" not in render(results)


def test_more_wins_than_claimed_exceed_the_automl_claim():
    tables = [search([search_row("zo-darts+", 0.97)], dataset=dataset) for dataset in DATASETS[:4]]
    assert verdict_on("AutoKeras", *tables).outcome == "exceeded"


def test_the_papers_suite_decides_at_a_smaller_scale_unless_a_table_has_the_whole_budget():
    def timed(ratio, **fields):
        return search([search_row("zo-darts+", 0.8), search_row("darts2", 0.8, 100 * ratio)], **fields)

    ours = timed(3.5, suite="zo-darts-plus", skeleton="compact", retrain_epochs=100)
    verdict = verdict_on(TIME_CLAIM, ours, timed(3, retrain_epochs=30))
    assert (verdict.outcome, "smaller scale" in verdict.reason) == ("exceeded", True)
    assert "compact skeleton" in verdict.protocol
    assert verdict_on(TIME_CLAIM, ours, timed(3)).outcome == "reproduced"


@pytest.mark.parametrize(("alpha_steps", "outcome"), [(80, "differs"), (79, "not comparable")])
def test_a_smaller_search_refutes_sparsity_only_with_as_many_steps_as_one_of_the_papers(alpha_steps, outcome):
    searched = search_row("zo-darts+", 0.8, zeros=around(0.1))
    searched.runs[0].found.alpha_steps = alpha_steps
    assert verdict_on("sparse", search([searched], search_epoch_images=64)).outcome == outcome


@pytest.mark.parametrize(("cap", "outcome"), [(311, "not comparable"), (312, "differs")])
def test_a_cap_on_a_search_epoch_is_a_departure_only_below_half_of_the_images(cap, outcome):
    table = search([search_row("zo-darts+", 0.8)], search_epoch_images=cap)
    assert verdict_on("ResNet-18's accuracy on breastmnist", table).outcome == outcome


@pytest.mark.parametrize("cap", ["search_epoch_images", "epoch_images"])
def test_a_loss_under_shortened_epochs_does_not_count(cap):
    table = search([search_row("zo-darts+", 0.8)], **{cap: 64})
    assert verdict_on("ResNet-18's accuracy on breastmnist", table).outcome == "not comparable"
