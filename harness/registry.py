"""Components by name."""

from typing import Protocol, TypeVar

from harness.errors import unknown


class Named(Protocol):
    @property
    def name(self) -> str: ...


Component = TypeVar("Component", bound=Named)


class Registry(dict[str, Component]):
    """A dictionary that answers a misspelt name with the nearest valid one."""

    def __init__(self, kind: str, *components: Component) -> None:
        super().__init__((component.name, component) for component in components)
        self.kind = kind

    def __missing__(self, name: str) -> Component:
        raise unknown(self.kind, name, self)
