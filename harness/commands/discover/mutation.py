"""The proposer that knows nothing: random changes to the examples. It is the language models' control."""

import ast
from collections.abc import Iterable, Sequence

import numpy as np

from harness.commands.discover.judging import Member
from harness.rankers.expressions import FUNCTIONS, REDUCTIONS, VARIABLES


class Mutation:
    name = key = "mutation"

    def __call__(self, examples: Sequence[Member], count: int, seed: int) -> list[str]:
        random = np.random.default_rng(seed)
        return [mutate(examples[-1].text, examples[0].text, random) for _ in range(count)]


def mutate(text: str, other: str, random: np.random.Generator) -> str:
    """With one more term, or one part changed: replaced, wrapped, cut down or taken from `other`."""

    def pick(options: Iterable[str]) -> str:
        return str(random.choice(list(options)))

    def layer_value() -> str:
        value = pick(VARIABLES) + pick(["", f" {pick('*/')} {pick(VARIABLES)}"])
        return f"{pick(['', *FUNCTIONS])}({value})"

    if random.random() < 0.35:
        return f"{text} + 0.1 * {pick(['', 'log'])}({pick(REDUCTIONS)}({layer_value()}))"
    start, end = _any_part(text, random)
    part = text[start:end]
    if part in VARIABLES:
        changes = [pick(VARIABLES), layer_value(), f"{part} {pick('*/')} {layer_value()}"]
    else:
        changes = [other[slice(*_any_part(other, random))], part[slice(*_any_part(part, random))], "0.0"]
    return f"{text[:start]}({pick([*changes, f'{pick(FUNCTIONS)}({part})'])}){text[end:]}"


def _any_part(text: str, random: np.random.Generator) -> tuple[int, int | None]:
    """Where it begins and ends. A constant is one only if there is nothing else, as fitting changes those."""
    parts = [
        (node.col_offset, node.end_col_offset)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.BinOp | ast.Call) or (isinstance(node, ast.Name) and node.id in VARIABLES)
    ]
    return parts[random.integers(len(parts))] if parts else (0, None)
