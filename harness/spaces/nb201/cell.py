"""A NAS-Bench-201 cell: one of five operations on each of six edges, and its text."""

from collections.abc import Sequence
from functools import cache
from itertools import product

from harness.core.errors import HarnessError, unknown

# In NASLib's order, so that its integer codes index this tuple.
OPERATIONS = ("skip_connect", "none", "nor_conv_3x3", "nor_conv_1x1", "avg_pool_3x3")
# In NAS-Bench-201's own order: the columns of a supernet's α.
CANDIDATES = ("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3")
SHORT_NAMES = dict(zip(CANDIDATES, ("none", "skip", "1x1", "3x3", "pool"), strict=True))
KERNEL_SIZES = {"nor_conv_3x3": 3, "nor_conv_1x1": 1}
WIDTH = 16
"""The channels of a network's first stage."""
# (source, target), in the order of the official string.
EDGES = ((0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3))

_TEMPLATE = "|{}~0|+|{}~0|{}~1|+|{}~0|{}~1|{}~2|"
_FORM = _TEMPLATE.format(*["op"] * len(EDGES))


def parse(text: str) -> tuple[str, ...]:
    """The operations on `EDGES`, from the official string.

    White space, and the order of a vertex's inputs, do not matter.
    """
    vertices = "".join(text.split()).split("+")
    if len(vertices) != 3:
        raise HarnessError(f"{text[:200]!r} is not an nb201 architecture. The form is {_FORM}")
    operations = {}
    for target, vertex in enumerate(vertices, start=1):
        inputs = [edge.partition("~") for edge in vertex.strip("|").split("|")]
        if sorted(source for _, _, source in inputs) != [str(source) for source in range(target)]:
            raise HarnessError(
                f"vertex {target} of {text[:200]!r} needs one edge from each earlier vertex. "
                f"The form is {_FORM}"
            )
        for operation, _, source in inputs:
            if operation not in OPERATIONS:
                cause = unknown("operation", operation, OPERATIONS)
                raise HarnessError(f"edge {source}→{target} of {text[:200]!r}: {cause}")
            operations[int(source), target] = operation
    return tuple(operations[edge] for edge in EDGES)


def to_text(operations: Sequence[str]) -> str:
    return _TEMPLATE.format(*operations)


def is_cell(architecture: str) -> bool:
    """As opposed to the name of a fixed network."""
    return architecture.startswith("|")


def prune(operations: Sequence[str]) -> tuple[str, ...]:
    """With `none` on each edge that lies on no path from the cell's input to its output."""
    edges = {edge: name for edge, name in zip(EDGES, operations, strict=True) if name != "none"}
    fed, read = {0}, {3}
    for source, target in edges:
        fed |= {target} if source in fed else set()
    for source, target in reversed(edges):
        read |= {source} if target in read else set()
    return tuple(edges.get((x, y), "none") if x in fed and y in read else "none" for x, y in EDGES)


def live_operations(operations: Sequence[str]) -> list[str]:
    return [name for name in prune(operations) if name != "none"]


def expression(operations: Sequence[str]) -> str:
    """The output in terms of the input x. Dead edges, skips and the order of a sum leave no trace."""
    terms: list[list[str]] = [["x"], [], [], []]
    for (source, target), name in zip(EDGES, prune(operations), strict=True):
        if name == "skip_connect":
            terms[target] += terms[source]
        elif name != "none":
            terms[target].append(f"{SHORT_NAMES[name]}({'+'.join(sorted(terms[source]))})")
    return "+".join(sorted(terms[-1]))


def is_connected(operations: Sequence[str]) -> bool:
    return bool(live_operations(operations))


@cache
def connected_cells() -> tuple[str, ...]:
    return tuple(to_text(cell) for cell in product(CANDIDATES, repeat=len(EDGES)) if is_connected(cell))


def abbreviate(text: str) -> str:
    """Such as "3x3 | skip none | pool 1x1 3x3": the inputs of vertices 1, 2 and 3."""
    return "{} | {} {} | {} {} {}".format(*(SHORT_NAMES[operation] for operation in parse(text)))


def from_naslib(codes: Sequence[int]) -> str:
    """NASLib lists edges by source, where the official string lists them by target."""
    if len(codes) != len(EDGES) or not set(codes) <= set(range(len(OPERATIONS))):
        raise HarnessError(f"a NASLib tuple has six numbers from 0 to 4, unlike {tuple(codes)!s:.200}.")
    by_edge = dict(zip(sorted(EDGES), codes, strict=True))
    return to_text([OPERATIONS[by_edge[edge]] for edge in EDGES])
