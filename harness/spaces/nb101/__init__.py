"""NAS-Bench-101 (Ying et al., ICML 2019) stacks nine copies of a cell of up to seven vertices."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from harness.core.errors import HarnessError
from harness.spaces.base import Module, Space, TokenGraph
from harness.spaces.layout import Layout, Stage
from harness.spaces.nb101.cell import KERNEL_SIZES, MAX_INNER_VERTICES, MAX_VERTICES, OPERATIONS, Graph
from harness.spaces.nb101.flow import flow_features
from harness.spaces.nb101.parsing import parse
from harness.spaces.paths import graph_features
from harness.spaces.sizes import ConvolutionShape, Sizes, convnet_sizes

STAGE_WIDTHS = (128, 256, 512)
CELLS_PER_STAGE = 3
FIRST_SLOTS = {
    "conv3x3-bn-relu": 0,
    "conv1x1-bn-relu": MAX_INNER_VERTICES,
    "inner projection": 2 * MAX_INNER_VERTICES,
    "output projection": 3 * MAX_INNER_VERTICES,
}
"""Each kind of convolution has a run of slots in the layout, which starts here."""
INPUT_TOKEN = len(OPERATIONS)
PADDING_TOKEN = len(OPERATIONS) + 1
OUTPUT_TOKEN = len(OPERATIONS) + 2


class NasBench101(Space):
    name = "nb101"
    description = "NAS-Bench-101: 423,624 cells"
    version = 1
    image_size = 32
    allows_strided_stem = True

    def canonical(self, text: str) -> str:
        """Return the cell's JSON text, without dead vertices and numbered as in the official table."""
        return parse(text).to_text()

    def sample(self, rng: np.random.Generator) -> str:
        """Draw random graphs until one is a valid cell with seven vertices, as 85% of all cells are.

        The draw is not uniform: a cell with many numberings comes up more often.
        """
        empty = Graph(edges=(), operation_codes=())
        while True:
            random_graph = empty.perturbed(rng, edge_chance=0.4, operation_chance=1)
            with suppress(HarnessError):
                pruned = parse(random_graph.to_text())
                if pruned.output == MAX_VERTICES - 1:
                    return pruned.to_text()

    def perturb(self, arch: str, rng: np.random.Generator) -> str:
        """Flip each edge, and redraw each operation, with a small probability."""
        return parse(arch).perturbed(rng, edge_chance=0.03, operation_chance=0.1).to_text()

    def genes(self, arch: str) -> list[list[str]]:
        """Return the operations, and then for each vertex a 1 or a 0 for each edge that could enter it.

        The cell is padded first, so that the output has the same place whatever the cell's size.
        """
        graph = parse(arch)
        edges = graph.padded().edges
        groups = [graph.operations]
        for target in range(1, MAX_VERTICES):
            groups.append(["1" if (source, target) in edges else "0" for source in range(target)])
        return groups

    def layout(self, arch: str) -> Layout:
        """Give each cell a segment, with a run of slots for each kind of convolution in `FIRST_SLOTS`.

        A projection is the 1 × 1 convolution on an edge from the cell's input. Each kind fills its slots from
        the front, because vertex numbers mean little. A stage is a run of segments, each a list of the slots
        that its nodes fill. The stem and the head have one node each.
        """
        graph = parse(arch)
        kinds = [name for name in graph.operations if name in KERNEL_SIZES]
        for target in graph.targets(0):
            kinds.append("output projection" if target == graph.output else "inner projection")
        next_slots = dict(FIRST_SLOTS)
        cell_slots = []
        for kind in kinds:
            cell_slots.append(next_slots[kind])
            next_slots[kind] += 1
        stem: Stage = [[0]]
        head: Stage = [[0]]
        cells = [cell_slots] * (len(STAGE_WIDTHS) * CELLS_PER_STAGE)
        return Layout.from_stages([stem, cells, head], slots=FIRST_SLOTS["output projection"] + 1)

    def sizes(self, arch: str, classes: int) -> Sizes:
        return self._graph_sizes(parse(arch), classes)

    def sizes_of_many(self, archs: Iterable[str], classes: int) -> np.ndarray:
        """Count together the cells that have the same edges, since all 423,624 take minutes one by one."""
        archs = list(archs)
        rows_by_matrix = defaultdict(list)
        for row, arch in enumerate(archs):
            matrix_text, _, _ = arch.partition('"ops"')  # A canonical text has the matrix first.
            rows_by_matrix[matrix_text].append(row)
        sizes = np.zeros((len(archs), 2), np.int64)
        for rows in rows_by_matrix.values():
            sizes[rows] = self._sizes_with_same_edges([archs[row] for row in rows], classes)
        return sizes

    def _sizes_with_same_edges(self, archs: Sequence[str], classes: int) -> np.ndarray:
        """Return the (n, 2) sizes of cells that differ only in their operations.

        Each vertex's operation adds an amount that does not depend on the other vertices' operations. So each
        cell has the first cell's sizes, plus one change for each vertex at which the two differ.
        """
        first = parse(archs[0])
        first_sizes = np.array(self._graph_sizes(first, classes))
        operations = np.array([json.loads(arch)["ops"][1:-1] for arch in archs], object)
        sizes = np.tile(first_sizes, (len(archs), 1))
        for position, first_code in enumerate(first.operation_codes):
            for code, name in enumerate(OPERATIONS):
                if code != first_code:
                    changed_codes = list(first.operation_codes)
                    changed_codes[position] = code
                    changed_sizes = self._graph_sizes(Graph(first.edges, tuple(changed_codes)), classes)
                    sizes[operations[:, position] == name] += np.array(changed_sizes) - first_sizes
        return sizes

    def _graph_sizes(self, graph: Graph, classes: int) -> Sizes:
        """Add up the stem, each cell's input projections and convolutions, and the linear head."""
        width_in = STAGE_WIDTHS[0]
        convolutions = [ConvolutionShape(3 * 3**2, width_in, self.image_size)]
        for stage, stage_width in enumerate(STAGE_WIDTHS):
            widths = graph.widths(stage_width)
            side = self.image_size // 2**stage
            for _ in range(CELLS_PER_STAGE):
                for vertex in graph.targets(0):
                    convolutions.append(ConvolutionShape(width_in, widths[vertex], side))
                for vertex, name in enumerate(graph.operations, start=1):
                    if name in KERNEL_SIZES:
                        fan_in = KERNEL_SIZES[name] ** 2 * widths[vertex]
                        convolutions.append(ConvolutionShape(fan_in, widths[vertex], side))
                width_in = stage_width
        return convnet_sizes(convolutions, STAGE_WIDTHS[-1], classes)

    def features(self, arch: str) -> Sequence[float]:
        """Return each operation's count, the number of edges, a flag for a shortcut, and path features.

        The shortcut here is an edge from the cell's input straight to its output.
        """
        graph = parse(arch)
        # The path features need operations on edges, so each edge gets that of the vertex that it enters.
        vertex_operations = [None, *graph.operations, None]
        edges = [(source, target, vertex_operations[target]) for source, target in graph.edges]
        operation_counts = [graph.operations.count(name) for name in OPERATIONS]
        has_shortcut = (0, graph.output) in graph.edges
        return [*operation_counts, len(edges), has_shortcut, *graph_features(edges, OPERATIONS, graph.output)]

    def flow(self, arch: str) -> Sequence[float]:
        """Return features that say which operations the cell's output has passed through, on average."""
        return flow_features(parse(arch))

    def token_graph(self, arch: str) -> TokenGraph:
        """Return the cell's own graph, padded to seven vertices.

        A token is a vertex's code: that of its operation, or a special one for the input, the output or the
        padding. This is the graph that the ranker parzc-graph reads.
        """
        graph = parse(arch)
        padding = [PADDING_TOKEN] * (MAX_INNER_VERTICES - len(graph.operation_codes))
        return TokenGraph([INPUT_TOKEN, *graph.operation_codes, *padding, OUTPUT_TOKEN], graph.padded().edges)

    def scoring_megabytes(self, arch: str, batch_size: int) -> int:
        """Estimate the peak memory of computing proxies on a batch. One rough figure serves all networks."""
        return 1500 + 150 * batch_size

    def network(self, arch: str, classes: int) -> Module:
        from harness.spaces.nb101.network import Network

        return Network(parse(arch), STAGE_WIDTHS, CELLS_PER_STAGE, classes)
