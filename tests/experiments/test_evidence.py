"""A search table names no winner without evidence, and compares nothing with a network that did not learn."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from small_images import write_npz, write_search
from tables import results_of, search, search_row

import harness
from harness.commands.report import frames
from harness.core.status import Status
from harness.evaluators.tasks import TrainTask
from harness.execution.task import Result
from harness.experiments.search.rows import SearchRun
from harness.experiments.search.table import SearchTable
from harness.optimizers import OPTIMIZERS, RandomCell
from harness.papers.section import judge
from harness.report.documents import Page
from harness.stats.interval import Interval
from harness.training.jobs import Trained

BREAST_MAJORITY = 114 / 156


def around(value, margin=0.01):
    return Interval(value=value, low=value - margin, high=value + margin)


def table_of(accuracies, margin=0.01, seeds=3, **fields):
    """Return a BreastMNIST table whose rows claim every difference and percentile, supported or not."""
    percentiles = {}
    if "random_cells" in fields:
        percentiles = {
            "percentile": around(90),
            "random_search": around(60),
            "over_random_search": around(30),
        }
    rows = []
    for method, accuracy in accuracies.items():
        gains = {
            other: around(accuracy - accuracies[other], margin) for other in accuracies if other != method
        }
        rows.append(search_row(method, accuracy, seeds=seeds, over=gains, **percentiles))
    defaults = {"majority": BREAST_MAJORITY, "random_search": [(9, around(60))]}
    return search(rows, **defaults | fields)


def marks(table):
    """Return "best" or "tie" for each method that the grid of accuracies marks."""
    (grid,) = (grid for grid in table.section().grids if grid.caption.startswith("Test accuracy"))
    return {grid.rows[row][0]: mark for (row, _), mark in grid.marks.items()}


def test_searches_that_only_name_the_commoner_class_have_no_winner(command, monkeypatch):
    def always_the_second_class(task, context):
        trained = Trained(parameters=1, best_epoch=1, val_accuracy=0.5, val_auc=0.5, seconds=2)
        return Result(Status.OK, 0.5, np.tile([0.1, 0.9], len(task.test)), details=trained.model_dump_json())

    monkeypatch.setattr(TrainTask, "work", always_the_second_class)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # Rendering is slow.
    methods = ["first", "second"]
    for name in methods:
        monkeypatch.setitem(OPTIMIZERS, name, RandomCell.variant(name=name))
    # The training classes are balanced, so only the test split shows which class is the commoner.
    images = write_npz("skewed.npz", test_labels=(np.arange(12) >= 3).astype(np.uint8)[:, None])
    suite = write_search(datasets=[images], methods=methods, seeds=[1, 2], random_cells=4)
    code, printed, _ = command("run", suite)

    assert code == 0
    assert "majority baseline" in printed
    assert "`recipe: fast`" in " ".join(printed.split())
    folder = Path("reports/latest")
    pages = {
        name: (folder / name).read_text("utf-8") for name in ("report.md", "report.html", "tables/search.tex")
    }
    assert all("majority baseline" in page and "Paired change" not in page for page in pages.values())
    assert "No model learned anything" in pages["report.md"].splitlines()[2]
    assert not any(word in pages["report.md"] for word in ("highest", "| **", "better", "Percentile among"))
    rows = pd.read_csv(folder / "tables/search.csv")
    runs = pd.read_csv(folder / "tables/search_runs.csv")
    assert {*rows.accuracy, *rows.majority, *runs.majority} == {0.75}
    assert not rows.beats_majority.any()
    assert rows[["over_random", "percentile"]].isna().all(axis=None)
    assert runs.percentile.isna().all()


def test_a_resnet_that_names_the_commoner_class_is_compared_with_nothing():
    table = table_of({"zo-darts+": 0.86, "random": 0.82, "resnet18": 343 / 468})
    assert [list(row.over) for row in table.rows] == [["random"], ["zo-darts+"], []]
    assert marks(table) == {"zo-darts+": "best"}
    assert "resnet18 is not shown to beat the majority baseline of 0.731" in table.section().finding
    assert not any("resnet18" in verdict.measured for verdict in judge(results_of(table)))


def test_beating_only_networks_at_the_baseline_is_no_win():
    table = table_of({"darts1": 0.9, "random": 0.735})
    accuracy_finding, _, _ = table.section().finding.partition("Search time")
    assert "darts1" not in accuracy_finding
    assert marks(table) == {}
    assert frames(results_of(table))["search"].over_random.isna().all()


def test_searches_at_the_baseline_decide_no_claim_on_accuracy():
    table = table_of(dict.fromkeys(("zo-darts+", "darts2", "milenas", "zo-darts"), BREAST_MAJORITY), margin=0)
    verdicts = [
        verdict for verdict in judge(results_of(table)) if "accuracy on breastmnist" in verdict.claim.text
    ]
    assert [verdict.outcome for verdict in verdicts] == ["not comparable", "not comparable"]
    assert all("majority baseline" in verdict.reason for verdict in verdicts)


@pytest.mark.parametrize(
    ("typical_cell", "with_percentile"), [(BREAST_MAJORITY, []), (0.85, ["darts1", "milenas"])]
)
def test_percentiles_need_a_method_and_random_cells_that_learned(typical_cell, with_percentile):
    cells = [typical_cell, typical_cell, 0.9]
    table = table_of({"darts1": 0.9, "milenas": 0.88, "darts2": 0.7}, random_cells=cells)
    assert [row.method for row in table.rows if row.percentile or row.over_random_search] == with_percentile
    assert ("beat a random cell" in SearchTable.summary_lines([table])[0].text) == bool(with_percentile)


@pytest.mark.parametrize(
    ("accuracies", "keys", "marked", "words"),
    [
        ({"a": 0.9, "b": 0.9}, {"margin": 0}, {}, "no method is ahead"),
        ({"a": 0.9, "b": 0.89}, {"margin": 0.02}, {}, "no method is ahead"),
        ({"a": 0.9, "b": 0.8}, {"seeds": 1}, {}, "too few runs"),
        ({"a": 0.9}, {}, {}, "too few runs"),
        ({"a": 0.9, "b": 0.9, "c": 0.85}, {}, {"a": "best", "b": "best"}, "a and b share the highest"),
        ({"a": 0.895, "b": 0.9, "c": 0.85}, {}, {"a": "tie", "b": "best"}, "tied with a"),
        # The gap of 1.1 margins has p = 0.04 alone, and three times that after Holm's correction.
        ({"a": 0.9, "b": 0.889, "c": 0.889}, {}, {}, "no method is ahead"),
        ({"a": 0.9, "b": 0.889}, {}, {"a": "best"}, "a has the highest"),
    ],
)
def test_a_winner_must_beat_some_other_method(accuracies, keys, marked, words):
    table = table_of(accuracies, **keys)
    assert marks(table) == marked
    assert words in table.section().finding


@pytest.mark.parametrize(
    "gain",
    [
        pytest.param(Interval(value=0.6, low=-0.1, high=1), id="a clipped end does not narrow the margin"),
        pytest.param(around(-0.05), id="the shared seeds favour the other method"),
    ],
)
def test_a_higher_mean_is_no_win_without_a_paired_gain(gain):
    rows = [search_row("a", 0.95, over={"b": gain}), search_row("b", 0.35, over={"a": -gain})]
    assert marks(search(rows, majority=0.1)) == {}


def test_methods_that_share_one_seed_are_not_told_apart():
    table = table_of({"a": 0.95, "b": 0.85})
    for row, failed_seed in zip(table.rows, (0, 1), strict=True):
        row.runs[failed_seed] = SearchRun(seed=failed_seed, status="error")
    assert marks(table) == {}


def test_a_table_in_which_every_run_failed_says_so():
    runs = [SearchRun(seed=seed, status="error", reason="diverged") for seed in range(3)]
    no_metrics = dict.fromkeys(("accuracy", "accuracy_interval", "auc", "val_auc"))
    rows = [search_row(name, 0).model_copy(update=no_metrics | {"runs": runs}) for name in "ab"]
    page = Page.of(results_of(search(rows, random_cells=[0, 0])))
    assert "Every run failed" in page.summary[0].text


def test_results_saved_without_the_baseline_open_and_say_so():
    saved = table_of({"a": 0.5, "b": 0.5}).model_dump(exclude={"majority"}, mode="json")
    section = SearchTable.model_validate_json(json.dumps(saved)).section()
    assert "majority baseline of at least 0.500" in section.finding
    assert any("do not record" in note for note in section.notes)


def test_a_search_that_crashed_is_not_scored_as_the_lowest_percentile():
    table = table_of({"plugin": 0.9, "random": 0.85}, random_cells=[0.85, 0.86])
    table.rows[0].runs[0] = SearchRun(seed=0, status="crashed", percentile=0)
    crashed, random_cell = SearchTable.model_validate(table.model_dump()).rows
    assert crashed.percentile is None
    assert crashed.runs[0].percentile is None
    assert random_cell.percentile.value == 90


def test_a_training_that_runs_out_of_memory_stops_a_search_suite(monkeypatch):
    def no_memory(task, context):
        raise MemoryError

    monkeypatch.setattr(TrainTask, "work", no_memory)
    with pytest.raises(harness.HarnessError, match=r"retraining.*1 of 1.*out of memory"):
        harness.run(write_search(methods=["random"]), workers=1)
    assert not Path("reports/latest/results.json").exists()
