"""NAS-Bench-Macro (Su et al., CVPR 2021) as a search space. One digit chooses each of eight blocks."""

import re
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from harness.core.errors import HarnessError
from harness.spaces.base import Layout, Module, Sizes, Space, Stage, Tokens, sizes_of
from harness.spaces.macro.blocks import BLOCKS, CHOICES, HEAD_WIDTH, STAGES, STEM_WIDTH, list_blocks, packed
from harness.spaces.printed import read_printed, whole

FEW = 3


class NasBenchMacro(Space):
    name = "macro"
    description = "NAS-Bench-Macro: 6,561 chains of inverted residuals"
    version = 1
    image_size = 32
    strided_stem = True

    def canonical(self, text: str) -> str:
        digits = text.strip()
        if not digits.isdigit():
            match whole(read_printed(digits)):
                case list(choices) if len(choices) == BLOCKS:
                    digits = "".join(str(its) if its in (0, 1, 2) else "?" for its in choices)
                case int() | str() as other:
                    digits = str(other)
        # A number loses all of its leading zeros, so a short text that has kept one is mistyped.
        is_mistyped = 1 < len(digits) < BLOCKS and digits.startswith("0")
        if is_mistyped or not re.fullmatch(f"[{CHOICES}]{{1,{BLOCKS}}}", digits):
            raise HarnessError(
                f"{text[:200]!r} is not a macro architecture: eight digits from 0 to 2, such as 02012100."
            )
        return digits.zfill(BLOCKS)

    def recognises_table(self, texts: Sequence[str]) -> bool:
        """A few such texts could be mere numbers or names."""
        whole_digits = all(re.fullmatch(f"[{CHOICES}]{{{BLOCKS}}}", text.strip()) for text in texts)
        return whole_digits and len(texts) > FEW and not all(text.startswith("0000") for text in texts)

    def assumption(self, text: str) -> str:
        shortened = re.fullmatch(r"\s*\d{1,7}(\.0*)?\s*", text)
        return "A number of under eight digits is read with zeros in front." if shortened else ""

    def sample(self, random: np.random.Generator) -> str:
        return "".join(random.choice(list(CHOICES), BLOCKS))

    def vary(self, arch: str, random: np.random.Generator) -> str:
        position = random.integers(BLOCKS)
        return arch[:position] + random.choice(list(CHOICES)) + arch[position + 1 :]

    def candidates(self, leaders: Sequence[str], random: np.random.Generator) -> Sequence[str]:
        return list(map("".join, product(CHOICES, repeat=BLOCKS)))

    def genes(self, arch: str) -> list[list[str]]:
        return [list(arch)]

    def function(self, arch: str) -> str:
        return "".join(stage.ljust(size, "0") for stage, size in zip(packed(arch), STAGES, strict=True))

    def features(self, arch: str) -> Sequence[float]:
        """Each block's choice, with a stage's identities last; each stage's counts; and the depths."""
        chosen = [digit == choice for digit in self.function(arch) for choice in CHOICES]
        counts = [stage[1:].count(choice) for stage in packed(arch) for choice in CHOICES[1:]]
        return [*chosen, *counts, *map(len, packed(arch)), sum(map(len, packed(arch))), arch.count("0")]

    def token_graph(self, arch: str) -> Tokens:
        return Tokens(list(map(int, self.function(arch))), list(pairwise(range(BLOCKS))))

    def layout(self, arch: str) -> Layout:
        """A segment a block. An inverted residual fills three slots, and a projection the fourth."""
        stages: list[Stage] = [
            [[3] if digit == "0" else [0, 1, 2] for digit in stage] for stage in packed(arch)
        ]
        return Layout.of([[[0]], *stages, [[0, 1]]], 4)

    def sizes(self, arch: str, classes: int) -> Sizes:
        side = self.image_size
        convolutions = [(3 * 3**2, STEM_WIDTH, side)]
        for block in list_blocks(arch):
            for layer in block:
                side //= layer.stride
                convolutions.append((layer.width_in // layer.groups * layer.kernel**2, layer.width, side))
        convolutions.append((convolutions[-1][1], HEAD_WIDTH, side))
        return sizes_of(convolutions, HEAD_WIDTH, classes)

    def megabytes(self, arch: str, batch_size: int) -> int:
        return 300 + 40 * batch_size

    def network(self, arch: str, classes: int) -> Module:
        from harness.spaces.macro.network import Network

        return Network(list_blocks(arch), classes)
