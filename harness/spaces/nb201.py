"""NAS-Bench-201 (Dong and Yang, ICLR 2020): a cell is one of five operations on each of six edges."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.errors import HarnessError, unknown
from harness.spaces.base import Layout, Space

if TYPE_CHECKING:
    from torch import nn

# In NASLib's order, so that its integer codes index this tuple.
OPERATIONS = ("skip_connect", "none", "nor_conv_3x3", "nor_conv_1x1", "avg_pool_3x3")
KERNEL_SIZES = {"nor_conv_3x3": 3, "nor_conv_1x1": 1}
# (source, target), in the order of the official string.
EDGES = ((0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3))
STAGE_WIDTHS = (16, 32, 64)
CELLS_PER_STAGE = 5

_TEMPLATE = "|{}~0|+|{}~0|{}~1|+|{}~0|{}~1|{}~2|"
_FORM = _TEMPLATE.format(*["op"] * len(EDGES))


def parse(text: str) -> tuple[str, ...]:
    """The operations on `EDGES`. White space, and the order of a vertex's inputs, do not matter."""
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


def from_naslib(codes: Sequence[int]) -> str:
    """NASLib lists edges by source, where the official string lists them by target."""
    by_edge = dict(zip(sorted(EDGES), codes, strict=True))
    return to_text([OPERATIONS[by_edge[edge]] for edge in EDGES])


class NasBench201(Space):
    name = "nb201"
    description = "NAS-Bench-201: 15,625 cells"
    version = 1
    image_size = 32
    megabytes_per_image = 40

    def canonical(self, text: str) -> str:
        return to_text(parse(text))

    def layout(self, arch: str) -> Layout:
        """19 segments: the stem, 15 cells, 2 reductions and the head. A cell's slots are its edges."""
        cell = [edge for edge, operation in enumerate(parse(arch)) if operation in KERNEL_SIZES]
        stage, reduction, single = [cell] * CELLS_PER_STAGE, [0, 1, 2], [0]
        segments = [single, *stage, reduction, *stage, reduction, *stage, single]
        places = tuple((segment, slot) for segment, slots in enumerate(segments) for slot in slots)
        return Layout(len(segments), len(EDGES), places)

    def network(self, arch: str, classes: int) -> nn.Module:
        from harness.spaces.nb201_network import Network

        return Network(parse(arch), classes)
