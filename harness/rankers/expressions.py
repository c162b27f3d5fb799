"""This module parses and interprets formulas over per-layer statistics. It never executes their text."""

import ast
import copy
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.core.errors import HarnessError, unknown_name_error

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
"""Each proxy whose node values a formula may read maps to its description in the prompts of `discover`."""
VARIABLES = STATISTICS | {"depth": "its place, from 0 at the input to 1 at the output"}
TINY = 1e-12
"""This offset keeps the logarithm of zero finite."""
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
    """Layers holds the per-layer statistics of many networks, laid end to end in flat arrays.

    Attributes:
        counts: The number of layers of each network.
        starts: The position of each network's first layer in the flat arrays.
        values: The flat array of each statistic, and of "depth", by name.
    """

    def __init__(self, statistics: Mapping[str, Sequence[np.ndarray | None]]) -> None:
        """Take, for each statistic by name, one array per network. None marks a failure, and becomes NaN.

        Each statistic's arrays, which hold a value for each layer, are joined into one flat array, so that a
        formula runs on all networks at once. The added variable "depth" runs from 0 to 1 in each network.
        """
        counts = []
        for network_statistics in zip(*statistics.values(), strict=True):
            counts.append(max(1 if values is None else len(values) for values in network_statistics))
        self.counts = np.array(counts)
        self.starts = np.cumsum(self.counts) - self.counts
        self.values = {"depth": np.concatenate([np.linspace(0, 1, count) for count in counts])}
        for name, values_by_network in statistics.items():
            filled = [
                np.full(count, np.nan) if values is None else values
                for values, count in zip(values_by_network, counts, strict=True)
            ]
            self.values[name] = np.concatenate(filled)

    def reduce(self, reduction: str, values: np.ndarray) -> np.ndarray:
        """Apply one of REDUCTIONS within each network, and repeat each result for that network's layers."""
        results = REDUCTIONS[reduction].reduceat(values, self.starts)
        if reduction == "mean":
            results = results / self.counts
        return np.repeat(results, self.counts)


@dataclass(frozen=True)
class Expression:
    """An Expression is a parsed formula that gives one number for each network.

    Example:
        >>> expression = Expression.parse("2 * snip")
        >>> expression.text
        'sum(2.0 * snip)'
        >>> expression(Layers({"snip": [np.array([1.0, 2.0]), np.array([5.0])]}))
        array([ 6., 10.])
    """

    tree: ast.expr

    @classmethod
    def parse(cls, text: str) -> "Expression":
        """Parse a formula, or raise a HarnessError that says what is wrong with it.

        A formula that gives a value for each layer is summed over the layers. The names c0 to c9 stand for
        constants that start at 1, ^ stands for **, and a prefix such as "np." is ignored.
        """
        if len(text) > MAX_CHARACTERS:
            raise HarnessError(f"a formula has at most {MAX_CHARACTERS} characters.")
        without_modules = re.sub(r"\b(np|numpy|math|torch)\.", "", text)
        python_text = re.sub(r"\bc\d\b", "1.0", without_modules).replace("^", "**").strip()
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(python_text, mode="eval").body
        except (SyntaxError, ValueError, MemoryError):
            raise HarnessError(f"{text!r:.100} is not a formula, such as sum(log(snip / l2_norm)).") from None
        is_per_layer = _validate(tree)
        if is_per_layer:
            tree = ast.Call(ast.Name("sum"), [tree], [])
        expression = cls(tree)
        if not expression.variables:
            raise HarnessError(f"the formula reads none of {', '.join(VARIABLES)}.")
        if len(expression.constants) > MAX_CONSTANTS:
            raise HarnessError(f"a formula has at most {MAX_CONSTANTS} constants.")
        return expression

    @property
    def text(self) -> str:
        """Return the formula as text that `parse` reads back, with the current values of its constants."""
        tree = copy.deepcopy(self.tree)
        for node in ast.walk(tree):
            match node:
                # ast.unparse would write a fitted (-2) ** 2 without its brackets, which changes its meaning.
                case ast.BinOp(ast.Constant(float(base)), ast.Pow()) if base < 0:
                    node.left = ast.UnaryOp(ast.USub(), ast.Constant(-base))
        return ast.unparse(tree).replace(" + -", " - ").replace(" - -", " + ")

    @property
    def variables(self) -> list[str]:
        """Return the VARIABLES that the formula reads, in their order there."""
        names = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
        return [name for name in VARIABLES if name in names]

    @property
    def statistics(self) -> list[str]:
        """Return the statistics to compute. A formula of depth alone needs params, to count the layers."""
        return [name for name in self.variables if name in STATISTICS] or ["params"]

    @property
    def constants(self) -> list[ast.Constant]:
        """Return the constants that may be fitted, as parts of the tree that can be changed in place.

        Exponents are left out, because a negative number has only whole powers.
        """
        in_exponents: set[ast.AST] = set()
        for node in ast.walk(self.tree):
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
                in_exponents.update(ast.walk(node.right))
        constants = [node for node in ast.walk(self.tree) if isinstance(node, ast.Constant)]
        return [constant for constant in constants if constant not in in_exponents]

    def __call__(self, layers: Layers) -> np.ndarray:
        """Evaluate the formula for each network. A result that is not finite becomes NaN."""
        with np.errstate(all="ignore"):
            values = _evaluate(self.tree, layers)[layers.starts]
        return np.where(np.isfinite(values), values, np.nan)


def _validate(node: ast.expr) -> bool:
    """Check a syntax tree, and return True if it gives a value for each layer and not one for the network.

    It raises a HarnessError for anything that a formula may not contain, and turns integers into floats.
    """
    match node:
        case ast.Constant(value) if type(value) in (int, float) and abs(value) < 1e300:  # type: ignore[arg-type]
            node.value = float(value)  # type: ignore[arg-type]
            return False
        case ast.Name(name) if name not in VARIABLES:
            raise unknown_name_error("statistic", name, VARIABLES)
        case ast.Name():
            return True
        case ast.UnaryOp(ast.USub(), operand):
            return _validate(operand)
        case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
            left_is_per_layer = _validate(left)
            right_is_per_layer = _validate(right)
            return left_is_per_layer or right_is_per_layer
        case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
            return _validate(argument)
        case ast.Call(ast.Name(name), [argument], []) if name in REDUCTIONS:
            argument_is_per_layer = _validate(argument)
            if not argument_is_per_layer:
                raise HarnessError(
                    f"{name} needs a value for each layer, but {ast.unparse(argument):.100} is one number."
                )
            return False
    raise HarnessError(
        f"{ast.unparse(node):.100} cannot be in a formula. A formula may use numbers, + - * / **, "
        f"and these functions of one argument: {', '.join([*FUNCTIONS, *REDUCTIONS])}."
    )


def _evaluate(node: ast.expr, layers: Layers) -> Any:
    """Evaluate a validated syntax tree. The result is a flat array over all layers, or a constant."""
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
