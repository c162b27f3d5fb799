"""NAS-Bench-201 (Dong and Yang, ICLR 2020) as a search space."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from harness.core.errors import HarnessError
from harness.spaces.base import Layout, Module, Sizes, Skeleton, Space, Tokens
from harness.spaces.nb201 import cell
from harness.spaces.nb201.cell import CANDIDATES, EDGES, KERNEL_SIZES, parse, to_text
from harness.spaces.nb201.flow import flow_features
from harness.spaces.nb201.spellings import is_index, official_string
from harness.spaces.paths import graph_features
from harness.spaces.printed import AmbiguousSpelling

CELLS_PER_STAGE = 5
SHORTEST_STRIDED = 16
"""Below this side, a strided stem would leave the last stage a single pixel."""


def depth_and_stride(skeleton: Skeleton, shape: tuple[int, ...]) -> tuple[int, int]:
    """Of a supernet or a trained network on (H, W, C) images: its cells a stage, and its stem's stride."""
    if skeleton == "paper":
        return 3, 1
    return 1, 2 if min(shape[:2]) >= SHORTEST_STRIDED else 1


def sized_network(
    arch: str, shape: tuple[int, ...], classes: int, skeleton: Skeleton, size: tuple[int, int] | None = None
) -> Module:
    """`size` is a width and a number of cells a stage, in place of the skeleton's."""
    from harness.spaces.nb201.network import Cell, Network

    depth, stride = depth_and_stride(skeleton, shape)
    width, depth = size or (cell.WIDTH, depth)
    return Network(partial(Cell, parse(arch)), depth, shape[2], classes, stride, width)


class NasBench201(Space):
    name = "nb201"
    description = "NAS-Bench-201: 15,625 cells"
    version = 1
    image_size = 32
    strided_stem = True
    skeletons = ("paper", "compact")

    def canonical(self, text: str) -> str:
        return to_text(parse(official_string(text)))

    def recognises(self, text: str) -> bool:
        """A list of six codes counts too, so that it gets its own message and is not taken for a name."""
        try:
            return bool(self.canonical(text)) and not self.assumption(text)
        except AmbiguousSpelling:
            return text.rstrip().endswith((")", "]"))
        except HarnessError:
            return False

    def assumption(self, text: str) -> str:
        return "A number is read as NAS-Bench-201's official index." if is_index(text) else ""

    def sample(self, random: np.random.Generator) -> str:
        """Uniformly, of those with a path from input to output."""
        return cell.connected_cells()[random.integers(len(cell.connected_cells()))]

    def vary(self, arch: str, random: np.random.Generator) -> str:
        operations = list(parse(arch))
        operations[random.integers(len(EDGES))] = random.choice(CANDIDATES)
        return to_text(operations)

    def candidates(self, leaders: Sequence[str], random: np.random.Generator) -> Sequence[str]:
        return cell.connected_cells()

    def genes(self, arch: str) -> list[list[str]]:
        return [[name, str(source)] for name, (source, _) in zip(parse(arch), EDGES, strict=True)]

    def layout(self, arch: str) -> Layout:
        """19 segments: the stem, 15 cells, 2 reductions and the head. A cell's slots are its edges."""
        slots = [edge for edge, operation in enumerate(parse(arch)) if operation in KERNEL_SIZES]
        stage, reduction, single = [slots] * CELLS_PER_STAGE, [0, 1, 2], [0]
        segments = [single, *stage, reduction, *stage, reduction, *stage, single]
        return Layout.of([segments], len(EDGES))

    def sizes(self, arch: str, classes: int) -> Sizes:
        """The skeleton's, and those of each convolution's 15 copies."""
        areas = [KERNEL_SIZES[operation] ** 2 for operation in parse(arch) if operation in KERNEL_SIZES]
        return Sizes(
            72_656 + 65 * classes + 26_880 * sum(areas) + 1_120 * len(areas),
            7_782_400 + 64 * classes + 3_932_160 * sum(areas),
        )

    def features(self, arch: str) -> Sequence[float]:
        return _features(cell.prune(parse(arch)))

    def flow(self, arch: str) -> Sequence[float]:
        return flow_features(cell.prune(parse(arch)))

    def token_graph(self, arch: str) -> Tokens:
        """The edges. One leads to another if it ends where that begins, and neither is `none`."""
        operations = parse(arch)
        present = [edge for edge, name in enumerate(operations) if name != "none"]
        links = [(a, b) for a in present for b in present if EDGES[a][1] == EDGES[b][0]]
        return Tokens(list(map(CANDIDATES.index, operations)), links)

    def function(self, arch: str) -> str:
        return cell.expression(parse(arch))

    def megabytes(self, arch: str, batch_size: int) -> int:
        return 40 * batch_size

    def for_images(self, arch: str, shape: tuple[int, ...], classes: int, skeleton: Skeleton) -> Module:
        """It takes the images as they are."""
        return sized_network(arch, shape, classes, skeleton)

    def network(self, arch: str, classes: int) -> Module:
        from harness.spaces.nb201.network import Cell, Network

        return Network(partial(Cell, parse(arch)), CELLS_PER_STAGE, 3, classes)


@cache
def _features(operations: tuple[str, ...]) -> tuple[float, ...]:
    edges = [(*edge, name) for edge, name in zip(EDGES, operations, strict=True) if name != "none"]
    return tuple(graph_features(edges, CANDIDATES[1:], output=3))
