"""Each guide, followed from top to bottom in an empty folder."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import torch

GUIDES = Path(__file__).parent.parent / "docs/guides"
BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


@pytest.fixture
def follow(command, capsys):
    """Saves each block that has a file name above it, runs the others, and returns what each step printed."""

    def shell(line):
        line, _, target = line.partition(" > ")
        code, printed, errors = command(*shlex.split(line)[1:], *["--strict"] * (" run " in line))
        assert code == 0, errors
        if target:
            Path(target).write_text(printed)
        return " ".join(printed.split())

    def steps(name):
        for file, language, code in BLOCK.findall((GUIDES / f"{name}.md").read_text(encoding="utf-8")):
            if file:
                Path(file).write_text(code)
            elif language == "sh":
                yield from map(shell, code.splitlines())
            elif language == "python":
                exec(code, {})
                yield " ".join(capsys.readouterr().out.split())

    return steps


def taus():
    return pd.read_csv("reports/latest/tables/ranking.csv").set_index("method").kendall


def test_proxy(follow):
    steps = follow("proxy")
    next(steps)
    assert taus()[["my_snip", "parzc-dagger:my_snip"]].notna().all()
    own, built_in = map(float, next(steps).split()[-2:])
    assert own == pytest.approx(built_in, rel=1e-3)
    next(steps)
    assert (taus()[["vote", "forest"]] > 0).all()
    assert f"32-16 {193 * 32 + 33 * 16 + 17 * 10} " in next(steps)
    assert "Test AUC" in next(steps)
    assert list(steps) == []


def test_scores(follow):
    table, pairs, frame = follow("scores")
    assert ("rival 0 4 1 " in table, "Noise ceiling" in table) == (True, False)
    assert pairs.count("scores.csv,") == 10
    assert "mine 4 0 " in frame


def test_truth(follow):
    ran, _, evaluated = follow("truth")
    assert "ranks this sample at τ = 1.000" in ran
    assert "snip 0 3 0 " in evaluated


def test_model(follow):
    (printed,) = follow("model")
    assert re.fullmatch(r"snip ok .* nwot ok .* dss not applicable .*", printed)


def test_comparison(follow):
    _, ran, predicted, suggested = follow("comparison")
    assert ("Kendall τ by seed" in ran, taus()["mine"] > 0) == (True, True)
    assert "| mine | " in Path("reports/latest/tables/paper.md").read_text(encoding="utf-8")
    convolutions, pools = map(float, predicted.strip("[]").split())
    assert (convolutions > pools, suggested.count("|+|")) == (True, 10)


def test_images(follow):
    _, searched, predicted, exported, named = follow("images")
    assert ("Majority baseline" in searched, "stratified draw of groups" in searched) == (True, True)
    assert f"scans/7.png {named} " in predicted
    assert "Wrote model.onnx" in exported
    assert torch.export.load("model.pt2").module()(torch.rand(5, 1, 12, 12)).shape == (5, 2)
