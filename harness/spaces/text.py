"""Architectures as text, which for most spaces is JSON."""

import ast
import json
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from harness.core.errors import HarnessError
from harness.core.options import Model, explain

MOST_CHARACTERS = 10_000


def read_json(form: type[Model], text: str, example: str) -> Model:
    """A Python dictionary, as `print` shows it, is taken too."""
    if len(text) > MOST_CHARACTERS:
        raise HarnessError(f"an architecture may have {MOST_CHARACTERS:,} characters, not {len(text):,}.")
    try:
        return form.model_validate_json(json.dumps(_mapping(text.strip(), example)))
    except ValidationError as error:
        steps, cause = explain(error, _keys(form))
        place = f" at {'.'.join(map(str, steps))}" * bool(steps)
        raise HarnessError(f"invalid architecture{place}: {cause}") from None


def write_json(values: dict[str, Any]) -> str:
    return json.dumps(values, separators=(",", ":"))


def words(text: str) -> list[str]:
    return "".join(letter if letter.isalnum() or letter in "._" else " " for letter in text).split()


def strands(values: dict[str, Any]) -> list[list[str]]:
    """One for each key, nested ones too: the key, then its values."""
    found = []
    for key, value in values.items():
        found += [[key], *strands(value)] if isinstance(value, dict) else [[key, *map(str, np.ravel(value))]]
    return found


def _keys(form: type[BaseModel]) -> list[str]:
    schema = form.model_json_schema()
    return [key for part in (schema, *schema.get("$defs", {}).values()) for key in part["properties"]]


def _mapping(text: str, example: str) -> dict[str, Any]:
    for parse in (json.loads, ast.literal_eval):
        try:
            if isinstance(values := json.loads(json.dumps(parse(text))), dict):
                return values
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise HarnessError(f"{text[:100]!r} is not a JSON object. The form is {example}")
