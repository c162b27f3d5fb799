"""The reference report is rebuilt as shipped, and its spot checks catch a false record of every kind."""

from pathlib import Path

import pandas as pd
import pytest
from blank_figures import save_blank_figures
from tables import picks, ranking, results_of, row, search, search_row

from harness.commands.reference import command, trainings
from harness.commands.reference.command import marked_as_shipped, rebuild_and_check, spot_check
from harness.commands.reference.findings import Outcome
from harness.commands.reference.ranking import cheapest_rows
from harness.commands.reference.trainings import RecordedTraining, accuracy_tolerance, typical_training
from harness.commands.report import frames, read_results, write_report
from harness.commands.run import run_suites
from harness.core.errors import HarnessError
from harness.experiments.truth.rows import TruthRow, TruthRun
from harness.experiments.truth.table import TruthTable
from harness.report.documents import Page
from harness.stats.interval import Interval

ANALOG = "nb201/cifar10-analog"
MARK = "not computed on this machine"
SAMPLE = {"benchmarks": [ANALOG], "architectures": 10, "batch_size": 4, "seeds": [0, 1]}
FEW_IMAGES = {"train_images": 20, "val_images": 20, "test_images": 20}
TRAINING = FEW_IMAGES | {"datasets": ["digits"], "seeds": [1, 2], "retrain_epochs": 1, "skeleton": "compact"}
RANKING = SAMPLE | {
    "methods": ["l2_norm", {"name": "gp", "proxies": [], "labels": [4]}],
    "timed_architectures": 1,
}


def run(suite):
    """Run a suite for real, and return its table with every recorded time made short."""
    (table,) = run_suites([suite], None, None, Path("store"), workers=1, device="cpu").tables
    for table_row in table.rows:
        if hasattr(table_row, "fit_seconds"):
            table_row.seconds_per_arch = table_row.fit_seconds = 0
    return table


def outcomes(tables, suite):
    """Return, for each table, the subjects and details of its findings as one text for each outcome."""
    return [
        {
            outcome: " / ".join(f"{f.subject}: {f.detail}" for f in findings if f.outcome is outcome)
            for outcome in Outcome
        }
        for _, findings in spot_check(tables, [suite], workers=1)
    ]


def assert_caught(table, suite, checked, falsifications):
    """Assert that the table agrees in each of `checked`, and that each falsification is named once made.

    A falsification is a text that the finding must hold, with a function that changes a copy of the table.
    """
    false_table = table.model_copy(deep=True)
    for falsify in falsifications.values():
        falsify(false_table)
    true, false = outcomes([table, false_table], suite)
    assert (true[Outcome.DISAGREES], true[Outcome.BROKEN], true[Outcome.NO_DATA]) == ("", "", "")
    assert [text for text in checked if text not in true[Outcome.AGREES]] == []
    assert [text for text in falsifications if text not in false[Outcome.DISAGREES]] == []


def row_of(table, method):
    return next(table_row for table_row in table.rows if table_row.method == method)


def raise_by(model, field, amount):
    setattr(model, field, getattr(model, field) + amount)


def test_a_false_ranking_is_caught():
    falsifications = {
        "l2_norm: kendall value": lambda table: raise_by(row_of(table, "l2_norm").kendall, "value", 0.02),
        "params: spearman value": lambda table: raise_by(row_of(table, "params").spearman, "value", 1e-4),
        "4 labels: n": lambda table: raise_by(row_of(table, "gp[proxies=none]"), "n", 1),
        "sample_seed": lambda table: raise_by(table, "sample_seed", 1),
        "snip: the suite no longer": lambda table: setattr(row_of(table, "flops"), "method", "snip"),
    }
    assert_caught(run(RANKING), RANKING, ["protocol", "l2_norm", "gp", "flops", "random"], falsifications)


def test_a_false_selection_is_caught():
    suite = SAMPLE | {"kind": "selection", "methods": ["evolution"], "budgets": [2, 4]}
    falsifications = {
        "evolution: at budget 2": lambda table: raise_by(row_of(table, "evolution").accuracy, "value", 0.001),
        "the best accuracy": lambda table: raise_by(table, "best", 0.1),
    }
    assert_caught(run(suite), suite, ["protocol", "evolution", "random"], falsifications)


def test_a_false_search_on_a_benchmark_is_caught():
    suite = {
        "kind": "search",
        "benchmarks": [ANALOG],
        "methods": ["random-search"],
        "budget": 2,
        "seeds": [1, 2],
    }

    def swap_seeds(table):  # Each cell keeps its own accuracy, so only a new search can tell.
        first, second = row_of(table, "random-search").runs
        first.seed, second.seed = second.seed, first.seed

    falsifications = {
        "random seed 1 found accuracy": lambda t: raise_by(
            row_of(t, "random").runs[0].found, "accuracy", 0.01
        ),
        "random-search: seed": swap_seeds,
    }
    assert_caught(run(suite), suite, ["4 found cells", "random-search", "protocol"], falsifications)


def test_a_false_search_on_images_is_caught():
    suite = TRAINING | {"kind": "search", "methods": ["random"], "seeds": [1]}
    table = run(suite)
    table.rows[0].runs[0].trained.seconds = 1
    falsifications = {
        "the means of the runs": lambda table: raise_by(table.rows[0].auc, "mean", 0.001),
        "tolerance 0.010): accuracy": lambda table: raise_by(table.rows[0].runs[0], "accuracy", 0.02),
        "retrain_epochs": lambda table: raise_by(table, "retrain_epochs", 1),
    }
    assert_caught(table, suite, ["protocol", "means", "random cells", "the training of"], falsifications)

    table.trained_on = ["another processor"]
    (found,) = outcomes([table], suite)
    assert "no spread" in found[Outcome.NOT_CHECKED]
    assert "the training of" not in found[Outcome.AGREES]


