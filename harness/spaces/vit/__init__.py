"""These spaces are AutoFormer (Chen et al., 2021) and PiT (Heo et al., 2021), in ViT-Bench-101's form."""

import json
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from harness.spaces.base import Module, Space
from harness.spaces.layout import Layout, Stage
from harness.spaces.sizes import Sizes
from harness.spaces.text import json_genes, read_json, write_json
from harness.spaces.vit.shapes import IMAGE_SIZE, PATCH_SIZE, AutoFormerShape, BlockPlan, PitShape, Shape


class _TransformerSpace(Space):
    """This is what the two spaces of vision transformers share."""

    version = 1
    image_size = IMAGE_SIZE
    shape_model: type[Shape]
    example: str
    tokens_per_stage: tuple[int, ...]
    """Each count includes the class token."""
    learned_positions: int
    """This many tokens have a learned position embedding."""

    def parse(self, text: str) -> Shape:
        """Read any spelling of a vision transformer into a record of its widths, depths and heads."""
        return read_json(self.shape_model, text, self.example)

    def canonical(self, text: str) -> str:
        return write_json(self.parse(text).canonical_values())

    def perturb(self, arch: str, rng: np.random.Generator) -> str:
        """Replace one value, or one entry of a list, with that of a random donor architecture."""
        child = json.loads(arch)
        donor = json.loads(self.sample(rng))
        key = rng.choice(list(donor))
        if isinstance(child[key], list):
            position = rng.integers(len(child[key]))
            child[key][position] = donor[key][position % len(donor[key])]
        else:
            child[key] = donor[key]
        if isinstance(child["depth"], int):
            # The lists have an entry for each block. At a new depth they are cut, or filled from the donor.
            for list_key in ("num_heads", "mlp_ratio"):
                child[list_key] = (child[list_key] + donor[list_key])[: child["depth"]]
        return write_json(child)

    def genes(self, arch: str) -> list[list[str]]:
        """Return one group of choices for each key of the architecture's JSON text."""
        return json_genes(json.loads(arch))

    def layout(self, arch: str) -> Layout:
        """Give each block of four linear layers a segment. The embedding or a pooling opens each stage.

        A stage is a run of segments, each a list of the slots that its nodes fill. The patch embedding and
        the head have one node each, and a pooling has a convolution and a linear layer.
        """
        embedding_slots = [0]
        pooling_slots = [0, 1]
        block_slots = [0, 1, 2, 3]
        stages: list[Stage] = []
        for stage, blocks in enumerate(self.parse(arch).stages()):
            opening_slots = embedding_slots if stage == 0 else pooling_slots
            stages.append([opening_slots] + [block_slots] * len(blocks))
        head: Stage = [[0]]
        return Layout.from_stages([*stages, head], slots=4)

    def sizes(self, arch: str, classes: int) -> Sizes:
        """Add up the embedding, the poolings between stages, the blocks and the head."""
        stages = self.parse(arch).stages()
        widths = [blocks[0].width for blocks in stages]
        parts = [_embedding_sizes(widths[0], self.tokens_per_stage[0], self.learned_positions)]
        for stage, (tokens, blocks) in enumerate(zip(self.tokens_per_stage, stages, strict=True)):
            if stage > 0:
                parts.append(_pooling_sizes(widths[stage - 1], widths[stage], tokens))
            parts += [_block_sizes(block, tokens) for block in blocks]
        parts.append(_head_sizes(widths[-1], classes))
        return Sizes(sum(part.params for part in parts), sum(part.flops for part in parts))

    def features(self, arch: str) -> Sequence[float]:
        """Return each stage's depth, and its mean width, heads and MLP ratio. The graph is only a chain."""
        features: list[float] = []
        for blocks in self.parse(arch).stages():
            features += [
                len(blocks),
                fmean([block.width for block in blocks]),
                fmean([block.heads for block in blocks]),
                fmean([block.mlp_ratio for block in blocks]),
            ]
        return features

    def scoring_megabytes(self, arch: str, batch_size: int) -> int:
        """Estimate the memory of scoring from the number of activations, at 16 bytes each."""
        activations_per_image = 0.0
        for tokens, blocks in zip(self.tokens_per_stage, self.parse(arch).stages(), strict=True):
            activations_per_image += tokens * sum(block.width * (8 + 2 * block.mlp_ratio) for block in blocks)
        return 500 + round(activations_per_image * batch_size * 16 / 2**20)


