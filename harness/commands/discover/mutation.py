"""This module proposes formulas by changing the examples at random. It is the control for language models."""

import ast
from collections.abc import Iterable, Sequence

import numpy as np

from harness.commands.discover.fitting import ScoredFormula
from harness.rankers.expressions import FUNCTIONS, REDUCTIONS, VARIABLES

NEW_TERM_PROBABILITY = 0.35


class Mutation:
    """A Mutation is a proposer that makes one random change to the better example for each proposal."""

    name = "mutation"
    key = "mutation"

    def __call__(self, examples: Sequence[ScoredFormula], count: int, seed: int) -> list[str]:
        """Return `count` mutations of the last example, which may borrow parts of the first."""
        rng = np.random.default_rng(seed)
        return [mutate(examples[-1].text, examples[0].text, rng) for _ in range(count)]


def mutate(formula: str, donor: str, rng: np.random.Generator) -> str:
    """Return a formula with one random change: either a new term is added, or a subexpression is replaced.

    A variable may be replaced by another, or by a small expression. A larger subexpression may be replaced
    by a part of the `donor` formula, by a part of itself, or by zero. Either may be wrapped in a function.
    """
    if rng.random() < NEW_TERM_PROBABILITY:
        outer_function = _pick(["", "log"], rng)
        reduction = _pick(REDUCTIONS, rng)
        return f"{formula} + 0.1 * {outer_function}({reduction}({_random_layer_expression(rng)}))"

    span = _random_subexpression(formula, rng)
    subexpression = formula[span]
    if subexpression in VARIABLES:
        replacements = [
            _pick(VARIABLES, rng),
            _random_layer_expression(rng),
            f"{subexpression} {_pick('*/', rng)} {_random_layer_expression(rng)}",
        ]
    else:
        replacements = [
            donor[_random_subexpression(donor, rng)],
            subexpression[_random_subexpression(subexpression, rng)],
            "0.0",
        ]
    replacements.append(f"{_pick(FUNCTIONS, rng)}({subexpression})")
    return f"{formula[: span.start]}({_pick(replacements, rng)}){formula[span.stop :]}"


def _random_layer_expression(rng: np.random.Generator) -> str:
    """Return a small expression with a value for each layer, such as "(snip)" or "log(snip / params)"."""
    variable = _pick(VARIABLES, rng)
    second_factor = f" {_pick('*/', rng)} {_pick(VARIABLES, rng)}"
    argument = variable + _pick(["", second_factor], rng)
    function = _pick(["", *FUNCTIONS], rng)
    return f"{function}({argument})"


def _random_subexpression(formula: str, rng: np.random.Generator) -> slice:
    """Return the position in `formula` of a random operation, call or variable.

    Constants are not candidates, because fitting changes them anyway. A formula that is only a constant is
    chosen whole.
    """
    spans = []
    for element in ast.walk(ast.parse(formula)):
        if isinstance(element, ast.BinOp | ast.Call) or (
            isinstance(element, ast.Name) and element.id in VARIABLES
        ):
            spans.append(slice(element.col_offset, element.end_col_offset))
    if not spans:
        return slice(0, None)
    return spans[rng.integers(len(spans))]


def _pick(options: Iterable[str], rng: np.random.Generator) -> str:
    return str(rng.choice(list(options)))
