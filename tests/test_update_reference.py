"""tools/update_reference.py puts newly run tables into a reference report."""

import runpy
from pathlib import Path

import pytest
from blank_figures import save_blank_figures
from tables import picks, ranking, results_of, row

from harness.commands.report import read_results, write_report
from harness.core.errors import HarnessError
from harness.experiments.selection.rows import Trace
from harness.report.results import NotRun
from harness.stats.interval import Interval

update = runpy.run_path(str(Path(__file__).parents[1] / "tools/update_reference.py"))["update"]
REFERENCE = Path("reports/cpu")


def table_of(suite, tau, tier="cpu", **fields):
    rows = [row("snip", tau, scores=[1, 2]), row("lookup:nb201/cifar100", tau, scores=[70, 71])]
    return ranking(rows, suite=suite, tier=tier, accuracies={"a": 90, "b": 91}, **fields)


@pytest.fixture(autouse=True)
def _reference(monkeypatch):
    save_blank_figures(monkeypatch)
    skipped = NotRun(suite="old", benchmark="nds/darts", reason="No data.")
    write_report(results_of(table_of("old", 0.1), table_of("renewed", 0.2), skipped), REFERENCE)


def test_new_tables_join_the_reference_without_other_groups_accuracies():
    selection = picks({"random": Interval(value=93, low=92, high=94)}, tier="cpu")
    lists = dict.fromkeys(("val_accuracies", "regrets", "cost_trainings", "train_seconds"), (1,))
    selection.traces = [Trace(method="random", budget=100, seed=0, architectures=["a"], short=[0], **lists)]
    new = results_of(
        table_of("renewed", 0.3), table_of("ours", 0.4, benchmark="nb201/organamnist"), selection
    )
    write_report(new, Path("new"))

    update(REFERENCE, [Path("new")], ["old"])

    results = read_results(REFERENCE)
    renewed, ours, selection = results.tables
    assert (renewed.rows[0].kendall.value, renewed.accuracies, renewed.rows[0].scores) == (0.3, {}, [])
    assert (ours.accuracies, [row.scores for row in ours.rows]) == ({"a": 90, "b": 91}, [[1, 2], []])
    assert (selection.traces, results.not_run) == ([], [])
    names = [path.name for path in Path("reports").rglob("*")]
    assert [name for name in names if name.startswith((".", "old", "tmp")) or name.endswith(".pdf")] == []


def test_a_mistake_leaves_the_reference_as_it_was():
    before = (REFERENCE / "results.json").read_bytes()
    write_report(results_of(table_of("renewed", 0.3, tier="quick")), Path("new"))
    with pytest.raises(HarnessError, match="--tier cpu"):
        update(REFERENCE, [Path("new")], [])
    with pytest.raises(HarnessError, match="renewed"):
        update(REFERENCE, [], ["renewd"])
    assert (REFERENCE / "results.json").read_bytes() == before
