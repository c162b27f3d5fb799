"""The registry, in which components are found by name."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from harness.core.errors import unknown_name_error

Component = TypeVar("Component")


class Registry(dict[str, Component]):
    """A registry is a dictionary that answers a misspelt name with the nearest valid one.

    Args:
        kind: What an error message calls one component, such as "proxy".
        components: Each is kept under its attribute `name`.
    """

    def __init__(self, kind: str, *components: Any) -> None:
        """Keep each component under its `name`. `kind` is the noun for one in errors, such as "proxy"."""
        super().__init__((component.name, component) for component in components)
        self.kind = kind

    def __missing__(self, name: str) -> Component:
        """Raise a HarnessError that suggests the nearest registered name, in place of a KeyError."""
        raise unknown_name_error(self.kind, name, self)

    @contextmanager
    def including(self, components: Iterable[Any]) -> Iterator[None]:
        """Register those of `components` that are missing, until the block ends."""
        added = {component.name: component for component in components if component.name not in self}
        self.update(added)
        try:
            yield
        finally:
            for name in added:
                del self[name]
