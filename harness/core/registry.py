"""Components by name."""

from typing import Any, TypeVar

from harness.core.errors import unknown

Component = TypeVar("Component")


class Registry(dict[str, Component]):
    """A dictionary that answers a misspelt name with the nearest valid one. Each component has a `name`."""

    def __init__(self, kind: str, *components: Any) -> None:
        super().__init__((component.name, component) for component in components)
        self.kind = kind

    def __missing__(self, name: str) -> Component:
        raise unknown(self.kind, name, self)