class AutoFormer(_TransformerSpace):
    name = "autoformer"
    description = "AutoFormer: vision transformers with their own heads and MLP ratio in each block"
    shape_model = AutoFormerShape
    example = '{"hidden_dim": 192, "depth": 2, "num_heads": [3, 4], "mlp_ratio": [3.5, 4]}'
    tokens_per_stage = (197,)
    learned_positions = 197

    def sample(self, rng: np.random.Generator) -> str:
        """Draw each value uniformly from ViT-Bench-101's choices."""
        width = rng.choice([192, 216, 240]).item()
        depth = rng.integers(12, 15).item()
        heads = rng.choice([3, 4], depth).tolist()
        ratios = rng.choice([3.5, 4], depth).tolist()
        return write_json({"hidden_dim": width, "depth": depth, "num_heads": heads, "mlp_ratio": ratios})

    def network(self, arch: str, classes: int) -> Module:
        """Build the vision transformer from the blocks of its only stage."""
        from harness.spaces.vit.network import AutoFormerNetwork

        (blocks,) = self.parse(arch).stages()
        return AutoFormerNetwork(blocks, classes)


class Pit(_TransformerSpace):
    name = "pit"
    description = "PiT: vision transformers in three stages, with pooling between them"
    shape_model = PitShape
    example = '{"base_dim": 16, "depth": [2, 8, 4], "num_heads": [2, 4, 4], "mlp_ratio": 6}'
    tokens_per_stage = (730, 197, 50)
    learned_positions = 729

    def sample(self, rng: np.random.Generator) -> str:
        """Draw each value from ViT-Bench-101's choices. The heads are sorted, so no stage narrows."""
        base_dim = rng.choice([16, 24, 32, 40]).item()
        ratio = float(rng.choice([2, 4, 6, 8]))
        depths = [rng.choice(choices).item() for choices in ([1, 2, 3], [4, 6, 8], [2, 4, 6])]
        heads = sorted(rng.choice([2, 4, 8], 3).tolist())
        return write_json({"base_dim": base_dim, "depth": depths, "num_heads": heads, "mlp_ratio": ratio})

    def network(self, arch: str, classes: int) -> Module:
        from harness.spaces.vit.network import PitNetwork

        return PitNetwork(self.parse(arch).stages(), classes)


def _embedding_sizes(width: int, tokens: int, learned_positions: int) -> Sizes:
    """Return the sizes of the patch convolution, the class token and the position embeddings."""
    weights = 3 * PATCH_SIZE**2 * width
    bias = class_token = width
    patches = tokens - 1
    return Sizes(weights + bias + class_token + learned_positions * width, weights * patches)


def _pooling_sizes(width_in: int, width: int, tokens: int) -> Sizes:
    """Return the sizes of a pooling that gives `tokens` tokens.

    It has a depthwise 3 × 3 convolution for the patches, and a linear layer for the class token.
    """
    convolution_weights = 3**2 * width
    linear_weights = width_in * width
    biases = 2 * width
    patches = tokens - 1
    return Sizes(
        convolution_weights + linear_weights + biases, convolution_weights * patches + linear_weights
    )


def _block_sizes(block: BlockPlan, tokens: int) -> Sizes:
    """Return the sizes of a transformer block: its four linear layers, two norms and attention products."""
    weights = (4 * block.attention_width + 2 * block.hidden_width) * block.width
    biases = 3 * block.attention_width + block.hidden_width + 2 * block.width
    norm_params = 4 * block.width
    attention_flops = 2 * tokens**2 * block.attention_width  # These are QKᵀ and its product with V.
    return Sizes(weights + biases + norm_params, tokens * weights + attention_flops)


def _head_sizes(width: int, classes: int) -> Sizes:
    """Return the sizes of the last layer norm and the linear classifier."""
    return Sizes(2 * width + (width + 1) * classes, width * classes)
