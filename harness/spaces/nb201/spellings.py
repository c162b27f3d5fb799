"""This module reads the other ways in which programs spell a NAS-Bench-201 cell."""

import random
import re
from functools import cache
from itertools import product
from typing import Any

from harness.core.errors import HarnessError
from harness.spaces.nb201.cell import (
    CANDIDATES,
    CELLS_PER_STAGE,
    EDGES,
    NASLIB_OPERATIONS,
    WIDTH,
    from_naslib,
    to_text,
)
from harness.spaces.printed import AmbiguousSpelling, read_printed, with_integers

ORDERS = ("naslib", "official")
"""Two conventions give a cell as six codes. They order both the operations and the edges differently."""
_XAUTODL_STRUCTURE = re.compile(r"\w+\(4 nodes with (.*)\)")
_ORDER_PREFIX = re.compile(rf"(?P<order>{'|'.join(ORDERS)})\s*:\s*(?P<cell>.*)", re.IGNORECASE | re.DOTALL)
_SIX_DIGITS = re.compile(r"\d(?:[-_ ,;]*\d){5}")
_CODE = r"\s*(?:-?\d+|\w+\.u?int\d+\(\d+\))\s*"
_NASLIB_TUPLE = re.compile(rf"\({_CODE}(?:,{_CODE})*,?\s*\)")
"""NASLib prints a cell as a tuple of codes, which may be NumPy's integers."""


def is_index(text: str) -> bool:
    """Tell whether the text is a whole number, which is read as a cell's official index."""
    return not text.startswith("|") and type(with_integers(read_printed(text))) is int


def with_order(order: str, text: str) -> str:
    """Prefix a cell's text with one of `ORDERS`, unless the text is empty or already has such a prefix.

    An order, "naslib" or "official", says by which convention a cell's six codes are to be read.
    """
    if not text or _ORDER_PREFIX.fullmatch(text):
        return text
    return f"{order}:{text}"


def official_string(text: str) -> str:
    """Convert any spelling of a cell to an official string, which `parse` has yet to check.

    Args:
        text: An official string or index, six codes, or xautodl's Structure, lists, matrix or configuration.

    Returns:
        The official string. A text in no known spelling comes back as it is, for `parse` to refuse.

    Raises:
        AmbiguousSpelling: The text is six codes, and does not show which of `ORDERS` they follow.

    Example:
        >>> official_string("official:[3, 0, 0, 0, 1, 0]")
        '|nor_conv_3x3~0|+|none~0|none~1|+|none~0|skip_connect~1|none~2|'
    """
    text = text.strip()
    if text.startswith("|"):
        return text
    if structure := _XAUTODL_STRUCTURE.fullmatch(text):
        return structure[1]
    if prefixed := _ORDER_PREFIX.fullmatch(text):
        return _from_text_in_order(prefixed["order"].lower(), prefixed["cell"])
    choices = _edge_choices(text)
    if choices is not None:
        if _NASLIB_TUPLE.fullmatch(text):
            return _from_choices("naslib", choices)
        raise _ambiguity_error(text, choices)
    converted = _from_value(with_integers(read_printed(text)))
    return text if converted is None else converted


def _from_text_in_order(order: str, text: str) -> str:
    """Convert the text after a prefix such as "naslib:". The order matters only for six codes or names."""
    if text.isdecimal() and len(text) < len(EDGES):
        raise HarnessError(
            f"{text} has fewer than six digits. Put back its leading zeros, or write it as a list."
        )
    choices = _edge_choices(text)
    if choices is None:
        return official_string(text)
    return _from_choices(order, choices)


def _from_value(value: Any) -> str | None:
    """Convert an index, a quoted text or one of xautodl's values to an official string. Else return None."""
    match value:
        case int(index) if index >= 0:
            return _from_index(index)
        case str(quoted):
            return official_string(quoted)
        case {"arch_str": str(cell)}:  # This is the configuration of a network, which must have our size.
            if value.get("C", WIDTH) == WIDTH and value.get("N", CELLS_PER_STAGE) == CELLS_PER_STAGE:
                return cell
        case [[[_, _]], [[_, _], [_, _]], [[_, _], [_, _], [_, _]]]:  # Each vertex lists (operation, source).
            groups = ["|".join(f"{name}~{source}" for name, source in inputs) for inputs in value]
            return "+".join(groups)
        case [[0, 0, 0, 0], [a, 0, 0, 0], [b, c, 0, 0], [d, e, f, 0]]:  # Each row is an edge's target.
            codes = [a, b, c, d, e, f]
            if all(code in range(len(CANDIDATES)) for code in codes):
                return _from_choices("official", codes)
    return None


def _edge_choices(text: str) -> list[int] | list[str] | None:
    """Return the items of a text that is a flat sequence of codes or of operations' names, or else None."""
    if _SIX_DIGITS.fullmatch(text):
        return [int(character) for character in text if character.isdecimal()]
    values = with_integers(read_printed(text))
    if not isinstance(values, list) or not values:
        return None
    are_codes = all(isinstance(value, int) for value in values)
    are_names = all(value in CANDIDATES for value in values)
    return values if are_codes or are_names else None


def _from_choices(order: str, choices: list[int] | list[str]) -> str:
    """Return the official string for six codes or operations' names that follow one of `ORDERS`.

    An order, "naslib" or "official", fixes both the operations' codes and the sequence of the edges.
    """
    names = NASLIB_OPERATIONS if order == "naslib" else CANDIDATES
    codes = [names.index(choice) if isinstance(choice, str) else choice for choice in choices]
    if order == "naslib":
        return from_naslib(codes)
    if len(codes) != len(EDGES) or not set(codes) <= set(range(len(names))):
        raise HarnessError(f"a cell must have six codes from 0 to 4, not {codes!s:.200}.")
    return to_text([names[code] for code in codes])


def _ambiguity_error(text: str, choices: list[int] | list[str]) -> AmbiguousSpelling:
    """Return the error that shows both readings of six choices, and says how to pick one."""
    official = _from_choices("official", choices)
    naslib = _from_choices("naslib", choices)
    shown = " ".join(text.split())
    return AmbiguousSpelling(
        f"{shown:.200} is ambiguous. In NASLib's order of operations and edges it is {naslib}, and in "
        f"NAS-Bench-201's own order it is {official}. Put naslib: or official: in front of it, as in "
        f"'official:{shown:.200}'. In a table, you can instead call its column arch_naslib or arch_official. "
        "NASLib's tuples need this too once JSON or Parquet has made lists of them."
    )


def _from_index(index: int) -> str:
    """Return the official string of the cell that has this index in NAS-Bench-201."""
    cells = _cells_by_official_index()
    if index >= len(cells):
        raise HarnessError(f"NAS-Bench-201's official index runs from 0 to {len(cells) - 1}, not {index}.")
    return to_text(cells[index])


@cache
def _cells_by_official_index() -> list[tuple[str, ...]]:
    """List all cells in the benchmark's order. Its authors shuffled the full list under the seed 88."""
    cells = list(product(CANDIDATES, repeat=len(EDGES)))
    random.Random(88).shuffle(cells)
    return cells
