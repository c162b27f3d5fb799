"""NAS-Bench-101 (Ying et al., ICML 2019) as a search space."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from harness.core.errors import HarnessError
from harness.spaces.base import Layout, Module, Sizes, Space, Tokens, sizes_of
from harness.spaces.nb101.cell import KERNEL_SIZES, MAX_VERTICES, OPERATIONS, Graph, parse
from harness.spaces.nb101.flow import flow_features
from harness.spaces.paths import graph_features

STAGE_WIDTHS = (128, 256, 512)
CELLS_PER_STAGE = 3


class NasBench101(Space):
    name = "nb101"
    description = "NAS-Bench-101: 423,624 cells"
    version = 1
    image_size = 32
    strided_stem = True

    def canonical(self, text: str) -> str:
        return parse(text).to_text()

    def sample(self, random: np.random.Generator) -> str:
        """Of the cells with seven vertices, which are 85% of all. Those with many numberings come up more."""
        while True:
            with suppress(HarnessError):
                graph = parse(Graph((), ()).shaken(random, edge_chance=0.4, label_chance=1).to_text())
                if graph.output == MAX_VERTICES - 1:
                    return graph.to_text()

    def vary(self, arch: str, random: np.random.Generator) -> str:
        return parse(arch).shaken(random, edge_chance=0.03, label_chance=0.1).to_text()

    def genes(self, arch: str) -> list[list[str]]:
        """Each vertex's operation and inputs, with the output in one place whatever the size."""
        graph = parse(arch)
        inputs = [
            [str(int(x in graph.padded().sources(y))) for x in range(y)] for y in range(1, MAX_VERTICES)
        ]
        return [graph.operations, *inputs]

    def layout(self, arch: str) -> Layout:
        """A segment a cell. Its slots are for 3 × 3 vertices, 1 × 1 vertices, the projections to vertices,
        and the projection to the output. Each kind fills from the front, as vertex numbers mean little.
        """
        graph, each = parse(arch), MAX_VERTICES - 2
        kinds = [list(KERNEL_SIZES).index(name) for name in graph.operations if name in KERNEL_SIZES]
        kinds += [3 if target == graph.output else 2 for target in graph.targets(0)]
        cell = [kind * each + kinds[:position].count(kind) for position, kind in enumerate(kinds)]
        return Layout.of([[[0]], [cell] * (len(STAGE_WIDTHS) * CELLS_PER_STAGE), [[0]]], 3 * each + 1)

    def sizes(self, arch: str, classes: int) -> Sizes:
        graph, before = parse(arch), STAGE_WIDTHS[0]
        convolutions = [(3 * 3**2, before, self.image_size)]  # Each is (fan-in, width, side).
        for stage, width in enumerate(STAGE_WIDTHS):
            widths, side = graph.widths(width), self.image_size >> stage
            for _ in range(CELLS_PER_STAGE):
                convolutions += [(before, widths[vertex], side) for vertex in graph.targets(0)]
                convolutions += [
                    (KERNEL_SIZES[name] ** 2 * widths[vertex], widths[vertex], side)
                    for vertex, name in enumerate(graph.operations, start=1)
                    if name in KERNEL_SIZES
                ]
                before = width
        return sizes_of(convolutions, before, classes)

    def features(self, arch: str) -> Sequence[float]:
        """An edge has the operation of the vertex that it enters."""
        graph = parse(arch)
        names = [None, *graph.operations, None]
        edges = [(source, target, names[target]) for source, target in graph.edges]
        counts = [graph.operations.count(name) for name in OPERATIONS]
        return [
            *counts,
            len(edges),
            (0, graph.output) in graph.edges,
            *graph_features(edges, OPERATIONS, graph.output),
        ]

    def flow(self, arch: str) -> Sequence[float]:
        return flow_features(parse(arch))

    def token_graph(self, arch: str) -> Tokens:
        """The vertices. The codes after the operations' are the input, an idle vertex and the output."""
        graph, first = parse(arch), len(OPERATIONS)
        idle = [first + 1] * (MAX_VERTICES - 1 - graph.output)
        return Tokens([first, *graph.labels, *idle, first + 2], graph.padded().edges)

    def megabytes(self, arch: str, batch_size: int) -> int:
        return 1500 + 150 * batch_size

    def network(self, arch: str, classes: int) -> Module:
        from harness.spaces.nb101.network import Network

        return Network(parse(arch), STAGE_WIDTHS, CELLS_PER_STAGE, classes)
