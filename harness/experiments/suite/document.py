"""A YAML file that remembers its line numbers, so that every complaint can name its place."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel import yaml
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.resolver import VersionedResolver

from harness.core.errors import HarnessError
from harness.core.files import read_text, user_path
from harness.core.options import NOT_A_MAPPING, Model, explain

MAX_MEGABYTES = 1
MAX_DOCUMENTS = 20
MAX_LEVELS = 20
MAX_VALUES = 100_000
"""The limit counts a value again for each alias of it."""
_PASTED_SPACES = re.compile(r"^[ \xa0]+|(?<=[:,-])\xa0+", re.MULTILINE)
"""Text that is copied from a web page has no-break spaces where YAML needs plain ones."""


class _Placed(HarnessError):
    """One that names its place already."""


class _Resolver(VersionedResolver):
    """YAML 1.1, where `yes` is true, with two exceptions that stay text.

    y and n may well name a column. Digits such as 02012100 are an architecture, and never meant as octal.
    """

    processing_version = (1, 1)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        is_text = isinstance(value, str) and re.fullmatch(r"[yYnN]|0\d\d+", value)
        return super().resolve(kind, value, (False, True) if is_text else implicit)


@dataclass(frozen=True)
class Place:
    """A value in a file, by its keys and list positions."""

    file: Path
    node: yaml.Node | None
    line: int = 1
    path: str = ""

    def at(self, *steps: str | int) -> "Place":
        """The place of a value inside this one. For a value that is absent, the line stays the parent's."""
        if not steps:
            return self
        step, node, line = steps[0], None, self.line
        if isinstance(self.node, yaml.MappingNode):
            for key, value in self.node.value:
                if key.value == str(step):
                    node, line = value, key.start_mark.line + 1
        elif isinstance(self.node, yaml.SequenceNode) and isinstance(step, int):
            node = self.node.value[step]
            line = node.start_mark.line + 1
        path = f"{self.path}[{step}]" if isinstance(step, int) else f"{self.path}.{step}".lstrip(".")
        return Place(self.file, node, line, path).at(*steps[1:])

    def error(self, cause: object) -> HarnessError:
        return _Placed(f"{self.file}, line {self.line}{self.path and f' ({self.path})'}: {cause}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives this place to a complaint that has none."""
        try:
            yield
        except HarnessError as error:
            raise error if isinstance(error, _Placed) else self.error(error) from None

    def path_of(self, name: str) -> Path:
        return self.file.parent / user_path(name)

    def each(
        self,
        entries: list[Any],
        resolve: Callable[[Any, "Place"], Any],
        identity: Callable[[Any], Any] | None = None,
    ) -> list[Any]:
        """The list at this place, resolved. A fault, or a repeat, is reported with its entry's place."""
        resolved = {}
        for position, entry in enumerate(entries):
            with self.at(position).blamed():
                value = resolve(entry, self.at(position))
                if (key := identity(value) if identity else value) in resolved:
                    raise HarnessError(f"{entry!r} is listed twice.")
            resolved[key] = value
        return list(resolved.values())

    def validate(self, model: type[Model], data: Any, other_keys: tuple[str, ...] = ()) -> Model:
        """`data`, which stands at this place, as a `model`. `other_keys` are valid here too."""
        try:
            return model.model_validate(data)
        except ValidationError as error:
            steps, cause = explain(error, [*other_keys, *model.model_fields])
            raise self.at(*steps).error(cause) from None

    def split(self, model: type[Model], data: Any) -> tuple[Model, dict[Any, Any]]:
        """The keys of `data` that `model` has, validated, and the others."""
        if not isinstance(data, dict):
            raise self.error(NOT_A_MAPPING)
        others = {key: value for key, value in data.items() if key not in model.model_fields}
        return self.validate(model, {key: value for key, value in data.items() if key not in others}), others


def read_yaml(file: Path) -> list[tuple[Any, Place]]:
    """Its documents, which lines of --- separate."""
    reader, text = yaml.YAML(typ="safe", pure=True), read_text(file, MAX_MEGABYTES)
    text = _PASTED_SPACES.sub(lambda found: " " * len(found[0]), text)
    reader.Resolver, reader.max_depth = _Resolver, MAX_LEVELS
    try:
        roots = list(reader.compose_all(text))
        if len(roots) > MAX_DOCUMENTS or any(islice(_expanded(roots), MAX_VALUES, None)):
            raise ValueError(f"it has over {MAX_DOCUMENTS} parts, or {MAX_VALUES:,} values with its aliases")
        with warnings.catch_warnings(action="ignore"):  # That 1e-3 has no point.
            values = list(map(reader.constructor.construct_document, roots))
    except MaxDepthExceededError:
        raise HarnessError(
            f"{file} is not valid YAML: it nests past the limit of {MAX_LEVELS} levels."
        ) from None
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise Place(file, None, line).error(f"not valid YAML: {error.problem:.200}.{hint}") from None
    except (YAMLError, ValueError, KeyError, AttributeError, TypeError, RecursionError) as error:
        raise HarnessError(f"{file} is not valid YAML: {error}") from None
    if all(data is None for data in values):
        raise HarnessError(f"{file} is empty.")
    return [
        (data, Place(file, root, root.start_mark.line + 1))
        for data, root in zip(values, roots, strict=True)
        if data is not None
    ]


def _expanded(nodes: list[yaml.Node]) -> Iterator[yaml.Node]:
    """Every node, as often as aliases repeat it, which may be without end."""
    waiting = list(nodes)
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node.value, list):
            waiting += chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
