"""NAS-Bench-201 (Dong and Yang, ICLR 2020) stacks copies of a cell with an operation on each of six edges."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from harness.core.errors import HarnessError
from harness.spaces.base import Module, Skeleton, Space, TokenGraph
from harness.spaces.layout import Layout
from harness.spaces.nb201.cell import (
    CANDIDATES,
    CELLS_PER_STAGE,
    EDGES,
    KERNEL_SIZES,
    OUTPUT_VERTEX,
    WIDTH,
    connected_cells,
    expression,
    parse,
    prune,
    to_text,
)
from harness.spaces.nb201.flow import flow_features
from harness.spaces.nb201.spellings import is_index, official_string
from harness.spaces.paths import graph_features
from harness.spaces.printed import AmbiguousSpelling
from harness.spaces.sizes import Sizes

MIN_SIDE_FOR_STRIDE = 16
"""On smaller images, a strided stem would leave the last stage a single pixel."""


def depth_and_stride(skeleton: Skeleton, shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the cells per stage and the stem's stride of a network that trains on (H, W, C) images."""
    if skeleton == "paper":
        return 3, 1
    stride = 2 if min(shape[:2]) >= MIN_SIDE_FOR_STRIDE else 1
    return 1, stride


def training_network(
    arch: str, shape: tuple[int, ...], classes: int, skeleton: Skeleton, size: tuple[int, int] | None = None
) -> Module:
    """Build the network that is trained for a cell.

    Args:
        arch: The cell's official string.
        shape: The shape of an image, as (H, W, C).
        classes: The number of logits.
        skeleton: The skeleton, which sets the depth and the stem's stride.
        size: The first stage's width and the cells per stage, to use in place of the skeleton's.
    """
    from harness.spaces.nb201.network import Cell, Network

    width = WIDTH
    cells_per_stage, stride = depth_and_stride(skeleton, shape)
    if size:
        width, cells_per_stage = size
    return Network(partial(Cell, parse(arch)), cells_per_stage, shape[2], classes, stride, width)


class NasBench201(Space):
    name = "nb201"
    description = "NAS-Bench-201: 15,625 cells"
    version = 1
    image_size = 32
    allows_strided_stem = True
    skeletons = ("paper", "compact")
    cells_per_stage = CELLS_PER_STAGE
    """Only `layout` reads this, so that a copy of the space can lay out a search's shallower networks."""

    def canonical(self, text: str) -> str:
        """Convert any spelling of a cell to NAS-Bench-201's official string, or raise a HarnessError."""
        return to_text(parse(official_string(text)))

    def recognises(self, text: str) -> bool:
        """Tell whether the text is a cell in any spelling but a bare index.

        An ambiguous list of six codes counts too, so that it gets its error and is not taken for a name.
        """
        try:
            return bool(self.canonical(text)) and not self.assumption(text)
        except AmbiguousSpelling:
            return text.rstrip().endswith((")", "]"))
        except HarnessError:
            return False

    def assumption(self, text: str) -> str:
        """Return a warning of how the text is read if it is a bare number, and otherwise ""."""
        return "A number is read as NAS-Bench-201's official index." if is_index(text) else ""

    def sample(self, rng: np.random.Generator) -> str:
        """Draw uniformly from the cells that have a path from input to output."""
        cells = connected_cells()
        return cells[rng.integers(len(cells))]

    def perturb(self, arch: str, rng: np.random.Generator) -> str:
        """Redraw the operation on one random edge."""
        operations = list(parse(arch))
        new_operation = rng.choice(CANDIDATES)
        operations[rng.integers(len(EDGES))] = new_operation
        return to_text(operations)

    def candidates(self, best_archs: Sequence[str], rng: np.random.Generator) -> Sequence[str]:
        """Return every cell that has a path from input to output."""
        return connected_cells()

    def genes(self, arch: str) -> list[list[str]]:
        """Return each edge's operation and source, as in the official string."""
        return [[name, str(source)] for name, (source, _) in zip(parse(arch), EDGES, strict=True)]

    def layout(self, arch: str) -> Layout:
        """Give the stem, each cell, each reduction and the head a segment. A cell's slots are its edges.

        Each segment is listed as the slots that its nodes fill. Only an edge with a convolution has a node, a
        reduction has three, and the stem and the head have one each.
        """
        cell_slots = [edge for edge, operation in enumerate(parse(arch)) if operation in KERNEL_SIZES]
        cells = [cell_slots] * self.cells_per_stage
        reduction = [0, 1, 2]
        stem = head = [0]
        segments = [stem, *cells, reduction, *cells, reduction, *cells, head]
        return Layout.from_stages([segments], slots=len(EDGES))

    def sizes(self, arch: str, classes: int) -> Sizes:
        """Add the 15 copies of each of the cell's convolutions to the sizes of the fixed skeleton."""
        kernel_areas = [KERNEL_SIZES[name] ** 2 for name in parse(arch) if name in KERNEL_SIZES]
        skeleton_params = 72_656 + 65 * classes
        skeleton_flops = 7_782_400 + 64 * classes
        # Each factor is a sum over the 15 cells: of width², of 2·width, and of width²·side².
        weights = 26_880 * sum(kernel_areas)
        batch_norm_params = 1_120 * len(kernel_areas)
        cell_flops = 3_932_160 * sum(kernel_areas)
        return Sizes(skeleton_params + weights + batch_norm_params, skeleton_flops + cell_flops)

    def features(self, arch: str) -> Sequence[float]:
        """Describe the cell's paths in numbers for learned rankers, leaving out edges that lie on no path."""
        return _path_features(prune(parse(arch)))

    def flow(self, arch: str) -> Sequence[float]:
        """Return features that say how much of the cell's output comes along each kind of path."""
        return flow_features(prune(parse(arch)))

    def token_graph(self, arch: str) -> TokenGraph:
        """Make each edge a token. Link two if one ends where the other begins, and neither is `none`.

        A token is a vertex of the graph that the ranker parzc-graph reads, and holds its operation's code.
        """
        operations = parse(arch)
        present = [(index, edge) for index, edge in enumerate(EDGES) if operations[index] != "none"]
        links = []
        for first, (_, first_target) in present:
            for second, (second_source, _) in present:
                if first_target == second_source:
                    links.append((first, second))
        return TokenGraph([CANDIDATES.index(name) for name in operations], links)

    def equivalence_key(self, arch: str) -> str:
        """Return the cell's output as a formula of its input, which equivalent cells share."""
        return expression(parse(arch))

    def scoring_megabytes(self, arch: str, batch_size: int) -> int:
        """Estimate the peak memory of computing proxies on a batch. One rough figure serves all networks."""
        return 40 * batch_size

    def network_for_images(
        self, arch: str, shape: tuple[int, ...], classes: int, skeleton: Skeleton
    ) -> Module:
        """Build a network that takes the images at their own size, without resizing them."""
        return training_network(arch, shape, classes, skeleton)

    def network(self, arch: str, classes: int) -> Module:
        """Build the benchmark's own network around the cell, for three-channel images."""
        from harness.spaces.nb201.network import Cell, Network

        return Network(partial(Cell, parse(arch)), CELLS_PER_STAGE, channels=3, classes=classes)


@cache
def _path_features(operations: tuple[str, ...]) -> tuple[float, ...]:
    """Return the graph features of a pruned cell. Many cells prune to the same one, so they are cached."""
    edges = [(*edge, name) for edge, name in zip(EDGES, operations, strict=True) if name != "none"]
    all_but_none = CANDIDATES[1:]
    return tuple(graph_features(edges, all_but_none, OUTPUT_VERTEX))
