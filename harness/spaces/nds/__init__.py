"""The cell spaces of NDS (Radosavovic et al., ICCV 2019): DARTS, NASNet, ENAS, PNAS and Amoeba."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from harness.core.errors import HarnessError
from harness.spaces.base import Layout, Module, Sizes, Space, Stage
from harness.spaces.nds.genotype import ASSUMED_SIZE, OPERATIONS, Architecture, is_bare
from harness.spaces.paths import Edge, graph_features
from harness.spaces.printed import read_printed
from harness.spaces.text import strands, write_json

ENTRY_SLOTS, EDGE_SLOTS = 3, 4
FAMILIES = {"skip": "skip", "mean": "pool", "max": "pool"} | dict.fromkeys(
    ("dense", "row and column", "separable"), "convolution"
)


DARTS_OPERATIONS = [
    *("none", "skip_connect", "max_pool_3x3", "avg_pool_3x3"),
    *(f"{kind}_conv_{k}x{k}" for kind in ("sep", "dil") for k in (3, 5)),
]


class Nds(Space):
    name = "nds"
    description = "Cells of the DARTS, NASNet, ENAS, PNAS and Amoeba families, at any width and depth"
    version = 1
    image_size = 32
    strided_stem = True

    def canonical(self, text: str) -> str:
        return Architecture.parse(text).to_text()

    def assumption(self, text: str) -> str:
        sentence = (
            "A genotype alone has the width and depth that the truth gives it, or else {width} and {depth}."
        )
        return sentence.format(**ASSUMED_SIZE) if is_bare(read_printed(text)) else ""

    def finder(self, known: Collection[str]) -> Callable[[str], str]:
        sized = defaultdict(list)
        for arch in known:
            sized[_genotype_of(arch)].append(arch)

        def find(text: str) -> str:
            arch = self.canonical(text)
            found = sized[_genotype_of(arch)] if self.assumption(text) else []
            if len(found) > 1:
                raise HarnessError("the truth has this genotype in several sizes. Give its width and depth.")
            return found[0] if found else arch

        return find

    def sample(self, random: np.random.Generator) -> str:
        """DARTS cells of four nodes, at width 16 and depth 8."""
        genotype: dict[str, Any] = {}
        for cell in ("normal", "reduce"):
            genotype[cell] = [_input(position, random) for position in range(8)]
            genotype[f"{cell}_concat"] = [2, 3, 4, 5]
        return write_json({"genotype": genotype, "width": 16, "depth": 8})

    def vary(self, arch: str, random: np.random.Generator) -> str:
        """The operation or the source of one edge."""
        values, part = json.loads(arch), random.integers(2)
        pairs = values["genotype"][random.choice(["normal", "reduce"])]
        position = int(random.integers(len(pairs)))
        pairs[position][part] = _input(position, random)[part]
        return write_json(values)

    def genes(self, arch: str) -> list[list[str]]:
        return strands(json.loads(arch))

    def function(self, arch: str) -> str:
        """Describe the network without regard to how its nodes, their inputs and its outputs are ordered."""
        parsed = Architecture.parse(arch)
        genotype = parsed.genotype
        normal = _expression(genotype.normal, genotype.normal_concat)
        reduce = _expression(genotype.reduce, genotype.reduce_concat)
        return f"{normal} {reduce} {parsed.width} {parsed.depth}"

    def layout(self, arch: str) -> Layout:
        """A segment a cell, in stages that begin at the reductions. Each edge has its own slots."""
        cells = list(Architecture.parse(arch).cells())
        stages: list[Stage] = [[[0]], []]
        for cell in cells:
            slots = [0, 1, 2] if cell.follows_reduction else [0, 2]
            for position, edge in enumerate(cell.edges):
                slots += [ENTRY_SLOTS + EDGE_SLOTS * position + n for n in range(edge.sizes(cell.width)[0])]
            if cell.reduces:
                stages.append([])
            stages[-1].append(slots)
        return Layout.of([*stages, [[0]]], ENTRY_SLOTS + EDGE_SLOTS * max(len(cell.edges) for cell in cells))

    def sizes(self, arch: str, classes: int) -> Sizes:
        parsed = Architecture.parse(arch)
        return Sizes(parsed.count_parameters(classes), parsed.count_products(classes, self.image_size))

    def features(self, arch: str) -> Sequence[float]:
        """Its width and depth, and each cell's operations and paths. Both inputs count as one."""
        parsed = Architecture.parse(arch)
        genotype, features = parsed.genotype, list[float]((parsed.width, parsed.depth))
        for pairs, concat in (
            (genotype.normal, genotype.normal_concat),
            (genotype.reduce, genotype.reduce_concat),
        ):
            output = len(pairs) // 2 + 1
            edges: list[Edge] = [
                (max(0, source - 1), 1 + position // 2, FAMILIES[OPERATIONS[name].kind])
                for position, (name, source) in enumerate(pairs)
                if name != "none"
            ]
            edges += [(max(0, state - 1), output, None) for state in concat]
            features += [sum(name == operation for name, _ in pairs) for operation in OPERATIONS]
            features += graph_features(edges, ("skip", "pool", "convolution"), output)
        return features

    def megabytes(self, arch: str, batch_size: int) -> int:
        parsed = Architecture.parse(arch)
        return 200 + parsed.width * sum(len(cell.edges) for cell in parsed.cells()) * batch_size // 16

    def network(self, arch: str, classes: int) -> Module:
        from harness.spaces.nds.network import Network

        return Network(Architecture.parse(arch), classes)


def _expression(pairs: list[tuple[str, int]], concat: list[int]) -> str:
    """Write a cell's output in terms of its two inputs. A node that nothing reads leaves no trace."""
    states = ["x0", "x1"]
    for start in range(0, len(pairs), 2):
        terms = [f"{name}({states[source]})" for name, source in pairs[start : start + 2] if name != "none"]
        states.append("+".join(sorted(terms)))
    return ",".join(sorted(states[state] for state in concat))


def _input(position: int, random: np.random.Generator) -> tuple[str, int]:
    return random.choice(DARTS_OPERATIONS), int(random.integers(2 + position // 2))


def _genotype_of(arch: str) -> str:
    return arch.partition('"width"')[0]
