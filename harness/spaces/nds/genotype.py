"""An architecture of the NASNet family: two cells, a width and a depth. Its sizes need no network."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from harness.core.errors import HarnessError, unknown
from harness.core.options import Strict
from harness.spaces.printed import read_printed, whole
from harness.spaces.text import Form, read_form, write_json

MAX_NODES = 7
STEM_MULTIPLIER = 3
TRAINING_KEYS = ("aux", "drop_prob", "num_nodes")
"""NDS's records have them, and the scored network does not depend on them."""
ASSUMED_SIZE = {"width": 16, "depth": 5}
"""Of a genotype alone. The size at which SWAP-NAS trained its cells is not published."""
EXAMPLE = (
    '{"genotype": {"normal": [["sep_conv_3x3", 0], ["skip_connect", 1]], "normal_concat": [2], '
    '"reduce": [["max_pool_3x3", 0], ["none", 1]], "reduce_concat": [2]}, "width": 16, "depth": 8}'
)


class Operation(NamedTuple):
    kind: str
    size: int = 1
    dilation: int = 1
    repeats: int = 1


OPERATIONS = {
    "none": Operation("none"),
    "skip_connect": Operation("skip"),
    "avg_pool_3x3": Operation("mean", 3),
    **{f"max_pool_{k}x{k}": Operation("max", k) for k in (3, 5, 7)},
    **{f"conv_{k}x{k}": Operation("dense", k) for k in (1, 3)},
    **{f"conv_{k}x1_1x{k}": Operation("row and column", k) for k in (3, 7)},
    **{f"sep_conv_{k}x{k}": Operation("separable", k, repeats=2) for k in (3, 5, 7)},
    **{f"dil_conv_{k}x{k}": Operation("separable", k, dilation=2) for k in (3, 5)},
    "dil_sep_conv_3x3": Operation("separable", 3, dilation=2, repeats=2),
}


def _known(name: str) -> str:
    if name not in OPERATIONS:
        raise unknown("operation", name, OPERATIONS)
    return name


Inputs = list[tuple[Annotated[str, AfterValidator(_known)], int]]


