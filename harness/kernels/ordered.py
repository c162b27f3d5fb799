"""Convolution of channels-last tensors that adds its terms in the order of torch's contiguous kernel."""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

from harness.kernels.geometry import Geometry

BLOCK = 8
"""The contiguous kernel takes the input channels this many at a time, on processors with AVX2."""
WIDEST_FOR_BLOCKS = 32
COLLIDING_PLANE = 1024
"""Planes of this many pixels collide in the cache, so that two transposes are quicker than one."""
Way = Callable[[Geometry, Tensor, Tensor], Tensor]


def convolve_in_order(geometry: Geometry, x: Tensor, weight: Tensor) -> Tensor:
    if weight.shape[2:] == (1, 1) or x.dtype is torch.bfloat16:  # bfloat16 is not meant to be exact.
        return geometry.convolve(x, weight)
    if x.dtype is not torch.float32:
        return _by_transposing(geometry, x, weight)
    return _quickest_way(geometry, x.shape, weight.shape, torch.get_num_threads())(geometry, x, weight)


def _by_transposing(geometry: Geometry, x: Tensor, weight: Tensor) -> Tensor:
    return _to_channels_last(geometry.convolve(_to_contiguous(x), weight.contiguous()))


def _by_blocks(geometry: Geometry, x: Tensor, weight: Tensor) -> Tensor:
    """With the blocks of channels as a depth axis, the channels-last kernel takes one block at a time."""
    x, weight = (
        tensor.unflatten(1, (-1, BLOCK)).transpose(1, 2).contiguous(memory_format=torch.channels_last_3d)
        for tensor in (x, weight)
    )
    settings = (1, *geometry.stride), (0, *geometry.padding), (1, *geometry.dilation)
    return torch.conv3d(x, weight, None, *settings).squeeze(2)


@lru_cache(maxsize=1024)
def _quickest_way(geometry: Geometry, x_shape: torch.Size, weight_shape: torch.Size, threads: int) -> Way:
    """Of those that give the same bits here. torch picks its kernel by processor and by shape."""
    if geometry.groups > 1 or x_shape[1] > WIDEST_FOR_BLOCKS:
        return _by_transposing
    generator = torch.Generator().manual_seed(0)
    x, weight = (
        torch.randn(shape, generator=generator, dtype=torch.float32).to(memory_format=torch.channels_last)
        for shape in (x_shape, weight_shape)
    )
    ways = [Geometry.convolve] if x_shape[1] % BLOCK else [Geometry.convolve, _by_blocks]
    right = _by_transposing(geometry, x, weight)
    return next((way for way in ways if torch.equal(way(geometry, x, weight), right)), _by_transposing)


def _to_contiguous(x: Tensor) -> Tensor:
    if x.is_contiguous():
        return x
    return _rotate(x.permute(0, 2, 3, 1))


def _to_channels_last(x: Tensor) -> Tensor:
    batch, channels, height, width = x.shape
    if height * width < COLLIDING_PLANE:
        return _rotate(x.reshape(batch, 1, channels, -1)).view(batch, height, width, -1).permute(0, 3, 1, 2)
    return _rotate(_rotate(x)).permute(0, 3, 1, 2)


def _rotate(x: Tensor) -> Tensor:
    """(B, P, Q, R) to contiguous (B, R, P, Q). channel_shuffle does it faster than a copy."""
    batch, p, q, r = x.shape
    as_channels = x.reshape(1, batch, 1, p * q * r).permute(0, 3, 1, 2)
    return torch.channel_shuffle(as_channels, p * q).permute(0, 2, 3, 1).reshape(batch, r, p, q)
