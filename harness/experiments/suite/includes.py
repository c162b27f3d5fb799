"""Finds suite files, and lays each part over the one that it includes."""

from os.path import isfile
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, model_validator

from harness.core.errors import HarnessError, unknown
from harness.core.files import shipped, user_path
from harness.core.options import Strict
from harness.experiments.suite.document import Place, read_yaml


class Header(Strict):
    """The keys that a tier cannot override."""

    name: str | None = Field(default=None, min_length=1, max_length=100)
    kind: str | None = None
    include: str | None = None
    description: str = ""
    plugins: list[str] = []
    tiers: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if value is not None}


class Layer(NamedTuple):
    """What one file says of a part."""

    header: Header
    keys: dict[Any, Any]
    """Those that the header leaves."""
    root: Place


def shipped_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("suites").glob("*.yaml"))}


def locate(suite: str | Path, folder: Path = Path()) -> Path:
    """`suite` is a shipped name, or a path from `folder`."""
    names, path = shipped_suites(), user_path(suite)
    if suite in names:
        return names[str(suite)]
    if isfile(folder / path):
        return folder / path
    if path.suffix or len(path.parts) > 1:
        raise HarnessError(
            f"there is no suite file {folder / path}. The shipped suites are {', '.join(names)}."
        )
    raise unknown("suite", str(suite), names)


def read_parts(file: Path) -> list[Layer]:
    return [Layer(*root.split(Header, data), root) for data, root in read_yaml(file)]


def with_included(part: Layer) -> list[Layer]:
    """What it includes, the farthest first, and then itself."""
    layers = [part]
    while (header := layers[0].header).include is not None:
        place = layers[0].root.at("include")
        with place.blamed():
            file = locate(header.include, place.file.parent)
        if any(file.samefile(layer.root.file) for layer in layers):
            raise place.error(f"{file.name} would include itself. Remove one `include`.")
        parts = read_parts(file)
        named = [its for its in parts if header.name and its.header.name == header.name]
        alike = [its for its in parts if header.kind and its.header.kind == header.kind]
        layers.insert(0, [*named, *alike, *parts][0])
    return layers