class Genotype(Strict):
    """States 0 and 1 are a cell's inputs. Each two (operation, state) pairs sum to the next state."""

    normal: Inputs
    normal_concat: list[int]
    reduce: Inputs
    reduce_concat: list[int]

    @model_validator(mode="after")
    def _check_wiring(self) -> Self:
        # A reduction cell's own inputs are twice the size of its other states, so it cannot pass them on.
        for name, first in (("normal", 0), ("reduce", 2)):
            pairs, concat = getattr(self, name), getattr(self, f"{name}_concat")
            if len(pairs) % 2 or not 1 <= len(pairs) // 2 <= MAX_NODES:
                raise HarnessError(
                    f"{name} needs two pairs for each of 1 to {MAX_NODES} nodes, not {len(pairs)}."
                )
            for position, (_, source) in enumerate(pairs):
                state = 2 + position // 2
                if not 0 <= source < state:
                    raise HarnessError(f"state {state} of {name} may read only earlier states, not {source}.")
            valid = range(first, 2 + len(pairs) // 2)
            if not concat or len(set(concat)) < len(concat) or not set(concat) <= set(valid):
                raise HarnessError(f"{name}_concat must list distinct states from {first} to {valid[-1]}.")
        return self


def is_bare(values: Any) -> bool:
    """Tell whether the values are a genotype with no width or depth."""
    return "normal" in values if isinstance(values, dict) else _has_four_fields(values)


def _has_four_fields(values: Any) -> bool:
    return isinstance(values, list) and len(values) == 4 and all(isinstance(field, list) for field in values)


def _tidied(genotype: Any) -> Any:
    """DARTS has a named tuple. Some of its ports group the pairs by node, and add empty fields."""
    genotype = read_printed(genotype) or genotype if isinstance(genotype, str) else genotype
    if _has_four_fields(genotype):
        genotype = dict(zip(Genotype.model_fields, genotype, strict=True))
    if not isinstance(genotype, dict):
        return genotype
    return {
        key: _as_pairs(key, _ungrouped(entries)) if key in ("normal", "reduce") else entries
        for key, entries in genotype.items()
        if entries is not None
    }


def _ungrouped(entries: Any) -> Any:
    match entries:
        case [[list(), list()], *_] if all(isinstance(node, list) and len(node) == 2 for node in entries):
            return [entry for node in entries for entry in node]
    return entries


def _as_pairs(cell: str, entries: Any) -> Any:
    """Reduce each entry to its operation and its input.

    xautodl adds the edge's weight as a third value. Other ports put the edge's own state before its input.
    The two cannot be confused, because no state is its own input.
    """
    if not isinstance(entries, list):
        return entries
    pairs = []
    for position, entry in enumerate(entries):
        match entry:
            case [str(name), int(state), int(source)] if state == 2 + position // 2:
                pairs.append([name, source])
            case [str(name), source] | [str(name), source, int() | float()]:
                pairs.append([name, whole(source)])
            case _:
                raise HarnessError(
                    f"each entry of {cell} must be (operation, input) or (operation, input, weight), "
                    f"such as ('sep_conv_3x3', 0), not {entry!r:.80}."
                )
    return pairs


class Edge(NamedTuple):
    operation: Operation
    source: int
    stride: int

    def sizes(self, width: int) -> tuple[int, int]:
        """Its convolutions, and its parameters."""
        (kind, size, _, repeats), square, norm = self.operation, width**2, 2 * width
        return {
            "skip": (2, square + norm) if self.stride == 2 else (0, 0),
            "dense": (1, size**2 * square + norm),
            "row and column": (2, 2 * size * square + norm),
            "separable": (2 * repeats, repeats * (size**2 * width + square + norm)),
        }.get(kind, (0, 0))

    def products(self, width: int) -> int:
        """Multiply-accumulates for each position of its output."""
        kind, size, _, repeats = self.operation
        if kind == "row and column":  # The row's output still has the input's height.
            return (self.stride + 1) * size * width**2
        convolutions, parameters = self.sizes(width)
        return parameters - 2 * width * repeats if convolutions else 0


class CellPlan(NamedTuple):
    edges: list[Edge]
    concat: list[int]
    input_widths: tuple[int, int]
    width: int
    reduces: bool
    follows_reduction: bool

    @property
    def output_width(self) -> int:
        return self.width * len(self.concat)


class Architecture(Form):
    genotype: Genotype
    width: int = Field(ge=1, le=64)
    depth: int = Field(ge=3, le=30)

    @classmethod
    def tidied(cls, values: Any) -> Any:
        if is_bare(values):
            values = {"genotype": values, **ASSUMED_SIZE}
        if isinstance(values, dict) and "genotype" in values:
            kept = {key: its for key, its in values.items() if key not in TRAINING_KEYS}
            return kept | {"genotype": _tidied(values["genotype"])}
        return values

    @classmethod
    def parse(cls, text: str) -> "Architecture":
        return read_form(cls, text, EXAMPLE)

    def to_text(self) -> str:
        return write_json(self.model_dump())

    def cells(self) -> Iterator[CellPlan]:
        genotype, width, reduced = self.genotype, self.width, False
        inputs = (STEM_MULTIPLIER * width,) * 2
        for position in range(self.depth):
            reduces = position in (self.depth // 3, 2 * self.depth // 3)
            width *= 2 if reduces else 1
            pairs, concat = (
                (genotype.reduce, genotype.reduce_concat)
                if reduces
                else (genotype.normal, genotype.normal_concat)
            )
            edges = [
                Edge(OPERATIONS[name], source, 2 if reduces and source < 2 else 1) for name, source in pairs
            ]
            yield (cell := CellPlan(edges, concat, inputs, width, reduces, reduced))
            inputs, reduced = (inputs[1], cell.output_width), reduces

    def count_parameters(self, classes: int) -> int:
        cells = list(self.cells())
        stem, head = STEM_MULTIPLIER * self.width * (3 * 9 + 2), (cells[-1].output_width + 1) * classes
        entries = sum((before + 2) * cell.width for cell in cells for before in cell.input_widths)
        return stem + entries + sum(edge.sizes(cell.width)[1] for cell in cells for edge in cell.edges) + head

    def count_products(self, classes: int, side: int) -> int:
        """Multiply-accumulates for one image."""
        total = STEM_MULTIPLIER * self.width * 3 * 9 * side**2
        for cell in self.cells():
            total += sum(cell.input_widths) * cell.width * side**2
            side //= 2 if cell.reduces else 1
            total += sum(edge.products(cell.width) for edge in cell.edges) * side**2
        return total + cell.output_width * classes
