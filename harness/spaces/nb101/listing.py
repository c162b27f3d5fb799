"""This module lists all of NAS-Bench-101's cells in the order of their official hashes.

A cell's wiring is its set of edges, and its assignment is the operation on each of its inner vertices.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from hashlib import md5
from itertools import combinations, product
from pathlib import Path

import numpy as np

from harness.core.files import shipped_folder
from harness.spaces.nb101.cell import MAX_EDGES, MAX_VERTICES, OPERATIONS, Edges, Graph, edge_bit, edge_mask

ORDER_FILE = shipped_folder("baselines") / "nb101-order.parquet"
"""`write_order` wrote this file. It spares each new machine a minute of hashing."""
INPUT_CODE = -1
OUTPUT_CODE = -2


def read_order(path: Path = ORDER_FILE) -> list[str]:
    """Return every cell's canonical text, in the order of the file that `write_order` wrote.

    Writing each text in full would be slow. So the two halves of a text, the matrix and the operations, are
    each written once and then joined. The cells are NAS-Bench-101's. In the file, "wiring" is a cell's edges
    as a bit mask, and "labelling" is the index of its operations among all ways to assign them to the inner
    vertices.
    """
    import pyarrow.parquet as pq

    @cache
    def matrix_half(mask: int) -> tuple[str, int]:
        """Return the text before "ops" for the wiring with this edge mask, and its inner vertices' number."""
        edges = tuple(edge for edge in combinations(range(MAX_VERTICES), 2) if mask & edge_bit(*edge))
        inner_vertices = max(target for _, target in edges) - 1
        text = Graph(edges, (0,) * inner_vertices).to_text()
        return text[: text.index('"ops"')], inner_vertices

    @cache
    def operations_half(inner_vertices: int, assignment_index: int) -> str:
        """Return the text from "ops" on, for the assignment at this position of `_assignments`."""
        text = Graph((), _assignments(inner_vertices)[assignment_index]).to_text()
        return text[text.index('"ops"') :]

    columns = pq.read_table(path, page_checksum_verification=True).to_pydict()
    texts = []
    for mask, assignment_index in zip(columns["wiring"], columns["labelling"], strict=True):
        matrix_text, inner_vertices = matrix_half(mask)
        texts.append(matrix_text + operations_half(inner_vertices, assignment_index))
    return texts


def write_order(path: Path = ORDER_FILE, max_vertices: int = MAX_VERTICES) -> None:
    """Save all cells to a Parquet file in the order of their official hashes, as two integers each.

    "wiring" is a NAS-Bench-101 cell's edges as a bit mask, and "labelling" is the index of its operations
    among all ways to assign them to the inner vertices.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    graphs = [graph for _, graph in sorted(enumerate_cells(max_vertices).items())]
    columns = {
        "wiring": [edge_mask(graph.edges) for graph in graphs],
        "labelling": [_assignments(len(codes)).index(codes) for _, codes in graphs],
    }
    pq.write_table(pa.table(columns), path, compression="zstd", write_page_checksum=True)


def official_hash(graph: Graph) -> str:
    """Return the MD5 hash by which NAS-Bench-101 names a cell. It does not depend on the numbering."""
    return _official_hashes([graph])[0]


def enumerate_cells(max_vertices: int = MAX_VERTICES) -> dict[str, Graph]:
    """Return every cell of up to `max_vertices`, by its official hash. All 423,624 take about a minute.

    A wiring is a cell's set of edges, and an assignment gives each inner vertex an operation. Cells that
    differ only in their numbering share a hash, and the first of them is kept.
    """
    cells: dict[str, Graph] = {}
    for vertices in range(2, max_vertices + 1):
        assignments = _assignments(vertices - 2)
        for edges in _wirings(vertices):
            if official_hash(Graph(edges, assignments[0])) in cells:
                continue  # This is an earlier wiring, renumbered.
            graphs = [Graph(edges, codes) for codes in assignments]
            for graph_hash, graph in zip(_official_hashes(graphs), graphs, strict=True):
                cells.setdefault(graph_hash, graph)
    return cells


def _official_hashes(graphs: Sequence[Graph]) -> list[str]:
    """Hash several graphs that have the same edges, all at once for speed.

    A vertex starts with the hash of its degrees and its operation. In each round, it is hashed again together
    with the hashes of its sources and of its targets. A graph's hash is that of its vertices' sorted hashes.
    """
    vertices = range(graphs[0].output + 1)
    sources = [graphs[0].sources(vertex) for vertex in vertices]
    targets = [graphs[0].targets(vertex) for vertex in vertices]
    codes_by_graph = [(INPUT_CODE, *graph.operation_codes, OUTPUT_CODE) for graph in graphs]

    hashes = []  # hashes[v][g] is the hash of vertex v in graph g.
    for vertex in vertices:
        degrees = f"{len(targets[vertex])}, {len(sources[vertex])}"
        hashes.append(_md5s([f"({degrees}, {codes[vertex]})" for codes in codes_by_graph]))

    for _ in vertices:  # There are as many rounds as vertices.
        next_hashes = []
        for vertex in vertices:
            from_sources = _join_sorted(hashes, sources[vertex])
            from_targets = _join_sorted(hashes, targets[vertex])
            parts_by_graph = zip(from_sources, from_targets, hashes[vertex], strict=True)
            next_hashes.append(_md5s(list(map("|".join, parts_by_graph))))
        hashes = next_hashes
    return _md5s([str(sorted(vertex_hashes)) for vertex_hashes in zip(*hashes, strict=True)])


def _join_sorted(hashes: list[list[str]], vertices: list[int]) -> Iterable[str]:
    """Join the sorted hashes of `vertices` in each graph g, where `hashes[v][g]` is that of vertex v."""
    if not vertices:
        return [""] * len(hashes[0])
    if len(vertices) == 1:
        return hashes[vertices[0]]
    hashes_by_graph = zip(*(hashes[vertex] for vertex in vertices), strict=True)
    return map("".join, map(sorted, hashes_by_graph))


def _wirings(vertices: int) -> Iterator[Edges]:
    """Yield, in the official order, each set of up to `MAX_EDGES` edges that puts every vertex on a path."""
    possible_edges = list(combinations(range(vertices), 2))
    masks = np.arange(2 ** len(possible_edges))
    # Each vertex but the output needs an edge that leaves it, and each but the input one that enters it.
    for vertex in range(vertices - 1):
        leaving = edge_mask(edge for edge in possible_edges if edge[0] == vertex)
        entering_next = edge_mask(edge for edge in possible_edges if edge[1] == vertex + 1)
        masks = masks[(masks & leaving > 0) & (masks & entering_next > 0)]
    for mask in masks.tolist():
        if mask.bit_count() <= MAX_EDGES:
            yield tuple(edge for edge in possible_edges if mask & edge_bit(*edge))


def _md5s(texts: list[str]) -> list[str]:
    """Return each text's MD5. A repeated text is hashed only once, since the early rounds have many."""
    digests = {text: md5(text.encode(), usedforsecurity=False).hexdigest() for text in set(texts)}
    return [digests[text] for text in texts]


@cache
def _assignments(inner_vertices: int) -> list[tuple[int, ...]]:
    """List every way to give each of so many vertices an operation's code, in the official order."""
    return list(product(range(len(OPERATIONS)), repeat=inner_vertices))
