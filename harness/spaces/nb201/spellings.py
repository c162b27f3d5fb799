"""The other ways in which programs give a NAS-Bench-201 cell."""

import random
import re
from functools import cache
from itertools import product

from harness.core.errors import HarnessError
from harness.spaces.nb201.cell import CANDIDATES, EDGES, WIDTH, from_naslib, to_text
from harness.spaces.printed import read_printed, whole

_STRUCTURE = re.compile(r"\w+\(4 nodes with (.*)\)")


def is_index(text: str) -> bool:
    return not text.startswith("|") and type(whole(read_printed(text))) is int


def official_string(text: str) -> str:
    """Of an index, a NASLib tuple, or xautodl's Structure, lists, matrix or configuration. Else `text`."""
    if (text := text.strip()).startswith("|"):
        return text
    if structure := _STRUCTURE.fullmatch(text):
        return structure[1]
    match whole(read_printed(text)):
        case int(index) if index >= 0:
            return _by_index(index)
        case str(quoted):
            return quoted
        case {"arch_str": str(inner)} as network if (network.get("C", WIDTH), network.get("N", 5)) == (
            WIDTH,
            5,
        ):
            return inner
        case [int(), *_] as codes if all(isinstance(code, int) for code in codes):
            return from_naslib(codes)
        case [[[_, _]], [[_, _], [_, _]], [[_, _], [_, _], [_, _]]] as vertices:
            return "+".join("|".join(f"{name}~{source}" for name, source in inputs) for inputs in vertices)
        case [[0, 0, 0, 0], [a, 0, 0, 0], [b, c, 0, 0], [d, e, f, 0]] if all(
            code in range(5) for code in (a, b, c, d, e, f)
        ):
            return to_text([CANDIDATES[code] for code in (a, b, c, d, e, f)])
    return text


def _by_index(index: int) -> str:
    if index >= len(cells := _in_official_order()):
        raise HarnessError(f"NAS-Bench-201's official index runs from 0 to {len(cells) - 1}, not {index}.")
    return to_text(cells[index])


@cache
def _in_official_order() -> list[tuple[str, ...]]:
    """Its authors listed every cell, and shuffled the list under this seed."""
    cells = list(product(CANDIDATES, repeat=len(EDGES)))
    random.Random(88).shuffle(cells)
    return cells
