"""NDS (Radosavovic et al., ICCV 2019) has the cell spaces of DARTS, NASNet, ENAS, PNAS and Amoeba."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from harness.core.errors import HarnessError
from harness.spaces.base import Module, Space
from harness.spaces.layout import Layout, Stage
from harness.spaces.nds.genotype import ASSUMED_SIZE, OPERATIONS, Architecture, CellPlan, Pairs
from harness.spaces.nds.spellings import is_bare_genotype
from harness.spaces.paths import Edge, graph_features
from harness.spaces.printed import read_printed
from harness.spaces.sizes import Sizes
from harness.spaces.text import json_genes, write_json

INPUT_SLOTS = 3
"""In the layout, a cell's older input has two slots, and its newer input has one."""
SLOTS_PER_EDGE = 4
OPERATION_FAMILIES = {
    "skip": "skip",
    "mean": "pool",
    "max": "pool",
    "dense": "convolution",
    "row and column": "convolution",
    "separable": "convolution",
}
"""The path features tell only these three families of operations apart."""
DARTS_OPERATIONS = [
    "none",
    "skip_connect",
    "max_pool_3x3",
    "avg_pool_3x3",
    "sep_conv_3x3",
    "sep_conv_5x5",
    "dil_conv_3x3",
    "dil_conv_5x5",
]


class Nds(Space):
    name = "nds"
    description = "Cells of the DARTS, NASNet, ENAS, PNAS and Amoeba families, at any width and depth"
    version = 1
    image_size = 32
    allows_strided_stem = True

    def canonical(self, text: str) -> str:
        """Convert any spelling to the JSON text of a genotype, a width and a depth."""
        return Architecture.parse(text).to_text()

    def assumption(self, text: str) -> str:
        """Return a warning of which size is assumed if the text is a genotype alone, and otherwise ""."""
        if not is_bare_genotype(read_printed(text)):
            return ""
        return (
            "A genotype alone takes its width and depth from the ground truth. "
            f"If it is not there, it gets width {ASSUMED_SIZE['width']} and depth {ASSUMED_SIZE['depth']}."
        )

    def make_resolver(self, known: Collection[str]) -> Callable[[str], str]:
        """Make a function like `canonical` that gives a bare genotype the size that it has in `known`."""
        known_by_genotype = defaultdict(list)
        for arch in known:
            known_by_genotype[_genotype_text(arch)].append(arch)

        def find(text: str) -> str:
            """Return the known architecture that a bare genotype stands for, or else the canonical text."""
            arch = self.canonical(text)
            if not is_bare_genotype(read_printed(text)):
                return arch
            matches = known_by_genotype[_genotype_text(arch)]
            if len(matches) > 1:
                raise HarnessError(
                    "the ground truth has this genotype in several sizes. Give its width and depth."
                )
            return matches[0] if matches else arch

        return find

    def sample(self, rng: np.random.Generator) -> str:
        """Draw two DARTS cells of four intermediate states each, at width 16 and depth 8."""
        genotype: dict[str, Any] = {}
        for cell_name in ("normal", "reduce"):
            genotype[cell_name] = [_random_pair(position, rng) for position in range(8)]
            genotype[f"{cell_name}_concat"] = [2, 3, 4, 5]
        return write_json({"genotype": genotype, "width": 16, "depth": 8})

    def perturb(self, arch: str, rng: np.random.Generator) -> str:
        """Redraw either the operation or the source of one random edge, in one of the two cells."""
        values = json.loads(arch)
        operation_or_source = rng.integers(2)  # This is an index into an (operation, source) pair.
        pairs = values["genotype"][rng.choice(["normal", "reduce"])]
        position = int(rng.integers(len(pairs)))
        pairs[position][operation_or_source] = _random_pair(position, rng)[operation_or_source]
        return write_json(values)

    def genes(self, arch: str) -> list[list[str]]:
        """Return one group of choices for each key of the architecture's JSON text."""
        return json_genes(json.loads(arch))

    def equivalence_key(self, arch: str) -> str:
        """Describe the network without regard to the order of its cells' states, edges and outputs."""
        parsed = Architecture.parse(arch)
        genotype = parsed.genotype
        normal = _expression(genotype.normal, genotype.normal_concat)
        reduce = _expression(genotype.reduce, genotype.reduce_concat)
        return f"{normal} {reduce} {parsed.width} {parsed.depth}"

    def layout(self, arch: str) -> Layout:
        """Give each cell a segment, in stages that begin at the reduction cells.

        A stage is a run of segments, each a list of the slots that its nodes fill. The stem and the head have
        one node each. A cell has slots for the convolutions on its two inputs, and then for each edge's.
        """
        cells = list(Architecture.parse(arch).cells())
        stages: list[Stage] = [[]]
        for cell in cells:
            if cell.reduces:
                stages.append([])
            stages[-1].append(_filled_slots(cell))
        stem: Stage = [[0]]
        head: Stage = [[0]]
        max_edges = max(len(cell.edges) for cell in cells)
        return Layout.from_stages([stem, *stages, head], slots=INPUT_SLOTS + SLOTS_PER_EDGE * max_edges)

    def sizes(self, arch: str, classes: int) -> Sizes:
        parsed = Architecture.parse(arch)
        return Sizes(parsed.count_parameters(classes), parsed.count_flops(classes, self.image_size))

    def features(self, arch: str) -> Sequence[float]:
        """Return the width, the depth, and the features of the normal cell and of the reduction cell."""
        parsed = Architecture.parse(arch)
        genotype = parsed.genotype
        return [
            parsed.width,
            parsed.depth,
            *_cell_features(genotype.normal, genotype.normal_concat),
            *_cell_features(genotype.reduce, genotype.reduce_concat),
        ]

    def scoring_megabytes(self, arch: str, batch_size: int) -> int:
        """Estimate the memory of scoring, which grows with the width, the edges and the batch."""
        parsed = Architecture.parse(arch)
        total_edges = sum(len(cell.edges) for cell in parsed.cells())
        return 200 + parsed.width * total_edges * batch_size // 16

    def network(self, arch: str, classes: int) -> Module:
        from harness.spaces.nds.network import Network

        return Network(Architecture.parse(arch), classes)


