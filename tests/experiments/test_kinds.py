"""These tests check that a new kind of experiment needs only one module and one registration."""

from pathlib import Path

import pandas as pd
import pytest
from blank_figures import save_blank_figures
from toy_kind import DiceSuite

import harness
from harness.commands.report import read_results
from harness.execution.worker import Worker
from harness.experiments.registry import KINDS


@pytest.fixture
def dice(monkeypatch):
    """Register the kind `dice`, and write a suite of that kind to toy.yaml."""
    save_blank_figures(monkeypatch)
    monkeypatch.setitem(KINDS, "dice", DiceSuite)
    Path("toy.yaml").write_text("kind: dice\ndice: [d6, d20]\ntiers: {short: {throws: 20}}")


def test_a_toy_kind_gets_its_table_report_and_comparison(dice, command, monkeypatch):
    table = harness.run("toy.yaml", out="base")["dice"].set_index("die")
    assert table.mean_low["d6"] < 3.5 < table.mean_high["d6"] < table.mean_low["d20"] < 10.5
    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a stored result was computed again"))
    code, printed, _ = command("run", "toy.yaml", "--out", "new", "--strict")
    assert code == 0
    assert command("report", "base")[1] == printed
    mean = f"{table['mean']['d6']:.3f}"
    files = [Path("new", name).read_text() for name in ("report.md", "report.html", "tables/dice.tex")]
    assert [mean in text for text in (printed, *files)] == [True] * 4
    assert Path("new/figures/toy-d20-mean.svg").exists()

    assert command("compare", "base", "new")[0] == 0
    pd.read_csv("new/tables/dice.csv").eval("mean = mean + 2").to_csv("new/tables/dice.csv")
    code, printed, _ = command("compare", "base", "new")
    assert code == 1
    assert "toy: d6: fair, mean | regression" in printed


def test_a_toy_kind_has_tiers_and_joins_a_kept_report(dice, command, write_suite):
    harness.run(write_suite(methods=["l2_norm"], architectures=3, timed_architectures=1))
    harness.run("toy.yaml", tier="short", keep=True)
    harness.run("toy.yaml", out="long")
    assert [table.suite for table in read_results(Path("reports/latest")).tables] == ["small", "toy", "toy"]
    assert "the runs differ in throws" in command("compare", "long", "reports/latest")[1]


def test_a_report_with_an_unknown_kind_is_refused_and_loses_nothing(dice, command, monkeypatch):
    harness.run("toy.yaml")
    before = Path("reports/latest/results.json").read_bytes()
    monkeypatch.delitem(KINDS, "dice")
    code, _, errors = command("report")
    assert code == 2
    assert "later release" in errors
    assert Path("reports/latest/results.json").read_bytes() == before
