"""An NDS architecture is a genotype, a width and a depth. Its sizes are counted here without a network.

A genotype describes a normal cell and a reduction cell. A cell's states are its two inputs, numbered 0 and 1,
and then its intermediate states, which DARTS calls nodes. Each of those is the sum of two edges.
"""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from harness.core.errors import HarnessError, unknown_name_error
from harness.core.options import StrictModel
from harness.spaces.nds.spellings import is_bare_genotype, standard_genotype
from harness.spaces.text import JsonArchitecture, read_json, write_json

MAX_INTERMEDIATE_STATES = 7
STEM_MULTIPLIER = 3
"""The stem is this many times as wide as the first cell."""
STEM_FAN_IN = 3 * 3**2
TRAINING_KEYS = ("aux", "drop_prob", "num_nodes")
"""NDS's records have these keys too, but the scored network does not depend on them."""
ASSUMED_SIZE = {"width": 16, "depth": 5}
"""A genotype alone gets this size. The size at which SWAP-NAS trained its cells is not published."""
EXAMPLE = (
    '{"genotype": {"normal": [["sep_conv_3x3", 0], ["skip_connect", 1]], "normal_concat": [2], '
    '"reduce": [["max_pool_3x3", 0], ["none", 1]], "reduce_concat": [2]}, "width": 16, "depth": 8}'
)


class Operation(NamedTuple):
    """An Operation says which layers an operation's name stands for."""

    kind: str
    kernel: int = 1
    dilation: int = 1
    repeats: int = 1
    """A separable convolution is applied this many times in a row."""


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


def _check_operation(name: str) -> str:
    if name not in OPERATIONS:
        raise unknown_name_error("operation", name, OPERATIONS)
    return name


Pairs = list[tuple[Annotated[str, AfterValidator(_check_operation)], int]]
"""Each edge of a cell is a pair of an operation and the state that it reads."""


class Genotype(StrictModel):
    """A Genotype holds each cell's edges, and the states that are concatenated into the cell's output.

    The first two edges sum to state 2, the next two to state 3, and so on.
    """

    normal: Pairs
    normal_concat: list[int]
    reduce: Pairs
    reduce_concat: list[int]

    @model_validator(mode="after")
    def _check_cells(self) -> Self:
        """Check the edges and the outputs of the normal cell and of the reduction cell."""
        _check_wiring("normal", self.normal, self.normal_concat, first_output_state=0)
        # A reduction cell's inputs are twice the size of its other states, so it cannot pass them on.
        _check_wiring("reduce", self.reduce, self.reduce_concat, first_output_state=2)
        return self


def _check_wiring(cell_name: str, pairs: Pairs, concat: list[int], first_output_state: int) -> None:
    """Raise a HarnessError unless each edge reads an earlier state, and the output has valid states.

    A state is one of DARTS's nodes: 0 and 1 are the cell's inputs, and each later one sums two of the
    (operation, source) `pairs`. `concat` lists the output's states, from `first_output_state` upwards.
    """
    intermediate_states = len(pairs) // 2
    if len(pairs) % 2 or not 1 <= intermediate_states <= MAX_INTERMEDIATE_STATES:
        raise HarnessError(
            f"{cell_name} needs two pairs for each of 1 to {MAX_INTERMEDIATE_STATES} intermediate states, "
            f"but it has {len(pairs)} in all."
        )
    for position, (_, source) in enumerate(pairs):
        state = 2 + position // 2
        if not 0 <= source < state:
            raise HarnessError(f"state {state} of {cell_name} may read only earlier states, not {source}.")
    valid_states = range(first_output_state, 2 + intermediate_states)
    has_repeats = len(set(concat)) < len(concat)
    if not concat or has_repeats or not set(concat) <= set(valid_states):
        raise HarnessError(
            f"{cell_name}_concat must list distinct states from {first_output_state} to {valid_states[-1]}."
        )