def _filled_slots(cell: CellPlan) -> list[int]:
    """Return the layout slots that a cell's convolutions fill: first its inputs', and then each edge's."""
    # After a reduction, the older input passes a FactorizedReduce, which has two convolutions.
    slots = [0, 1, 2] if cell.follows_reduction else [0, 2]
    for position, edge in enumerate(cell.edges):
        first_slot = INPUT_SLOTS + SLOTS_PER_EDGE * position
        slots.extend(range(first_slot, first_slot + edge.count_convolutions()))
    return slots


def _cell_features(pairs: Pairs, concat: list[int]) -> list[float]:
    """Return the count of each operation in a cell, and the features of the cell's paths.

    In the graph of those paths, both of the cell's inputs are vertex 0, so a later state s is vertex s − 1. A
    state is one of DARTS's nodes. `pairs` holds each edge's (operation, source state), two for each
    intermediate state, and `concat` lists the states that form the output.
    """
    output_vertex = len(pairs) // 2 + 1
    edges: list[Edge] = []
    for position, (name, source) in enumerate(pairs):
        if name != "none":
            family = OPERATION_FAMILIES[OPERATIONS[name].kind]
            edges.append((max(0, source - 1), 1 + position // 2, family))
    edges += [(max(0, state - 1), output_vertex, None) for state in concat]
    names = [name for name, _ in pairs]
    operation_counts = [names.count(operation) for operation in OPERATIONS]
    return [*operation_counts, *graph_features(edges, ("skip", "pool", "convolution"), output_vertex)]


def _expression(pairs: Pairs, concat: list[int]) -> str:
    """Write a cell's output as a formula of its two inputs. A state that nothing reads leaves no trace.

    A state is one of DARTS's nodes. `pairs` holds each edge's (operation, source state), two for each
    intermediate state, and `concat` lists the states that form the output.
    """
    states = ["x0", "x1"]
    for start in range(0, len(pairs), 2):
        terms = [f"{name}({states[source]})" for name, source in pairs[start : start + 2] if name != "none"]
        states.append("+".join(sorted(terms)))
    return ",".join(sorted(states[state] for state in concat))


def _random_pair(position: int, rng: np.random.Generator) -> tuple[str, int]:
    """Draw a DARTS operation, and an earlier state to read, for the edge at this position of a cell.

    A state is one of DARTS's nodes. States 0 and 1 are the cell's inputs, and each later one has two edges.
    """
    operation = rng.choice(DARTS_OPERATIONS)
    target_state = 2 + position // 2
    return operation, int(rng.integers(target_state))


def _genotype_text(arch: str) -> str:
    """Return the part of a canonical text that comes before the width and the depth."""
    return arch.partition('"width"')[0]
