"""These tests check which changes `compare` calls improved, in each kind of table."""

import json
from pathlib import Path

import pandas as pd
import pytest
from benchmark_tables import benchmark_row, benchmark_search
from tables import search

from harness.commands.compare.drift import Rule, compare_results
from harness.commands.compare.findings import exit_code
from harness.experiments.ranking.table import RankingTable
from harness.experiments.search.benchmark.table import BenchmarkSearchTable
from harness.experiments.search.table import SearchTable
from harness.experiments.selection.table import SelectionTable
from harness.experiments.truth.table import TruthTable

NAN = float("nan")
RUNS = {"method": "mine", "seeds": 5, "failed": 2}
SEARCH_ROW = RUNS | {"accuracy": 0.8, "accuracy_low": 0.75, "accuracy_high": 0.85, "auc": 0.8, "passes": 100}
BASE_ROWS = {
    RankingTable: RUNS
    | {"n": 300, "kendall": -0.3, "kendall_low": -0.4, "kendall_high": -0.2, "spearman": -0.4},
    SelectionTable: RUNS | {"n": 15625, "accuracy": 92, "accuracy_low": 91, "accuracy_high": 93, "regret": 2},
    SearchTable: SEARCH_ROW,
    BenchmarkSearchTable: SEARCH_ROW,
    TruthTable: {"arch": "cell", "accuracy": 0.8, "accuracy_2": 0.8, "params": 1000},
}


def write_report(folder, kind, changes, **protocol):
    """Write a report of one table with one row, which is the kind's base row with `changes`."""
    names = {"suite": "suite", kind.comparison_spec.data_field: "data"}
    provenance = {kind.json_key: [protocol | names], "versions": {}, "not_run": []}
    Path(folder, "tables").mkdir(parents=True)
    Path(folder, "provenance.json").write_text(json.dumps(provenance))
    row = names | BASE_ROWS[kind] | changes
    pd.DataFrame([row]).to_csv(Path(folder, f"tables/{kind.main_file()}.csv"), index=False)


def judge(**settings):
    """Compare base/ with new/. Return the exit code, and the verdict on each column that changed."""
    findings = compare_results(Path("base"), Path("new"), Rule(0.01, **settings))
    verdicts = {finding.subject.split(", ")[-1]: finding.verdict for finding in findings}
    return exit_code(findings), {column: verdict for column, verdict in verdicts.items() if verdict != "same"}


@pytest.mark.parametrize(
    ("kind", "changes", "column", "verdict"),
    [
        (RankingTable, {"kendall": -0.1}, "kendall", "improved"),
        (RankingTable, {"kendall": 0.3}, "kendall", "improved"),
        (RankingTable, {"kendall": -0.9}, "kendall", "regression"),
        (RankingTable, {"kendall": NAN}, "kendall", "regression"),
        (RankingTable, {"spearman": 0.1}, "spearman", "improved"),
        (RankingTable, {"spearman": -0.9}, "spearman", "regression"),
        (SelectionTable, {"accuracy": 93.5, "regret": 0.5}, "accuracy", "improved"),
        (SelectionTable, {"accuracy": 90, "regret": 4}, "accuracy", "regression"),
        (SearchTable, {"accuracy": 0.9}, "accuracy", "improved"),
        (SearchTable, {"accuracy": 0.7}, "accuracy", "regression"),
        (SearchTable, {"auc": 0.9}, "auc", "improved"),
        (SearchTable, {"passes": 99}, "passes", "improved"),
        (SearchTable, {"passes": 101}, "passes", "regression"),
        (BenchmarkSearchTable, {"accuracy": 0.9}, "accuracy", "improved"),
        (BenchmarkSearchTable, {"accuracy": 0.7}, "accuracy", "regression"),
        (TruthTable, {"accuracy": 0.9}, "accuracy", "regression"),
        (TruthTable, {"accuracy_2": 0.7}, "accuracy_2", "regression"),
        (TruthTable, {"params": 999}, "params", "regression"),
    ],
)
def test_only_a_better_method_passes_and_either_way_fails_it_too(kind, changes, column, verdict):
    write_report("base", kind, {})
    write_report("new", kind, changes)
    assert judge() == (0 if verdict == "improved" else 1, {column: verdict})
    assert judge(either_way=True) == (1, {column: "regression"})


