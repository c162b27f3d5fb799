"""This module reads a suite that is given as a Python dictionary, with the keys of a suite file."""

from collections.abc import Callable, Mapping
from inspect import isfunction
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd

from harness.experiments.suite.document import NO_FILE, Place
from harness.experiments.suite.includes import Header, SuitePart
from harness.experiments.suite.yaml_reader import MAX_LEVELS, MAX_VALUES
from harness.plugins.decorators import ATTRIBUTE


def read_dictionary(suite: Mapping[str, Any]) -> tuple[SuitePart, list[Callable[..., Any]]]:
    """Turn a dictionary into the part that a suite file with the same keys would give.

    Returns:
        The part, and the decorated functions that stood in the dictionary in place of their names.

    Example:
        >>> part, _ = read_dictionary({"name": "mine", "seeds": range(3), "methods": ("snip",)})
        >>> part.header.name, part.keys
        ('mine', {'seeds': [0, 1, 2], 'methods': ['snip']})
    """
    root = Place(NO_FILE, None)
    functions: list[Callable[..., Any]] = []

    def as_in_a_file(value: Any, place: Place, level: int) -> Any:
        """Return a copy of the value in the types that YAML has."""
        if level > MAX_LEVELS:
            raise root.error(f"it is nested deeper than the limit of {MAX_LEVELS} levels.")
        if isinstance(value, np.ndarray | np.generic | pd.Index):
            value = value.tolist()
        if isinstance(value, Mapping):
            return {key: as_in_a_file(item, place.at(str(key)), level + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | range):
            if value[MAX_VALUES:]:
                raise place.error(f"it has more than the limit of {MAX_VALUES:,} values.")
            return [as_in_a_file(item, place.at(position), level + 1) for position, item in enumerate(value)]
        if isinstance(value, PathLike):
            return fspath(value)
        if isfunction(value):
            if not hasattr(value, ATTRIBUTE):
                raise place.error(
                    f"put @harness.proxy, .ranker(), .space(), .rule or .optimizer above {value.__name__}."
                )
            functions.append(value)
            return value.__name__
        if isinstance(value, pd.DataFrame | pd.Series):
            raise place.error("a suite reads tables from files. Save this one, or give it to `evaluate`.")
        if not (value is None or isinstance(value, bool | int | float | str)):
            raise place.error(
                "a value must be a number, a text, a path, a decorated function, a list or a dictionary; "
                f"not a {type(value).__name__}."
            )
        return value

    header, other_keys = root.split(Header, as_in_a_file(suite, root, level=0))
    return SuitePart(header, other_keys, root), functions
