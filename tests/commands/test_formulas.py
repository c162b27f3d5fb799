"""These tests cover the language of formulas, the fitting of their constants, and their evolution."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.commands.discover.fitting import FormulaFitter, ScoredFormula
from harness.commands.discover.islands import INITIAL_FORMULA, draw_examples, evolve, restart_worse_half
from harness.commands.discover.language import extract_formula
from harness.commands.discover.mutation import Mutation, mutate
from harness.rankers.expressions import STATISTICS, Expression, Layers

RNG = np.random.default_rng(0)
LAYER_COUNTS = RNG.integers(2, 6, 60)
NODES = {name: [RNG.lognormal(size=size) for size in LAYER_COUNTS] for name in STATISTICS}
LAYERS = Layers(NODES)


def evaluate_with_numpy(text, network):
    """Evaluate a formula on one network with Python's `eval`, which is safe only for our own formulas."""
    variables = {name: values[network] for name, values in NODES.items()}
    variables["depth"] = np.linspace(0, 1, LAYER_COUNTS[network])
    functions = {name: getattr(np, name) for name in ("sum", "mean", "max", "min", "abs", "exp", "tanh")}
    functions |= {"log": lambda x: np.log(abs(x) + 1e-12), "sqrt": lambda x: abs(x) ** 0.5}
    with np.errstate(all="ignore"):
        return eval(text, functions | variables)


@pytest.mark.parametrize("mutations", [100, pytest.param(300, marks=pytest.mark.slow)])
def test_random_formulas_equal_numpy_on_one_network_at_a_time(mutations):
    rng = np.random.default_rng(0)
    text = Expression.parse(INITIAL_FORMULA).text
    checked = set()
    for _ in range(mutations):
        try:
            expression = Expression.parse(mutate(text, text, rng))
            expected = np.array([evaluate_with_numpy(expression.text, network) for network in range(4)])
        except (harness.HarnessError, ZeroDivisionError):
            continue
        np.testing.assert_allclose(expression(LAYERS)[:4], np.where(np.isfinite(expected), expected, np.nan))
        text = expression.text
        checked.add(text)
    assert len(checked) > mutations / 3


@pytest.mark.parametrize(
    "text",
    [
        "__import__('pathlib').Path('ran').touch()",
        "snip.__class__",
        "[snip for snip in flops]",
        "sum(snip, axis=0)",
        "sum(sum(snip))",
        "snip if True else flops",
        "snip * 1j",
        "snip * 'a'",
        "snip * 1e999",
        "sniip",
        "1 + 2",
        "snip" + "+1" * 11,
        "(" * 140 + "snip" + ")" * 139,
        "-" * 5000 + "snip",
        "snip\0",
        "",
    ],
    ids=lambda text: repr(text[:20]),
)
def test_text_that_is_not_a_valid_formula_is_refused_and_not_run(text):
    with pytest.raises(harness.HarnessError):
        Expression.parse(text)
    assert FormulaFitter(LAYERS, LAYER_COUNTS).fit(text) is None
    assert not Path("ran").exists()


def test_a_network_with_a_failed_statistic_fails_alone():
    layers = Layers({"snip": [np.ones(2), np.ones(3), np.ones(4)], "fisher": [np.ones(2), None, np.ones(4)]})
    np.testing.assert_array_equal(Expression.parse("snip")(layers), [2, 3, 4])
    np.testing.assert_array_equal(Expression.parse("max(depth * fisher)")(layers), [1, np.nan, 1])


def test_constants_and_the_sign_are_fitted():
    truth = Expression.parse("mean(log(snip)) - 3 * mean(log(fisher))")(LAYERS)
    fitter = FormulaFitter(LAYERS, truth)
    assert fitter.fit("c0 * np.mean(np.log(snip)) + c1 * mean(log(fisher))").kendall > 0.95
    assert fitter.fit("mean(log(fisher))").text == "-mean(log(fisher))"
    assert fitter.fit("max(depth)") is fitter.fit("sum(snip) / 0") is None


@pytest.mark.parametrize(
    "answer",
    [
        " sum(snip) / 2  # better",
        "Here it is:\n```python\nscore = sum(snip) / 2\n```\nIt halves the sum.",
        "def score(snip):\n    return sum(snip) / 2",
        "**score = sum(snip) / 2**\nwhich beats\nscore = sum(flops)",
    ],
)
def test_the_formula_is_extracted_from_an_answer(answer):
    assert extract_formula(answer, ["sum(flops)"]) == "sum(snip) / 2"


def test_a_copy_of_an_example_is_no_proposal():
    assert FormulaFitter(LAYERS, LAYER_COUNTS).fit(extract_formula(" sum( flops )\n", ["sum(flops)"])) is None


def test_examples_lean_to_the_better_and_the_shorter():
    island = [
        ScoredFormula("a", 0.1),
        ScoredFormula("b", 0.5),
        ScoredFormula("a longer one", 0.52),
        ScoredFormula("c", 0.52),
    ]
    drawn = [draw_examples(island, np.random.default_rng(seed)) for seed in range(300)]
    assert {worse.text for worse, _ in drawn} == {"b"}
    assert np.mean([better.text == "c" for _, better in drawn]) == pytest.approx(
        1 / (1 + np.exp(-11 / 12)), abs=0.07
    )


def test_the_worse_islands_restart_from_the_better():
    islands = [[ScoredFormula("start", 0), ScoredFormula("end", best)] for best in (0.1, 0.4, 0.2, 0.3)]
    restarted = restart_worse_half(islands, np.random.default_rng(0))
    assert restarted[:2] == [islands[1], islands[3]]
    assert [len(island) for island in restarted[2:]] == [1, 1]
    assert all(island[0].kendall >= 0.3 for island in restarted[2:])


def test_evolution_nears_a_planted_formula_and_a_resumed_one_equals_an_unbroken_one(monkeypatch):
    monkeypatch.setattr("harness.commands.discover.islands.ROUNDS_BETWEEN_RESTARTS", 5)
    fitter = FormulaFitter(LAYERS, Expression.parse("log(sum(fisher))")(LAYERS))
    # The runs below repeat each other's proposals, and fitting is most of this test's time.
    monkeypatch.setattr(fitter, "fit", cache(fitter.fit))
    rounds_asked = []

    class CountingMutation(Mutation):
        def __call__(self, *arguments):
            rounds_asked.append(1)
            return super().__call__(*arguments)

    early, _ = evolve(Mutation(), fitter, 30, 0, Path("broken.json"))
    resumed = evolve(CountingMutation(), fitter, 80, 0, Path("broken.json"))
    assert resumed == evolve(Mutation(), fitter, 80, 0, Path("unbroken.json"))
    assert len(rounds_asked) == 12
    assert evolve(CountingMutation(), fitter, 30, 0, Path("broken.json"))[0] == early
    assert resumed[0].kendall > max(0.7, fitter.fit(INITIAL_FORMULA).kendall + 0.2)


def test_a_constant_that_is_fitted_below_zero_keeps_its_brackets_under_a_power():
    expression = Expression.parse("c0**2 * snip")
    expression.constants[0].value = -2.0
    assert expression.text == "sum((-2.0) ** 2.0 * snip)"
