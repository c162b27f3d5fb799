"""Each guide works when it is followed from top to bottom in an empty folder."""

import re
import shlex
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
import torch

GUIDES = Path(__file__).parent.parent / "docs/guides"
BLOCK = re.compile(r"(?:`([\w.-]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)
"""This pattern captures the file name above a code block, if any, the block's language, and its code."""


@pytest.fixture
def follow(command, capsys):
    """Return a generator function that follows a guide, and yields what each step printed.

    A block with a file name above it is saved to that file. Any other Python block is one step, and so is
    each line of a shell block.
    """

    def run_shell_line(line):
        line, _, output_file = line.partition(" > ")
        _program, *arguments = shlex.split(line)
        if arguments[0] == "run":
            arguments.append("--strict")
        exit_code, printed, errors = command(*arguments)
        assert exit_code == 0, errors
        if output_file:
            Path(output_file).write_text(printed)
        return " ".join(printed.split())

    def steps(guide):
        for file, language, code in BLOCK.findall((GUIDES / f"{guide}.md").read_text(encoding="utf-8")):
            if file:
                Path(file).write_text(code, encoding="utf-8")
            elif language == "sh":
                yield from map(run_shell_line, code.splitlines())
            elif language == "python":
                exec(code, {})
                yield " ".join(capsys.readouterr().out.split())

    return steps


def latest_taus():
    """Return each method's Kendall τ in the latest report."""
    return pd.read_csv("reports/latest/tables/ranking.csv").set_index("method").kendall


def test_the_proxy_guide(follow):
    steps = follow("proxy")
    next(steps)
    assert latest_taus()[["my_snip", "parzc-dagger:my_snip"]].notna().all()
    plugin_snip, built_in_snip = map(float, next(steps).split()[-2:])
    assert plugin_snip == pytest.approx(built_in_snip, rel=1e-3)
    next(steps)
    assert (latest_taus()[["vote", "forest"]] > 0).all()
    mlp_parameters = (3 * 8 * 8 + 1) * 32 + (32 + 1) * 16 + (16 + 1) * 10
    assert f"32-16 {mlp_parameters} " in next(steps)
    assert "Test AUC" in next(steps)
    assert list(steps) == []


def test_the_scores_guide(follow):
    table, pairs, frame = follow("scores")
    assert "rival 0 4 1 " in table
    assert "Noise ceiling" not in table
    assert pairs.count("scores.csv,") == 10
    assert "mine 4 0 " in frame


def test_the_truth_guide(follow):
    run_output, _, evaluate_output = follow("truth")
    assert "τ = 1.000" in run_output
    assert "snip 0 3 0 " in evaluate_output


def test_the_model_guide(follow):
    (printed,) = follow("model")
    assert re.fullmatch(r"snip ok .* nwot ok .* dss not applicable .*", printed)


def test_the_comparison_guide(follow):
    _, run_output, predictions, suggestions = follow("comparison")
    assert "Kendall τ by seed" in run_output
    assert latest_taus()["mine"] > 0
    assert "| mine | " in Path("reports/latest/tables/paper.md").read_text(encoding="utf-8")
    with_convolutions, with_pools = map(float, predictions.strip("[]").split())
    assert with_convolutions > with_pools
    assert suggestions.count("|+|") == 10  # The text of each of the five cells has two.


def test_the_images_guide(follow):
    _, search_output, predict_output, evaluate_output, export_output, predicted_class = follow("images")
    assert "Majority baseline" in search_output
    assert "stratified draw of groups" in search_output
    assert f"scans/7.png {predicted_class} " in predict_output
    assert "Logistic regression" in evaluate_output
    assert "Wrote model.onnx" in export_output
    assert torch.export.load("model.pt2").module()(torch.rand(5, 1, 12, 12)).shape == (5, 2)


def test_the_optimizer_guide(follow):
    pytest.importorskip("optuna", reason="needs `pip install optuna`")
    steps = follow("optimizer")
    next(steps)
    picks = pd.read_csv("reports/latest/tables/selection.csv")
    plugin_methods = {"annealing", "annealing[temperature=0.5]", "tpe"}
    assert plugin_methods <= set(picks.method)
    assert not picks.failed.any()
    regrets = pd.read_csv("reports/latest/tables/regret.csv")
    queries = regrets.groupby(["method", "budget", "seed"]).size()
    for method, budget, seed in product(plugin_methods, (10, 30), (0, 1, 2)):
        assert queries[method, budget, seed] == budget

    assert 10 <= float(next(steps)) <= 100

    next(steps)
    trials = pd.read_csv("reports/latest/tables/search_trials.csv")
    assert trials.method.value_counts().to_dict() == {"annealing": 2, "tpe": 2}
    runs = pd.read_csv("reports/latest/tables/search_runs.csv").set_index("method")
    assert runs.cell[["annealing", "tpe", "penalised"]].notna().all()
    assert runs.passes["penalised"] > 0
    assert list(steps) == []
    for plugin in ("annealing.py", "tpe.py", "penalty.py"):
        assert len(Path(plugin).read_text(encoding="utf-8").splitlines()) < 25


def test_the_notebook_guide(follow):
    assert list(follow("notebook")) == ["(3, 3) ['flops', 'params', 'random', 'weight_size']"]
