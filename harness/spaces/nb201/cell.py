"""A NAS-Bench-201 cell has four vertices, and one of five operations on each of its six edges.

A parameter named `operations` holds the names of a cell's operations, in the order of `EDGES`.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product

from harness.core.errors import HarnessError, unknown_name_error

CANDIDATES = ("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3")
"""These are the candidate operations in the official order, which is that of a supernet's columns of α."""
NASLIB_OPERATIONS = ("skip_connect", "none", "nor_conv_3x3", "nor_conv_1x1", "avg_pool_3x3")
"""These are the same operations in NASLib's order, so that its integer codes index this tuple."""
SHORT_NAMES = dict(zip(CANDIDATES, ("none", "skip", "1x1", "3x3", "pool"), strict=True))
KERNEL_SIZES = {"nor_conv_3x3": 3, "nor_conv_1x1": 1}
WIDTH = 16
"""A network's first stage has this many channels."""
CELLS_PER_STAGE = 5
"""The benchmark's network has this many cells in each of its three stages."""
EDGES = ((0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3))
"""Each edge is (source, target). The order is that of the official string."""
OUTPUT_VERTEX = 3

_TEMPLATE = "|{}~0|+|{}~0|{}~1|+|{}~0|{}~1|{}~2|"
_FORM = _TEMPLATE.format(*["op"] * len(EDGES))


def parse(text: str) -> tuple[str, ...]:
    """Read a cell's official string. White space, and the order of a vertex's inputs, do not matter.

    Args:
        text: One group for each of vertices 1 to 3, joined by "+". A group lists `operation~source` entries.

    Returns:
        The operation on each of `EDGES`.

    Example:
        >>> parse("|nor_conv_3x3~0|+|none~0|none~1|+|none~0|skip_connect~1|none~2|")
        ('nor_conv_3x3', 'none', 'none', 'none', 'skip_connect', 'none')
    """
    groups = "".join(text.split()).split("+")
    if len(groups) != 3:
        raise HarnessError(f"{text[:200]!r} is not an nb201 architecture. The form is {_FORM}")
    operations_by_edge = {}
    for target, group in enumerate(groups, start=1):
        entries = [entry.partition("~") for entry in group.strip("|").split("|")]
        if sorted(source for _, _, source in entries) != [str(source) for source in range(target)]:
            raise HarnessError(
                f"vertex {target} of {text[:200]!r} needs one edge from each earlier vertex. "
                f"The form is {_FORM}"
            )
        for operation, _, source in entries:
            if operation not in CANDIDATES:
                cause = unknown_name_error("operation", operation, CANDIDATES)
                raise HarnessError(f"edge {source}→{target} of {text[:200]!r}: {cause}")
            operations_by_edge[int(source), target] = operation
    return tuple(operations_by_edge[edge] for edge in EDGES)


def to_text(operations: Sequence[str]) -> str:
    """Write the official string of the cell with these six operations."""
    return _TEMPLATE.format(*operations)


def is_cell(architecture: str) -> bool:
    """Tell whether the text is a cell's official string, and not the name of a fixed network."""
    return architecture.startswith("|")


def prune(operations: Sequence[str]) -> tuple[str, ...]:
    """Put `none` on each edge that lies on no path from the cell's input to its output."""
    present = {edge: name for edge, name in zip(EDGES, operations, strict=True) if name != "none"}
    from_input = {0}
    for source, target in present:
        if source in from_input:
            from_input.add(target)
    to_output = {OUTPUT_VERTEX}
    for source, target in reversed(present):
        if target in to_output:
            to_output.add(source)
    return tuple(
        name if source in from_input and target in to_output else "none"
        for (source, target), name in zip(EDGES, operations, strict=True)
    )


def live_operations(operations: Sequence[str]) -> list[str]:
    """Return the operations that lie on a path from the cell's input to its output."""
    return [name for name in prune(operations) if name != "none"]


def expression(operations: Sequence[str]) -> str:
    """Write the cell's output as a formula of its input x, which equivalent cells share.

    Dead edges, skip connections and the order of a sum leave no trace in the formula.

    Example:
        >>> expression(["nor_conv_3x3", "none", "none", "skip_connect", "avg_pool_3x3", "nor_conv_1x1"])
        'pool(3x3(x))+x'
    """
    vertex_terms: list[list[str]] = [["x"], [], [], []]
    for (source, target), name in zip(EDGES, prune(operations), strict=True):
        if name == "skip_connect":
            vertex_terms[target] += vertex_terms[source]
        elif name != "none":
            argument = "+".join(sorted(vertex_terms[source]))
            vertex_terms[target].append(f"{SHORT_NAMES[name]}({argument})")
    return "+".join(sorted(vertex_terms[OUTPUT_VERTEX]))


def is_connected(operations: Sequence[str]) -> bool:
    """Tell whether any path leads from the cell's input to its output."""
    return bool(live_operations(operations))


@cache
def all_cells() -> tuple[str, ...]:
    """Return the official string of each of the 15,625 cells."""
    return tuple(to_text(cell) for cell in product(CANDIDATES, repeat=len(EDGES)))


@cache
def connected_cells() -> tuple[str, ...]:
    """Return the official string of every cell that has a path from its input to its output."""
    return tuple(to_text(cell) for cell in product(CANDIDATES, repeat=len(EDGES)) if is_connected(cell))


def abbreviate(text: str) -> str:
    """Shorten an official string to the inputs of vertices 1 to 3, as in "3x3 | skip none | pool 1x1 3x3"."""
    return "{} | {} {} | {} {} {}".format(*(SHORT_NAMES[operation] for operation in parse(text)))


def from_naslib(codes: Sequence[int]) -> str:
    """Convert NASLib's six operation codes to the official string.

    NASLib lists the edges by source, where the official string lists them by target.
    """
    if len(codes) != len(EDGES) or not set(codes) <= set(range(len(NASLIB_OPERATIONS))):
        raise HarnessError(f"a NASLib tuple must have six numbers from 0 to 4, not {tuple(codes)!s:.200}.")
    codes_by_edge = dict(zip(sorted(EDGES), codes, strict=True))
    return to_text([NASLIB_OPERATIONS[codes_by_edge[edge]] for edge in EDGES])
