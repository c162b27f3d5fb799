"""Most spaces write an architecture as a JSON object. This module reads, writes and splits such text."""

import json
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from harness.core.errors import HarnessError
from harness.core.options import StrictModel, explain_validation_error
from harness.spaces.printed import read_printed


class JsonArchitecture(StrictModel):
    """A subclass declares the keys and the valid values of one space's JSON object."""

    @classmethod
    def from_other_spellings(cls, values: Any) -> Any:
        """Convert parsed text from another program's spelling to a dictionary with this model's keys.

        Values in no known spelling need no error here, because validation follows.
        """
        return values


Model = TypeVar("Model", bound=JsonArchitecture)


def read_json(model: type[Model], text: str, example: str) -> Model:
    """Parse and validate an architecture in any spelling, or raise a HarnessError that locates the fault.

    Args:
        model: The model of the space's JSON object.
        text: The architecture as the user wrote it.
        example: A valid architecture, to show if the text has the wrong form altogether.
    """
    values = model.from_other_spellings(read_printed(text))
    if not isinstance(values, dict):
        raise HarnessError(f"{text.strip()[:100]!r} is not a JSON object. The form is {example}")
    try:
        # A strict model accepts a list for a tuple only when it reads JSON.
        return model.model_validate_json(json.dumps(values))
    except ValidationError as error:
        location, cause = explain_validation_error(error, _field_names(model))
        place = f" at {'.'.join(map(str, location))}" if location else ""
        raise HarnessError(f"invalid architecture{place}: {cause}") from None


def write_json(values: dict[str, Any]) -> str:
    """Write JSON without spaces, as canonical texts have it."""
    return json.dumps(values, separators=(",", ":"))


def split_words(text: str) -> list[str]:
    """Split a text into its runs of letters, digits, dots and underscores."""
    return "".join(
        character if character.isalnum() or character in "._" else " " for character in text
    ).split()


def json_genes(values: dict[str, Any]) -> list[list[str]]:
    """Return one group of genes for each key, nested keys included: the key, and then its values, flattened.

    Example:
        >>> json_genes({"cell": {"ops": [1, 2]}, "width": 16})
        [['cell'], ['ops', '1', '2'], ['width', '16']]
    """
    groups = []
    for key, value in values.items():
        if isinstance(value, dict):
            groups.append([key])
            groups.extend(json_genes(value))
        else:
            groups.append([key, *map(str, np.ravel(value))])
    return groups


def _field_names(model: type[BaseModel]) -> list[str]:
    """List the keys of a model and of the models nested in it."""
    schema = model.model_json_schema()
    nested_schemas = schema.get("$defs", {}).values()
    return [key for part in (schema, *nested_schemas) for key in part["properties"]]
