"""This module counts the networks that TransNAS-Bench-101 trained: a backbone under each task's head."""

from collections.abc import Sequence

from harness.spaces.sizes import Sizes, convnet_sizes
from harness.spaces.transnas.backbone import STEM_STRIDE, Backbone

IMAGE_SIDE = 256
TILE_SIDE = 64
TILES = 9
PERMUTATIONS = 1000
SEGMENT_CLASSES = 17
STEM_REDUCTIONS = 2
GENERATOR_WIDTHS = (1024, 1024, 512, 512, 256, 128, 64, 64, 32, 32, 16, 32, 16)


def linear_head_sizes(outputs: int, backbone: Backbone) -> Sizes:
    """Count a network that pools the backbone's features, and has a linear layer with so many outputs."""
    return convnet_sizes(backbone.convolutions(IMAGE_SIDE), backbone.output_width, outputs)


def jigsaw_sizes(backbone: Backbone) -> Sizes:
    """Count a network that runs one backbone on each of nine tiles, and names their permutation."""
    one_tile = convnet_sizes(backbone.convolutions(TILE_SIDE), backbone.output_width, classes=0)
    head = convnet_sizes([], TILES * backbone.output_width, PERMUTATIONS)
    return Sizes(one_tile.params + head.params, TILES * one_tile.flops + head.flops)


def segmenter_sizes(backbone: Backbone) -> Sizes:
    """Count a network that names each pixel's class. The last layers of its decoder upsample."""
    upsamplings = STEM_REDUCTIONS + backbone.reductions
    widths = (1024, 512, 256, 128, 64, 32, 32)
    return _decoder_sizes(backbone, widths, range(len(widths))[-upsamplings:], SEGMENT_CLASSES)


def generator_sizes(backbone: Backbone) -> Sizes:
    """Count a network that draws an image, without its discriminator. Every other layer may upsample."""
    upsamplings = STEM_REDUCTIONS + backbone.reductions
    return _decoder_sizes(backbone, GENERATOR_WIDTHS, range(0, len(GENERATOR_WIDTHS), 2)[-upsamplings:], 3)


def _decoder_sizes(
    backbone: Backbone, widths: Sequence[int], upsampling_layers: Sequence[int], channels: int
) -> Sizes:
    """Count a backbone under a decoder of 3 × 3 convolutions with biases.

    Args:
        backbone: The backbone.
        widths: The width of each layer but the last. Each of these has a batch norm.
        upsampling_layers: The positions of the transposed convolutions, which double the resolution.
        channels: The width of the last layer.
    """
    params, flops = convnet_sizes(backbone.convolutions(IMAGE_SIDE), backbone.output_width, classes=0)
    side = IMAGE_SIDE // STEM_STRIDE >> backbone.reductions
    width_in = backbone.output_width
    for position, width in enumerate([*widths, channels]):
        params += (9 * width_in + 1) * width
        flops += 9 * width_in * width * side**2  # A transposed convolution works once for each input pixel.
        if position in upsampling_layers:
            side *= 2
        width_in = width
    return Sizes(params + 2 * sum(widths), flops)
