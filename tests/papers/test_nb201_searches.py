"""The published searches in NAS-Bench-201 are judged on made-up tables whose verdicts are known."""

import pytest
from benchmark_tables import benchmark_row, benchmark_search, cell
from tables import results_of

from harness.papers.nb201_methods import PAPER_METHODS
from harness.papers.nb201_searches import METRIC, judge_benchmark_searches
from harness.papers.section import judge, section
from harness.report.published import published

BETA_ACCURACY = "β-DARTS's cell on CIFAR-10 "
"""The published figure is 94.36. The last space keeps CIFAR-100 from matching."""
SMALL_SEARCH = {"cells_per_stage": 1, "stride": 2, "shape": [16, 16, 3], "augment": False, "epochs": 10}
ALL_SKIP = cell(54.3, skips=6)


def verdicts_on(words, *tables):
    verdicts = judge_benchmark_searches(results_of(*tables))
    return [verdict for verdict in verdicts if words in f"{verdict.claim.text} "]


def verdict_on(words, *tables):
    (match,) = verdicts_on(words, *tables)
    return match


def test_every_method_has_a_published_figure():
    assert all(published("nb201/cifar10", method.title, METRIC) for method in PAPER_METHODS)


@pytest.mark.parametrize(
    ("accuracies", "outcome"),
    [
        ([94.1] * 3, "reproduced"),
        ([94.0] * 3, "differs"),
        ([94.36, 94.36, 93.4], "inconclusive"),
        ([94.36, 94.36, None], "inconclusive"),
    ],
)
def test_an_accuracy_on_cifar10_has_a_margin_of_three_tenths(accuracies, outcome):
    verdict = verdict_on(
        BETA_ACCURACY, benchmark_search([benchmark_row("beta-darts", accuracies, epochs=100)])
    )
    assert (verdict.outcome, verdict.claim.published) == (outcome, "94.36 ± 0.00")
    assert "tolerance is 0.3" in verdict.protocol


def test_another_task_has_its_own_accuracies_and_a_wider_margin():
    table = benchmark_search([benchmark_row("beta-darts", [93.8] * 3, epochs=100)])
    verdict = verdict_on("β-DARTS's cell on CIFAR-100", table)
    assert (verdict.outcome, verdict.measured) == ("reproduced", "72.80 [72.80, 72.80]")


def test_a_higher_accuracy_exceeds_a_papers_result_but_not_its_record_of_a_collapse():
    rows = [benchmark_row("gdas", [94.2] * 3, epochs=250), benchmark_row("darts1", [94.2] * 3)]
    assert verdict_on("GDAS's cell on CIFAR-10 ", benchmark_search(rows)).outcome == "exceeded"
    assert verdict_on("V1's cell on CIFAR-10 ", benchmark_search(rows)).outcome == "differs"


@pytest.mark.parametrize(
    ("options", "protocol", "departure"),
    [
        ({}, {}, "epochs 50 (100)"),
        ({"epochs": 100, "strength": 1}, {}, "strength 1.0 (50)"),
        ({"epochs": 100, "cells_per_stage": 1}, {}, "cells_per_stage 1 (5)"),
        ({"epochs": 100}, SMALL_SEARCH, "stride 2 (1)"),
    ],
)
def test_an_accuracy_under_other_settings_is_shown_but_not_judged(options, protocol, departure):
    table = benchmark_search([benchmark_row("beta-darts", [94.3] * 3, **options)], **protocol)
    verdict = verdict_on(BETA_ACCURACY, table)
    assert (verdict.outcome, verdict.measured) == ("not comparable", "94.30 [94.30, 94.30]")
    assert "0.06 below" in verdict.reason
    assert departure in verdict.protocol


def test_a_sequential_method_had_another_budget():
    verdict = verdict_on("REA", benchmark_search([benchmark_row("evolution", [93.92] * 3, "sequential")]))
    assert verdict.outcome == "not comparable"
    assert "10 full trainings" in verdict.protocol


def test_the_row_nearest_to_the_papers_protocol_decides_and_not_the_best():
    small = benchmark_search([benchmark_row("beta-darts", [94.36] * 10)], **SMALL_SEARCH)
    full = benchmark_search([benchmark_row("beta-darts", [93] * 3, epochs=100)])
    assert verdict_on(BETA_ACCURACY, small, full).outcome == "differs"
    assert verdict_on(BETA_ACCURACY, full, small).outcome == "differs"


