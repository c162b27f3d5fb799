"""This module lists the convolutions that a NAS-Bench-Macro architecture stands for."""

from itertools import islice
from typing import NamedTuple

BLOCKS_PER_STAGE = (2, 3, 3)
BLOCKS = sum(BLOCKS_PER_STAGE)
CHOICES = "012"
"""The digit 0 chooses the identity, and each other digit an inverted residual."""
INVERTED_RESIDUALS = {"1": (3, 3), "2": (5, 6)}
"""Each of these digits stands for a kernel size and an expansion ratio."""
STEM_WIDTH = 32
HEAD_WIDTH = 1280


class Convolution(NamedTuple):
    """These are the arguments of one `nn.Conv2d`. A width is a number of channels."""

    width_in: int
    width: int
    kernel: int = 1
    stride: int = 1
    groups: int = 1


def stages_without_identities(arch: str) -> list[str]:
    """Split an architecture's digits into its three stages, and drop the blocks that are identities.

    A stage's first block changes the shape, so a 0 there is a 1 × 1 projection, and is kept.

    Example:
        >>> stages_without_identities("02012100")
        ['02', '012', '1']
    """
    digits = iter(arch)
    stages = ["".join(islice(digits, size)) for size in BLOCKS_PER_STAGE]
    return [stage[0] + stage[1:].replace("0", "") for stage in stages]


def list_blocks(arch: str) -> list[list[Convolution]]:
    """List the convolutions of each block that is not an identity.

    An inverted residual has three, and a projection has one. The first block of each stage doubles the width
    and halves the resolution.
    """
    blocks = []
    width_in = STEM_WIDTH
    for stage in stages_without_identities(arch):
        width = 2 * width_in
        for position, digit in enumerate(stage):
            stride = 2 if position == 0 else 1
            if digit in INVERTED_RESIDUALS:
                kernel, expansion = INVERTED_RESIDUALS[digit]
                expanded = expansion * width_in
                depthwise = Convolution(expanded, expanded, kernel, stride, groups=expanded)
                blocks.append([Convolution(width_in, expanded), depthwise, Convolution(expanded, width)])
            else:
                blocks.append([Convolution(width_in, width, stride=stride)])
            width_in = width
    return blocks