class Edge(NamedTuple):
    """An Edge applies an operation to the state `source`. It keeps the width, which is the channel count."""

    operation: Operation
    source: int
    stride: int

    def count_convolutions(self) -> int:
        """Count the convolutions on this edge. A skip with a stride of 2 is a FactorizedReduce, with two."""
        match self.operation.kind:
            case "skip" if self.stride == 2:
                return 2
            case "dense":
                return 1
            case "row and column":
                return 2
            case "separable":
                return 2 * self.operation.repeats
        return 0

    def count_weights(self, width: int) -> int:
        """Count the weights of this edge's convolutions, in a cell of the given width."""
        kernel = self.operation.kernel
        match self.operation.kind:
            case "skip" if self.stride == 2:
                return width**2
            case "dense":
                return kernel**2 * width**2
            case "row and column":
                return 2 * kernel * width**2
            case "separable":
                return self.operation.repeats * (kernel**2 * width + width**2)
        return 0

    def count_parameters(self, width: int) -> int:
        """Count the weights of this edge's convolutions, and the scales and shifts of its batch norms."""
        batch_norms = self.operation.repeats if self.count_convolutions() else 0
        return self.count_weights(width) + batch_norms * 2 * width

    def count_flops(self, width: int) -> int:
        """Count the multiply-accumulates for each pixel of this edge's output."""
        if self.operation.kind == "row and column":
            # The row convolution's output still has the input's height, so it has `stride` times the pixels.
            return (self.stride + 1) * self.operation.kernel * width**2
        return self.count_weights(width)


class CellPlan(NamedTuple):
    """A CellPlan holds all that is needed to build one cell at its place in a network."""

    edges: list[Edge]
    concat: list[int]
    """These states are concatenated into the cell's output."""
    input_widths: tuple[int, int]
    """These are the widths of the outputs of the two cells before, the older first."""
    width: int
    """Every state has this many channels."""
    reduces: bool
    follows_reduction: bool

    @property
    def output_width(self) -> int:
        """Return the channels of the cell's output, which concatenates the states that `concat` lists."""
        return self.width * len(self.concat)


class Architecture(JsonArchitecture):
    """An Architecture stacks `depth` cells of a genotype, of which the first has `width` channels."""

    genotype: Genotype
    width: int = Field(ge=1, le=64)
    depth: int = Field(ge=3, le=30)

    @classmethod
    def from_other_spellings(cls, values: Any) -> Any:
        """Give a bare genotype the assumed size, drop NDS's training keys, and standardise the genotype."""
        if is_bare_genotype(values):
            values = {"genotype": values, **ASSUMED_SIZE}
        if isinstance(values, dict) and "genotype" in values:
            network_values = {key: value for key, value in values.items() if key not in TRAINING_KEYS}
            return network_values | {"genotype": standard_genotype(values["genotype"])}
        return values

    @classmethod
    def parse(cls, text: str) -> "Architecture":
        """Read an architecture in any spelling, or raise a HarnessError that says what is wrong."""
        return read_json(cls, text, EXAMPLE)

    def to_text(self) -> str:
        """Return the canonical text, which is the genotype, the width and the depth as JSON."""
        return write_json(self.model_dump())

    def cells(self) -> Iterator[CellPlan]:
        """Yield the plan of each cell of the network, in order.

        The cells at one third and two thirds of the depth are reductions, which double the width and halve
        the resolution.
        """
        width = self.width
        input_widths = (STEM_MULTIPLIER * width, STEM_MULTIPLIER * width)
        follows_reduction = False
        for position in range(self.depth):
            reduces = position in (self.depth // 3, 2 * self.depth // 3)
            if reduces:
                width *= 2
            pairs = self.genotype.reduce if reduces else self.genotype.normal
            concat = self.genotype.reduce_concat if reduces else self.genotype.normal_concat
            edges = []
            for name, source in pairs:
                reads_cell_input = source < 2
                edges.append(Edge(OPERATIONS[name], source, 2 if reduces and reads_cell_input else 1))
            cell = CellPlan(edges, concat, input_widths, width, reduces, follows_reduction)
            yield cell
            input_widths = (input_widths[1], cell.output_width)
            follows_reduction = reduces

    def count_parameters(self, classes: int) -> int:
        """Count the parameters of the stem, the cells and the linear head."""
        cells = list(self.cells())
        total = STEM_MULTIPLIER * self.width * (STEM_FAN_IN + 2)  # A batch norm has two for each channel.
        for cell in cells:
            # A 1 × 1 convolution with a batch norm brings each of the two inputs to the cell's width.
            total += sum((input_width + 2) * cell.width for input_width in cell.input_widths)
            total += sum(edge.count_parameters(cell.width) for edge in cell.edges)
        return total + (cells[-1].output_width + 1) * classes

    def count_flops(self, classes: int, side: int) -> int:
        """Count the multiply-accumulates for one square image of `side` pixels."""
        cells = list(self.cells())
        total = STEM_MULTIPLIER * self.width * STEM_FAN_IN * side**2
        for cell in cells:
            total += (
                sum(cell.input_widths) * cell.width * side**2
            )  # These are the inputs' 1 × 1 convolutions.
            if cell.reduces:
                side //= 2
            total += sum(edge.count_flops(cell.width) for edge in cell.edges) * side**2
        return total + cells[-1].output_width * classes
