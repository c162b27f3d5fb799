"""AutoFormer (Chen et al., 2021) and PiT (Heo et al., 2021), as ViT-Bench-101 trains them."""

import json
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from harness.spaces.base import Layout, Module, Sizes, Space, Stage
from harness.spaces.text import read_form, strands, write_json
from harness.spaces.vit.shapes import AutoFormerShape, PitShape, Shape


class _Transformers(Space):
    version = 1
    image_size = 224
    form: type[Shape]
    example: str
    tokens: tuple[int, ...]
    """In each stage."""
    positions: int
    """The tokens that have a learned position."""

    def parse(self, text: str) -> Shape:
        return read_form(self.form, text, self.example)

    def canonical(self, text: str) -> str:
        return write_json(self.parse(text).essentials())

    def vary(self, arch: str, random: np.random.Generator) -> str:
        """With one value of a random architecture, which also fills the lists up to a new depth."""
        own, donor = json.loads(arch), json.loads(self.sample(random))
        key = random.choice(list(donor))
        if isinstance(own[key], list):
            position = random.integers(len(own[key]))
            own[key][position] = donor[key][position % len(donor[key])]
        else:
            own[key] = donor[key]
        if isinstance(own["depth"], int):
            own |= {name: (own[name] + donor[name])[: own["depth"]] for name in ("num_heads", "mlp_ratio")}
        return write_json(own)

    def genes(self, arch: str) -> list[list[str]]:
        return strands(json.loads(arch))

    def layout(self, arch: str) -> Layout:
        """A segment for each block of four linear layers. The embedding or a pooling opens each stage."""
        stages: list[Stage] = []
        for blocks in self.parse(arch).stages():
            stages.append([[0, 1] if stages else [0], *[[0, 1, 2, 3]] * len(blocks)])
        return Layout.of([*stages, [[0]]], slots=4)

    def sizes(self, arch: str, classes: int) -> Sizes:
        stages = self.parse(arch).stages()
        width, patch = stages[0][0].width, 3 * 16**2
        params, flops = (patch + 2 + self.positions) * width, patch * width * (self.tokens[0] - 1)
        for stage, (tokens, blocks) in enumerate(zip(self.tokens, stages, strict=True)):
            before, width = width, blocks[0].width
            if stage:  # A depthwise 3 × 3 pooling, and a linear layer for the class token.
                params += (9 + before + 2) * width
                flops += (9 * (tokens - 1) + before) * width
            for block in blocks:
                inner, hidden = block.attention_width, block.hidden_width
                weights = (4 * inner + 2 * hidden) * width
                params += weights + 6 * width + 3 * inner + hidden
                flops += tokens * (weights + 2 * tokens * inner)
        return Sizes(params + 2 * width + (width + 1) * classes, flops + width * classes)

    def features(self, arch: str) -> Sequence[float]:
        """Its graph is a chain, so for each stage: the depth, and the mean width, heads and MLP ratio."""
        stages = [[block[:3] for block in blocks] for blocks in self.parse(arch).stages()]
        return [
            figure for blocks in stages for figure in (len(blocks), *map(fmean, zip(*blocks, strict=True)))
        ]

    def megabytes(self, arch: str, batch_size: int) -> int:
        values = 0.0
        for tokens, blocks in zip(self.tokens, self.parse(arch).stages(), strict=True):
            values += tokens * sum(block.width * (8 + 2 * block.mlp_ratio) for block in blocks)
        return 500 + round(values * batch_size * 16 / 2**20)


class AutoFormer(_Transformers):
    name = "autoformer"
    description = "AutoFormer: vision transformers with their own heads and MLP ratio in each block"
    form = AutoFormerShape
    example = '{"hidden_dim": 192, "depth": 2, "num_heads": [3, 4], "mlp_ratio": [3.5, 4]}'
    tokens = (197,)
    positions = 197

    def sample(self, random: np.random.Generator) -> str:
        """From ViT-Bench-101's ranges."""
        width, depth = random.choice([192, 216, 240]).item(), random.integers(12, 15).item()
        heads, ratios = (random.choice(values, depth).tolist() for values in ([3, 4], [3.5, 4]))
        return write_json({"hidden_dim": width, "depth": depth, "num_heads": heads, "mlp_ratio": ratios})

    def network(self, arch: str, classes: int) -> Module:
        from harness.spaces.vit.network import AutoFormerNetwork

        return AutoFormerNetwork(self.parse(arch).stages()[0], classes)


class Pit(_Transformers):
    name = "pit"
    description = "PiT: vision transformers in three stages, with pooling between them"
    form = PitShape
    example = '{"base_dim": 16, "depth": [2, 8, 4], "num_heads": [2, 4, 4], "mlp_ratio": 6}'
    tokens = (730, 197, 50)
    positions = 729

    def sample(self, random: np.random.Generator) -> str:
        """From ViT-Bench-101's ranges."""
        choices = [16, 24, 32, 40], [2, 4, 6, 8], [1, 2, 3], [4, 6, 8], [2, 4, 6]
        base, ratio, *depth = (random.choice(values).item() for values in choices)
        heads = sorted(random.choice([2, 4, 8], 3).tolist())
        return write_json({"base_dim": base, "depth": depth, "num_heads": heads, "mlp_ratio": float(ratio)})

    def network(self, arch: str, classes: int) -> Module:
        from harness.spaces.vit.network import PitNetwork

        return PitNetwork(self.parse(arch).stages(), classes)
