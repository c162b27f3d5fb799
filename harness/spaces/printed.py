"""Reads values as Python, NumPy and torch print them. Nothing is ever run."""

import ast
import json
import re
from typing import Any

from harness.core.errors import HarnessError

MOST_CHARACTERS = 10_000
_WRAPPER = re.compile(r"array|matrix|tensor|dict|OrderedDict|str_|bool_?|u?int\d+|float\d+")
# NumPy's `print` parts numbers, strings and rows by white space alone.
_GAP = re.compile(r"""(?<=[\d.\]'"])\s+(?=[\d\['"])""")


def text_of(architecture: Any) -> str:
    """Of what a library returns. NAS-Bench-101's ModelSpec prints only its address."""
    if hasattr(architecture, "matrix") and hasattr(architecture, "ops"):
        return str({"matrix": architecture.matrix, "ops": architecture.ops})
    return str(architecture)


def read_printed(text: str) -> Any:
    """As JSON values, or None if it is no such text. A named tuple or a call by keywords is a dictionary."""
    if len(text) > MOST_CHARACTERS:
        raise HarnessError(f"an architecture may have {MOST_CHARACTERS:,} characters, not {len(text):,}.")
    for parse in (json.loads, _parse):
        try:
            return parse(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _parse(text: str) -> Any:
    match ast.parse(_GAP.sub(",", text)).body:
        case [ast.Expr(value=node) | ast.Assign(value=node)]:
            return _value(node)
    raise ValueError(text)


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as constant):
            return constant
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(_value, items))
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(str, map(_value, keys)), map(_value, values), strict=True))
        case ast.Call(args=[], keywords=[_, *_] as keywords):
            return {str(keyword.arg): _value(keyword.value) for keyword in keywords}
        case ast.Call(func=ast.Name(id="Genotype"), args=fields, keywords=[]):
            return list(map(_value, fields))
        case ast.Call(func=ast.Name(id="range"), args=bounds):
            return list(range(*map(_value, bounds))[:MOST_CHARACTERS])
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
