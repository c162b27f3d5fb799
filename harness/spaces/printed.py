"""Reads values as Python, NumPy and torch print them. Nothing is ever run."""

import ast
import json
import re
from typing import Any

from harness.core.errors import HarnessError

MAX_CHARACTERS = 10_000
_WRAPPER = re.compile(r"array|matrix|tensor|dict|OrderedDict|str_|bool_?|u?int\d+|float\d+")
# NumPy's `print` parts numbers, strings and rows by white space alone.
_STRING_OR_GAP = re.compile(r"""(?P<string>'[^']*'|"[^"]*")|(?<=[\d.\]'"])\s+(?=[\d\['"])""")
_GRADIENT = re.compile(r",\s*grad_fn=<\w+>")


class AmbiguousSpelling(HarnessError):
    """The text is an architecture of the space, but could be either of two. The message names both."""


def text_of(architecture: Any) -> str:
    """Print what a library returns as an architecture. NAS-Bench-101's ModelSpec prints only its address."""
    if hasattr(architecture, "matrix") and hasattr(architecture, "ops"):
        return str({"matrix": architecture.matrix, "ops": architecture.ops})
    return str(architecture)


def read_printed(text: str) -> Any:
    """Apply `read_value` to an architecture's text, whose length is limited."""
    if len(text) > MAX_CHARACTERS:
        raise HarnessError(f"an architecture may have {MAX_CHARACTERS:,} characters, not {len(text):,}.")
    return read_value(text)


def read_value(text: str) -> Any:
    """Return JSON values, or None for other text. A named tuple or a call by keywords gives a dictionary."""
    for parse in (json.loads, _parse):
        try:
            return parse(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _parse(text: str) -> Any:
    with_commas = _STRING_OR_GAP.sub(lambda found: found["string"] or ",", _GRADIENT.sub("", text))
    match ast.parse(with_commas).body:
        case [ast.Expr(value=node) | ast.Assign(value=node)]:
            return _value(node)
    raise ValueError(text)


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as constant):
            return constant
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand)
        case ast.Name(id="nan" | "inf" as name):
            return float(name)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(_value, items))
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(str, map(_value, keys)), map(_value, values), strict=True))
        case ast.Call(args=[], keywords=[_, *_] as keywords):
            return {str(keyword.arg): _value(keyword.value) for keyword in keywords}
        case ast.Call(func=ast.Name(id="Genotype"), args=fields, keywords=[]):
            return list(map(_value, fields))
        case ast.Call(func=ast.Name(id="range"), args=bounds):
            return list(range(*map(_value, bounds))[:MAX_CHARACTERS])
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[inner]) if _WRAPPER.fullmatch(
            name
        ):
            return dict(_value(inner)) if name.lower().endswith("dict") else _value(inner)
        case ast.Attribute(attr="True_" | "False_" as name):
            return name == "True_"
    raise ValueError(node)


def whole(value: Any) -> Any:
    """With 1.0 and True as 1, in lists of any depth."""
    if isinstance(value, list):
        return list(map(whole, value))
    return (
        int(value) if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()) else value
    )
