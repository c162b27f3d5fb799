"""A NAS-Bench-101 cell: a small graph with an operation on each vertex, its text and its hash."""

import graphlib
import re
from collections.abc import Collection, Iterator
from itertools import combinations, permutations, product
from math import isqrt
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from harness.core.errors import HarnessError, unknown
from harness.spaces.printed import whole
from harness.spaces.text import Form, read_form, write_json

# In the order of the official labels.
OPERATIONS = ("conv3x3-bn-relu", "conv1x1-bn-relu", "maxpool3x3")
KERNEL_SIZES = {"conv3x3-bn-relu": 3, "conv1x1-bn-relu": 1}
MAX_VERTICES, MAX_EDGES = 7, 9
EXAMPLE = '{"matrix": [[0,1],[0,0]], "ops": ["input","output"]}'
NASLIB_NAMES = ("input", "output", *reversed(OPERATIONS))
KEYS = {"adjacency": "matrix", "adj": "matrix", "operations": "ops"}
QUERY_FIGURE = re.compile(r"trainable_parameters|training_time|\w+_accuracy")
"""What the official `query` returns beside the cell."""
Edges = tuple[tuple[int, int], ...]


class Graph(NamedTuple):
    """Vertex 0 is the input, the last is the output, and every edge leads to a later vertex."""

    edges: Edges
    labels: tuple[int, ...]
    """For each vertex between those two, its position in `OPERATIONS`."""

    @property
    def output(self) -> int:
        return len(self.labels) + 1

    @property
    def operations(self) -> list[str]:
        return [OPERATIONS[label] for label in self.labels]

    def sources(self, vertex: int) -> list[int]:
        return sorted(source for source, target in self.edges if target == vertex)

    def targets(self, vertex: int) -> list[int]:
        return sorted(target for source, target in self.edges if source == vertex)

    def widths(self, width: int) -> dict[int, int]:
        """The vertices that feed the output share its width. Any other is as wide as its widest reader."""
        feeders = [vertex for vertex in self.sources(self.output) if vertex]
        widths = {v: width // len(feeders) + (rank < width % len(feeders)) for rank, v in enumerate(feeders)}
        for vertex in reversed(range(1, self.output)):
            if vertex not in widths:
                widths[vertex] = max(widths[target] for target in self.targets(vertex))
        return widths | {self.output: width}

    def padded(self) -> "Graph":
        """With idle vertices before the output, up to the most that a cell may have."""
        edges = tuple((x, MAX_VERTICES - 1 if y == self.output else y) for x, y in self.edges)
        return Graph(edges, (*self.labels, *[0] * MAX_VERTICES)[: MAX_VERTICES - 2])

    def shaken(self, random: np.random.Generator, edge_chance: float, label_chance: float) -> "Graph":
        """Padded, with each edge flipped and each operation drawn anew at these chances."""
        edges, labels = self.padded()
        flips = {edge for edge in combinations(range(MAX_VERTICES), 2) if random.random() < edge_chance}
        drawn = np.where(
            random.random(len(labels)) < label_chance, random.integers(3, size=len(labels)), labels
        )
        return Graph(tuple(sorted(flips.symmetric_difference(edges))), tuple(drawn.tolist()))

    def to_text(self) -> str:
        matrix = [[0] * (self.output + 1) for _ in range(self.output + 1)]
        for source, target in self.edges:
            matrix[source][target] = 1
        return write_json({"matrix": matrix, "ops": ["input", *self.operations, "output"]})


class _Written(Form):
    matrix: list[list[Annotated[int, Field(ge=0, le=1)]]]
    ops: list[str]

    @classmethod
    def tidied(cls, values: Any) -> Any:
        match values := whole(values):
            case [list(matrix), list(ops)]:
                return {"matrix": matrix, "ops": ops}
            case list() if all(code in range(len(NASLIB_NAMES)) for code in values):
                # NASLib's tuple is the matrix, row after row, and then the operations.
                if (size := isqrt(len(values))) and len(values) == size * (size + 1):
                    *matrix, codes = (values[start : start + size] for start in range(0, len(values), size))
                    return {"matrix": matrix, "ops": [NASLIB_NAMES[code] for code in codes]}
            case dict():
                kept = {key: whole(its) for key, its in values.items() if not QUERY_FIGURE.fullmatch(key)}
                renamed = {KEYS.get(key.removeprefix("module_"), key): its for key, its in kept.items()}
                return renamed if len(renamed) == len(kept) else kept
        return None


def parse(text: str) -> Graph:
    """Pruned, and numbered as in the official table.

    The numbering matters: where a width does not divide evenly, the first vertices get the extra channels.
    """
    written = read_form(_Written, text, EXAMPLE)
    names, size = written.ops, len(written.ops)
    if {len(written.matrix), *map(len, written.matrix)} != {size}:
        raise HarnessError(f"`ops` lists {size} vertices, so `matrix` must be {size} × {size}.")
    for name in names:
        if name not in (valid := ("input", *OPERATIONS, "output")):
            raise unknown("operation", name, valid)
    if (names.count("input"), names.count("output")) != (1, 1):
        raise HarnessError("`ops` needs exactly one input and one output.")
    first, last = names.index("input"), names.index("output")
    edges = _prune([(x, y) for x, y in product(range(size), repeat=2) if written.matrix[x][y]], first, last)
    inner = {vertex for edge in edges for vertex in edge} - {first, last}
    for kind, count, most in (("vertices", len(inner) + 2, MAX_VERTICES), ("edges", len(edges), MAX_EDGES)):
        if count > most:
            raise HarnessError(f"the cell has {count} {kind} on its paths, and NAS-Bench-101 allows {most}.")

    def numberings() -> Iterator[Graph]:
        for order in permutations(inner):
            number = {vertex: position for position, vertex in enumerate((first, *order, last))}
            if all(number[x] < number[y] for x, y in edges):
                labels = tuple(OPERATIONS.index(names[vertex]) for vertex in order)
                yield Graph(tuple(sorted((number[x], number[y]) for x, y in edges)), labels)

    # The official table keeps the first that its enumeration meets.
    return min(numberings(), key=lambda graph: (sum(bit(*edge) for edge in graph.edges), graph.labels))


def _prune(edges: Collection[tuple[int, int]], first: int, last: int) -> list[tuple[int, int]]:
    """The edges on a path from `first` to `last`."""
    sorter = graphlib.TopologicalSorter[int]()
    for source, target in edges:
        sorter.add(target, source)
    try:
        order = list(sorter.static_order())
    except graphlib.CycleError as error:
        raise HarnessError(
            f"the cell has a cycle: {'→'.join(map(str, error.args[1]))}. Remove an edge."
        ) from None
    fed, read = {first}, {last}
    for forwards, backwards in zip(order, reversed(order), strict=True):
        fed |= {y for x, y in edges if x == forwards and x in fed}
        read |= {x for x, y in edges if y == backwards and y in read}
    if last not in fed:
        raise HarnessError(
            "the cell has no path from its input to its output. Row x, column y is the edge x→y."
        )
    return [(x, y) for x, y in edges if x in fed and y in read]


def bit(source: int, target: int) -> int:
    return 1 << (source + target * (target - 1) // 2)
