"""In NAS-Bench-Macro (Su et al., CVPR 2021), one digit chooses each of a network's eight blocks."""

import re
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from harness.core.errors import HarnessError
from harness.spaces.base import Module, Space, TokenGraph
from harness.spaces.layout import Layout, Stage
from harness.spaces.macro.blocks import (
    BLOCKS,
    BLOCKS_PER_STAGE,
    CHOICES,
    HEAD_WIDTH,
    STEM_WIDTH,
    list_blocks,
    stages_without_identities,
)
from harness.spaces.printed import read_printed, with_integers
from harness.spaces.sizes import ConvolutionShape, Sizes, convnet_sizes

MIN_ROWS_TO_RECOGNISE = 4


class NasBenchMacro(Space):
    name = "macro"
    description = "NAS-Bench-Macro: 6,561 chains of inverted residuals"
    version = 1
    image_size = 32
    allows_strided_stem = True

    def canonical(self, text: str) -> str:
        """Return the eight digits, given them as text, as a list, or as a number without leading zeros."""
        digits = text.strip()
        if not digits.isdigit():
            match with_integers(read_printed(digits)):
                case list(choices) if len(choices) == BLOCKS:
                    digits = "".join(str(choice) if choice in (0, 1, 2) else "?" for choice in choices)
                case int() | str() as number_or_quoted:
                    digits = str(number_or_quoted)
        # A number loses all of its leading zeros, so a short text that has kept one is mistyped.
        is_mistyped = 1 < len(digits) < BLOCKS and digits.startswith("0")
        if is_mistyped or not re.fullmatch(f"[{CHOICES}]{{1,{BLOCKS}}}", digits):
            raise HarnessError(
                f"{text[:200]!r} is not a macro architecture. "
                "Write eight digits from 0 to 2, such as 02012100."
            )
        return digits.zfill(BLOCKS)

    def recognises_table(self, texts: Sequence[str]) -> bool:
        """Accept a column only if all entries have eight valid digits, and are unlikely to be mere IDs."""
        all_valid = all(re.fullmatch(f"[{CHOICES}]{{{BLOCKS}}}", text.strip()) for text in texts)
        look_like_row_numbers = all(text.startswith("0000") for text in texts)
        return all_valid and len(texts) >= MIN_ROWS_TO_RECOGNISE and not look_like_row_numbers

    def assumption(self, text: str) -> str:
        """Return a warning if the text is a short number, which is taken to have lost its leading zeros."""
        is_short_number = re.fullmatch(r"\s*\d{1,7}(\.0*)?\s*", text)
        return "A number of under eight digits is read with zeros in front." if is_short_number else ""

    def sample(self, rng: np.random.Generator) -> str:
        """Draw each block's digit uniformly."""
        return "".join(rng.choice(list(CHOICES), BLOCKS))

    def perturb(self, arch: str, rng: np.random.Generator) -> str:
        """Redraw the digit of one random block."""
        position = rng.integers(BLOCKS)
        return arch[:position] + rng.choice(list(CHOICES)) + arch[position + 1 :]

    def candidates(self, best_archs: Sequence[str], rng: np.random.Generator) -> Sequence[str]:
        """Return all 6,561 architectures."""
        return ["".join(digits) for digits in product(CHOICES, repeat=BLOCKS)]

    def genes(self, arch: str) -> list[list[str]]:
        """Return the digits as one group."""
        return [list(arch)]

    def equivalence_key(self, arch: str) -> str:
        """Move each stage's identities to its end, since their position does not change the network.

        Each digit of `arch` chooses one block, and a 0 after a stage's first block is the identity. So
        equivalent architectures get the same key.
        """
        stages = stages_without_identities(arch)
        return "".join(stage.ljust(size, "0") for stage, size in zip(stages, BLOCKS_PER_STAGE, strict=True))

    def features(self, arch: str) -> Sequence[float]:
        """Return each block's choice as a one-hot code, followed by counts of blocks.

        Each digit of `arch` chooses one block: 0 is the identity, and 1 and 2 are inverted residuals.
        """
        stages = stages_without_identities(arch)
        one_hot_choices = [digit == choice for digit in self.equivalence_key(arch) for choice in CHOICES]
        # Each kind of inverted residual is counted in each stage, after the stage's first block.
        residual_counts = [stage[1:].count(choice) for stage in stages for choice in CHOICES[1:]]
        stage_depths = [len(stage) for stage in stages]
        return [*one_hot_choices, *residual_counts, *stage_depths, sum(stage_depths), arch.count("0")]

    def token_graph(self, arch: str) -> TokenGraph:
        """Return the chain of the eight blocks, with each stage's identities last.

        Each block is a vertex whose code is its digit. This is the graph that the ranker parzc-graph reads.
        """
        codes = [int(digit) for digit in self.equivalence_key(arch)]
        return TokenGraph(codes, links=list(pairwise(range(BLOCKS))))

    def layout(self, arch: str) -> Layout:
        """Give each block a segment. An inverted residual fills three slots, and a projection the fourth.

        Each inner list holds the slots that one segment's nodes fill, and a stage is a run of segments. The
        only 0 that is left is a stage's first block, where it stands for a 1 × 1 projection. The head has a
        convolution and a linear layer.
        """
        stem: Stage = [[0]]
        head: Stage = [[0, 1]]
        stages = []
        for digits in stages_without_identities(arch):
            stages.append([[3] if digit == "0" else [0, 1, 2] for digit in digits])
        return Layout.from_stages([stem, *stages, head], slots=4)

    def sizes(self, arch: str, classes: int) -> Sizes:
        """Add up the stem, the blocks' convolutions, the head's 1 × 1 convolution and the linear layer."""
        side = self.image_size
        convolutions = [ConvolutionShape(3 * 3**2, STEM_WIDTH, side)]
        for block in list_blocks(arch):
            for layer in block:
                side //= layer.stride
                fan_in = layer.width_in // layer.groups * layer.kernel**2
                convolutions.append(ConvolutionShape(fan_in, layer.width, side))
        convolutions.append(ConvolutionShape(convolutions[-1].width, HEAD_WIDTH, side))
        return convnet_sizes(convolutions, HEAD_WIDTH, classes)

    def scoring_megabytes(self, arch: str, batch_size: int) -> int:
        """Estimate the peak memory of computing proxies on a batch. One rough figure serves all networks."""
        return 300 + 40 * batch_size

    def network(self, arch: str, classes: int) -> Module:
        from harness.spaces.macro.network import Network

        return Network(list_blocks(arch), classes)
