"""All of NAS-Bench-101's cells, in the order of their official hashes."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from hashlib import md5
from itertools import combinations, product
from pathlib import Path

import numpy as np

from harness.core.files import shipped
from harness.spaces.nb101.cell import MAX_EDGES, MAX_VERTICES, OPERATIONS, Edges, Graph, bit

ORDER = shipped("baselines") / "nb101-order.parquet"
"""What `write_order` gives. It spares each new machine a minute of hashing."""


def read_order(path: Path = ORDER) -> list[str]:
    """Each cell's text."""
    import pyarrow.parquet as pq

    @cache
    def wired(code: int) -> tuple[int, str]:
        edges = tuple(edge for edge in combinations(range(MAX_VERTICES), 2) if code & bit(*edge))
        inner = max(target for _, target in edges) - 1
        return inner, Graph(edges, (0,) * inner).to_text().partition('"ops"')[0]

    @cache
    def labelled(inner: int, number: int) -> str:
        return "".join(Graph((), _labellings(inner)[number]).to_text().partition('"ops"')[1:])

    columns = pq.read_table(path, page_checksum_verification=True).to_pydict()
    pairs = zip(map(wired, columns["wiring"]), columns["labelling"], strict=True)
    return [matrix + labelled(inner, number) for (inner, matrix), number in pairs]


def write_order(path: Path = ORDER, most_vertices: int = MAX_VERTICES) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    graphs = [graph for _, graph in sorted(enumerate_cells(most_vertices).items())]
    columns = {
        "wiring": [sum(bit(*edge) for edge in graph.edges) for graph in graphs],
        "labelling": [_labellings(len(graph.labels)).index(graph.labels) for graph in graphs],
    }
    pq.write_table(pa.table(columns), path, compression="zstd", write_page_checksum=True)


def official_hash(graph: Graph) -> str:
    """The same for every numbering: each vertex's hash absorbs its neighbours', once for each vertex."""
    return _hashes([graph])[0]


def enumerate_cells(most_vertices: int = MAX_VERTICES) -> dict[str, Graph]:
    """Every cell, by its official hash. All 423,624 take about a minute."""
    cells: dict[str, Graph] = {}
    for size in range(2, most_vertices + 1):
        labellings = _labellings(size - 2)
        for edges in _wirings(size):
            if official_hash(Graph(edges, labellings[0])) in cells:
                continue  # An earlier wiring, renumbered.
            graphs = [Graph(edges, labels) for labels in labellings]
            for key, graph in zip(_hashes(graphs), graphs, strict=True):
                cells.setdefault(key, graph)
    return cells


def _hashes(graphs: Sequence[Graph]) -> list[str]:
    """Of graphs with the same edges, all at once. Each vertex holds a list: its hash in each graph."""
    neighbours = [(graphs[0].sources(v), graphs[0].targets(v)) for v in range(graphs[0].output + 1)]
    labels = zip(*((-1, *graph.labels, -2) for graph in graphs), strict=True)
    hashes = [
        _md5s([f"({len(out)}, {len(into)}, {label})" for label in its_labels])
        for (into, out), its_labels in zip(neighbours, labels, strict=True)
    ]

    def joined(vertices: list[int]) -> Iterable[str]:
        if len(vertices) < 2:
            return hashes[vertices[0]] if vertices else [""] * len(graphs)
        return map("".join, map(sorted, zip(*(hashes[vertex] for vertex in vertices), strict=True)))

    for _ in neighbours:
        hashes = [
            _md5s(list(map("|".join, zip(joined(into), joined(out), own, strict=True))))
            for (into, out), own in zip(neighbours, hashes, strict=True)
        ]
    return _md5s([str(sorted(its_hashes)) for its_hashes in zip(*hashes, strict=True)])


def _wirings(size: int) -> Iterator[Edges]:
    """Those that need no pruning, in the official order."""
    possible = [(x, y) for x in range(size) for y in range(x + 1, size)]
    codes = np.arange(2 ** len(possible))
    for vertex in range(size - 1):
        leaving = sum(bit(vertex, y) for y in range(vertex + 1, size))
        entering = sum(bit(x, vertex + 1) for x in range(vertex + 1))
        codes = codes[(codes & leaving > 0) & (codes & entering > 0)]
    for code in codes.tolist():
        if code.bit_count() <= MAX_EDGES:
            yield tuple(edge for edge in possible if code & bit(*edge))


def _md5s(texts: list[str]) -> list[str]:
    """Each distinct text is hashed once: in the early rounds, most graphs give a vertex the same one."""
    digests = {text: md5(text.encode(), usedforsecurity=False).hexdigest() for text in set(texts)}
    return [digests[text] for text in texts]


@cache
def _labellings(inner_vertices: int) -> list[tuple[int, ...]]:
    return list(product(range(len(OPERATIONS)), repeat=inner_vertices))
