"""This module reads a NAS-Bench-101 cell in any spelling, and brings it to the official table's form."""

import graphlib
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import permutations, product
from math import isqrt
from typing import Annotated, Any

from pydantic import Field

from harness.core.errors import HarnessError, unknown_name_error
from harness.spaces.nb101.cell import MAX_EDGES, MAX_VERTICES, OPERATIONS, Graph, edge_mask
from harness.spaces.printed import with_integers
from harness.spaces.text import JsonArchitecture, read_json

EXAMPLE = '{"matrix": [[0,1],[0,0]], "ops": ["input","output"]}'
VERTEX_NAMES = ("input", *OPERATIONS, "output")
NASLIB_VERTEX_NAMES = ("input", "output", *reversed(OPERATIONS))
"""A name's position here is its code in NASLib."""
KEY_ALIASES = {"adjacency": "matrix", "adj": "matrix", "operations": "ops"}
QUERY_METRIC = re.compile(r"trainable_parameters|training_time|\w+_accuracy")
"""The official `query` returns these keys beside the cell."""


class _WrittenCell(JsonArchitecture):
    """This is a cell as the user wrote it: with its vertices in any order, and not yet pruned."""

    matrix: list[list[Annotated[int, Field(ge=0, le=1)]]]
    ops: list[str]

    @classmethod
    def from_other_spellings(cls, values: Any) -> Any:
        """Accept `[matrix, ops]`, NASLib's flat tuple, and dictionaries with other keys. Else return None."""
        values = with_integers(values)
        match values:
            case [list(matrix), list(ops)]:
                return {"matrix": matrix, "ops": ops}
            case list():
                return _from_naslib(values)
            case dict():
                return _with_standard_keys(values)
        return None


def parse(text: str) -> Graph:
    """Read a cell, drop the vertices that lie on no path, and number the rest as the official table does.

    The numbering matters: where a width does not divide evenly, the first vertices get the extra channels.

    Args:
        text: The cell in any spelling.

    Returns:
        The same Graph for every spelling and every numbering of the cell.

    Example:
        >>> parse('{"matrix": [[0,0,0],[1,0,0],[0,1,0]], "ops": ["output","maxpool3x3","input"]}')
        Graph(edges=((0, 1), (1, 2)), operation_codes=(2,))
    """
    written = read_json(_WrittenCell, text, EXAMPLE)
    _check_vertices(written)
    input_vertex = written.ops.index("input")
    output_vertex = written.ops.index("output")
    vertex_pairs = product(range(len(written.ops)), repeat=2)
    all_edges = [(source, target) for source, target in vertex_pairs if written.matrix[source][target]]
    edges = _prune(all_edges, input_vertex, output_vertex)

    vertices = {vertex for edge in edges for vertex in edge}
    for noun, count, limit in (("vertices", len(vertices), MAX_VERTICES), ("edges", len(edges), MAX_EDGES)):
        if count > limit:
            raise HarnessError(f"the cell has {count} {noun} on its paths, but NAS-Bench-101 allows {limit}.")

    # The official table keeps the numbering that its enumeration meets first.
    numberings = _forward_numberings(edges, written.ops, input_vertex, output_vertex)
    return min(numberings, key=lambda graph: (edge_mask(graph.edges), graph.operation_codes))


def _from_naslib(numbers: list[Any]) -> dict[str, Any] | None:
    """Unpack NASLib's tuple, which is the matrix row after row and then the operations. Else return None."""
    size = isqrt(len(numbers))
    are_codes = all(number in range(len(NASLIB_VERTEX_NAMES)) for number in numbers)
    if not are_codes or size == 0 or len(numbers) != size * (size + 1):
        return None
    *matrix, codes = (numbers[start : start + size] for start in range(0, len(numbers), size))
    return {"matrix": matrix, "ops": [NASLIB_VERTEX_NAMES[code] for code in codes]}


def _with_standard_keys(values: dict[str, Any]) -> dict[str, Any]:
    """Drop the metrics of the official `query`, and rename keys such as `module_adjacency` to ours."""
    cell = {key: with_integers(value) for key, value in values.items() if not QUERY_METRIC.fullmatch(key)}
    renamed = {KEY_ALIASES.get(key.removeprefix("module_"), key): value for key, value in cell.items()}
    if len(renamed) < len(cell):  # Two keys mean the same. Validation will name the unknown one.
        return cell
    return renamed


def _check_vertices(written: _WrittenCell) -> None:
    """Raise a HarnessError unless the matrix fits the operations, and those are valid."""
    size = len(written.ops)
    if len(written.matrix) != size or any(len(row) != size for row in written.matrix):
        raise HarnessError(f"`ops` lists {size} vertices, so `matrix` must be {size} × {size}.")
    for name in written.ops:
        if name not in VERTEX_NAMES:
            raise unknown_name_error("operation", name, VERTEX_NAMES)
    if written.ops.count("input") != 1 or written.ops.count("output") != 1:
        raise HarnessError("`ops` needs exactly one input and one output.")


def _prune(
    edges: Collection[tuple[int, int]], input_vertex: int, output_vertex: int
) -> list[tuple[int, int]]:
    """Keep the edges on a path from input to output. Raise a HarnessError for a cycle or for no such path."""
    sorter = graphlib.TopologicalSorter[int]()
    for source, target in edges:
        sorter.add(target, source)
    try:
        order = list(sorter.static_order())
    except graphlib.CycleError as error:
        cycle = "→".join(map(str, error.args[1]))
        raise HarnessError(f"the cell has a cycle: {cycle}. Remove an edge.") from None

    from_input = {input_vertex}
    for vertex in order:
        if vertex in from_input:
            from_input.update(target for source, target in edges if source == vertex)
    to_output = {output_vertex}
    for vertex in reversed(order):
        if vertex in to_output:
            to_output.update(source for source, target in edges if target == vertex)

    if output_vertex not in from_input:
        raise HarnessError(
            "the cell has no path from its input to its output. "
            "In the matrix, a 1 in row x and column y is an edge from vertex x to vertex y."
        )
    return [(source, target) for source, target in edges if source in from_input and target in to_output]


def _forward_numberings(
    edges: Collection[tuple[int, int]], names: Sequence[str], input_vertex: int, output_vertex: int
) -> Iterator[Graph]:
    """Yield a pruned cell under each numbering of its vertices in which every edge leads to a later vertex.

    `names` holds each vertex's operation, by the vertex's number in `edges`.
    """
    inner_vertices = {vertex for edge in edges for vertex in edge} - {input_vertex, output_vertex}
    for order in permutations(inner_vertices):
        new_number = {vertex: number for number, vertex in enumerate((input_vertex, *order, output_vertex))}
        if all(new_number[source] < new_number[target] for source, target in edges):
            new_edges = sorted((new_number[source], new_number[target]) for source, target in edges)
            codes = tuple(OPERATIONS.index(names[vertex]) for vertex in order)
            yield Graph(tuple(new_edges), codes)
