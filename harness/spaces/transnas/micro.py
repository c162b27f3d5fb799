"""The micro space varies a cell, which is NAS-Bench-201's without pooling, in a fixed stack of modules."""

import math
import re
from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from harness.spaces.base import TokenGraph
from harness.spaces.nb201 import NasBench201
from harness.spaces.nb201.cell import EDGES, KERNEL_SIZES, expression, is_connected, prune, to_text
from harness.spaces.nb201.flow import amplitudes
from harness.spaces.transnas.backbone import OFFICIAL_WIDTH, Backbone
from harness.spaces.transnas.base import TransNasSpace

MODULES = "41414"
CHOICES = "0123"
PATHS = ((3,), (0, 4), (1, 5), (0, 2, 5))
"""These are the four ways from a cell's input to its output, as positions in `EDGES`."""
_NB201 = NasBench201()


class TransNasMicro(TransNasSpace):
    name = "transnas-micro"
    description = "TransNAS-Bench-101's micro space: 4,096 cells"
    image_size = 128
    """The benchmark trained at 256 pixels. At 64, no cell would have the positions that meco needs."""
    slots = len(EDGES) + 3
    form = "Write six digits from 0 to 3, as in 64-41414-1_30_321 or (1, 3, 0, 3, 2, 1)."

    def from_digits(self, digits: str) -> Backbone:
        return Backbone(OFFICIAL_WIDTH, MODULES, _cell_text(digits))

    def contains(self, backbone: Backbone) -> bool:
        return backbone.modules == MODULES and bool(re.fullmatch("[0-3]_[0-3]{2}_[0-3]{3}", backbone.cell))

    def sample(self, rng: np.random.Generator) -> str:
        """Draw uniformly from the cells that have a path from input to output."""
        archs = _connected_architectures()
        return archs[rng.integers(len(archs))]

    def perturb(self, arch: str, rng: np.random.Generator) -> str:
        """Redraw the operation on one random edge."""
        (digits,) = self.genes(arch)
        digits[rng.integers(len(EDGES))] = rng.choice(list(CHOICES))
        return str(Backbone.of(arch)._replace(cell=_cell_text("".join(digits))))

    def candidates(self, best_archs: Sequence[str], rng: np.random.Generator) -> Sequence[str]:
        """Return every cell that has a path from input to output."""
        return _connected_architectures()

    def genes(self, arch: str) -> list[list[str]]:
        """Return the edges' digits as one group."""
        return [list(Backbone.of(arch).cell.replace("_", ""))]

    def equivalence_key(self, arch: str) -> str:
        """Return the width, and the output of a cell that reduces as a formula of its input.

        In such a cell, a skip connection from the input has weights, and so is an operation of its own.
        NAS-Bench-201's pooling, which this space lacks, stands for it in the formula.
        """
        backbone = Backbone.of(arch)
        return f"{backbone.width}:{expression(_with_input_skips_as('avg_pool_3x3', backbone))}"

    def features(self, arch: str) -> Sequence[float]:
        """Return NAS-Bench-201's features of the cell's paths."""
        return _NB201.features(to_text(Backbone.of(arch).operations))

    def flow(self, arch: str) -> Sequence[float]:
        """Describe a cell that reduces: NAS-Bench-201's flow, its paths and its strided edges.

        The strided edges are those from the input. A skip connection among them is a 1 × 1 convolution, and
        only a 3 × 3 convolution reads every pixel.
        """
        backbone = Backbone.of(arch)
        live_edges = zip(EDGES, prune(backbone.operations), strict=True)
        strided = [name for (source, _), name in live_edges if source == 0]
        counts = [strided.count(name) for name in ("skip_connect", "nor_conv_1x1", "nor_conv_3x3")]
        reducing_cell = to_text(_with_input_skips_as("nor_conv_1x1", backbone))
        return [
            *_NB201.flow(reducing_cell),
            *counts,
            *(count > 0 for count in counts),
            *_power_shares(backbone),
            *_path_statistics(backbone),
        ]

    def token_graph(self, arch: str) -> TokenGraph:
        """Return NAS-Bench-201's graph of the cell, in which each edge is a token."""
        return _NB201.token_graph(to_text(Backbone.of(arch).operations))


def _cell_text(digits: str) -> str:
    """Group the edges' digits by the vertex that they enter."""
    return f"{digits[:1]}_{digits[1:3]}_{digits[3:]}"


def _path_statistics(backbone: Backbone) -> list[float]:
    """Describe the paths that no `none` cuts: their number, their depths and their receptive fields.

    A cell with no 3 × 3 convolution on any path never combines neighbouring pixels, and ranks very low.
    """
    paths = [[backbone.operations[edge] for edge in path] for path in PATHS]
    live_paths = [path for path in paths if "none" not in path] or [[]]
    depths = [sum(name in KERNEL_SIZES for name in path) for path in live_paths]
    counts_3x3 = [path.count("nor_conv_3x3") for path in live_paths]
    return [
        math.log(len(live_paths)),
        *(min(depths), max(depths)),
        *(float(max(counts_3x3) > 0), min(counts_3x3), sum(counts_3x3) / len(live_paths), max(counts_3x3)),
    ]


def _power_shares(backbone: Backbone) -> list[float]:
    """Return the shares of a cell's output power that passed 0 to 3 convolutions, and 0 to 3 of 3 × 3."""
    by_length, by_3x3_count = np.zeros((2, 4))
    for path, amplitude in amplitudes(prune(backbone.operations)).items():
        by_length[len(path)] += amplitude**2
        by_3x3_count[sum(name == "nor_conv_3x3" for name, _ in path)] += amplitude**2
    return [power / (by_length.sum() or 1) for power in (*by_length, *by_3x3_count)]


def _with_input_skips_as(replacement: str, backbone: Backbone) -> list[str]:
    """Return the cell's operations, with `replacement` for each skip connection from the cell's input."""
    return [
        replacement if (source, name) == (0, "skip_connect") else name
        for (source, _), name in zip(EDGES, backbone.operations, strict=True)
    ]


@cache
def _connected_architectures() -> tuple[str, ...]:
    cells = (_cell_text("".join(digits)) for digits in product(CHOICES, repeat=len(EDGES)))
    backbones = (Backbone(OFFICIAL_WIDTH, MODULES, cell) for cell in cells)
    return tuple(str(backbone) for backbone in backbones if is_connected(backbone.operations))
