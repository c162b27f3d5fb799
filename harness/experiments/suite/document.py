"""This module locates each value of a YAML file, so that an error message can name its file, line and key."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel import yaml

from harness.core.errors import HarnessError
from harness.core.files import user_path
from harness.core.options import NOT_A_MAPPING, Model, explain_validation_error

NO_FILE = Path("<dictionary>")
"""A suite that is a dictionary has this for its file. So its relative paths start at the working folder."""


class _LocatedError(HarnessError):
    """A _LocatedError is an error whose message already names a file and a line."""


@dataclass(frozen=True)
class Place:
    """A Place is the position of one value in a YAML file.

    Attributes:
        file: The YAML file, or NO_FILE.
        node: The parser's node for the value, or None if the file does not set the value.
        line: The line number, counted from 1.
        path: The keys and list positions that lead to the value, such as "tiers.quick.methods[0]".

    Example:
        >>> root = Place(Path("mine.yaml"), yaml.YAML().compose("name: mine\\nmethods: [snip, nwt]"))
        >>> print(root.at("methods", 1).error("there is no such method."))
        mine.yaml, line 2 (methods[1]): there is no such method.
    """

    file: Path
    node: yaml.Node | None
    line: int = 1
    path: str = ""

    def at(self, *steps: str | int) -> "Place":
        """Return the place of a value inside this one. Each step is a key or a list position."""
        place = self
        for step in steps:
            place = place._child(step)
        return place

    def _child(self, step: str | int) -> "Place":
        """Return the place one level down. A value that the file does not set gets its parent's line."""
        node = None
        line = self.line
        if isinstance(self.node, yaml.MappingNode):
            for key_node, value_node in self.node.value:
                if key_node.value == str(step):
                    node = value_node
                    line = key_node.start_mark.line + 1
        elif isinstance(self.node, yaml.SequenceNode) and isinstance(step, int):
            node = self.node.value[step]
            line = node.start_mark.line + 1
        path = f"{self.path}[{step}]" if isinstance(step, int) else f"{self.path}.{step}".lstrip(".")
        return Place(self.file, node, line, path)

    def error(self, cause: object) -> HarnessError:
        """Return an error, for the caller to raise, whose message names this place and then the cause."""
        keys = f" ({self.path})" if self.path else ""
        source = "the suite" if self.file == NO_FILE else f"{self.file}, line {self.line}"
        return _LocatedError(f"{source}{keys}: {cause}")

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Add this place to the message of a `HarnessError` from the block, unless it already names one."""
        try:
            yield
        except _LocatedError:
            raise
        except HarnessError as error:
            raise self.error(error) from None

    def path_of(self, name: str) -> Path:
        """Return the path that a file name in this YAML file means. A relative one starts at its folder."""
        return self.file.parent / user_path(name)

    def resolve_each(
        self,
        entries: list[Any],
        resolve: Callable[[Any, "Place"], Any],
        identity: Callable[[Any], Any] | None = None,
    ) -> list[Any]:
        """Convert each entry of the list at this place, and refuse duplicates. An error names its entry.

        Args:
            entries: The list, as it was read from the file.
            resolve: Takes an entry and its place, and returns what the entry stands for.
            identity: Returns the key by which two converted entries count as the same. By default, the
                converted entries themselves are compared.

        Returns:
            The converted entries, in order.
        """
        values_by_key = {}
        for position, entry in enumerate(entries):
            entry_place = self.at(position)
            with entry_place.locating_errors():
                value = resolve(entry, entry_place)
                key = identity(value) if identity else value
                if key in values_by_key:
                    raise HarnessError(f"{entry!r} is listed twice.")
            values_by_key[key] = value
        return list(values_by_key.values())

    def validate(self, model: type[Model], data: Any, other_keys: tuple[str, ...] = ()) -> Model:
        """Convert the `data` at this place to a pydantic `model`, or raise an error at the faulty key.

        `other_keys` are handled elsewhere, but are also allowed here, so a misspelt key may be one of them.
        """
        try:
            return model.model_validate(data)
        except ValidationError as error:
            steps_to_fault, cause = explain_validation_error(error, [*other_keys, *model.model_fields])
            raise self.at(*steps_to_fault).error(cause) from None

    def split(self, model: type[Model], data: Any) -> tuple[Model, dict[Any, Any]]:
        """Split the mapping at this place into a validated `model`, and the keys that the model lacks."""
        if not isinstance(data, dict):
            raise self.error(NOT_A_MAPPING)
        model_values = {key: value for key, value in data.items() if key in model.model_fields}
        other_values = {key: value for key, value in data.items() if key not in model.model_fields}
        return self.validate(model, model_values), other_values
