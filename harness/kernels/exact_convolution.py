"""This convolution of channels-last tensors adds its terms in the order of torch's contiguous kernel.

So the two give the same result, to the last bit.
"""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

from harness.kernels.convolution_settings import ConvolutionSettings

CHANNEL_BLOCK = 8
"""The contiguous kernel takes the input channels this many at a time, on processors with AVX2."""
MAX_CHANNELS_WITHOUT_TRANSPOSING = 32
CACHE_COLLISION_PIXELS = 1024
"""Planes of this many pixels collide in the cache, so that two transposes are quicker than one."""
Algorithm = Callable[[ConvolutionSettings, Tensor, Tensor], Tensor]


def convolve_exactly(settings: ConvolutionSettings, input: Tensor, weight: Tensor) -> Tensor:
    """Convolve channels-last tensors, and round exactly as torch does on contiguous ones."""
    # A 1 × 1 kernel needs no reordering, and bfloat16 is not meant to be exact.
    if weight.shape[2:] == (1, 1) or input.dtype is torch.bfloat16:
        return settings.convolve(input, weight)
    if input.dtype is not torch.float32:
        return _convolve_by_transposing(settings, input, weight)
    algorithm = _quickest_exact_algorithm(settings, input.shape, weight.shape, torch.get_num_threads())
    return algorithm(settings, input, weight)


def _convolve_by_transposing(settings: ConvolutionSettings, input: Tensor, weight: Tensor) -> Tensor:
    """Run torch's contiguous kernel itself, converting the layout before and after. It is always exact."""
    return _to_channels_last(settings.convolve(_to_contiguous(input), weight.contiguous()))


def _convolve_by_blocks(settings: ConvolutionSettings, input: Tensor, weight: Tensor) -> Tensor:
    """Convolve in three dimensions, with blocks of input channels as the depth.

    The channels-last kernel then adds one block at a time, as the contiguous kernel does.
    """
    stride = (1, *settings.stride)
    padding = (0, *settings.padding)
    dilation = (1, *settings.dilation)
    output = torch.conv3d(_blocks_as_depth(input), _blocks_as_depth(weight), None, stride, padding, dilation)
    return output.squeeze(2)


def _blocks_as_depth(tensor: Tensor) -> Tensor:
    """Reshape (N, C, H, W) to a channels-last (N, CHANNEL_BLOCK, C / CHANNEL_BLOCK, H, W)."""
    blocks = tensor.unflatten(1, (-1, CHANNEL_BLOCK)).transpose(1, 2)
    return blocks.contiguous(memory_format=torch.channels_last_3d)


@lru_cache(maxsize=1024)
def _quickest_exact_algorithm(
    settings: ConvolutionSettings, input_shape: torch.Size, weight_shape: torch.Size, threads: int
) -> Algorithm:
    """Try the algorithms on random data, quickest first, and return the first one that is exact here.

    torch picks its kernel by processor, shape and thread count. So `threads` is a part of the cache's key. An
    algorithm is exact if it matches torch's contiguous convolution to the last bit.
    """
    channels = input_shape[1]
    if settings.groups > 1 or channels > MAX_CHANNELS_WITHOUT_TRANSPOSING:
        return _convolve_by_transposing
    rng = torch.Generator().manual_seed(0)
    input, weight = (
        torch.randn(shape, generator=rng, dtype=torch.float32).to(memory_format=torch.channels_last)
        for shape in (input_shape, weight_shape)
    )
    expected = _convolve_by_transposing(settings, input, weight)
    algorithms: list[Algorithm] = [ConvolutionSettings.convolve]
    if channels % CHANNEL_BLOCK == 0:
        algorithms.append(_convolve_by_blocks)
    for algorithm in algorithms:
        if torch.equal(algorithm(settings, input, weight), expected):
            return algorithm
    return _convolve_by_transposing


def _to_contiguous(images: Tensor) -> Tensor:
    """Convert channels-last images to the contiguous layout, faster than `contiguous()` does."""
    if images.is_contiguous():
        return images
    return _move_last_axis_second(images.permute(0, 2, 3, 1))


def _to_channels_last(images: Tensor) -> Tensor:
    """Convert contiguous (B, C, H, W) to the channels-last layout, faster than `contiguous()` does."""
    batch, channels, height, width = images.shape
    if height * width < CACHE_COLLISION_PIXELS:
        planes = images.reshape(batch, 1, channels, -1)
        by_pixel = _move_last_axis_second(planes).view(batch, height, width, -1)
    else:
        by_pixel = _move_last_axis_second(_move_last_axis_second(images))
    return by_pixel.permute(0, 3, 1, 2)


def _move_last_axis_second(tensor: Tensor) -> Tensor:
    """Copy (B, P, Q, R) into a contiguous (B, R, P, Q).

    That transposes B matrices of P·Q rows, which channel_shuffle does faster than an ordinary copy.
    """
    batch, second, third, last = tensor.shape
    as_channels = tensor.reshape(1, batch, 1, second * third * last).permute(0, 3, 1, 2)
    shuffled = torch.channel_shuffle(as_channels, second * third)
    return shuffled.permute(0, 2, 3, 1).reshape(batch, last, second, third)
