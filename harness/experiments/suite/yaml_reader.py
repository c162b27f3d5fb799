"""This module parses a suite's YAML, within limits that keep a malformed file from using up the memory."""

import re
import warnings
from pathlib import Path
from typing import Any

from ruamel import yaml
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.resolver import VersionedResolver

from harness.core.errors import HarnessError
from harness.core.files import read_text
from harness.experiments.suite.document import Place

MAX_MEGABYTES = 1
MAX_DOCUMENTS = 20
MAX_LEVELS = 20
MAX_VALUES = 100_000
"""This limit counts a value again for each alias that repeats it."""
_PASTED_SPACES = re.compile(r"^[ \xa0]+|(?<=[:,-])\xa0+", re.MULTILINE)
"""Text that is copied from a web page has no-break spaces where YAML needs plain ones."""


class _Resolver(VersionedResolver):
    """This resolver gives values their YAML 1.1 types, in which `yes` is true, with two exceptions.

    `y` and `n` stay text, because they may name a column. Digits with a leading zero, such as 02012100, stay
    text too, because they are an architecture and not an octal number.
    """

    processing_version = (1, 1)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """Return the YAML tag, and so the type, of a value that the file gives no tag."""
        if isinstance(value, str) and re.fullmatch(r"[yYnN]|0\d\d+", value):
            implicit = (False, True)  # The parser passes this for a value in quotes.
        return super().resolve(kind, value, implicit)


def read_yaml(file: Path) -> list[tuple[Any, Place]]:
    """Return the data and the place of each non-empty document in a file. Lines of `---` separate them."""
    text = read_text(file, MAX_MEGABYTES)
    text = _PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)
    try:
        documents = _parse(text)
    except MaxDepthExceededError:
        raise HarnessError(
            f"{file} is not valid YAML: it is nested deeper than the limit of {MAX_LEVELS} levels."
        ) from None
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise Place(file, None, line).error(f"not valid YAML: {error.problem:.200}.{hint}") from None
    except (YAMLError, ValueError, KeyError, AttributeError, TypeError, RecursionError) as error:
        raise HarnessError(f"{file} is not valid YAML: {error}") from None
    if all(data is None for data, _ in documents):
        raise HarnessError(f"{file} is empty.")
    return [
        (data, Place(file, root, root.start_mark.line + 1)) for data, root in documents if data is not None
    ]


def _parse(text: str) -> list[tuple[Any, yaml.Node]]:
    """Return the data of each document, with the root of its tree of nodes, which knows the line numbers."""
    parser = yaml.YAML(typ="safe", pure=True)
    parser.Resolver = _Resolver
    parser.max_depth = MAX_LEVELS
    roots = list(parser.compose_all(text))
    if len(roots) > MAX_DOCUMENTS or _has_too_many_values(roots):
        raise ValueError(
            f"it has more than {MAX_DOCUMENTS} parts, or more than {MAX_VALUES:,} values once its aliases "
            "are expanded."
        )
    with warnings.catch_warnings(action="ignore"):  # The parser warns that 1e-3 has no decimal point.
        return [(parser.constructor.construct_document(root), root) for root in roots]


def _has_too_many_values(roots: list[yaml.Node]) -> bool:
    """Count the nodes with aliases expanded. The count stops at the limit, as an alias may contain itself."""
    unvisited = list(roots)
    count = 0
    while unvisited:
        node = unvisited.pop()
        count += 1
        if count > MAX_VALUES:
            return True
        if isinstance(node, yaml.MappingNode):
            for key_and_value in node.value:
                unvisited.extend(key_and_value)
        elif isinstance(node, yaml.SequenceNode):
            unvisited.extend(node.value)
    return False
