"""The convolutions that a NAS-Bench-Macro architecture stands for."""

from itertools import islice
from typing import NamedTuple

STAGES = (2, 3, 3)
BLOCKS = sum(STAGES)
CHOICES = "012"
RESIDUALS = {"1": (3, 3), "2": (5, 6)}
"""The kernel and the expansion of each inverted residual."""
STEM_WIDTH, HEAD_WIDTH = 32, 1280


class Convolution(NamedTuple):
    width_in: int
    width: int
    kernel: int = 1
    stride: int = 1
    groups: int = 1


def packed(arch: str) -> list[str]:
    """Each stage's digits without its identities. The first block changes the shape, and so is never one."""
    digits = iter(arch)
    stages = ["".join(islice(digits, size)) for size in STAGES]
    return [stage[0] + stage[1:].replace("0", "") for stage in stages]


def list_blocks(arch: str) -> list[list[Convolution]]:
    blocks, before = [], STEM_WIDTH
    for stage in packed(arch):
        width, stride = 2 * before, 2
        for digit in stage:
            if digit in RESIDUALS:
                kernel, expansion = RESIDUALS[digit]
                inner = expansion * before
                depthwise = Convolution(inner, inner, kernel, stride, groups=inner)
                blocks.append([Convolution(before, inner), depthwise, Convolution(inner, width)])
            else:
                blocks.append([Convolution(before, width, stride=stride)])
            before, stride = width, 1
    return blocks
