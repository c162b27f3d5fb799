"""Formulas over a network's per-layer statistics. Their text is parsed and interpreted, never executed."""

import ast
import copy
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.core.errors import HarnessError, unknown

STATISTICS = {
    "params": "the layer's number of parameters",
    "flops": "its multiply-adds for one image",
    "l2_norm": "the norm of its weights",
    "grad_norm": "the norm of the loss's gradient for them",
    "snip": "the sum of |weight * gradient|",
    "plain": "the sum of weight * gradient, which may be negative",
    "fisher": "the Fisher information of its channels",
    "synflow": "the synaptic flow through it, which may pass 1e40",
    "synflow_bn": "the same with batch norm left on",
}
VARIABLES = STATISTICS | {"depth": "its place, from 0 at the input to 1 at the output"}
TINY = 1e-12
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "log": lambda x: np.log(np.abs(x) + TINY),
    "sqrt": lambda x: np.sqrt(np.abs(x)),
    "abs": np.abs,
    "exp": np.exp,
    "tanh": np.tanh,
}
REDUCTIONS: dict[str, np.ufunc] = {"sum": np.add, "mean": np.add, "max": np.maximum, "min": np.minimum}
OPERATORS = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
MAX_CHARACTERS = 300
MAX_CONSTANTS = 10


class Layers:
    """Many networks' layers, end to end."""

    def __init__(self, statistics: Mapping[str, Sequence[np.ndarray | None]]) -> None:
        """By name, each network's values. Those that are None become NaN."""
        networks = zip(*statistics.values(), strict=True)
        self.counts = np.array(
            [max(1 if values is None else len(values) for values in its) for its in networks]
        )
        self.starts = np.cumsum(self.counts) - self.counts
        self.values = {"depth": np.concatenate([np.linspace(0, 1, count) for count in self.counts])}
        for name, by_network in statistics.items():
            pairs = zip(by_network, self.counts, strict=True)
            self.values[name] = np.concatenate(
                [np.full(count, np.nan) if its is None else its for its, count in pairs]
            )

    def reduce(self, name: str, values: np.ndarray) -> np.ndarray:
        """Each network's result, repeated for each of its layers."""
        results = REDUCTIONS[name].reduceat(values, self.starts)
        return np.repeat(results / self.counts if name == "mean" else results, self.counts)


@dataclass(frozen=True)
class Expression:
    """One number a network."""

    tree: ast.expr

    @classmethod
    def parse(cls, text: str) -> "Expression":
        """A value for each layer is summed, and c0 to c9 are constants that start at 1."""
        if len(text) > MAX_CHARACTERS:
            raise HarnessError(f"a formula has at most {MAX_CHARACTERS} characters.")
        plain = re.sub(r"\bc\d\b", "1.0", re.sub(r"\b(np|numpy|math|torch)\.", "", text)).replace("^", "**")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(plain.strip(), mode="eval").body
        except (SyntaxError, ValueError, MemoryError):
            raise HarnessError(f"{text!r:.100} is not a formula, such as sum(log(snip / l2_norm)).") from None
        expression = cls(ast.Call(ast.Name("sum"), [tree], []) if _is_by_layer(tree) else tree)
        if not expression.variables:
            raise HarnessError(f"the formula reads none of {', '.join(VARIABLES)}.")
        if len(expression.constants) > MAX_CONSTANTS:
            raise HarnessError(f"a formula has at most {MAX_CONSTANTS} constants.")
        return expression

    @property
    def text(self) -> str:
        tree = copy.deepcopy(self.tree)
        for node in ast.walk(tree):
            match node:  # Python would write a fitted (-2) ** 2 without its brackets.
                case ast.BinOp(ast.Constant(float(base)), ast.Pow()) if base < 0:
                    node.left = ast.UnaryOp(ast.USub(), ast.Constant(-base))
        return ast.unparse(tree).replace(" + -", " - ").replace(" - -", " + ")

    @property
    def variables(self) -> list[str]:
        names = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
        return [name for name in VARIABLES if name in names]

    @property
    def statistics(self) -> list[str]:
        """With at least one, which counts the layers."""
        return [name for name in self.variables if name in STATISTICS] or ["params"]

    @property
    def constants(self) -> list[ast.Constant]:
        """Those that may be fitted. An exponent stays, as a negative number has only whole powers."""
        nodes = list(ast.walk(self.tree))
        powers = [node for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)]
        fixed = {node for power in powers for node in ast.walk(power.right)}
        return [node for node in nodes if isinstance(node, ast.Constant) and node not in fixed]

    def __call__(self, layers: Layers) -> np.ndarray:
        """(networks,), with NaN where it is not finite."""
        with np.errstate(all="ignore"):
            values = _evaluate(self.tree, layers)[layers.starts]
        return np.where(np.isfinite(values), values, np.nan)


def _is_by_layer(node: ast.expr) -> bool:
    """It refuses all that the language lacks."""
    match node:
        case ast.Constant(value) if type(value) in (int, float) and abs(value) < 1e300:  # type: ignore[arg-type]
            node.value = float(value)  # type: ignore[arg-type]
            return False
        case ast.Name(name) if name not in VARIABLES:
            raise unknown("statistic", name, VARIABLES)
        case ast.Name():
            return True
        case ast.UnaryOp(ast.USub(), operand):
            return _is_by_layer(operand)
        case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
            return _is_by_layer(left) | _is_by_layer(right)
        case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
            return _is_by_layer(argument)
        case ast.Call(ast.Name(name), [argument], []) if name in REDUCTIONS:
            if not _is_by_layer(argument):
                raise HarnessError(
                    f"{name} needs a value for each layer, unlike {ast.unparse(argument):.100}."
                )
            return False
    raise HarnessError(
        f"{ast.unparse(node):.100} cannot be in a formula. It has numbers, + - * / **, "
        f"and these functions of one argument: {', '.join([*FUNCTIONS, *REDUCTIONS])}."
    )


def _evaluate(node: ast.expr, layers: Layers) -> Any:
    match node:
        case ast.Name(name):
            return layers.values[name]
        case ast.UnaryOp(_, operand):
            return -_evaluate(operand, layers)
        case ast.BinOp(left, operator, right):
            return OPERATORS[type(operator)](_evaluate(left, layers), _evaluate(right, layers))
        case ast.Call(ast.Name(name), [argument]):
            values = _evaluate(argument, layers)
            return FUNCTIONS[name](values) if name in FUNCTIONS else layers.reduce(name, values)
    assert isinstance(node, ast.Constant)
    return node.value