def test_a_training_from_another_processor_is_judged_by_the_spread_over_seeds(monkeypatch):
    monkeypatch.setattr(trainings, "MIN_DEGREES_OF_FREEDOM", 1)
    suite = TRAINING | {"kind": "truth", "architectures": 1}
    table = run(suite)
    table.trained_on = ["another processor"]
    true_accuracy = table.rows[0].runs[0].accuracy

    def record_with(error):
        """The first seed is the one to be repeated, and the seeds differ by 0.02, which allows 0.06."""
        record = table.model_copy(deep=True)
        for position, training in enumerate(record.rows[0].runs):
            training.accuracy, training.seconds = true_accuracy + error + 0.02 * position, 1 + position
        return record

    falsifications = {
        "tolerance 0.060): accuracy": lambda false: setattr(false, "rows", record_with(0.07).rows),
        "the sample": lambda false: false.rows.append(TruthRow(arch=false.rows[0].arch)),
    }
    assert_caught(record_with(0.05), suite, ["protocol", "sample", "tolerance 0.060"], falsifications)


def test_a_few_seeds_give_no_tolerance_for_another_processor():
    assert accuracy_tolerance([[0.80, 0.82]] * 9 + [[0.9], []]) is None
    assert accuracy_tolerance([[0.80, 0.82]] * 10) == pytest.approx(0.06)


def test_the_sample_is_bounded_by_the_recorded_seconds():
    rows = [row(name, 0.5) for name in ("dear", "cheap", "middling", "inapplicable")]
    for table_row, seconds in zip(rows, (0.04, 0.005, 0.02, None), strict=True):
        table_row.seconds_per_arch = seconds
    rows[-1].not_applicable = "It has no ReLU."
    assert [chosen.method for chosen in cheapest_rows(ranking(rows), rows)] == ["cheap", "middling"]
    recorded = [RecordedTraining("a", 1, seconds, 1, 0.5) for seconds in (900, 50, None, 2, 20, 61)]
    assert typical_training(recorded).seconds == 20
    assert typical_training([recorded[0], recorded[2]]) is None


def test_the_command_passes_nothing_that_lacks_data_and_fails_on_a_disagreement(monkeypatch, capsys):
    save_blank_figures(monkeypatch)
    suite = {"name": "mine", "benchmarks": ["nb201/cifar10"], "methods": ["snip"]}
    monkeypatch.setattr(command, "shipped_suites", lambda: [suite])
    write_report(
        results_of(ranking([row("random", 0.0).model_copy(update={"seconds_per_arch": 0})], tier="full")),
        Path("cpu"),
    )
    assert rebuild_and_check(Path("cpu"), Path("out"), workers=1) == 0
    printed = capsys.readouterr().out
    assert "not checked, for lack of data" in printed
    assert "0 checks agree" in printed
    assert "data fetch" in printed
    assert read_results(Path("out")).tables[0].from_reference

    suite["name"] = "renamed"
    assert rebuild_and_check(Path("cpu"), Path("out"), workers=1) == 1
    assert "DISAGREES: mine: nb201/cifar10" in capsys.readouterr().out
    with pytest.raises(HarnessError, match="another folder"):
        rebuild_and_check(Path("cpu"), Path("cpu"))


def test_every_file_of_the_report_marks_its_tables_as_shipped(monkeypatch):
    save_blank_figures(monkeypatch)
    rankings = [
        ranking([row("snip", 0.5, shipped=True), row("parzc", 0.6, 78)], suite=suite, shipped=True)
        for suite in ("parzc", "other")
    ]
    searches = search([search_row("darts2", 0.8), search_row("zo-darts+", 0.8)], suite="zo-darts-plus")
    truth_rows = [
        TruthRow(arch="a", params=1, runs=[TruthRun(seed=seed, accuracy=0.9) for seed in (0, 1, 2)])
    ]
    truth = TruthTable(**dict(searches) | {"space": "nb101", "architectures": 1, "rows": truth_rows})
    selection = picks({"random": Interval(value=93, low=92, high=94)})
    results = results_of(*rankings, selection, searches, truth)
    shipped = marked_as_shipped(results)
    write_report(shipped, Path("out"))

    pages = [path for path in Path("out").rglob("*") if path.suffix in (".md", ".html", ".tex")]
    assert {"parzc.md", "zo-darts-plus.tex", "truth.tex", "paper.html"} <= {path.name for path in pages}
    for path in pages:
        text = path.read_text(encoding="utf-8")
        assert text.count(MARK) >= max(1, text.count(r"\begin{table}")), path
        assert not any(denial in text for denial in ("A star", "No figure rests", "Shipped results")), path
    assert all(MARK in section.protocol["Shipped"] for section, _ in Page.of(shipped).parts)
    for path in set(Path("out/tables").glob("*.csv")) - {Path("out/tables/not_run.csv")}:
        assert pd.read_csv(path).shipped.all(), path

    # After `run --keep`, a table that was computed here stands unmarked among the shipped ones.
    mixed = results_of(rankings[1].model_copy(update={"rows": [row("zen", 0.1)], "shipped": False}))
    mixed = mixed.merged_into(shipped)
    overview, from_reference, computed, *_ = (section.protocol for section, _ in Page.of(mixed).parts)
    assert (overview["Shipped"].endswith(": parzc"), "Shipped" in from_reference) == (True, True)
    assert "Shipped" not in computed
    assert list(frames(mixed)["ranking"].shipped) == [True, True, False]
    assert "shipped" not in frames(results)["truth"]