def test_another_benchmark_and_a_row_without_a_cell_decide_nothing():
    elsewhere = benchmark_search([benchmark_row("beta-darts", [94.36] * 3)], dataset="nb201/cifar10-analog")
    failed = benchmark_search([benchmark_row("beta-darts", [None] * 3)])
    assert verdict_on(BETA_ACCURACY, elsewhere, failed).outcome == "not run"


def test_a_variant_outside_the_suite_has_a_claim_once_it_is_run():
    default = benchmark_row("zero-cost", [93] * 3, "zero-cost")
    naswot = benchmark_row("zero-cost", [93] * 3, "zero-cost", proxies=["nwot"])
    assert verdicts_on("NASWOT", benchmark_search([default])) == []
    assert verdict_on("NASWOT", benchmark_search([default, naswot])).claim.published == "92.81 ± 0.99"


@pytest.mark.parametrize(
    ("skips", "protocol", "outcome"),
    [
        ([6, 6, 6], {}, "reproduced"),
        ([6, 6, 5, 5], SMALL_SEARCH, "reproduced"),
        ([6, 6, 0], {}, "inconclusive"),
        ([6, 6], {}, "inconclusive"),
        ([1, 1, 1], {}, "differs"),
        ([1, 1, 1], SMALL_SEARCH, "not comparable"),
    ],
)
def test_darts_collapses_if_skip_connections_clearly_take_most_edges(skips, protocol, outcome):
    table = benchmark_search([benchmark_row("darts1", [cell(70, count) for count in skips])], **protocol)
    verdict = verdict_on("V1 collapses", table)
    assert verdict.outcome == outcome
    assert f"in {skips.count(6)} of {len(skips)} runs" in verdict.measured


def test_an_average_of_restarts_is_not_taken_for_the_papers_beta_darts():
    table = benchmark_search([benchmark_row("beta-darts", [94.36] * 3, epochs=100, restarts=5)])
    assert verdict_on(BETA_ACCURACY, table).outcome == "not run"


def test_the_collapse_is_sought_in_the_deepest_supernet_and_beta_darts_meets_one_of_its_own_depth():
    rows = [
        benchmark_row("darts1", [94] * 6),
        benchmark_row("darts1", [ALL_SKIP] * 6, cells_per_stage=3),
        benchmark_row("beta-darts", [93] * 6),
    ]
    table = benchmark_search(rows, **SMALL_SEARCH)
    assert verdict_on("V1 collapses", table).outcome == "reproduced"
    verdict = verdict_on("β-DARTS beats", table)
    assert verdict.outcome == "not comparable"
    assert verdict.measured.startswith("-1.00 points")
    assert "we reproduce 1" in section(judge(results_of(table))).finding


@pytest.mark.parametrize(
    ("ours", "rivals", "outcome"),
    [
        ([94] * 6, [93] * 5 + [10], "reproduced"),  # Six wins have a two-sided chance of 1/32.
        ([94] * 5, [93] * 5, "inconclusive"),  # Five have one of 1/16.
        ([94] * 6, [93] * 5 + [94], "inconclusive"),
        ([94] * 6, [94] * 6, "inconclusive"),
        ([94] * 6 + [None], [93] * 7, "inconclusive"),
        ([94] * 9 + [10], [93] * 10, "inconclusive"),
        ([93] * 6, [94] * 6, "differs"),
    ],
)
def test_one_method_beats_another_by_its_share_of_wins_if_the_mean_agrees(ours, rivals, outcome):
    rows = [benchmark_row("beta-darts", ours, epochs=100), benchmark_row("darts1", rivals)]
    assert verdict_on("β-DARTS beats", benchmark_search(rows)).outcome == outcome


def test_darts_pt_meets_the_cell_that_led_when_its_search_ended():
    leading_cells = [cell(94), ALL_SKIP, cell(93), cell(93)]
    row = benchmark_row("darts-pt", [92.3] * 6, leading_cells=leading_cells, epochs=2)
    verdict = verdict_on("own choice", benchmark_search([row]))
    assert verdict.outcome == "reproduced"
    assert verdict.measured.startswith("+38.00 points")
