"""This module reads values in the form in which Python, NumPy and torch print them. Nothing is ever run."""

import ast
import json
import re
from typing import Any

from harness.core.errors import HarnessError

MAX_CHARACTERS = 10_000
_WRAPPER = re.compile(r"array|matrix|tensor|dict|OrderedDict|str_|bool_?|u?int\d+|float\d+")
"""A call by one of these names stands for its only argument."""
_STRING_OR_GAP = re.compile(r"""(?P<string>'[^']*'|"[^"]*")|(?<=[\d.\]'"])\s+(?=[\d\['"])""")
"""A gap is the white space that NumPy's `print` puts between items, in place of a comma."""
_GRADIENT = re.compile(r",\s*grad_fn=<\w+>")


class AmbiguousSpelling(HarnessError):
    """The text is an architecture of the space, but could be either of two. The message names both."""


def architecture_text(architecture: Any) -> str:
    """Return the text of an architecture that is given as a Python object, such as a tuple or a Genotype."""
    # NAS-Bench-101's ModelSpec would print only its address.
    if hasattr(architecture, "matrix") and hasattr(architecture, "ops"):
        return str({"matrix": architecture.matrix, "ops": architecture.ops})
    return str(architecture)


def read_printed(text: str) -> Any:
    """Parse an architecture's text with `read_value`, or raise a HarnessError if the text is too long."""
    if len(text) > MAX_CHARACTERS:
        raise HarnessError(
            f"an architecture may have at most {MAX_CHARACTERS:,} characters, but this one has {len(text):,}."
        )
    return read_value(text)


def read_value(text: str) -> Any:
    """Parse JSON, or a value that Python printed, into lists, dictionaries, strings and numbers.

    Args:
        text: Any text.

    Returns:
        The value, or None if the text is neither. Tuples, ranges, arrays and tensors become lists. A named
        tuple, or any other call by keywords, becomes a dictionary.

    Example:
        >>> read_value("Cell(ops=array([1, 2]), concat=range(2, 4))")
        {'ops': [1, 2], 'concat': [2, 3]}
    """
    for parse in (json.loads, _parse_python):
        try:
            return parse(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def with_integers(value: Any) -> Any:
    """Turn booleans and whole floats, such as True and 1.0, into integers, in lists of any depth."""
    if isinstance(value, list):
        return [with_integers(item) for item in value]
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return value


def _parse_python(text: str) -> Any:
    """Return the value of one printed expression or assignment. Raise a ValueError for any other code."""
    without_gradients = _GRADIENT.sub("", text)
    with_commas = _STRING_OR_GAP.sub(lambda match: match["string"] or ",", without_gradients)
    match ast.parse(with_commas).body:
        case [ast.Expr(value=expression) | ast.Assign(value=expression)]:
            return _literal(expression)
    raise ValueError(text)


def _literal(expression: ast.expr | None) -> Any:
    """Convert a syntax tree to the plain value that it spells. Raise a ValueError if it is no such value."""
    match expression:
        case ast.Constant(value=str() | int() | float() | None as constant):
            return constant
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_literal(operand)
        case ast.Name(id="nan" | "inf" as name):
            return float(name)
        case ast.Attribute(attr="True_" | "False_" as name):  # NumPy prints np.True_.
            return name == "True_"
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {str(_literal(key)): _literal(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call():
            return _literal_of_call(expression)
    raise ValueError(expression)


def _literal_of_call(call: ast.Call) -> Any:
    """Convert a printed named tuple, Genotype, range, array or the like to a plain value, without a call."""
    match call:
        case ast.Call(args=[], keywords=[_, *_] as keywords):
            return {str(keyword.arg): _literal(keyword.value) for keyword in keywords}
        case ast.Call(func=ast.Name(id="Genotype"), args=fields, keywords=[]):
            return [_literal(field) for field in fields]
        case ast.Call(func=ast.Name(id="range"), args=bounds):
            numbers = range(*map(_literal, bounds))
            return list(numbers[:MAX_CHARACTERS])  # A short text could otherwise fill the memory.
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[argument]):
            if _WRAPPER.fullmatch(name):
                value = _literal(argument)
                return dict(value) if name.lower().endswith("dict") else value
    raise ValueError(call)
