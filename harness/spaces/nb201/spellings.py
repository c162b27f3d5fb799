"""The other ways in which programs give a NAS-Bench-201 cell."""

import random
import re
from functools import cache
from itertools import product

from harness.core.errors import HarnessError
from harness.spaces.nb201.cell import CANDIDATES, EDGES, OPERATIONS, WIDTH, from_naslib, to_text
from harness.spaces.printed import AmbiguousSpelling, read_printed, whole

ORDERS = ("naslib", "official")
"""The two conventions for six codes. They order both the operations and the edges differently."""
_STRUCTURE = re.compile(r"\w+\(4 nodes with (.*)\)")
_ORDER_PREFIX = re.compile(rf"({'|'.join(ORDERS)})\s*:\s*(.*)", re.IGNORECASE | re.DOTALL)
_SIX_DIGITS = re.compile(r"\d(?:[-_ ,;]*\d){5}")
_CODE = r"\s*(?:-?\d+|\w+\.u?int\d+\(\d+\))\s*"
_NASLIB_TUPLE = re.compile(rf"\({_CODE}(?:,{_CODE})*,?\s*\)")
"""What NASLib prints. Its codes may be NumPy's integers."""


def is_index(text: str) -> bool:
    return not text.startswith("|") and type(whole(read_printed(text))) is int


def with_order(order: str, text: str) -> str:
    """Put the order in front of a cell, unless it names its own."""
    return f"{order}:{text}" if text and not _ORDER_PREFIX.fullmatch(text) else text


def official_string(text: str) -> str:
    """Convert an index, six codes, or xautodl's Structure, lists, matrix or configuration."""
    if (text := text.strip()).startswith("|"):
        return text
    if structure := _STRUCTURE.fullmatch(text):
        return structure[1]
    if prefixed := _ORDER_PREFIX.fullmatch(text):
        order, text = prefixed[1].lower(), prefixed[2]
        if text.isdecimal() and len(text) < len(EDGES):
            raise HarnessError(
                f"{text} has under six digits. Put back its leading zeros, or write it as a list."
            )
        choices = _edge_choices(text)
        return official_string(text) if choices is None else _in_order(order, choices)
    if (choices := _edge_choices(text)) is not None:
        if _NASLIB_TUPLE.fullmatch(text):
            return _in_order("naslib", choices)
        raise _ambiguity(text, choices)
    match whole(read_printed(text)):
        case int(index) if index >= 0:
            return _by_index(index)
        case str(quoted):
            return official_string(quoted)
        case {"arch_str": str(inner)} as network if (network.get("C", WIDTH), network.get("N", 5)) == (
            WIDTH,
            5,
        ):
            return inner
        case [[[_, _]], [[_, _], [_, _]], [[_, _], [_, _], [_, _]]] as vertices:
            return "+".join("|".join(f"{name}~{source}" for name, source in inputs) for inputs in vertices)
        case [[0, 0, 0, 0], [a, 0, 0, 0], [b, c, 0, 0], [d, e, f, 0]] if all(
            code in range(5) for code in (a, b, c, d, e, f)
        ):
            return _in_order("official", [a, b, c, d, e, f])
    return text


def _edge_choices(text: str) -> list[int] | list[str] | None:
    """Return the codes or the operations' names, if the text is a flat sequence of either."""
    if _SIX_DIGITS.fullmatch(text):
        return [int(character) for character in text if character.isdecimal()]
    values = whole(read_printed(text))
    if not (isinstance(values, list) and values):
        return None
    are_codes = all(isinstance(value, int) for value in values)
    return values if are_codes or all(value in CANDIDATES for value in values) else None


def _in_order(order: str, choices: list[int] | list[str]) -> str:
    names = OPERATIONS if order == "naslib" else CANDIDATES
    codes = [names.index(choice) if isinstance(choice, str) else choice for choice in choices]
    if order == "naslib":
        return from_naslib(codes)
    if len(codes) != len(EDGES) or not set(codes) <= set(range(len(names))):
        raise HarnessError(f"a cell has six codes from 0 to 4, unlike {codes!s:.200}.")
    return to_text([names[code] for code in codes])


def _ambiguity(text: str, choices: list[int] | list[str]) -> AmbiguousSpelling:
    official, naslib = _in_order("official", choices), _in_order("naslib", choices)
    shown = " ".join(text.split())
    return AmbiguousSpelling(
        f"{shown:.200} is ambiguous. In NASLib's order of operations and edges it is {naslib}, and in "
        f"NAS-Bench-201's own order it is {official}. Put naslib: or official: in front of it, as in "
        f"'official:{shown:.200}'. In a table, you can instead call its column arch_naslib or arch_official. "
        "NASLib's tuples need this too once JSON or Parquet has made lists of them."
    )


def _by_index(index: int) -> str:
    if index >= len(cells := _in_official_order()):
        raise HarnessError(f"NAS-Bench-201's official index runs from 0 to {len(cells) - 1}, not {index}.")
    return to_text(cells[index])


@cache
def _in_official_order() -> list[tuple[str, ...]]:
    """The benchmark's authors listed every cell, and shuffled the list under this seed."""
    cells = list(product(CANDIDATES, repeat=len(EDGES)))
    random.Random(88).shuffle(cells)
    return cells