@pytest.mark.parametrize(
    ("kendall", "verdict"), [(-0.9, "improved"), (0.5, "regression"), (NAN, "regression")]
)
def test_a_kind_may_declare_that_lower_is_better(monkeypatch, kendall, verdict):
    spec = RankingTable.comparison_spec._replace(better="lower")
    monkeypatch.setattr(RankingTable, "comparison_spec", spec)
    write_report("base", RankingTable, {})
    write_report("new", RankingTable, {"kendall": kendall})
    assert judge()[1] == {"kendall": verdict}


def test_a_gain_inside_the_interval_is_an_improvement_only_under_strict():
    write_report("base", RankingTable, {})
    write_report("new", RankingTable, {"kendall": -0.25})
    assert judge() == (0, {"kendall": "moved"})
    assert judge(strict=True) == (0, {"kendall": "improved"})


def test_fewer_failures_always_pass():
    write_report("base", SearchTable, {})
    write_report("new", SearchTable, {"failed": 1})
    assert judge() == (0, {"failed": "improved"})
    assert judge(either_way=True) == (0, {"failed": "moved"})


@pytest.mark.parametrize(
    ("changes", "code", "verdicts"),
    [
        ({"auc": 0.7}, 1, {"accuracy": "improved", "auc": "regression"}),
        ({"passes": 200}, 1, {"accuracy": "improved", "passes": "regression"}),
        ({"failed": 3}, 1, {"accuracy": "not comparable", "failed": "regression"}),
        ({"seeds": 4}, 2, {"accuracy": "not comparable"}),
    ],
)
def test_a_gain_hides_nothing_else_in_its_row(changes, code, verdicts):
    write_report("base", SearchTable, {})
    write_report("new", SearchTable, {"accuracy": 0.9} | changes)
    assert judge() == (code, verdicts)


@pytest.mark.parametrize(
    ("kind", "changes", "code", "verdicts"),
    [
        (RankingTable, {"kendall": 0.3, "failed": 5}, 0, {"kendall": "improved", "failed": "moved"}),
        (
            RankingTable,
            {"kendall": 0.3, "failed": 6},
            1,
            {"kendall": "not comparable", "failed": "regression"},
        ),
        (RankingTable, {"failed": 0}, 0, {"failed": "moved"}),
        (SelectionTable, {"failed": 3}, 1, {"failed": "regression"}),
    ],
)
def test_other_hardware_excuses_a_few_failed_scores_and_no_failed_run(kind, changes, code, verdicts):
    write_report("base", kind, {}, scored_on=["one"])
    write_report("new", kind, changes, scored_on=["another"])
    assert judge() == (code, verdicts)


def test_fewer_passes_do_not_pass_while_other_hardware_leaves_the_accuracy_unjudged():
    write_report("base", SearchTable, {"seeds": 1}, trained_on=["one"])
    write_report("new", SearchTable, {"seeds": 1, "accuracy": 0.1, "passes": 1}, trained_on=["another"])
    assert judge() == (2, {"accuracy": "not comparable: other hardware", "passes": "not comparable"})


def test_fewer_passes_are_no_improvement_beside_a_loss_inside_the_interval():
    write_report("base", SearchTable, {})
    write_report("new", SearchTable, {"accuracy": 0.76, "passes": 1})
    assert judge() == (2, {"accuracy": "moved", "passes": "not comparable"})


def test_other_hardware_does_not_excuse_a_single_search_that_now_fails():
    write_report("base", SearchTable, {"seeds": 1, "failed": 0}, trained_on=["one"])
    write_report("new", SearchTable, {"seeds": 1, "failed": 1, "accuracy": NAN}, trained_on=["another"])
    assert judge() == (1, {"accuracy": "regression", "failed": "regression"})


@pytest.mark.parametrize("table", [search([]), benchmark_search([benchmark_row("darts1", [90, 91])])])
@pytest.mark.parametrize(("base_cells", "code"), [(200, 2), (2000, 0), (None, 0)])
def test_a_search_among_more_cells_is_not_comparable(table, base_cells, code):
    for folder, cells, changes in (("base", base_cells, {}), ("new", 2000, {"accuracy": 0.9})):
        protocol = table.model_copy(update={"scored_cells": cells}).provenance()
        write_report(folder, type(table), changes, **protocol)
    assert judge()[0] == code
