"""This module lists the blocks and convolutions that a TransNAS-Bench-101 architecture stands for.

An architecture's official string is WIDTH-MODULES-CELL. Each digit of MODULES is a module of two blocks, and
CELL is either "basic", for ResNet's basic block, or the operations of a cell such as "1_30_321".
"""

from typing import NamedTuple

from harness.spaces.nb201.cell import CANDIDATES, EDGES, KERNEL_SIZES
from harness.spaces.sizes import ConvolutionShape

OFFICIAL_WIDTH = 64
BASIC_BLOCK = "basic"
WIDENING_MODULES = "24"
"""These modules double the width."""
REDUCING_MODULES = "34"
"""These modules halve the resolution."""
STEM_STRIDE = 4


class BlockShape(NamedTuple):
    """These figures say how a block changes the shape of its input. A width is a number of channels."""

    width_in: int
    width: int
    stride: int = 1

    @property
    def keeps_shape(self) -> bool:
        return self.width_in == self.width and self.stride == 1

    def of_edge(self, source: int) -> "BlockShape":
        """Return the shape of a cell's edge. Only those from the cell's input, vertex 0, change the shape."""
        return self if source == 0 else BlockShape(self.width, self.width)


class Backbone(NamedTuple):
    """A Backbone holds the three parts of an official string.

    Example:
        >>> backbone = Backbone.of("64-1243-basic")
        >>> backbone.widenings, backbone.reductions, backbone.blocks[4]
        (2, 2, BlockShape(width_in=128, width=256, stride=2))
    """

    width: int
    """The stem's output has this many channels."""
    modules: str
    cell: str

    @classmethod
    def of(cls, arch: str) -> "Backbone":
        """Split a valid official string."""
        width, modules, cell = arch.split("-")
        return cls(int(width), modules, cell)

    def __str__(self) -> str:
        return f"{self.width}-{self.modules}-{self.cell}"

    @property
    def widenings(self) -> int:
        return sum(module in WIDENING_MODULES for module in self.modules)

    @property
    def reductions(self) -> int:
        return sum(module in REDUCING_MODULES for module in self.modules)

    @property
    def output_width(self) -> int:
        return self.blocks[-1].width

    @property
    def operations(self) -> tuple[str, ...]:
        """Return the cell's operations by NAS-Bench-201's names, whose first four are its digits 0 to 3."""
        return tuple(CANDIDATES[int(digit)] for digit in self.cell.replace("_", ""))

    @property
    def blocks(self) -> list[BlockShape]:
        """List the blocks. Of a module's two, the first changes the shape, and the second keeps it."""
        blocks = []
        width = self.width
        for module in self.modules:
            new_width = 2 * width if module in WIDENING_MODULES else width
            stride = 2 if module in REDUCING_MODULES else 1
            blocks += [BlockShape(width, new_width, stride), BlockShape(new_width, new_width)]
            width = new_width
        return blocks

    def convolutions_by_slot(self, block: BlockShape, side: int) -> dict[int, ConvolutionShape]:
        """Return the convolutions of a block whose output has `side` pixels a side, in the network's order.

        A basic block has its two convolutions in slots 0 and 1, and any projection in slot 2. A cell has a
        slot for each edge. A skip connection that changes the shape is two convolutions of half the width,
        and the second takes one of three further slots.
        """
        if self.cell == BASIC_BLOCK:
            fan_ins = [9 * block.width_in, 9 * block.width]
            if not block.keeps_shape:
                fan_ins.append(block.width_in)
            return {slot: ConvolutionShape(fan_in, block.width, side) for slot, fan_in in enumerate(fan_ins)}
        convolutions = {}
        for slot, ((source, target), name) in enumerate(zip(EDGES, self.operations, strict=True)):
            edge = block.of_edge(source)
            if name in KERNEL_SIZES:
                fan_in = edge.width_in * KERNEL_SIZES[name] ** 2
                convolutions[slot] = ConvolutionShape(fan_in, edge.width, side)
            elif name == "skip_connect" and not edge.keeps_shape:
                half = ConvolutionShape(edge.width_in, edge.width // 2, side)
                convolutions |= {slot: half, len(EDGES) + target - 1: half}
        return convolutions

    def convolutions(self, image_side: int) -> list[ConvolutionShape]:
        """List all convolutions, for images whose side is a multiple of 64."""
        side = image_side // STEM_STRIDE
        convolutions = [
            ConvolutionShape(9 * 3, self.width // 2, 2 * side),
            ConvolutionShape(9 * self.width // 2, self.width, side),
        ]
        for block in self.blocks:
            side //= block.stride
            convolutions += self.convolutions_by_slot(block, side).values()
        return convolutions
