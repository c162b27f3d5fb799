"""Each tutorial and guide works when it is followed from top to bottom in an empty folder."""

import re
import shlex
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
import torch
from blank_figures import save_blank_figures

import harness

DOCS = Path(__file__).parent.parent / "docs"
BLOCK = re.compile(r"(?:`([\w.-]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)
"""This pattern captures the file name above a code block, if any, the block's language, and its code."""
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def assert_shown(excerpt, printed, is_exact):
    """Check that each line of a page's excerpt was printed. Unless `is_exact`, its numbers may differ."""
    if not is_exact:
        excerpt, printed = NUMBER.sub("0", excerpt), NUMBER.sub("0", printed)
    assert [line for line in excerpt.splitlines() if " ".join(line.split()) not in printed] == []


@pytest.fixture
def follow(command, capsys, monkeypatch):
    """Return a generator function that follows a page, and yields what each step printed.

    A block with a file name above it is saved to that file. Any other Python block is one step, and so is
    each line of an `sh` block. A `text` block is an excerpt of what the last step printed. A `bash` block
    needs downloads and minutes, so it is not run.
    """
    save_blank_figures(monkeypatch)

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

    def steps(page, is_exact=True):
        printed = ""
        for file, language, code in BLOCK.findall((DOCS / f"{page}.md").read_text(encoding="utf-8")):
            if file:
                Path(file).write_text(code, encoding="utf-8")
            elif language == "sh":
                for line in code.splitlines():
                    printed = run_shell_line(line)
                    yield printed
            elif language == "python":
                exec(code, {})
                printed = " ".join(capsys.readouterr().out.split())
                yield printed
            elif language == "text":
                assert_shown(code, printed, is_exact)

    return steps


def latest_taus():
    """Return each method's Kendall τ in the latest report."""
    return pd.read_csv("reports/latest/tables/ranking.csv").set_index("method").kendall


def test_the_proxy_guide(follow):
    steps = follow("guides/proxy")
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
    table, frame = follow("guides/scores")
    assert "rival 0 4 1 " in table
    assert "Noise ceiling" not in table
    assert "mine 4 0 " in frame


def test_the_truth_guide(follow):
    run_output, _, evaluate_output = follow("guides/truth")
    assert "τ = 1.000" in run_output
    assert "snip 0 3 0 " in evaluate_output


def test_the_model_guide(follow):
    (printed,) = follow("guides/model")
    assert re.fullmatch(r"snip ok .* nwot ok .* dss not applicable .*", printed)


def test_the_suggest_guide(follow):
    _, suggestions, predictions = follow("guides/suggest")
    assert suggestions.count("|+|") == 10  # The text of each of the five cells has two.
    with_convolutions, with_pools = map(float, predictions.strip("[]").split())
    assert with_convolutions > with_pools


def test_the_optimizer_guide(follow, write_suite):
    pytest.importorskip("optuna", reason="needs `pip install optuna`")
    assert list(follow("guides/optimizer")) == []
    keys = {"plugins": ["tpe.py"], "methods": ["tpe"], "architectures": "all", "budgets": [15]}
    queries = harness.run(write_suite(kind="selection", **keys), out=None)["regret"].query("method == 'tpe'")
    assert queries.groupby("seed").arch.nunique().to_dict() == {0: 15, 1: 15}


def test_the_proxy_tutorial(follow, command):
    # Another processor may round two close scores into the other order.
    assert len(list(follow("tutorials/compare-a-proxy", is_exact=False))) == 1
    mine = pd.read_csv("reports/latest/tables/ranking.csv").set_index("method").loc["gradient_size"]
    assert mine.kendall == pytest.approx(0.563, abs=0.02)
    assert mine.p_against_best > 0.05
    assert mine.partial_spearman_low > 0
    assert r"gradient\_size" in Path("reports/latest/tables/paper.tex").read_text(encoding="utf-8")
    assert command("validate", "paper.yaml")[0] == 0


def test_the_search_method_tutorial(follow):
    steps = follow("tutorials/compare-a-search-method")
    next(steps)
    regrets = pd.read_csv("reports/latest/tables/regret.csv")
    queries = regrets.groupby(["method", "budget", "seed"]).size()
    for method, budget, seed in product(("annealing", "annealing[temperature=0.5]"), (10, 30), range(5)):
        assert queries[method, budget, seed] == budget

    assert len(list(steps)) == 1
    assert list(pd.read_csv("reports/images/tables/search_trials.csv").method) == ["annealing"] * 2
    runs = pd.read_csv("reports/images/tables/search_runs.csv").set_index("method")
    assert runs.cell[["annealing", "penalised"]].notna().all()
    assert runs.passes["penalised"] > 0
    for plugin in ("annealing.py", "penalty.py"):
        assert len(Path(plugin).read_text(encoding="utf-8").splitlines()) < 25


def test_the_paper_tutorial(follow):
    _, correlations, _, _ = follow("tutorials/check-a-paper")
    assert "τ in best tenth" in correlations


def test_the_model_tutorial_and_the_images_guide(follow):
    steps = follow("tutorials/get-a-model", is_exact=False)
    _, search_output, predict_output, predicted_class, export_output = steps
    assert "no better than logistic regression" in search_output
    assert "Do not trust" not in search_output
    assert f"five7.png {predicted_class} " in predict_output
    assert "Wrote model.onnx" in export_output

    evaluate_output, _ = follow("guides/images")
    assert re.search(r"Balanced accuracy [\d.]+ \[.*?\]", search_output)[0] in evaluate_output
    assert torch.export.load("model.pt2").module()(torch.rand(5, 1, 8, 8)).shape == (5, 3)


def test_the_notebook_guide(follow):
    assert list(follow("guides/notebook")) == ["(3, 3) ['flops', 'params', 'random', 'weight_size']"]
