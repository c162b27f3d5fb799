"""Architectures as text, which for most spaces is JSON."""

import json
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from harness.core.errors import HarnessError
from harness.core.options import Strict, explain
from harness.spaces.printed import read_printed


class Form(Strict):
    """An architecture's keys."""

    @classmethod
    def tidied(cls, values: Any) -> Any:
        return values


Model = TypeVar("Model", bound=Form)


def read_form(form: type[Model], text: str, example: str) -> Model:
    """`form.tidied` first brings other programs' spellings to its own keys."""
    values = form.tidied(read_printed(text))
    if not isinstance(values, dict):
        raise HarnessError(f"{text.strip()[:100]!r} is not a JSON object. The form is {example}")
    try:
        return form.model_validate_json(json.dumps(values))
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
