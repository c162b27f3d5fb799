"""This module finds suite files, splits them into parts, and follows each part's `include`."""

from os.path import isfile
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, model_validator

from harness.core.errors import HarnessError, unknown_name_error
from harness.core.files import shipped_folder, user_path
from harness.core.options import StrictModel
from harness.experiments.suite.document import NO_FILE, Place
from harness.experiments.suite.yaml_reader import read_yaml


class Header(StrictModel):
    """A Header holds the keys that every kind of suite has. A tier cannot override them."""

    name: str | None = Field(default=None, min_length=1, max_length=100)
    kind: str | None = None
    include: str | None = None
    description: str = ""
    plugins: list[str] = []
    tiers: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Treat a key that has no value, such as a bare `tiers:`, as if it were absent."""
        return {key: value for key, value in values.items() if value is not None}


class SuitePart(NamedTuple):
    """A SuitePart is one YAML document of a suite file, as written, before any include is applied.

    Attributes:
        header: The keys that every kind of suite has.
        keys: The other top-level keys with their values, which have not been validated yet.
        root: The document's place in its file.
    """

    header: Header
    keys: dict[Any, Any]
    root: Place


def shipped_suites() -> dict[str, Path]:
    """Return the file of each suite that comes with the package, by name."""
    return {path.stem: path for path in sorted(shipped_folder("suites").glob("*.yaml"))}


def find_suite_file(suite: str | Path, folder: Path = Path()) -> Path:
    """Return the file of a suite that is given by a shipped name, or by a path relative to `folder`."""
    shipped_files = shipped_suites()
    path = user_path(suite)
    if suite in shipped_files:
        return shipped_files[str(suite)]
    if isfile(folder / path):
        return folder / path
    looks_like_a_path = bool(path.suffix) or len(path.parts) > 1
    if looks_like_a_path:
        raise HarnessError(
            f"there is no suite file {folder / path}. The shipped suites are {', '.join(shipped_files)}."
        )
    raise unknown_name_error("suite", str(suite), shipped_files)


def read_parts(file: Path) -> list[SuitePart]:
    """Read the parts of a suite file, and validate their headers."""
    parts = []
    for data, root in read_yaml(file):
        header, other_keys = root.split(Header, data)
        parts.append(SuitePart(header, other_keys, root))
    return parts


def include_chain(part: SuitePart) -> list[SuitePart]:
    """Follow a part's `include` from file to file, and return all those parts, with `part` itself last."""
    chain = [part]
    while part.header.include is not None:
        place = part.root.at("include")
        with place.locating_errors():
            included_file = find_suite_file(part.header.include, place.file.parent)
        visited_files = [visited.root.file for visited in chain if visited.root.file != NO_FILE]
        if any(map(included_file.samefile, visited_files)):
            raise place.error(f"{included_file.name} would include itself. Remove one `include`.")
        part = _choose_included_part(read_parts(included_file), part.header)
        chain.insert(0, part)
    return chain


def _choose_included_part(candidates: list[SuitePart], including: Header) -> SuitePart:
    """Return the part that has the including part's name, or else its kind, or else the first part."""
    for candidate in candidates:
        if including.name and candidate.header.name == including.name:
            return candidate
    for candidate in candidates:
        if including.kind and candidate.header.kind == including.kind:
            return candidate
    return candidates[0]
