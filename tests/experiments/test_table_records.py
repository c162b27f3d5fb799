"""Search and selection tables show their costs, and write a row for each training that a method asked for."""

import json
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest
from tables import picks, results_of, search, search_row

from harness.commands.report import frames
from harness.evaluators.base import Trial
from harness.experiments.search.rows import SearchRun
from harness.experiments.selection.rows import Trace
from harness.optimizers.base import Found
from harness.stats.interval import Interval

TRIALS = [
    Trial(architecture=cells.DEEP, short=True, val_accuracy=95, seconds=1, cost_trainings=0.06),
    Trial(architecture=cells.MIXED, val_accuracy=90, seconds=10, cost_trainings=1),
    Trial(architecture=cells.DEEP, val_accuracy=80, seconds=None, cost_trainings=2),
]


def sequential_row():
    """Return a method whose first seed made three trials, whose second made two, and whose third failed."""
    runs = []
    for seed, (trials, cost) in enumerate([(TRIALS, 3.06), (TRIALS[:2], 1.06)]):
        found = Found(architecture=cells.MIXED, seconds=11, trials=trials)
        runs.append(SearchRun(seed=seed, status="ok", found=found, accuracy=0.9, cost_trainings=cost))
    runs.append(SearchRun(seed=2, status="error"))
    return search_row("evolution", 0.9, pass_ratio=None).model_copy(update={"runs": runs})


def grid_entries(table, caption_word):
    """Return the entries of the grid with this word in its caption, indexed by method."""
    (grid,) = (grid for grid in table.section().grids if caption_word in grid.caption.lower())
    return pd.DataFrame(grid.rows, columns=grid.headers).set_index("Method")


def test_a_searchs_trials_have_cumulative_costs_and_the_best_full_training_so_far():
    trials = frames(results_of(search([sequential_row()], budget=4)))["search_trials"]
    assert list(trials.seed) == [0, 0, 0, 1, 1]
    assert list(trials["query"]) == [1, 2, 3, 1, 2]
    first_seed = trials[trials.seed == 0]
    assert list(first_seed.arch) == [cells.DEEP, cells.MIXED, cells.DEEP]
    assert list(first_seed.short) == [True, False, False]
    np.testing.assert_allclose(first_seed.val_accuracy, [95, 90, 80])
    np.testing.assert_allclose(first_seed.best_val_accuracy, [np.nan, 90, 90])
    np.testing.assert_allclose(first_seed.seconds, [1, 11, np.nan])
    np.testing.assert_allclose(trials.cost_trainings, [0.06, 1.06, 3.06, 0.06, 1.06])


def test_a_search_shows_its_budget_its_mean_cost_and_its_trials():
    zero_cost = search_row("zero-cost", 0.8, seeds=1)
    zero_cost.runs[0].cost_trainings = 0.00123
    table = search([sequential_row(), zero_cost], budget=4)
    tables = frames(results_of(table))
    np.testing.assert_allclose(tables["search"].cost_trainings, [2.06, 0.00123])
    np.testing.assert_allclose(tables["search_runs"].cost_trainings, [3.06, 1.06, np.nan, 0.00123])
    assert list(tables["search"].budget) == [4, 4]
    assert "4 trainings" in table.section().protocol["Budget"]
    costs = grid_entries(table, "cost")
    assert list(costs["Trials"]) == ["2.5", ""]
    assert list(costs["Cost in trainings"]) == ["2.06", "0.00123"]
    assert "Passes" not in costs


def test_a_search_without_a_supernet_draws_its_cells_and_no_probabilities():
    pictures = search([sequential_row()], budget=4).figures("stem")
    assert [picture.name for picture in pictures] == ["stem-cells", "stem-time"]


def write_files_to_compare(folder, budget, older_release=False):
    """Write the two files of a search report that `compare` reads. A whole report is slow to draw."""
    results = results_of(search([sequential_row()], budget=budget))
    provenance = results.dump(lambda table: table.provenance())
    rows = frames(results)["search"]
    if older_release:
        del provenance["searches"][0]["budget"]
        rows = rows.drop(columns=["budget", "cost_trainings"])
    Path(folder, "tables").mkdir(parents=True)
    Path(folder, "provenance.json").write_text(json.dumps(provenance))
    rows.to_csv(Path(folder, "tables/search.csv"), index=False)


def test_compare_refuses_another_budget_and_accepts_a_report_without_one(command):
    for folder, budget in {"four": 4, "eight": 8, "none": None}.items():
        write_files_to_compare(folder, budget)
    write_files_to_compare("old", None, older_release=True)
    code, printed, _ = command("compare", "four", "eight")
    assert code == 2
    assert "budget" in printed
    assert [command("compare", base, "eight")[0] for base in ("none", "old")] == [0, 0]


@pytest.fixture
def selection():
    trace = Trace(
        method="halving",
        budget=100,
        seed=7,
        architectures=["a", "b"],
        short=[True, False],
        val_accuracies=[80, 90],
        regrets=[None, 0.5],
        cost_trainings=[0.06, 1.06],
        train_seconds=[None, None],
    )
    accuracy = Interval(value=94, low=93.9, high=94.1)
    table = picks({"halving": accuracy, "untimed": accuracy}, traces=[trace])
    halving, untimed = table.rows
    halving.cost_trainings, halving.train_seconds, halving.percentile = 101.5, 7200, 99.5
    untimed.cost_trainings = 0.00123
    return table


def test_a_selection_writes_its_regret_after_every_query(selection):
    regret = frames(results_of(selection))["regret"]
    assert regret.to_csv(index=False).splitlines() == [
        "suite,benchmark,method,budget,seed,draw,query,arch,short,"
        "val_accuracy,regret,cost_trainings,train_seconds,metric",
        'mine,nb201/cifar10,halving,100,7,0,1,a,True,80.0,,0.06,,"accuracy, in percent"',
        'mine,nb201/cifar10,halving,100,7,0,2,b,False,90.0,0.5,1.06,,"accuracy, in percent"',
    ]
    assert "halving" not in json.dumps(selection.provenance())


def test_a_selection_shows_its_cost_beside_the_hours(selection):
    rows = frames(results_of(selection))["selection"]
    assert list(rows.columns[-3:]) == ["cost_trainings", "percentile", "metric"]
    np.testing.assert_allclose(rows[["cost_trainings", "percentile"]], [[101.5, 99.5], [0.00123, np.nan]])
    assert list(grid_entries(selection, "cost")["100 trained"]) == ["101.5 (2.00 h)", "0.00123"]
