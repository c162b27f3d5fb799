"""A NAS-Bench-101 cell is a small directed acyclic graph, with an operation on each inner vertex."""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from harness.spaces.text import write_json

OPERATIONS = ("conv3x3-bn-relu", "conv1x1-bn-relu", "maxpool3x3")
"""An operation's position here is its code in the official benchmark."""
KERNEL_SIZES = {"conv3x3-bn-relu": 3, "conv1x1-bn-relu": 1}
MAX_VERTICES = 7
MAX_INNER_VERTICES = MAX_VERTICES - 2
MAX_EDGES = 9
Edges = tuple[tuple[int, int], ...]
"""Each edge is a pair of vertices, as (source, target)."""


class Graph(NamedTuple):
    """In a cell's Graph, vertex 0 is the input, the last is the output, and every edge leads forwards."""

    edges: Edges
    operation_codes: tuple[int, ...]
    """Each inner vertex, from vertex 1 on, has the position of its operation in `OPERATIONS`."""

    @property
    def output(self) -> int:
        """Return the number of the output vertex."""
        return len(self.operation_codes) + 1

    @property
    def operations(self) -> list[str]:
        """Return the name of each inner vertex's operation."""
        return [OPERATIONS[code] for code in self.operation_codes]

    def sources(self, vertex: int) -> list[int]:
        """Return the vertices that have an edge to `vertex`, in order."""
        return sorted(source for source, target in self.edges if target == vertex)

    def inner_sources(self, vertex: int) -> list[int]:
        """Return the vertices that have an edge to `vertex`, in order, leaving out the cell's input."""
        return [source for source in self.sources(vertex) if source != 0]

    def targets(self, vertex: int) -> list[int]:
        """Return the vertices to which `vertex` has an edge, in order."""
        return sorted(target for source, target in self.edges if source == vertex)

    def widths(self, output_width: int) -> dict[int, int]:
        """Return the number of channels of each vertex but the input.

        The vertices that are concatenated into the output divide its width, and the first of them get the
        spare channels. Any other vertex is as wide as the widest vertex that reads it.
        """
        widths = {self.output: output_width}
        concatenated = self.inner_sources(self.output)
        for position, vertex in enumerate(concatenated):
            even_share, spare_channels = divmod(output_width, len(concatenated))
            widths[vertex] = even_share + 1 if position < spare_channels else even_share
        for vertex in reversed(range(1, self.output)):
            if vertex not in widths:
                widths[vertex] = max(widths[target] for target in self.targets(vertex))
        return widths

    def padded(self) -> "Graph":
        """Return the cell with unconnected vertices inserted before its output, up to `MAX_VERTICES`."""
        edges = tuple(
            (source, MAX_VERTICES - 1 if target == self.output else target) for source, target in self.edges
        )
        padding = (0,) * (MAX_INNER_VERTICES - len(self.operation_codes))
        return Graph(edges, self.operation_codes + padding)

    def perturbed(self, rng: np.random.Generator, edge_chance: float, operation_chance: float) -> "Graph":
        """Pad the cell, flip each possible edge, and redraw each operation, with the given probabilities.

        The result may be invalid, or need pruning.
        """
        edges, codes = self.padded()
        flipped = {edge for edge in combinations(range(MAX_VERTICES), 2) if rng.random() < edge_chance}
        is_redrawn = rng.random(len(codes)) < operation_chance
        random_codes = rng.integers(len(OPERATIONS), size=len(codes))
        new_codes = np.where(is_redrawn, random_codes, codes)
        return Graph(tuple(sorted(flipped.symmetric_difference(edges))), tuple(new_codes.tolist()))

    def to_text(self) -> str:
        """Write the cell as JSON, with its adjacency matrix and its operations."""
        vertices = self.output + 1
        matrix = [[0] * vertices for _ in range(vertices)]
        for source, target in self.edges:
            matrix[source][target] = 1
        return write_json({"matrix": matrix, "ops": ["input", *self.operations, "output"]})


def edge_bit(source: int, target: int) -> int:
    """Return the power of two that stands for an edge in the official enumeration of cells."""
    return 1 << (source + target * (target - 1) // 2)


def edge_mask(edges: Iterable[tuple[int, int]]) -> int:
    """Encode edges as one integer with a bit for each. The official enumeration counts these upwards."""
    return sum(edge_bit(source, target) for source, target in edges)
